package policy

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
)

// A pitfall is a way to write a value that parses, and does not mean what it seems to.
type pitfall struct {
	keys []string
	form func() *regexp.Regexp
	// advice says what to write. If it is empty, form is what parts several entries
	// that were written as one.
	advice string
}

var (
	pathKeys    = []string{"paths", "paths_not"}
	commandKeys = []string{"commands", "under"}
	nameKeys    = []string{"users", "env", "labels", "hosts", "services", "ports", "ops", "tier", "role", "affects", "kinds", "hours", "days"}
)

// A separator in a path counts only before what starts a pattern, since a name may hold
// any of them. A group in a form is the start of the next entry.
var pitfalls = []pitfall{
	{pathKeys, lazily(`^-`), "starts with a dash; an entry of a list needs a space after its dash"},
	{pathKeys, lazily(`\s-\s+(~/|~$|\$\{?[A-Z_]+\}?/|\*\*/|/)`), "runs on into the next entry; put the dashes of a list in one column"},
	{[]string{"tier"}, lazily(`^[<>≤≥]|\+$|\d\s*(-|\.\.)`), "is a range, and a rule matches only the tiers that it lists; name each, as in [R2, R3] for R2 and above"},
	{pathKeys, lazily(`(?:\s*[,;]\s*|\s+|:)(~/|~$|\$\{?[A-Z_]+\}?/|\*\*/)|(?:\s*[,;]\s*|\s+)(/[^/])`), ""},
	{pathKeys, lazily(`^!`), "starts with a !, which negates nothing; put it under paths_not"},
	{pathKeys, lazily(`^~[^/]`), "names another user's home; write its path, such as /home/NAME"},
	{pathKeys, lazily(`/\$[A-Z_]+(/|$)`), `has a variable in the middle; one can only start a pattern. Write ~ for the home directory, or \$ for a dollar sign`},
	{pathKeys, lazily(`[^\\]\$$|\([^/()]*[^\\]\|[^/()]*\)`), `is a regular expression, and paths are globs; write "**/*.{a,b}", or \$ and \| for those signs`},
	{commandKeys, lazily(`,\s+`), ""},
	{commandKeys, lazily(`\s(\|\|?|&&)\s|[^\\\s];\s`), "is a shell's line, and each command in one is judged by itself; write a list of commands"},
	{commandKeys, lazily(`^\w+=`), "starts with a variable, which is no part of a command; leave it out"},
	{commandKeys, lazily(`\s["']`), "has quotes, which are taken as part of the word; leave them out, or use `args`"},
	{nameKeys, lazily(`\s*[,;]\s*`), ""},
	{[]string{"users"}, lazily(`^%`), `is sudo's way to name a group; write "@NAME"`},
	{slices.Concat(pathKeys, commandKeys, nameKeys, []string{"args"}), lazily(`^[“”‘’„«]`), "has typographic quotes, which are taken as part of the value; use plain ones"},
	{slices.Concat(commandKeys, nameKeys, pathKeys), lazily(`[\x{200b}\x{2060}\x{feff}\x{ad}]`), "holds an invisible character; type it again"},
	{commandKeys, lazily(`\s[–—]`), "has a typographic dash; write - or --"},
}

// lazily keeps an expression out of the start-up of a guard that reads no file.
func lazily(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

// checkPitfalls looks through the keys of a `match`.
func checkPitfalls(match *yaml.Node) error {
	previous := ""
	return entries(match, func(key string, value *yaml.Node) error {
		// Between braces a comma ends the value, and the next entry is taken for a key.
		if isNull(value) && matchFields[key] == nil && previous != "" && match.Style == yaml.FlowStyle {
			return fmt.Errorf("%q is not a key; write several values as a list: `%s: [..., %[1]q]`", key, previous)
		}
		previous = key
		return eachScalar(value, func(text string) error { return checkValue(key, text) })
	})
}

func eachScalar(n *yaml.Node, visit func(string) error) error {
	for _, child := range n.Content {
		if err := eachScalar(child, visit); err != nil {
			return err
		}
	}
	return at(n, visit(strings.TrimSpace(n.Value)))
}

// maskSeparators hides the separators that are meant as they stand: those in braces or
// brackets, and after a backslash. The length stays.
func maskSeparators(text string) string {
	masked, depth := []byte(text), 0
	for i, c := range masked {
		switch {
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		case strings.IndexByte(",;: ", c) >= 0 && (depth > 0 || i > 0 && text[i-1] == '\\'):
			masked[i] = '_'
		}
	}
	return string(masked)
}

func checkValue(key, text string) error {
	for _, p := range pitfalls {
		if !slices.Contains(p.keys, key) || !p.form().MatchString(text) {
			continue
		}
		if p.advice != "" {
			return fmt.Errorf("%q %s", text, p.advice)
		}
		var list []string
		start := 0
		for _, found := range p.form().FindAllStringSubmatchIndex(maskSeparators(text), -1) {
			list, start = append(list, strconv.Quote(text[start:found[0]])), found[1]
			for group := range slices.Chunk(found[2:], 2) {
				if group[0] >= 0 {
					start = group[0]
				}
			}
		}
		if list != nil {
			return fmt.Errorf("%q is one value; write several as a list: [%s]", text, strings.Join(append(list, strconv.Quote(text[start:])), ", "))
		}
	}
	return nil
}
