package tier

import (
	"iter"
	"slices"
	"strings"

	"guard/policy/shell"
)

// A Fit says whether a command is the one that a pattern names.
type Fit uint8

// A deny or an ask should hit on Maybe; an allow needs Yes.
const (
	No Fit = iota
	// Maybe depends on whether a flag that the table lacks takes a value.
	Maybe
	Yes
)

// Words are a program's arguments as that program reads them.
type Words []token

// Read reads the arguments of the program with this name.
func Read(name string, args []string) Words { return scan(programEntry(name), shell.Literals(args)) }

// Spell compares a program's words with subcommands, such as {"stash", "drop"}. It
// skips flags and their values, and knows the program's other spellings: `npm i` is
// `npm install`, and `docker image push` is `docker push`.
func (w Words) Spell(program string, subs []string) Fit {
	best := w.spell(subs)
	spellings := lookup("(spellings)").sub(shell.Word{Text: program})
	if best == Yes || spellings == nil {
		return best
	}
	for _, from := range spellings.subs {
		start := strings.Fields(from.name)
		if len(start) > len(subs) || !slices.Equal(start, subs[:len(start)]) {
			continue
		}
		for _, to := range from.aliases {
			if other := append(strings.Fields(to), subs[len(start):]...); len(other) > 0 {
				best = max(best, w.spell(other))
			}
		}
	}
	return best
}

func (w Words) spell(subs []string) Fit {
	// reached[n] is the best fit of the first n subcommands to the words so far.
	reached := make([]Fit, len(subs)+1)
	reached[0] = Yes
	for t := range positionals(w) {
		for n := len(subs) - 1; n >= 0; n-- {
			f := reached[n]
			if t.unsure {
				f = min(f, Maybe)
			}
			if t.is(subs[n]) && !t.word.Expands {
				reached[n+1] = max(reached[n+1], f)
			}
			if reached[n] = f; !t.unsure {
				reached[n] = No
			}
		}
	}
	return reached[len(subs)]
}

func positionals(tokens []token) iter.Seq[token] {
	return func(yield func(token) bool) {
		for _, t := range tokens {
			if t.kind > operand || t.rule != nil && t.rule.name == lastOperand {
				continue
			}
			if t.rest == nil && !yield(t) {
				return
			}
			for _, w := range t.rest {
				if !yield(token{kind: operand, word: w}) {
					return
				}
			}
		}
	}
}

func (t token) is(name string) bool {
	return t.word.Text == name || t.kind == subcommand && slices.Contains(t.rule.aliases, name)
}

// Paths returns the arguments of a command that name files, as written: its
// operands, less subcommands, patterns, scripts and wrapped commands, and the
// values of flags that are known to be paths. For a program that the table
// lacks, that is every argument but the flags.
func Paths(argv []string) (paths []string) {
	if len(argv) == 0 {
		return nil
	}
	var seen tally
	plain := true
	for _, t := range Read(base(argv[0]), argv[1:]) {
		isPath := t.kind == operand && plain
		switch {
		case t.kind == subcommand:
			plain = false // A subcommand's operands are branches, pods and packages.
		case t.rule == nil || seen.supplies(t):
		case t.rule.name == lastOperand:
			isPath = false
		case t.rule.role == roleShell:
			if in := shell.Invoke(t.rest); !in.Inline && len(in.Operands) > 0 {
				paths = append(paths, in.Operands[0].Text)
			}
			isPath = false
		case t.rule.role != noRole:
			isPath = t.rule.role == rolePath || t.rule.role == roleOutput || t.rule.role == roleScript && t.kind == operand
		}
		if isPath && t.word.Text != "" && t.word.Text != "-" {
			paths = append(paths, t.value().Text)
		}
	}
	return paths
}

// value returns a token's word, less the key that its rule matched (dd's of=).
func (t token) value() shell.Word {
	if t.rule != nil && strings.Contains(t.rule.value, "=") {
		return t.word.From(strings.IndexByte(t.word.Text, '=') + 1)
	}
	return t.word
}

// Helps reports whether argv is a helper that a read-only use of the program
// parent starts by itself: git's transport, kubectl's credential plug-in, man's
// formatter. Such a helper is not R0 when anything else runs it.
func Helps(parent string, argv []string) bool { return paired("(helpers)", parent, argv) }

// Receives reports whether the program parent starts argv to get a credential
// from it, and keeps that to itself.
func Receives(parent string, argv []string) bool { return paired("(receivers)", parent, argv) }

// paired reports whether a list has argv as R0 beneath parent.
func paired(list, parent string, argv []string) bool {
	if len(argv) == 0 {
		return false
	}
	pairs := lookup(list)
	t := count(pairs, scan(pairs, shell.Literals(slices.Concat([]string{base(parent), base(argv[0])}, argv[1:]))))
	return t.own.tier == R0 && t.flags.tier == R0
}
