package shell

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

func mustParse(t *testing.T, line string) Script {
	t.Helper()
	s, err := Parse(line)
	if err != nil {
		t.Fatalf("%q: %v", line, err)
	}
	return s
}

func TestWords(t *testing.T) {
	for text, want := range map[string]Word{
		`a\ b'c d'"e\"\f"`: {Text: `a bc de"\f`},
		`$'a\x2d\n'`:       {Text: "a-\n"},
		`''`:               {},
		`{}`:               {Text: "{}"},
		`@{u}..HEAD`:       {Text: "@{u}..HEAD"},
		`'*'\?`:            {Text: "*?"},
		`[`:                {Text: "["},
		`~/x`:              {Text: "~/x", Expands: true, Known: 1},
		`"a$x"`:            {Text: "a$x", Expands: true, Known: 1},
		`a$x`:              {Text: "a$x", Expands: true, Splits: true},
		`"a$@"`:            {Text: "a$@", Expands: true, Splits: true},
		`src/*.go`:         {Text: "src/*.go", Expands: true, Splits: true, Known: 4},
		`a[bc]`:            {Text: "a[bc]", Expands: true, Splits: true, Known: 1},
		`a{'b',c}`:         {Text: "a{b,c}", Expands: true, Splits: true, Known: 1},
		`$'a\e'`:           {Text: `a\e`, Expands: true, Known: 1},
	} {
		if got := mustParse(t, "x "+text).Commands[0].Words[1]; got != want {
			t.Errorf("%s: got %+v, want %+v", text, got, want)
		}
	}
}

func TestCommands(t *testing.T) {
	for line, want := range map[string]string{
		"a 1 && b | c; (d) & { e; }":        "a 1, b, c, d, e",
		"a $(b `c`) <(d)":                   "a $(b `c`) /dev/fd/, b `c`, c, d",
		"if a; then b; else c; fi # d":      "a, b, c",
		"a <<E\n$(b)\nE\nc <<'E'\n$(d)\nE":  "a, b, c",
		"for x in 1 2; do a $x; done; b $x": "a 1, a 2, b $x",
		"x=1; a \"${x}2\" ${x:-3}":          "a 12 ${x:-3}",
		"x=1; x=2; a $x":                    "a $x",
		"for x in 1; do read x; a $x; done": "read x, a $x",
		"for x in '1 2'; do a \"$x\"; done": "a $x",
		"b || x=1; a $x":                    "b, a $x",
		"for x in 1 2; do a $(b $x); done":  "a $(b $x), b 1, b 2",
		"_=x; b; a $_":                      "b, a $_",
	} {
		var got []string
		for _, c := range mustParse(t, line).Commands {
			got = append(got, Join(c.Words).Text)
		}
		if got := strings.Join(got, ", "); got != want {
			t.Errorf("%q: got %q, want %q", line, got, want)
		}
	}
}

func TestInput(t *testing.T) {
	for line, want := range map[string]string{
		"a <<< 'x y'":       "x y",
		"a <<E\n\\$x \"\nE": "$x \"\n",
		"a <<'E'\n\\$x\nE":  "\\$x\n",
		"echo -n x y | a":   "x y",
		"cat <<E | a\nx\nE": "x\n",
		"echo x | sort | a": "",
	} {
		commands := mustParse(t, line).Commands
		if got := commands[len(commands)-1].Input.Text; got != want {
			t.Errorf("%q: got %q, want %q", line, got, want)
		}
	}
}

func TestRedirects(t *testing.T) {
	var got []string
	for _, r := range mustParse(t, "a <i >o 2>&1 >&- &>>p >&q <<<s").Redirects {
		got = append(got, map[bool]string{false: "<", true: ">"}[r.Writes]+r.Path.Text)
	}
	if want := []string{"<i", ">o", ">p", ">q"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLimits(t *testing.T) {
	nested := func(n int) string { return strings.Repeat("a $(", n) + "a" + strings.Repeat(")", n) }
	for _, c := range []struct {
		line string
		want error
	}{
		{strings.Repeat("a", MaxLine), nil},
		{strings.Repeat("a", MaxLine+1), ErrTooLong},
		{strings.Repeat("a && ", 10000) + "a", nil},
		{nested(MaxDepth), nil},
		{strings.Repeat("a \"$("+strings.Repeat(" ", 1000), MaxDepth) + "a" + strings.Repeat(")\"", MaxDepth), nil},
		{nested(MaxDepth + 1), ErrTooDeep},
		{strings.Repeat("( ", MaxLine/2), ErrTooDeep},
	} {
		if _, err := Parse(c.line); !errors.Is(err, c.want) {
			t.Errorf("%.20q, %d bytes: got %v, want %v", c.line, len(c.line), err, c.want)
		}
	}
}

func TestLine(t *testing.T) {
	for args, want := range map[string]string{
		"bash|-lc|a b":                  "a b",
		"/bin/sh|-e|-c|--|a|name|arg":   "a",
		"bash|-c|-l|a":                  "a",
		"bash|-euo|pipefail|-c|a":       "a",
		"bash|--rcfile|-c|script":       "",
		"-bash|--norc|-c|eval 'a; b' c": "a; b c",
		"sh|-c|eval \"$x\"":             "eval \"$x\"",
		"sh|-c|eval a > f":              "eval a > f",
		"sh|script|-c|a":                "",
		"sh|-c":                         "",
		"python|-c|a":                   "",
	} {
		if got, ok := Line(strings.Split(args, "|")); got != want || ok != (want != "") {
			t.Errorf("%s: got %q, %v, want %q", args, got, ok, want)
		}
	}
}

func TestClaudeLine(t *testing.T) {
	const (
		head  = "source /h/.claude/shell-snapshots/snapshot-bash-1.sh 2>/dev/null || true && "
		setup = `{ \builtin shopt -u extglob failglob || \builtin setopt NO_EXTENDED_GLOB; } >/dev/null 2>&1 || true && ` +
			`{ [ -n "${TMPDIR:-}" ] || export TMPDIR=/tmp; } && \builtin export BUN_OPTIONS="--smol${BUN_OPTIONS:+ $BUN_OPTIONS}" && `
		tail = " && pwd -P >| /tmp/claude-1a2b-cwd"
	)
	for line, want := range map[string]string{
		head + `eval 'echo '"'"'a b'"'"' | wc' < /dev/null` + tail:                    "echo 'a b' | wc",
		head + setup + `eval ls \< /dev/null` + tail:                                  "ls",
		head + "{ 'eval' 'case x in *) ;; esac' || :; } && eval 'a && eval b'" + tail: "a && eval b",
		head + "eval ls" + tail + "; rm x":                                            "",
		head + "eval ls '; rm x'" + tail:                                              "",
		head + `eval "ls $(rm x)"` + tail:                                             "",
		head + "eval ls > out" + tail:                                                 "",
		head + "PATH=. eval ls" + tail:                                                "",
		head + "eval ls && pwd -P >| /etc/passwd":                                     "",
		"pwd -P": "",
	} {
		if got, ok := ClaudeLine(line); got != want || ok != (want != "") {
			t.Errorf("%s: got %q, %v, want %q", line, got, ok, want)
		}
	}
}
