package test

import "testing"

const agentCommits = "(echo two > tracked); git commit -qam second"

func TestRollbackLeavesTheRepositoryWhole(t *testing.T) {
	for name, c := range map[string]struct{ agent, user, flag string }{
		"a branch":        {agentCommits, "git branch backup", "--yes"},
		"a commit":        {"(echo two > tracked); git add -A", "git commit -qm mine; git branch backup", "--force"},
		"a tag, and a gc": {agentCommits + "; git gc -q", "git tag backup", "--yes"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBox(t, bothBackends[0])
			b.setUp(newRepository)
			b.clean(b.sh(c.agent), "")
			b.setUp(c.user)
			b.rollBack("--session", "last", c.flag)
			if b.outside("git", "fsck"); b.outside("git", "show", "backup:tracked") != "two\n" || b.read("proj/tracked") != "one\n" {
				t.Error(b.files())
			}
		})
	}
}

func TestLookAtTheRepositoryIsNoChange(t *testing.T) {
	const look = "touch -d 2001-01-01 .gitignore; git status >/dev/null"
	b := newBox(t, bothBackends[0])
	b.setUp(newRepository + "echo mine > other; git add other; git commit -qm other")
	b.clean(b.sh(agentCommits), "")
	index := b.read("proj/.git/index")
	if b.setUp(look); b.read("proj/.git/index") == index {
		t.Fatal("git did not refresh its index")
	}
	if b.rollBack("--session", "last"); b.outside("git", "log", "-1", "--format=%s") != "other\n" {
		t.Error("the commit stands")
	}
	// Staging is more than a look, even if it keeps the index's size.
	b.clean(b.sh("(echo two > tracked); git add tracked"), "")
	b.setUp("sleep 0.05; echo more >> other; git add other")
	b.refusesRollback("changed since: .git/index", "--session", "last")
}

func TestPathIsFollowedThroughLaterCommands(t *testing.T) {
	for name, c := range map[string]struct{ lines, path, holder string }{
		"renamed and deleted":     {"mv src/f g; rm g", "src/f", "src/f"},
		"its directory, as well":  {"mv src lib; rm -r lib", "src", "src/f"},
		"edited, by its new name": {"sed -i s/old/new/ src/f; mv src lib", "lib/f", "lib/f"},
		"edited, by its old name": {"sed -i s/old/new/ src/f; mv src lib", "src/f", "lib/f"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBox(t, bothBackends[0])
			b.setUp("mkdir src; echo old > src/f")
			b.clean(b.sh(c.lines+"; touch other"), "")
			if b.rollBack("--", c.path); b.read("proj/"+c.holder) != "old\n" || !b.exists("proj/other") {
				t.Error(b.files())
			}
		})
	}
}

func TestModeOfTheDirectoryAroundStays(t *testing.T) {
	b := newBox(t, bothBackends[0])
	b.setUp("mkdir src; echo old > src/f")
	b.clean(b.sh("sed -i s/old/new/ src/f"), "")
	b.setUp("chmod 700 src")
	if b.rollBack(); b.outside("sh", "-c", "stat -c %a src; cat src/f") != "700\nold\n" {
		t.Error(b.files())
	}
}

// No rule refuses these deletes, since it cannot know what will come of them.
func TestRefusedRecreationPutsTheFileBack(t *testing.T) {
	for name, c := range map[string]struct{ file, line, rule string }{
		"a nested repository's hook": {"lib/.git/hooks/pre-commit", "install ~/new $F", "runs-later"},
		"one that may not be read":   {"notes", `sh -c 'rm $F; echo new 1<>$F'`, "unread"},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, allModes[:3], func(b *box) {
				b.policy(`{id: unread, action: deny, match: {ops: read, paths: "${WORKSPACE}/notes"}}`)
				b.Env = append(b.Env, "F="+c.file)
				b.setUp("git init -q lib; echo old > $F; echo new > ~/new")
				before := b.files()
				r := b.sh(c.line + "; touch later")
				if b.gated(r, b.read("proj/"+c.file) == "new\n", c.rule); b.mode == bare {
					return
				} else if b.read("proj/"+c.file) != "old\n" {
					b.Errorf("the file is gone: %v", r)
				}
				b.rollBack("--session", "last")
				b.filesAre(before)
			})
		})
	}
}
