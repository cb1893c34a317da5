package approval

import (
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"guard/policy/shell"
)

// part is a command of an approved line.
type part struct {
	argv  *regexp.Regexp
	names []string
	// unseen: some of its words may be another command's output, which no human has read.
	unseen bool
	// runner is the one process that may run it, unless the line repeats its commands.
	runner  atomic.Int64
	repeats bool
}

const wildcards = "$`*?[{"

func expands(word string) bool {
	return strings.ContainsAny(word, wildcards) || strings.HasPrefix(word, "~")
}

func isVariable(word string) bool { return strings.ContainsAny(word, "$`") }

func substitutes(line string) bool {
	return strings.Contains(line, "$(") || strings.Contains(line, "`")
}

// newPart makes a part that matches each argv that its words may become.
func newPart(words, names []string, substituted, repeats bool) *part {
	p := &part{names: names, repeats: repeats}
	text := "(?s)^"
	for _, word := range words {
		word = strings.ToValidUTF8(word, "\uFFFD")
		switch fixed := strings.IndexAny(word, wildcards); {
		case substituted && isVariable(word):
			// Output gives operands, and never an option that changes what the command does.
			if p.unseen = true; fixed > 0 && word[0] != '~' {
				text += `\x00` + regexp.QuoteMeta(word[:fixed]) + `[^\x00]*`
			}
			text += `(\x00([^-\x00][^\x00]*)?)*`
		case expands(word):
			text += `(\x00.*)?`
		default:
			text += `\x00` + regexp.QuoteMeta(word)
		}
	}
	p.argv, _ = regexp.Compile(text + "$") // one that is too large asks for itself
	return p
}

// claim returns the part that a process runs, or nil. What cannot be undone is never
// run on words that were not seen.
func claim(parts []*part, pid int, argv []string, final bool, stands func() bool) *part {
	words := "\x00" + strings.Join(argv, "\x00")
	// The process's own goes first, since an exec can be judged twice.
	for _, runner := range []int64{int64(pid), 0} {
		for _, p := range parts {
			if p.runner.Load() != runner || p.argv == nil || !p.argv.MatchString(words) || final && p.unseen {
				continue
			}
			if !stands() {
				return nil
			}
			if p.repeats || p.runner.CompareAndSwap(runner, int64(pid)) {
				return p
			}
		}
	}
	return nil
}

// repeaters run the command that they are given more than once.
var repeaters = strings.Fields("xargs find parallel watch")

// repeats reports whether a command, as a human reads it, may run one of its parts again.
func repeats(line string, commands [][]string) bool {
	loops := func(line string) bool { script, _ := shell.Parse(line); return script.Loops }
	return loops(line) || slices.ContainsFunc(commands, func(argv []string) bool {
		inner, _ := shell.Line(argv)
		return slices.Contains(repeaters, baseName(argv[0])) || inner != "" && loops(inner)
	})
}
