package terminal

import (
	"bytes"
	"strconv"
	"strings"
)

const (
	esc        = 0x1b
	cancel     = 0x18
	substitute = 0x1a
	// maxSequence is the longest escape sequence that is understood. Longer ones
	// are images and clipboards.
	maxSequence = 4096
)

// scanner cuts a stream into escape sequences and the text between, as ECMA-48 has it.
type scanner struct {
	state scanState
	// partial is the sequence under way. Of a long one it is only the start.
	partial []byte
}

type scanState int

const (
	inText scanState = iota
	inEscape
	inControl
	inString
	inStringEscape
)

// scan calls emit with each run of text, and each sequence that ends or is broken off.
func (s *scanner) scan(data []byte, emit func(token []byte)) {
	for len(data) > 0 {
		if s.state == inText && data[0] != esc {
			n := bytes.IndexByte(data, esc)
			if n < 0 {
				n = len(data)
			}
			emit(data[:n])
			data = data[n:]
			continue
		}
		s.next(data[0], emit)
		data = data[1:]
	}
}

func (s *scanner) next(c byte, emit func([]byte)) {
	passedThrough := c == esc && s.state == inStringEscape && s.partial[1] == 'P' // tmux doubles it
	if s.state == inStringEscape && c != '\\' && !passedThrough {                 // the escape began another sequence
		s.partial = bytes.TrimSuffix(s.partial, []byte{esc})
		s.end(emit)
		s.next(esc, emit)
	}
	if c == esc && (s.state == inEscape || s.state == inControl) {
		s.end(emit)
	}
	if !s.overlong() {
		s.partial = append(s.partial, c)
	}
	introducer := s.state == inEscape && len(s.partial) == 2
	switch {
	case s.state == inText:
		s.state = inEscape
	case c == cancel || c == substitute:
		s.end(emit)
	case introducer && c == '[':
		s.state = inControl
	case introducer && strings.IndexByte("]PX^_", c) >= 0, passedThrough:
		s.state = inString
	case s.state == inString && c == esc:
		s.state = inStringEscape
	case s.state == inEscape && c >= '0', s.state == inControl && c >= '@', s.state == inStringEscape,
		s.state == inString && c == '\a' && s.partial[1] == ']':
		s.end(emit)
	}
}

func (s *scanner) overlong() bool { return len(s.partial) >= maxSequence }

// end breaks off the sequence under way.
func (s *scanner) end(emit func([]byte)) {
	if len(s.partial) > 0 {
		emit(s.partial)
	}
	s.state, s.partial = inText, s.partial[:0]
}

// control is a parsed CSI sequence.
type control struct {
	// kind is the private mark, the intermediates and the final byte, as in "?h".
	kind       string
	parameters string
}

func parseControl(token []byte) (c control, ok bool) {
	if len(token) < 3 || len(token) >= maxSequence || token[0] != esc || token[1] != '[' {
		return c, false
	}
	body, mark := string(token[2:]), ""
	if body[0] >= '<' && body[0] <= '?' {
		mark, body = body[:1], body[1:]
	}
	rest := strings.TrimLeft(body, "0123456789:;")
	return control{mark + rest, body[:len(body)-len(rest)]}, true
}

// number returns part j of parameter i, or 0.
func (c control) number(i, j int) int {
	n, _ := strconv.Atoi(field(field(c.parameters, ";", i), ":", j))
	return n
}

func field(s, separator string, i int) string {
	for ; i > 0; i-- {
		_, s, _ = strings.Cut(s, separator)
	}
	s, _, _ = strings.Cut(s, separator)
	return s
}
