package terminal

import (
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"
	"golang.org/x/text/width"

	"guard/audit"
)

// style is what the terminal can show.
type style struct{ dumb, colour bool }

func styleOf(getenv func(string) string) style {
	dumb := getenv("TERM") == "dumb" || getenv("TERM") == ""
	return style{dumb: dumb, colour: !dumb && getenv("NO_COLOR") == ""}
}

// tone is an attribute and a colour, as SGR parameters.
type tone struct{ attribute, colour string }

var (
	plain   = tone{}
	strong  = tone{"1", ""}
	faint   = tone{"2", ""}
	heading = tone{"1;7", "33"}
	chosen  = tone{"1;7", ""}
	alarm   = tone{"1", "31"}
	notice  = tone{"1", "33"}
	accent  = tone{"", "36"}
	added   = tone{"", "32"}
	removed = tone{"", "31"}
)

func (s style) paint(t tone, text string) string {
	if !s.colour {
		t.colour = ""
	}
	if s.dumb || t == plain || text == "" {
		return text
	}
	return "\x1b[" + strings.Trim(t.attribute+";"+t.colour, ";") + "m" + text + "\x1b[m"
}

// dimensions gives a terminal that does not know its size the usual one.
func dimensions(size unix.Winsize) (columns, rows int) {
	if size.Col == 0 || size.Row == 0 {
		return 80, 24
	}
	return int(size.Col), int(size.Row)
}

// banner returns the heading of a loan.
func (s style) banner(text string, size unix.Winsize) (out string) {
	columns, _ := dimensions(size)
	for line := range strings.Lines(text) {
		for _, part := range wrap(audit.Printable(strings.TrimSuffix(line, "\n")), columns-1) {
			out += s.paint(notice, part) + "\r\n"
		}
	}
	return out + "\r\n"
}

// cells returns the most columns that any terminal gives r. Too few would let
// the end of a line fall off the screen.
func cells(r rune) int {
	if r < utf8.RuneSelf {
		return 1
	}
	switch width.LookupRune(r).Kind() {
	case width.EastAsianWide, width.EastAsianFullwidth, width.EastAsianAmbiguous:
		return 2
	}
	return 1
}

func measure(text string) (columns int) {
	for _, r := range text {
		columns += cells(r)
	}
	return columns
}

// cut splits printable text where it fills the columns. The head is never empty.
func cut(text string, columns int) (head, rest string) {
	for i, r := range text {
		if columns -= cells(r); columns < 0 && i > 0 {
			return text[:i], text[i:]
		}
	}
	return text, ""
}

// wrap breaks printable text into lines, after a space where one is near.
func wrap(text string, columns int) (lines []string) {
	for {
		head, rest := cut(text, columns)
		if rest == "" {
			return append(lines, head)
		}
		if space := strings.LastIndexByte(head, ' '); space > len(head)/2 {
			head = head[:space+1]
		}
		lines, text = append(lines, head), text[len(head):]
	}
}

// clip shortens printable text to one line, and shows that it did.
func clip(text string, columns int) string {
	if _, rest := cut(text, columns); rest == "" {
		return text
	}
	head, _ := cut(text, columns-3)
	return head + "..."[:min(3, max(columns-measure(head), 0))]
}

func pad(text string, columns int) string {
	return text + strings.Repeat(" ", max(columns-measure(text), 0))
}
