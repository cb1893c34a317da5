package ship

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"guard/audit"
)

// matchesWildcard is the servers' wildcard query, for patterns that use no ?.
func matchesWildcard(pattern string, values ...string) bool {
	expression := regexp.MustCompile(`(?s)\\.|.`).ReplaceAllStringFunc(pattern, func(token string) string {
		if token == "*" {
			return ".*"
		}
		return regexp.QuoteMeta(strings.TrimPrefix(token, `\`))
	})
	for _, value := range values {
		if stored, _ := audit.Text(value).MarshalText(); value != "" && regexp.MustCompile("(?s)^"+expression+"$").Match(stored) {
			return true
		}
	}
	return false
}

func TestTheServerLeavesOutNoMatch(t *testing.T) {
	// Each is a piece of a glob, and something that it matches.
	pieces := [][2]string{
		{"ab", "ab"}, {"/", "/"}, {"é", "é"}, {"\xff", "\xff"}, {"*", ""}, {"*", "x"}, {"?", "y"}, {"/**/", "/"}, {"/**", ""}, {"**/", ""}, {"[a-c]", "b"},
		{`[\]x]`, "x"}, {"{long,o{n,}}", "o"}, {`\*`, "*"}, {`\\`, `\`}, {"[id]", "[id]"}, {".", "."}, {"44", "44"}, {":", ":"},
	}
	matched := 0
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			var glob, text string
			for _, piece := range rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 6).Draw(t, "pieces") {
				glob, text = glob+piece[0], text+piece[1]
			}
			e := &audit.Entry{Record: audit.Record{Path: text, Host: text, Port: 443, Subject: "x " + glob}, Session: &audit.Session{}}
			for _, c := range []struct {
				filter        audit.Filter
				pattern, text string
			}{
				{audit.Filter{Paths: []string{glob}}, pathPattern(glob), text},
				{audit.Filter{Hosts: []string{glob}}, hostPattern(glob), text},
				{audit.Filter{Hosts: []string{glob + "*43"}}, hostPattern(glob + "*43"), text},
				{audit.Filter{Commands: []string{glob}}, wordsPattern(glob), e.Subject},
			} {
				if !c.filter.Match(e) {
					continue
				}
				if matched++; !matchesWildcard(c.pattern, c.text) {
					t.Fatalf("%+v takes %q, and the server's %q does not", c.filter, c.text, c.pattern)
				}
			}
		}
	})
	if matched < 1000 {
		t.Errorf("only %d matches were tried", matched)
	}
}

func TestPatternsNarrow(t *testing.T) {
	for got, want := range map[string]string{
		pathPattern("/home/a/.ssh/**"): "/home/a/.ssh*", pathPattern("**/src/*.go"): "*src*",
		hostPattern("*.example.org:443"): "*.example.org*", wordsPattern(`rm *`): `*rm \**`,
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
