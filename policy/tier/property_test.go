package tier

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"guard/policy/shell"
)

// TestMain has each property checked more often, since a check is cheap. The flag still overrides.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.checks", "2000"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// lines draws the lines of testdata that parse.
func lines(t *testing.T) *rapid.Generator[string] {
	t.Helper()
	var all []string
	for _, c := range readCases(t) {
		if _, err := shell.Parse(c.line); err == nil {
			all = append(all, c.line)
		}
	}
	return rapid.SampledFrom(all)
}

// argvs draws the literal commands of testdata, some with a word of another one spliced in.
func argvs(t *testing.T) *rapid.Generator[[]string] {
	t.Helper()
	var all [][]string
	for _, c := range readCases(t) {
		for _, command := range builtIn.Line(c.line, nil).Commands {
			if command.Literal && !strings.ContainsAny(command.Argv[0], "=") {
				all = append(all, command.Argv)
			}
		}
	}
	return rapid.Custom(func(t *rapid.T) []string {
		argv := slices.Clone(rapid.SampledFrom(all).Draw(t, "argv"))
		if rapid.Bool().Draw(t, "splice") {
			word := rapid.SampledFrom(rapid.SampledFrom(all).Draw(t, "other")).Draw(t, "word")
			argv = slices.Insert(argv, rapid.IntRange(1, len(argv)).Draw(t, "at"), word)
		}
		return argv
	})
}

func quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

func atLeast(t *rapid.T, whole, part Result) {
	t.Helper()
	if whole.Tier < part.Tier || whole.Remote.Tier < part.Remote.Tier || whole.Device.Tier < part.Device.Tier {
		t.Fatalf("the whole is %s, its part %s", label(whole), label(part))
	}
}

func TestLineIsAtLeastEachPart(t *testing.T) {
	// A variable that one part gives a value would tell more about the other.
	parts := lines(t).Filter(func(s string) bool { return !strings.Contains(s, "$") || !strings.ContainsAny(s, "=;") })
	shapes := rapid.SampledFrom([]string{
		"A\nB", "{ A\n} && { B\n}", "( A\n) || ( B\n)", "{ A\n} | { B\n}", "{ A\n} & B",
		"echo \"$( A\n)\" <( B\n)", "if A\nthen B\nfi", "while A\ndo B\ndone", "case $( A\n) in x) B\n;; esac",
	})
	rapid.Check(t, func(t *rapid.T) {
		a, b := parts.Draw(t, "a"), parts.Draw(t, "b")
		whole := builtIn.Line(strings.NewReplacer("A", a, "B", b).Replace(shapes.Draw(t, "shape")), nil)
		atLeast(t, whole, builtIn.Line(a, nil))
		atLeast(t, whole, builtIn.Line(b, nil))
	})
}

func TestQuotingAndSpacingDoNotMatter(t *testing.T) {
	commands := argvs(t)
	doubleQuoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`")
	rapid.Check(t, func(t *rapid.T) {
		argv, line := commands.Draw(t, "argv"), ""
		for _, word := range argv {
			runes := []rune(word)
			cut := len(string(runes[:rapid.IntRange(0, len(runes)).Draw(t, "cut")]))
			line += quote(word[:cut]) + `"` + doubleQuoted.Replace(word[cut:]) + `"`
			line += rapid.SampledFrom([]string{" ", "   ", "\t", " \\\n "}).Draw(t, "space")
		}
		if got, want := label(builtIn.Line(line, nil)), label(builtIn.Argv(argv, nil)); got != want {
			t.Fatalf("%q is %s, its argv %s", line, got, want)
		}
	})
}

func TestWrappersNeverLower(t *testing.T) {
	commands := argvs(t)
	wrappers := rapid.SliceOfN(rapid.SampledFrom([]string{
		"sudo -u app", "env TZ=UTC", "nice -n 5", "timeout -k 1 5", "nohup", "stdbuf -oL", "command", "exec",
		"kubectl exec pod --", "docker exec -i c", "flock f", "sh -c LINE", "bash -lc LINE", "eval LINE", "ssh h LINE", "su -c LINE", "watch LINE",
	}), 1, 4)
	rapid.Check(t, func(t *rapid.T) {
		argv := commands.Draw(t, "argv")
		inner := builtIn.Argv(argv, nil)
		for _, wrapper := range wrappers.Draw(t, "wrappers") {
			wrapper, takesLine := strings.CutSuffix(wrapper, "LINE")
			if takesLine {
				for i := range argv {
					argv[i] = quote(argv[i])
				}
				argv = []string{strings.Join(argv, " ")}
			}
			argv = append(strings.Fields(wrapper), argv...)
		}
		atLeast(t, builtIn.Argv(argv, nil), inner)
	})
}

// A word that is known only at run time may be any word, so if the line is R0, so is each of its runs.
func TestR0HoldsForEveryExpansion(t *testing.T) {
	commands := argvs(t).Filter(func(argv []string) bool { return len(argv) > 1 })
	rapid.Check(t, func(t *rapid.T) {
		argv := commands.Draw(t, "argv")
		hidden, line := rapid.IntRange(1, len(argv)-1).Draw(t, "hidden"), ""
		for i, word := range argv {
			if word = quote(word); i == hidden {
				word = rapid.SampledFrom([]string{"$x", `"$x"`}).Draw(t, "variable")
			}
			line += word + " "
		}
		run := builtIn.Argv(argv, nil)
		// A flag's value that looks like a risky flag is refused out of caution alone.
		cautious := strings.HasPrefix(argv[hidden-1], "-") && run.Why == argv[hidden]+" is not known to be harmless"
		if run.Tier > R0 && !cautious && builtIn.Line(line, nil).Tier == R0 {
			t.Fatalf("%s is R0, but %q is %v: %s", line, argv, run.Tier, run.Why)
		}
	})
}

func FuzzLine(f *testing.F) {
	for _, c := range readCases(f) {
		f.Add(c.line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		r := builtIn.Line(line, nil)
		if r.Why == "" || r.Remote.Tier > r.Tier || r.Device.Tier > r.Tier {
			t.Fatalf("inconsistent: %+v", r)
		}
		if _, err := shell.Parse(line); err != nil && r.Tier != R2 {
			t.Fatalf("unparsable, yet %v", r.Tier)
		}
		shell.ClaudeLine(line)
		for _, c := range r.Commands {
			Paths(c.Argv)
		}
	})
}
