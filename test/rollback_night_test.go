package test

import (
	"fmt"
	"strings"
	"testing"

	"guard/test/harness"
)

// night is a long session of edits, builds, commits and clean-ups. Only its first hour touches the first lines of main.c.
func (b *box) night(calls int) []harness.ToolUse {
	main := b.Workspace + "/main.c"
	edit := func(line int) harness.ToolUse {
		return harness.ToolUse{Name: "Edit", Input: map[string]string{
			"file_path": main, "old_string": fmt.Sprintf("v%d = 0;", line), "new_string": fmt.Sprintf("v%d = 1;", line),
		}}
	}
	script := []harness.ToolUse{{Name: "Read", Input: map[string]string{"file_path": main}}, edit(1), harness.Bash("rm thesis.txt")}
	for n := 5; len(script) < calls; n++ {
		script = append(script,
			edit(n),
			harness.Bash("mkdir -p build && cc -c -o build/main.o main.c"),
			harness.ToolUse{Name: "Write", Input: map[string]string{"file_path": fmt.Sprintf("%s/notes/%d.md", b.Workspace, n), "content": "note\n"}},
			harness.Bash(fmt.Sprintf("echo step %d >> progress.log && rm -f notes/%d.md", n, n-2)),
			harness.Bash(fmt.Sprintf("git add -A && git commit -qm %d", n)),
			harness.Bash("git status --short"),
		)
	}
	return script
}

func TestOneFileOfALongNightIsUndone(t *testing.T) {
	calls := 520
	if testing.Short() {
		calls = 40
	}
	each(t, notify, func(b *box) {
		b.client()
		b.setUp(`for i in $(seq 100); do echo "int v$i = 0;"; done > main.c; echo precious > thesis.txt
			git init -q .; git config user.name a; git config user.email a@example.org; echo build > .gitignore; git add main.c .gitignore; git commit -qm first`)
		before := b.files()
		results, _ := b.converse(b.night(calls))
		for i, result := range results {
			if result.IsError {
				b.Fatalf("call %d: %s", i, result.Text)
			}
		}
		names := b.outside("guard", "diff", "--session", "last", "--names")
		if b.Log(names); strings.Count(names, "\n") != 9 || !strings.Contains(names, "deleted  thesis.txt") {
			b.Error("want a heading, six files and two folds")
		}
		first := b.snapshots()[0].ID
		b.rollBack(first, "--", "main.c")
		b.rollBack("--", "thesis.txt")
		if main := b.read("proj/main.c"); !strings.Contains(main, "v1 = 0;") || !strings.Contains(main, "v5 = 1;") || b.read("proj/thesis.txt") != "precious\n" {
			b.Errorf("main.c is %q", main)
		}
		b.rollBack("--session", "last")
		b.filesAre(before)
	})
}
