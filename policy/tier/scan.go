package tier

import (
	"slices"

	"guard/policy/shell"
)

// A token is what the table makes of one argument, or of a flag with its value.
type token struct {
	kind kind
	// unsure is set when the word may be the value of an unlisted flag before it.
	unsure bool
	// rule is nil when no line of the table applies.
	rule *rule
	// word is the subcommand, the operand or the flag's value.
	word shell.Word
	// rest holds the words that a role takes, word included.
	rest []shell.Word
}

type kind uint8

const (
	subcommand kind = iota
	unknownSubcommand
	operand
	listedFlag
	// An unlisted flag is harmless, unless the entry says "only" or a subcommand follows.
	unlistedFlag
	refusedFlag
	// An unreadable word expands where its text could change the tier.
	unreadable
)

// A scanner reads a program's arguments the way the program would.
type scanner struct {
	args   []shell.Word
	tokens []token
	// scope holds the entries whose flags apply, the current one last.
	scope    []*entry
	operands int
	// seeking holds while the next operand may be a subcommand.
	seeking bool
	// flagsEnded holds after "--", and unsure right after an unlisted flag.
	flagsEnded, unsure bool
}

func scan(program *entry, args []shell.Word) []token {
	s := scanner{args: args, tokens: make([]token, 0, len(args)), scope: append(make([]*entry, 0, 4), program), seeking: true}
	if program.role == roleShell || program.role == roleTest {
		return append(s.tokens, token{kind: operand, rule: &rule{entry: program}, rest: args})
	}
	for len(s.args) > 0 {
		from, unsure := s.args, s.unsure
		w := from[0]
		s.args, s.unsure = s.args[1:], false
		switch {
		case s.flagsEnded || w.Text == "-" || !isFlag(w.Text):
			s.positional(from, unsure)
		case w.Text == "--":
			s.dashes(unsure)
		default:
			s.flag(w, unsure)
		}
	}
	s.last()
	return s.tokens
}

func (s *scanner) current() *entry { return s.scope[len(s.scope)-1] }

func (s *scanner) has(t trait) bool {
	return slices.ContainsFunc(s.scope, func(e *entry) bool { return e.traits.has(t) })
}

func (s *scanner) emit(t token) {
	s.tokens = append(s.tokens, t)
	s.flagsEnded = s.flagsEnded || t.rule != nil && t.rule.traits.has(stop)
}

// mayBeFlag notes a word that could expand to a flag that matters.
func (s *scanner) mayBeFlag(w shell.Word) {
	if !s.flagsEnded && slices.ContainsFunc(s.scope, func(e *entry) bool { return e.guarded }) {
		s.emit(token{kind: unreadable, word: w})
	}
}

func (s *scanner) dashes(unsure bool) {
	operands := s.current().operands
	for i := range operands {
		if r := &operands[i]; r.name == afterDashes && len(s.args) > 0 {
			s.operand(token{kind: operand, rule: r, word: s.args[0]}, s.args)
			return
		}
	}
	// As the value of an unlisted flag, "--" would end nothing.
	s.flagsEnded = !unsure
}

func (s *scanner) positional(from []shell.Word, unsure bool) {
	w, e := from[0], s.current()
	if w.Expands && w.Known == 0 {
		s.mayBeFlag(w)
	}
	if s.seeking && len(e.subs) > 0 {
		if sub := e.sub(w); sub != nil && (!unsure || !s.worseFollows(sub)) {
			s.descend(token{kind: subcommand, rule: sub, word: w, unsure: unsure})
			return
		}
		// A subcommand may still follow a flag's value, or a group that the table lacks.
		s.seeking = unsure || e.traits.has(group)
		if len(e.operands) == 0 {
			s.emit(token{kind: unknownSubcommand, word: w, unsure: unsure})
			return
		}
	}
	s.operands++
	s.operand(token{kind: operand, rule: s.operandRule(w), word: w, unsure: unsure}, from)
}

// worseFollows reports whether the next word is a riskier subcommand. If so, a
// word that may be a flag's value must not pass for the subcommand.
func (s *scanner) worseFollows(sub *rule) bool {
	if len(s.args) == 0 {
		return false
	}
	next := s.current().sub(s.args[0])
	return next != nil && (next.tier > sub.tier || next.traits.has(remote) && !sub.traits.has(remote))
}

func (s *scanner) descend(t token) {
	for i := len(s.tokens) - 1; i >= 0 && s.tokens[i].kind != subcommand; i-- {
		if s.tokens[i].kind == unlistedFlag {
			s.tokens[i].kind = refusedFlag
		}
	}
	s.emit(t)
	if t.isGroup() {
		return
	}
	if s.current().traits.has(ahead) {
		s.scope = s.scope[:len(s.scope)-1]
	}
	s.scope, s.operands = append(s.scope, t.rule.entry), 0
}

// isGroup reports whether a subcommand only leads to more of its siblings.
func (t token) isGroup() bool { return t.rule.traits.has(group) && len(t.rule.subs) == 0 }

func (s *scanner) operand(t token, from []shell.Word) {
	if t.rule != nil && t.rule.role.takesRest() {
		t.rest, s.args = from, nil
	}
	if t.rule != nil && t.rule.role == roleExport {
		s.operands-- // env's NAME=value words come before its first operand.
	}
	s.emit(t)
}

func (s *scanner) operandRule(w shell.Word) *rule {
	operands := s.current().operands
	// A word that splits moves every operand from here on.
	if w.Splits && slices.ContainsFunc(operands, func(r rule) bool { return r.risky() && r.position() >= s.operands }) {
		s.emit(token{kind: unreadable, word: w})
	}
	for i := range operands {
		r := &operands[i]
		if r.name != anyOperand && r.position() != s.operands {
			continue
		}
		if r.accepts(w) {
			return r
		}
		if w.Expands && r.risky() && r.role != roleExport {
			s.emit(token{kind: unreadable, word: w})
		}
	}
	return nil
}

// position returns the n of $n, and 0 for any other operand rule.
func (r *rule) position() int {
	if n := r.name[len(r.name)-1]; '1' <= n && n <= '9' {
		return int(n - '0')
	}
	return 0
}

// last applies the rules for the last operand, which is known only at the end. If that
// may be a flag's value, the one before it may be the last.
func (s *scanner) last() {
	operands := s.current().operands
	for _, t := range slices.Backward(s.tokens) {
		if t.kind != operand {
			continue
		}
		for i := range operands {
			if r := &operands[i]; r.name == lastOperand && r.accepts(t.word) {
				s.emit(token{kind: operand, rule: r, word: t.word})
				break
			}
		}
		if !t.unsure {
			return
		}
	}
}
