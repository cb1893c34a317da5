package audit

import (
	"bytes"
	"encoding/csv"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestCSVCellsStayText(t *testing.T) {
	formula := regexp.MustCompile(`(^|;)[ "]*[-=+@]`)
	text := rapid.OneOf(hostile, rapid.StringMatching(`[-=+@;," \t\r\na]{0,6}`), rapid.Just(strings.Repeat("\x1b;=", 20_000)))
	rapid.Check(t, func(t *rapid.T) {
		draw := func() string { return text.Draw(t, "text") }
		e := &Entry{
			Record:  Record{Event: Event(draw()), Path: draw(), Reason: draw(), Approver: draw()},
			Session: &Session{User: draw(), Labels: map[string]string{draw(): ""}},
			Process: &Process{Program: Program{Exe: draw(), Line: draw()}},
		}
		var out bytes.Buffer
		table, err := NewCSV(&out)
		must(t, err)
		must(t, table.Entry(e))
		if lines := strings.Count(out.String(), "\n"); lines != 2 {
			t.Fatalf("%d lines", lines)
		}
		rows, err := csv.NewReader(&out).ReadAll() // which checks the row against the header
		must(t, err)
		for i, cell := range rows[1] {
			if !isSafeForTerminal(cell) || formula.MatchString(cell) || len(cell) > 32_767 {
				t.Fatalf("%s is %.100q, of %d bytes", rows[0][i], cell, len(cell))
			}
		}
	})
}
