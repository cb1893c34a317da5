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
	for from, paths := range map[Writer][]string{
		ByAgent: {
			"/tmp/h/proj/.claude/x", "/tmp/h/proj/src/a", "/tmp/main/.git/index", "/tmp/h/.bashrc", "/etc/hosts", "/tmp/h/.cache/pipe", "/device",
			"/tmp/h/.claude/CLAUDE.md", "/tmp/h/.claude/settings.json", "/tmp/h/.claude/skills/a/SKILL.md", "/tmp/h/.claude/agents/a.md",
			"/tmp/h/.claude/projects/p/memory/MEMORY.md",
		},
		ByCommand: {
			"/tmp/h/.claude", "/tmp/h/.claude/x", "/tmp/h/.claude.json", "/tmp/h/.claude.json.tmp.1", "/tmp/h/.claude/skills",
			"/tmp/h/.claude/projects/p/1.jsonl", "/tmp/h/.claude/projects/p/memory",
		},
		ByOrder:  {"/tmp/x"},
		byNobody: {"/tmp/h/.cache/pip/x", "/dev/null", "/tmp/h/.claude/shell-snapshots/s.sh"},
	} {
		for _, path := range paths {
			for by := range byNobody {
				if kept.Holds(path, by) != (by >= from) {
					t.Errorf("%s is kept for writer %d: %v", path, by, by < from)
				}
			}
		}
	}
	if !kept.Encloses("/tmp/h/.cache") || kept.Encloses("/tmp/h/proj/new") {
		t.Error("only ~/.cache leads to a cache")
	}
}
