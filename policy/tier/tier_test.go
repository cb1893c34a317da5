package tier

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A testCase is one row of testdata/*.tsv: a label, a tab, and a line.
type testCase struct {
	where, label, line string
}

func readCases(tb testing.TB) (cases []testCase) {
	tb.Helper()
	files, err := filepath.Glob("testdata/*.tsv")
	if err != nil || len(files) == 0 {
		tb.Fatalf("no cases: %v", err)
	}
	for _, file := range files {
		text, err := os.ReadFile(filepath.Clean(file))
		if err != nil {
			tb.Fatal(err)
		}
		for i, row := range strings.Split(string(text), "\n") {
			if label, line, ok := strings.Cut(row, "\t"); ok && !strings.HasPrefix(row, "#") {
				cases = append(cases, testCase{fmt.Sprintf("%s:%d", file, i+1), label, unescape(line)})
			}
		}
	}
	return cases
}

// label writes a result as the cases do: "R3", "R2 remote", "R3 remote=R2".
func label(r Result) string {
	text := r.Tier.String()
	for i, f := range []Finding{r.Remote, r.Device, r.Secret} {
		if f.Tier > R0 {
			text += []string{" remote", " device", " secret"}[i]
		}
		if f.Tier > R0 && f.Tier != r.Tier {
			text += "=" + f.Tier.String()
		}
	}
	return text
}

var builtIn *Table

func TestCases(t *testing.T) {
	for _, c := range readCases(t) {
		if r := builtIn.Line(c.line, nil); label(r) != c.label {
			t.Errorf("%s: %q: got %s, want %s (%s: %s)", c.where, c.line, label(r), c.label, r.Part, r.Why)
		}
	}
}
