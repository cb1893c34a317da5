package tier

import (
	"iter"
	"slices"
	"strings"

	"guard/policy/shell"
)

// flag reads one word that starts with a dash. unsure says that an unlisted
// flag came just before, which may have taken the word as its value.
func (s *scanner) flag(w shell.Word, unsure bool) {
	if !strings.HasPrefix(w.Text, "--") && !s.has(words) {
		s.bundle(w, unsure)
		return
	}
	name, _, hasValue := strings.Cut(w.Text, "=")
	if w.Expands && w.Known <= len(name) {
		s.mayBeFlag(w)
	}
	value := w.From(min(len(name)+1, len(w.Text)))
	if s.has(words) && strings.HasPrefix(name, "--") && s.find(name) == nil {
		name = name[1:] // Go's flag package takes either.
	}
	r := s.find(name)
	if r == nil {
		r = s.abbreviated(name)
	}
	if r == nil {
		s.unlisted(w)
		s.unsure = !hasValue
		return
	}
	s.listed(r, value, hasValue, unsure)
}

// bundle reads short flags, of which one word may hold several.
func (s *scanner) bundle(w shell.Word, unsure bool) {
	for i := 1; i < len(w.Text); i++ {
		if w.Expands && i >= w.Known {
			s.mayBeFlag(w)
			return
		}
		name := [2]byte{'-', w.Text[i]}
		if '0' <= name[1] && name[1] <= '9' && s.find(string(name[:])) == nil {
			name[1] = '#'
		}
		r := s.find(string(name[:]))
		switch {
		case r == nil:
			if !s.unsure {
				s.unlisted(w)
			}
			s.unsure, unsure = true, true
		case r.arity == bare:
			s.listed(r, shell.Word{}, false, unsure)
		default:
			value := w.From(i + 1)
			if strings.HasPrefix(value.Text, "=") {
				value = value.From(1)
			}
			s.unsure = false
			s.listed(r, value, i+1 < len(w.Text), unsure)
			return
		}
	}
}

// flagRules yields the flags in scope, the subcommand's before the program's.
func (s *scanner) flagRules() iter.Seq[*rule] {
	return func(yield func(*rule) bool) {
		for _, e := range slices.Backward(s.scope) {
			for i := range e.flags {
				if !yield(&e.flags[i]) {
					return
				}
			}
		}
	}
}

func (s *scanner) find(name string) *rule {
	for r := range s.flagRules() {
		if r.name == name {
			return r
		}
	}
	return nil
}

// abbreviated returns the riskiest long flag that starts with name, since getopt takes any prefix.
func (s *scanner) abbreviated(name string) (worst *rule) {
	name = strings.ReplaceAll(name, "_", "-") // kubectl and gcloud take either.
	for r := range s.flagRules() {
		if len(name) > 2 && strings.HasPrefix(r.name, name) && r.risky() && !r.traits.has(sets) && (worst == nil || r.tier > worst.tier) {
			worst = r
		}
	}
	return worst
}

func (s *scanner) unlisted(w shell.Word) {
	t := token{kind: unlistedFlag, word: w}
	if s.has(only) {
		t.kind = refusedFlag
	}
	s.emit(t)
}

// listed takes a flag's value, and emits the first of the flag's rules that accepts it.
func (s *scanner) listed(first *rule, value shell.Word, hasValue, unsure bool) {
	switch {
	case first.role == roleExec:
		s.exec(first)
		return
	case first.arity == bare && hasValue && first.traits.has(sets):
		s.unlisted(value) // --dry-run=false
		return
	case first.arity == valued && !hasValue && len(s.args) > 0 && (!unsure || !mayStartWithDash(s.args[0])):
		from := s.args
		value, s.args = from[0], from[1:]
		// Should the table be wrong that the flag takes a value, it must not hide a risky one.
		name, _, _ := strings.Cut(value.Text, "=")
		if r := s.find(name); r != nil && r.risky() {
			s.emit(token{kind: refusedFlag, word: value})
		}
		if first.role.takesRest() && first.role != roleLine {
			s.args = nil
			s.emit(token{kind: listedFlag, rule: first, word: value, rest: from})
			return
		}
	}
	if value.Splits && value.Known == 0 {
		s.mayBeFlag(value)
	}
	for r := range s.flagRules() {
		if r.name != first.name {
			continue
		}
		if r.accepts(value) {
			s.emit(token{kind: listedFlag, rule: r, word: value})
			return
		}
		if value.Expands && r.risky() {
			s.emit(token{kind: unreadable, word: value})
		}
	}
	s.unlisted(shell.Word{Text: first.name + " " + value.Text})
}

func mayStartWithDash(w shell.Word) bool {
	return isFlag(w.Text) || w.Expands && w.Known == 0
}

// exec takes the command of find's -exec, which ends at ";" or "{} +".
func (s *scanner) exec(r *rule) {
	n := 0
	for ; n < len(s.args); n++ {
		w := s.args[n]
		if w.Text == ";" || w.Text == "+" && n > 0 && s.args[n-1].Text == "{}" {
			break
		}
		if w.Expands && w.Known == 0 {
			s.mayBeFlag(w) // It could be the ";".
		}
	}
	s.emit(token{kind: listedFlag, rule: r, rest: s.args[:n]})
	s.args = s.args[min(n+1, len(s.args)):]
}
