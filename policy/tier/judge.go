package tier

import (
	"slices"

	"guard/policy/shell"
)

// A tally sorts the effects of a command's subcommands and flags.
type tally struct {
	// action is the deepest subcommand, or the program.
	action *entry
	depth  int
	// own is the action's verdict, and flags that of all that modifies it.
	own, flags verdict
	// mode is the flag or operand that replaces the action's verdict, such as --dry-run.
	mode *entry
	// uncertain is set when some argument was not understood.
	uncertain bool
	// operands is set once an operand has been seen.
	operands bool
	// supplied has a bit for each role that a flag has filled.
	supplied uint32
}

func count(program *entry, tokens []token) tally {
	t := tally{action: program, own: program.verdict()}
	var unknown verdict
	// guessed: the word taken for the last subcommand may be none.
	guessed := false
	for _, tok := range tokens {
		switch tok.kind {
		case subcommand:
			t.depth++
			guessed = guessed || tok.unsure
			if tok.isGroup() {
				t.flags.raise(tok.rule.verdict())
			} else {
				t.action, t.own = tok.rule.entry, tok.rule.verdict()
			}
		case unknownSubcommand:
			unknown.raise(risky(tok.word.Text + " is not a known subcommand"))
			// A word that expands is judged at the exec, when it is known.
			t.uncertain, guessed = true, guessed || !tok.word.Expands
		case unlistedFlag:
			t.uncertain = true
		case refusedFlag:
			t.doubt(tok.word, " is not known to be harmless")
		case unreadable:
			t.doubt(tok.word, " is known only at run time")
		case listedFlag, operand:
			t.note(tok)
			t.operands = t.operands || tok.kind == operand
		}
	}
	if guessed && program.traits.has(cloud) && !t.action.traits.has(passive) {
		unknown.raise(verdict{R2, "is not known to be read-only", remote})
	}
	t.own.raise(unknown)
	// Next to a flag that the table lacks, --dry-run may be a value, or be undone.
	if t.uncertain || t.mode != nil && !t.action.has(t.mode) {
		t.mode = nil
	}
	if t.mode != nil {
		t.own = t.mode.verdict()
	}
	return t
}

// has reports whether a mode is the entry's own. A program's --version means
// something else to its subcommands.
func (e *entry) has(mode *entry) bool {
	is := func(r rule) bool { return r.entry == mode }
	return mode.traits.has(help) || slices.ContainsFunc(e.flags, is) || slices.ContainsFunc(e.operands, is)
}

func (t *tally) doubt(w shell.Word, why string) {
	t.uncertain = true
	if t.flags.tier < R2 {
		t.flags.raise(risky(w.Text + why))
	}
}

func (t *tally) note(tok token) {
	switch r := tok.rule; {
	case r == nil:
	case r.traits.has(just) && r.tier == R0 && t.operands:
		// Many programs take no flags after an operand: `kill 1 -0` kills.
		t.uncertain = true
	case r.traits.has(sets) && (t.mode == nil || r.tier > t.mode.tier):
		t.mode = r.entry
	case tok.kind == listedFlag && !r.traits.has(sets):
		t.flags.raise(r.verdict())
	}
}

// supplies reports whether a flag has given what an operand otherwise would, as sed's -e does.
func (t *tally) supplies(tok token) bool {
	bit := uint32(1) << tok.rule.role
	if tok.kind == listedFlag {
		t.supplied |= bit
		return false
	}
	return t.supplied&bit != 0 && tok.rule.name == "$1" && tok.rule.role != noRole
}

// judge returns a command's own verdict, and adds the findings of what it wraps.
func (c *classifier) judge(at site, name string, program *entry, tokens []token) verdict {
	t := count(program, tokens)
	v := c.table.extend(name, tokens, t.own, t.depth)
	// A client's own mark is for the SQL on its input. What the line shows speaks for itself.
	if slices.ContainsFunc(tokens, func(tok token) bool { return tok.rule != nil && tok.rule.role == roleSQL }) {
		v.traits &^= remote
	}
	if t.flags.traits.has(elsewhere) {
		at.place |= far
	}
	fed := false
	for _, tok := range tokens {
		if tok.rule == nil || tok.kind == subcommand || t.supplies(tok) {
			continue
		}
		if tok.kind == listedFlag {
			t.flags.raise(c.interpret(at, tok, tokens))
		} else if t.mode == nil || !t.mode.traits.has(just) {
			if !tok.rule.traits.has(sets) {
				v.raise(tok.rule.verdict())
			}
			v.raise(c.interpret(at, tok, tokens))
		}
		fed = fed || tok.rule.role == t.action.role
	}
	if at.input.Text != "" && !fed {
		input := at.input
		at.input = shell.Word{}
		v.raise(c.interpret(at, token{rule: &rule{entry: t.action}, word: input}, nil))
	}
	if v.tier > R0 && t.flags.traits.has(elsewhere) {
		v.traits |= remote
	}
	v.raise(t.flags)
	return v
}
