package policy

import "testing"

// cacheLinks makes one cache a link into the workspace.
type cacheLinks struct{ Files }

func (cacheLinks) Resolve(path string) (string, []Hop) {
	if path == "/tmp/h/.npm" {
		return "/tmp/h/proj/src", []Hop{{Link: path}}
	}
	return path, nil
}

func TestKept(t *testing.T) {
	env := testEnv()
	env.Dirs = map[Variable][]string{
		Home: {"/tmp/h"}, Workspace: {"/tmp/h/proj"}, GitDir: {"/tmp/main/.git"}, Temp: {"/tmp"},
		ToolCaches: {"/tmp/h/.cache/pip", "/tmp/h/.npm"}, ClaudeDir: {"/tmp/h/.claude"},
	}
	p, err := Compile(nil, "default", env)
	if err != nil {
		t.Fatal(err)
	}
	kept := p.Kept(cacheLinks{})
	for path, want := range map[string]bool{
		"/tmp/h/proj/.claude/x": true, "/tmp/h/proj/src/a": true, "/tmp/main/.git/index": true, "/tmp/h/.bashrc": true, "/etc/hosts": true,
		"/tmp/h/.cache/pipe": true, "/device": true,
		"/tmp/x": false, "/tmp/h/.cache/pip/x": false, "/tmp/h/.claude/x": false, "/tmp/h/.claude.json.tmp.1": false, "/dev/null": false,
	} {
		if kept.Holds(path) != want {
			t.Errorf("%s is kept: %v", path, !want)
		}
	}
	if !kept.Encloses("/tmp/h/.cache") || kept.Encloses("/tmp/h/proj/new") {
		t.Error("only ~/.cache leads to a cache")
	}
}
