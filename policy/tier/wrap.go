package tier

import (
	"slices"
	"strings"

	"guard/policy/shell"
)

// interpret reads a value or an operand according to its role. It returns what
// that means for the command itself; commands inside it are findings of their own.
func (c *classifier) interpret(at site, t token, all []token) verdict {
	at.place |= t.rule.traits & (far | boxed | fresh)
	at.inShell = false
	switch t.rule.role {
	case roleOutput:
		return output(t.value())
	case roleExport:
		return assignment(t.word, true)
	case roleVariable:
		return variable(t.word)
	case roleTest:
		return condition(t.rest)
	case roleSed:
		return program(t.word, readOnlySed, "the sed script may write or run something")
	case roleAwk:
		c.code(at, t.word)
		return program(t.word, readOnlyAwk, "the awk program may write or run something")
	case roleSQL:
		return statements(t.word, t.rule.traits.has(far))
	case roleCode:
		return c.code(at, t.word)
	case roleLine:
		if t.rest != nil {
			t.word = shell.Join(t.rest)
		}
		c.line(at, t.word)
	case roleRun:
		c.command(at, t.rest)
	case roleExec:
		// What find substitutes starts with one of its starting points, never with a dash.
		c.command(at, substitute(t.rest, "{}", 1))
	case roleFeed:
		c.command(at, fed(t.rest, all))
	case roleScript:
		return c.script(at, t.rest, t.kind == listedFlag)
	case roleShell:
		return c.shell(at, t.rest)
	case noRole, rolePath, roleText, rolePlaceholder:
	}
	return verdict{}
}

func program(text shell.Word, readOnly func(string) bool, why string) verdict {
	if text.Expands || !readOnly(text.Text) {
		return risky(why)
	}
	return verdict{}
}

func (c *classifier) shell(at site, args []shell.Word) (v verdict) {
	in := shell.Invoke(args)
	switch {
	case len(in.Operands) == 0:
		input := at.input
		at.input = shell.Word{}
		c.line(at, input)
		return risky("runs commands from its input")
	case in.Inline:
		c.line(at, in.Operands[0])
	default:
		v = c.script(at, in.Operands, false)
	}
	if in.Unusual {
		v.raise(risky("gives the shell an option that changes what it runs"))
	}
	return v
}

// script sees through the interpreter of a known tool: the kernel runs npm as `node /usr/bin/npm`.
func (c *classifier) script(at site, argv []shell.Word, module bool) verdict {
	if len(argv) == 0 || !module && !strings.Contains(argv[0].Text, "/") || programEntry(base(argv[0].Text)) == &unknownProgram {
		return risky("runs a script")
	}
	c.command(at, argv)
	return verdict{}
}

// fed returns the command of xargs with the words that its input adds.
func fed(argv []shell.Word, all []token) []shell.Word {
	for _, t := range all {
		if t.rule != nil && t.rule.role == rolePlaceholder {
			if t.word.Text == "" {
				t.word.Text = "{}"
			}
			argv = substitute(argv, t.word.Text, 0)
			if t.word.Expands {
				argv[0].Expands = true
			}
			break
		}
	}
	// A later -n or -L cancels -I, so input may be appended in either case.
	return append(slices.Clip(argv), shell.Word{Text: "…", Expands: true, Splits: true})
}

// substitute marks the words that hold a placeholder as known only at run time,
// but for the first few bytes of what replaces it.
func substitute(argv []shell.Word, placeholder string, known int) []shell.Word {
	argv = slices.Clone(argv)
	for i, w := range argv {
		if at := strings.Index(w.Prefix(), placeholder); at >= 0 {
			argv[i] = shell.Word{Text: w.Text, Expands: true, Splits: w.Splits || w.Text == placeholder && i == len(argv)-1, Known: at + known}
		}
	}
	return argv
}
