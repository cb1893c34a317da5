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
	rare  int    // the place in text of its least common byte
}

// usualLine says which bytes are common.
const usualLine = `{"timestamp":"2027-01-02T09:34:56.789Z","session_id":"3f2a9c1e-7b64-4d0a-9c55-0e8d1b2a6f47","event":"read","pid":1,` +
	`"ppid":1,"path":"/usr/lib/linux-gnu/libc.so","syscall":"openat","decision":"allow","matched_rule":"read","actor":1,"seq":1,"hash":""}`

func rarest(text []byte) (at int) {
	for i := range text {
		if strings.Count(usualLine, string(text[i:i+1])) < strings.Count(usualLine, string(text[at:at+1])) {
			at = i
		}
	}
	return at
}

// isIn is bytes.Contains, which would stop at each of the text's first byte.
func (c *clue) isIn(line []byte) bool {
	if len(c.text) == 0 {
		return true
	}
	for len(line) >= len(c.text) {
		i := bytes.IndexByte(line[c.rare:], c.text[c.rare])
		if i < 0 {
			break
		} else if bytes.HasPrefix(line[i:], c.text) {
			return true
		}
		line = line[i+1:]
	}
	return false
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
	// These have no terms: a search for them is narrowed by its other fields.
	for _, ids := range [][]string{f.ToolCalls, f.Snapshots} {
		addClues(s, ids, func(id string) clue { return clue{text: []byte(id)} })
	}
	if f.Refused {
		addClues(s, []Decision{Deny, Ask}, func(d Decision) clue { return clue{text: []byte(d + `"`), terms: []term{refusedTerm}} })
	}
	if len(s.fields) == 0 {
		return nil
	}
	return s
}

func addClues[T any](s *sieve, values []T, clueOf func(T) clue) {
	var clues []clue
	for _, value := range values {
		c := clueOf(value)
		c.rare = rarest(c.text)
		clues = append(clues, c)
	}
	if clues != nil {
		s.fields = append(s.fields, clues)
	}
}

func wordClue(field term, word string) clue {
	return clue{text: []byte(word + `"`), terms: []term{field.of(word)}}
}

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
	c := clue{text: longestLiteral(glob, wildcards+":"), terms: []term{hostTerm}}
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
		if !slices.ContainsFunc(clues, func(c clue) bool { return c.isIn(line) }) {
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
