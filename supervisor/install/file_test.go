package install

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestCommitIsAllOrNothing(t *testing.T) {
	dir := t.TempDir()
	put := func(name, text string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	put("old", "old")
	put("busy", "old")
	var files []*file
	for _, name := range []string{"old", "a/b/new", "busy"} {
		f, err := load(filepath.Join(dir, name), 0o644)
		if err != nil {
			t.Fatal(err)
		}
		f.after = new("new")
		files = append(files, f)
	}
	put("busy", "theirs")
	err := commit(files)
	left, _ := os.ReadDir(dir)
	old, _ := os.ReadFile(files[0].path)
	busy, _ := os.ReadFile(files[2].path)
	if err == nil || !strings.Contains(err.Error(), "just changed") || len(left) != 2 || string(old) != "old" || string(busy) != "theirs" {
		t.Errorf("%v; %v, %q, %q", err, left, old, busy)
	}
}

func TestAuthorship(t *testing.T) {
	for text, want := range map[string]authorship{
		stamped("an older one\n"):                            untouched,
		strings.ReplaceAll(stamped(agentBody), "\n", "\r\n"): untouched,
		stamped(agentBody) + "More.\n":                       edited,
		"---\nname: ops\n---\n":                              foreign,
	} {
		if got := authorOf(&text); got != want {
			t.Errorf("%.120q: %d, want %d", text, got, want)
		}
	}
}
