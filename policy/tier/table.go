package tier

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"guard/policy/shell"
)

const (
	// MaxWrappers is how deep commands may nest in one another (sudo, sh -c, ssh).
	MaxWrappers = 16
	// maxParsed bounds the bytes parsed for one line, nested lines included.
	// Without it the work could double with each level of eval "$(…)".
	maxParsed = 4 * shell.MaxLine
)

// A Table classifies commands. A nil or zero Table is the built-in one. It is
// safe for concurrent use.
type Table struct {
	added map[string][]addition
}

// An addition is one entry of a policy's tiers map.
type addition struct {
	pattern []string
	tier    Tier
}

// New returns the built-in table extended by a policy's tiers map, whose
// entries are "name [subcommand…]". An entry replaces the built-in tier of the
// command that it names. Risky flags, wrapped commands and built-in
// subcommands that are more specific than the entry still count.
func New(tiers map[Tier][]string) (*Table, error) {
	t := &Table{added: map[string][]addition{}}
	for _, tier := range slices.Sorted(maps.Keys(tiers)) {
		for _, text := range tiers[tier] {
			pattern := strings.Fields(text)
			if len(pattern) == 0 || strings.ContainsAny(pattern[0], "/*") || slices.ContainsFunc(pattern, isFlag) {
				return nil, fmt.Errorf("tiers: %v: %q is not a program's name with optional subcommands", tier, text)
			}
			t.added[pattern[0]] = append(t.added[pattern[0]], addition{pattern, tier})
		}
	}
	return t, nil
}

// Argv classifies a program with its arguments. argv[0] is its name or path.
func (t *Table) Argv(argv []string, untrusted Untrusted) Result {
	if len(argv) == 0 {
		return Result{Finding: Finding{Tier: R2, Why: "names no program"}}
	}
	c := classifier{table: t, untrusted: untrusted}
	c.result.Commands = []Command{{Argv: argv, Literal: true}}
	args := argv[:1]
	// Most of a build is compilers, whose hundreds of arguments decide nothing.
	if name := base(argv[0]); len(argv) == 2 || t.additions(name) != nil || programEntry(name).readsArguments() {
		args = argv
	}
	c.program(site{}, shell.Literals(args))
	return c.finish()
}

// Line classifies a shell line: it takes the tier of its highest part.
func (t *Table) Line(line string, untrusted Untrusted) Result {
	c := classifier{table: t, untrusted: untrusted}
	c.line(site{part: line}, shell.Word{Text: line})
	return c.finish()
}

func (t *Table) additions(name string) []addition {
	if t == nil {
		return nil
	}
	return t.added[name]
}

// extend applies the policy's entries to a command's own verdict, which came
// from a built-in entry that many subcommands deep.
func (t *Table) extend(name string, tokens []token, own verdict, depth int) verdict {
	var best *addition
	additions := t.additions(name)
	for i, a := range additions {
		// Lowering needs a certain match, and no less specific than the built-in one.
		f := Words(tokens).Spell(name, a.pattern[1:])
		applies := f == Yes && len(a.pattern) > depth || f != No && a.tier > own.tier
		if applies && (best == nil || len(a.pattern) >= len(best.pattern)) {
			best = &additions[i]
		}
	}
	if best != nil {
		own.tier, own.why = best.tier, "is listed under the policy's tiers"
	}
	return own
}

func (e *entry) readsArguments() bool {
	return e.guarded || e.role != noRole || len(e.subs)+len(e.flags)+len(e.operands) > 0
}

func isFlag(word string) bool { return strings.HasPrefix(word, "-") }

func base(program string) string {
	return strings.TrimPrefix(program[strings.LastIndexByte(program, '/')+1:], "-")
}
