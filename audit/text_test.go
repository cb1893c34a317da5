package audit

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"
)

// hostile makes text of any bytes, rich in those that mean something to JSON,
// a shell, a terminal or the log's own escapes.
var hostile = rapid.Custom(func(t *rapid.T) string {
	return strings.Join(rapid.SliceOfN(rapid.OneOf(
		rapid.SampledFrom([]string{
			"a", "/", " ", "=", "\n", "\r", `"`, "'", `\`, "$", "*", "~", "\x1b[2J", "\x7f", "\u009b", "\u202e", "\u2028", "é",
			"\xff", "\xef\xbf", byteMark, "ff", `","event":"exit`, "}\n{", "\U000e0041",
		}),
		rapid.Map(rapid.SliceOfN(rapid.Byte(), 1, 3), func(b []byte) string { return string(b) }),
	), 0, 6).Draw(t, "parts"), "")
})

func isSafeForTerminal(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return unicode.In(r, unicode.C, unicode.Zl, unicode.Zp) })
}

func TestPrintable(t *testing.T) {
	if got, want := Printable("é \x1b[0m\n\xff\u202e"), `é \x1b[0m\n\xff\xe2\x80\xae`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	rapid.Check(t, func(t *rapid.T) {
		if got := Printable(hostile.Draw(t, "text")); !isSafeForTerminal(got) {
			t.Fatalf("%q", got)
		}
	})
}

func TestQuoteAsBashReadsIt(t *testing.T) {
	if got, want := Quote([]string{"a=b", "c=d", "", "it's", "\n"}), `'a=b' c=d '' 'it'\''s' $'\n'`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("no bash")
	}
	argument := hostile.Filter(func(s string) bool { return !strings.Contains(s, "\x00") })
	rapid.Check(t, func(t *rapid.T) {
		argv := rapid.SliceOfN(argument, 1, 5).Draw(t, "argv")
		line := Quote(argv)
		out, err := exec.Command("bash", "--norc", "-c", `printf '%s\0' `+line).Output()
		if got := strings.Split(string(out), "\x00"); err != nil || !slices.Equal(got[:len(got)-1], argv) || !isSafeForTerminal(line) {
			t.Fatalf("%q reads as %q: %v", line, got, err)
		}
	})
}
