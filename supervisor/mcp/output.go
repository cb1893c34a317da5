package mcp

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode"
)

// edge is how much is kept of each end of a stream. Two streams then stay well
// within the 25,000 tokens that Claude Code takes of a result.
const edge = 8 << 10

// clipped keeps the start and the end of what is written to it.
type clipped struct {
	head, tail []byte
	total      int
}

func (c *clipped) Write(data []byte) (int, error) {
	c.total += len(data)
	n := min(edge-len(c.head), len(data))
	c.head = append(c.head, data[:n]...)
	if c.tail = append(c.tail, data[max(n, len(data)-edge):]...); len(c.tail) > 2*edge {
		c.tail = append(c.tail[:0], c.tail[len(c.tail)-edge:]...)
	}
	return len(data), nil
}

// String says where it has cut. A client may show the text on a terminal.
func (c *clipped) String() string {
	tail, gap := c.tail[max(len(c.tail)-edge, 0):], ""
	if cut := c.total - len(c.head) - len(tail); cut > 0 {
		gap = fmt.Sprintf("\n[guard: %d bytes cut]\n", cut)
	}
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return unicode.ReplacementChar
		}
		return r
	}, strings.ReplaceAll(string(c.head)+gap+string(tail), "\r\n", "\n"))
}

func clip(text string) string {
	var c clipped
	_, _ = c.Write([]byte(text))
	return c.String()
}

// maxList is the most JSON that one list of a result holds.
const maxList = 16 << 10

// newest returns the last items, as many as the limit and the room allow.
func newest[T any](items []T, limit int) (_ []T, cut bool) {
	from := len(items)
	for room := maxList; from > 0 && len(items)-from < limit; from-- {
		encoded, _ := json.Marshal(items[from-1])
		if room -= len(encoded); room < 0 {
			break
		}
	}
	return append([]T{}, items[from:]...), from > 0
}
