package shell

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestNormal(t *testing.T) {
	// The lines of a group are one command, and no two groups are.
	groups := [][]string{
		{`git push`, "  git \t push ", `"git" 'push'`, `g\it pu"s"h`, "git \\\n push", `git push;`, `bash -c 'git push'`, `sh -ec "git  push"`},
		{`git push --force`}, {`git 'push --force'`}, {`git push ''`}, {`Git push`}, {`/usr/bin/git push`}, {`git push &`}, {`! git push`},
		{`git push # why`}, {`A=1 git push`, `A="1"  git push`}, {`'A=1' git push`}, {`sh -c 'git push' x`},
		{`a && b`, `a&&b`, "a &&\n 'b'"}, {`a || b`}, {`a; b`, "a\nb", `a ;"b";`}, {`a | b`}, {`a '&&' b`}, {`a & b`},
		{`rm *`, `rm   *`}, {`rm '*'`, `rm \*`, `rm "*"`}, {`rm $x`}, {`rm "$x"`}, {`rm '$x'`}, {`rm ~`}, {`rm '~'`}, {`a b=~/x`}, {`a 'b=~/x'`},
		{`echo a >f`, `echo  a > "f"`}, {`echo a >>f`}, {`echo a 2>f`}, {`echo a '>f'`},
		{"cat <<E\n$x\nE"}, {"cat <<'E'\n$x\nE"}, {"cat <<E\n$x \nE"},
		{`echo 'unclosed`, ` echo 'unclosed`}, {`echo  'unclosed`},
	}
	seen := map[string]string{}
	for _, group := range groups {
		normal := Normal(group[0])
		if other, ok := seen[normal]; ok {
			t.Errorf("%q and %q are both %q", other, group[0], normal)
		}
		seen[normal] = group[0]
		for _, line := range group[1:] {
			if got := Normal(line); got != normal {
				t.Errorf("%q is %q, but %q is %q", line, got, group[0], normal)
			}
		}
	}
}

func TestNormalIgnoresQuoting(t *testing.T) {
	word := rapid.StringOfN(rapid.SampledFrom([]rune("ab -=*$'\"\\;\n#é")), 0, 6, -1)
	rapid.Check(t, func(t *rapid.T) {
		argv := append([]string{"run"}, rapid.SliceOfN(word, 0, 4).Draw(t, "args")...)
		var line strings.Builder
		for _, arg := range argv {
			line.WriteString(strings.Repeat(" ", rapid.IntRange(1, 3).Draw(t, "gap")) + "''")
			for _, c := range arg {
				if c == '\n' || rapid.Bool().Draw(t, "quoted") {
					line.WriteString(quoted(string(c)))
				} else {
					line.WriteString(`\` + string(c))
				}
			}
		}
		if got, want := Normal(line.String()), NormalArgv(argv); got != want {
			t.Fatalf("%q is %q, not %q", line.String(), got, want)
		}
	})
}

// FuzzNormal: the normal form runs the same commands on the same files.
func FuzzNormal(f *testing.F) {
	for _, line := range []string{`a "b" | c >'d' && x=1 e $(f 'g')`, "for i in 1 2; do rm \"$i\" *; done", "cat <<E; b\nx\nE"} {
		f.Add(line)
	}
	effects := func(s Script) (all [][]string) {
		for _, c := range s.Commands {
			if texts, literal := Texts(c.Words); literal && !IsShell(texts[0]) {
				all = append(all, texts)
			}
		}
		for _, r := range s.Redirects {
			if !r.Path.Expands {
				all = append(all, []string{r.Path.Text})
			}
		}
		slices.SortFunc(all, slices.Compare)
		return all
	}
	f.Fuzz(func(t *testing.T, line string) {
		before, err := Parse(line)
		if err != nil || len(before.Opaque) > 0 || len(before.Commands) == 1 && IsShell(before.Commands[0].Words[0].Text) {
			return
		}
		if after, err := Parse(Normal(line)); err == nil && !reflect.DeepEqual(effects(before), effects(after)) {
			t.Fatalf("%q became %q", line, Normal(line))
		}
	})
}
