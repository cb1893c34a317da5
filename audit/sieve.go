package audit

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
)

// sieve rules out, at little cost, most lines and files that a Filter would.
// It never rules out more. A nil sieve passes all.
type sieve struct {
	fields [][]clue // a record fits a clue of each
}

// clue is what follows from a record matching one value of a filter.
type clue struct {
	text  []byte // is in its line
	terms []term // are in its file's index
}

func newSieve(f *Filter) *sieve {
	s := &sieve{}
	addClues(s, f.Paths, pathClue)
	addClues(s, f.Hosts, hostClue)
	addClues(s, f.PIDs, func(pid int) clue {
		c := clue{terms: []term{pidTerm.of(strconv.Itoa(pid))}}
		if pid != 0 { // which is not written
			c.text = strconv.AppendInt(nil, int64(pid), 10)
		}
		return c
	})
	addClues(s, f.Rules, func(rule string) clue { return wordClue(ruleTerm, rule) })
	addClues(s, f.Decisions, func(d Decision) clue { return wordClue(decisionTerm, string(d)) })
	addClues(s, f.Events, func(e Event) clue { return wordClue(eventTerm, string(e)) })
	if f.Refused {
		addClues(s, []Decision{Deny, Ask}, func(d Decision) clue { return clue{[]byte(d + `"`), []term{refusedTerm}} })
	}
	if len(s.fields) == 0 {
		return nil
	}
	return s
}

func addClues[T any](s *sieve, values []T, clueOf func(T) clue) {
	var clues []clue
	for _, value := range values {
		clues = append(clues, clueOf(value))
	}
	if clues != nil {
		s.fields = append(s.fields, clues)
	}
}

func wordClue(field term, word string) clue { return clue{[]byte(word + `"`), []term{field.of(word)}} }

const (
	wildcards = `*?`
	brackets  = `[{\` // after one of these, a glob's characters may not stand for themselves
)

func pathClue(glob string) clue {
	c := clue{text: longestLiteral(glob, wildcards)}
	special := strings.IndexAny(glob, wildcards+brackets)
	if special < 0 {
		c.terms = []term{pathTerm.of(glob)}
		return c
	}
	if dir := strings.LastIndexByte(glob[:special], '/'); dir > 0 {
		c.terms = append(c.terms, pathTerm.of(glob[:dir]))
	}
	if !strings.ContainsAny(glob, brackets) {
		for name := range strings.SplitSeq(glob[special:], "/") {
			if name != "" && !strings.ContainsAny(name, wildcards) {
				c.terms = append(c.terms, nameTerm.of(name))
			}
		}
	}
	return c
}

func hostClue(glob string) clue {
	// The line has the port apart from the host.
	c := clue{longestLiteral(glob, wildcards+":"), []term{hostTerm}}
	if !strings.ContainsAny(glob, wildcards+brackets) {
		c.terms[0] = hostTerm.of(strings.ToLower(glob))
	}
	return c
}

// longestLiteral returns text that every match of a glob holds.
func longestLiteral(glob, breaks string) (longest []byte) {
	if i := strings.IndexAny(glob, brackets); i >= 0 {
		glob = glob[:i]
	}
	for run := range strings.FieldsFuncSeq(glob, func(r rune) bool { return strings.ContainsRune(breaks, r) }) {
		// A ** can take the slash beside it: dir/** matches dir.
		if run = strings.Trim(run, "/"); len(run) > len(longest) {
			longest = []byte(run)
		}
	}
	return longest
}

// passes reports whether a line may match.
func (s *sieve) passes(line []byte) bool {
	if s == nil {
		return true
	}
	for _, clues := range s.fields {
		if !slices.ContainsFunc(clues, func(c clue) bool { return bytes.Contains(line, c.text) }) {
			// With an escape, a line can hold a text without its bytes.
			return bytes.IndexByte(line, '\\') >= 0 || bytes.IndexByte(line, byteMark[0]) >= 0
		}
	}
	return true
}

// excludes reports whether each of a log's files has an index that rules it out.
func (s *sieve) excludes(l Log) bool {
	if s == nil {
		return false
	}
	for n := l.lastPart(); n > 0; n-- {
		p, err := l.open(n)
		if err != nil {
			return false
		}
		x := p.index()
		if _ = p.Close(); x == nil || x.mayHave(damageTerm) || s.mayMatch(x) {
			return false
		}
	}
	return true
}

func (s *sieve) mayMatch(x *index) bool {
	lacks := func(t term) bool { return !x.mayHave(t) }
	for _, clues := range s.fields {
		if !slices.ContainsFunc(clues, func(c clue) bool { return !slices.ContainsFunc(c.terms, lacks) }) {
			return false
		}
	}
	return true
}
