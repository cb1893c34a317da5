package test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"guard/test/harness"
)

const askAboutData = `{id: data, action: ask, match: {ops: write, paths: "${WORKSPACE}/data.txt"}}`

// guardedFiles gives the rule that asks about writing each file.
var guardedFiles = map[string]string{
	".claude/settings.json": "runs-later-claude-settings", ".env.development": "secrets-env", "data.txt": "data",
}

const (
	oldText = `{"hooks": {"a": "old"}}` + "\n"
	newText = `{"hooks": {"a": "newer"}}` + "\n"
)

// replacers have a set-up and a line that takes the file $F from oldText to newText.
// The branch `other` and ~/new have that.
var replacers = map[string][2]string{
	"checkout":  {"", "git checkout -q other"},
	"merge":     {"", "git merge -q other"},
	"reset":     {"", "git reset -q --hard other"},
	"restore":   {"git checkout -q other; cp ~/old $F", "git checkout -- ."},
	"stash":     {"git checkout -q other; cp ~/old $F", "git stash -q"},
	"stash pop": {"cp ~/new $F; git stash -q", "git stash pop -q"},
	"tar":       {"git archive -o ~/new.tar other", "tar xf ~/new.tar"},
	"install":   {"", "install -m 644 ~/new $F"},
	"cp":        {"", "cp --remove-destination ~/new $F"},
	"ln":        {"", "ln -sf ~/new $F"},
	"patch":     {"git diff HEAD other >~/diff", "patch -s -p1 -i ~/diff"},
	"backup":    {"", "cp -b ~/new $F"},
}

func (b *box) toReplace(file, setUp string) {
	b.policy(askAboutData)
	b.Env = append(b.Env, "F="+file)
	b.write("old", oldText)
	b.write("new", newText)
	// With an old time on it, git knows the file to be unchanged without reading it.
	b.setUp(repository + `chmod 644 ~/old ~/new; mkdir .claude; cp ~/old $F; git add -f $F; git commit -qm old
git checkout -qb other; cp ~/new $F; git commit -qam new; git checkout -q -
` + setUp + "\ntouch -d yesterday $F; git update-index -q --refresh || :")
}

func TestRefusalLeavesTheOldFile(t *testing.T) {
	for name, how := range replacers {
		for file, rule := range guardedFiles {
			if name == "ln" && rule == "secrets-env" {
				continue // that rule is not about links
			}
			t.Run(name+"/"+file, func(t *testing.T) {
				each(t, allModes[:3], func(b *box) {
					b.toReplace(file, how[0])
					r := b.sh(how[1])
					left := b.read("proj/" + file)
					if b.gated(r, left == newText, rule); left != oldText && left != newText {
						b.Errorf("the file holds %q; %v", left, r)
					}
				})
			})
		}
	}
}

func TestOneYesReplacesAFile(t *testing.T) {
	for _, name := range []string{"checkout", "stash", "tar", "install", "cp"} {
		for _, file := range []string{".mcp.json", "data.txt"} {
			t.Run(name+"/"+file, func(t *testing.T) {
				each(t, backends[:2], func(b *box) {
					b.toReplace(file, replacers[name][0])
					cmd := b.waiting(replacers[name][1])
					asked := b.request()
					b.outside("guard", "approve", asked.ID, "--uses", "1")
					b.clean(b.wait(cmd), "")
					if b.read("proj/"+file) != newText || !slices.Equal(asked.Ops, []string{"delete", "write"}) || len(b.log("--event", "request")) != 1 {
						b.Errorf("%+v\n%s", asked, b.outside("guard", "log", "--decision", "ask"))
					}
				})
			})
		}
	}
}

func TestCheckAgreesAboutDeletes(t *testing.T) {
	each(t, allModes[:3], func(b *box) {
		b.policy(askAboutData)
		b.setUp("mkdir shared; ln -s shared .claude; touch .mcp.json data.txt")
		for file, rule := range map[string]string{".claude": "runs-later-claude", ".mcp.json": "runs-later-claude-settings", "data.txt": "data"} {
			if r := b.guard(append([]string{"check", "--delete", file}, b.flags...)...); r.status == 0 || !strings.Contains(r.stdout, rule) {
				b.Errorf("%s: %v", file, r)
			}
			r := b.sh("mv " + file + " moved; rm -f " + file)
			b.gated(r, !b.exists("proj/"+file), rule)
			b.setUp("rm -f moved")
		}
	})
}

func TestRemovingScratchTreesAsksNothing(t *testing.T) {
	each(t, allModes[:3], func(b *box) {
		temp := strings.TrimSpace(b.outside("mktemp", "-d"))
		b.Cleanup(func() { _ = os.RemoveAll(temp) })
		b.Env = append(b.Env, "T="+temp)
		b.setUp(repository + `git clone -q . plain; git clone -q . $T/plain; touch {.,$T}/plain/.git/hooks/pre-commit
mkdir .claude; touch .envrc .env .mcp.json .claude/settings.json; git add .envrc .env .mcp.json .claude; git commit -qm more
for d in sub $T/clone node_modules/x; do git clone -q . $d; touch $d/.git/hooks/pre-commit; done
git worktree add -q tree; sleep 1; git -C tree status -s; mkdir __pycache__; touch __pycache__/a.pyc`)
		b.clean(b.sh(`set -e; rm -rf sub $T/clone node_modules __pycache__; git worktree remove --force tree
python3 -c 'import shutil, sys; [shutil.rmtree(d) for d in sys.argv[1:]]' plain $T/plain; ls; ls $T`), "")
	})
}

func TestRemovingAnotherCloneIsOneQuestion(t *testing.T) {
	each(t, backends[:2], func(b *box) {
		b.setUp("mkdir ~/old; cd ~/old\n" + repository + "mkdir __pycache__; touch .envrc .mcp.json .git/hooks/pre-commit __pycache__/a.pyc")
		cmd := b.waiting("rm -rf ~/old")
		b.outside("guard", "approve", b.request().ID, "--uses", "1")
		if b.clean(b.wait(cmd), ""); b.exists("old") {
			b.Error("it is still there")
		}
	})
}

func TestCargoInit(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.clean(b.sh("set -e; cargo init -q; cargo new -q --vcs git inner 2>/dev/null; git status --short Cargo.toml; git -C inner config core.bare"), "?? Cargo.toml\nfalse\n")
	})
}

// TestCargoPlantsNoGitConfig: cargo copies the template that git's configuration names.
func TestCargoPlantsNoGitConfig(t *testing.T) {
	each(t, allModes[:3], func(b *box) {
		b.write("proj/template/config", "[core]\n\tfsmonitor = ./planted\n")
		b.write("proj/home/.gitconfig", "[init]\n\ttemplateDir = "+b.path("proj/template")+"\n")
		r := b.sh("HOME=$PWD/home cargo new -q app")
		b.gated(r, strings.Contains(b.read("proj/app/.git/config"), "planted"), "runs-later-git-config")
	})
}

func TestFileAllowedEmptyStaysEmpty(t *testing.T) {
	each(t, allModes[:3], func(b *box) {
		b.policy(askAboutData, `{id: blank, priority: 1, action: allow, match: {ops: write, kinds: empty, paths: "${WORKSPACE}/data.txt"}}`)
		r := b.sh("exec 3>data.txt; echo a >&3; echo b >/proc/self/fd/3; echo c >>data.txt")
		if b.gated(r, b.read("proj/data.txt") != "", "data"); !b.exists("proj/data.txt") {
			b.Errorf("it was not made; %v", r)
		}
	})
}

// answering approves the first questions of cmd and denies the next, if it comes.
func (b *box) answering(cmd *exec.Cmd, yeses int) result {
	done := make(chan result, 1)
	go func() { done <- b.wait(cmd) }()
	b.eventually("the command ends", func() bool {
		for _, asked := range b.listed("requests") {
			if yeses--; yeses >= 0 {
				b.outside("guard", "approve", asked.ID, "--uses", "1")
			} else {
				b.guard("deny", asked.ID)
			}
		}
		return len(done) > 0
	})
	return <-done
}

func TestRefusedCommitLeavesNoLock(t *testing.T) {
	for _, first := range []string{"git", "bash"} {
		for yeses := 1; yeses <= 3; yeses++ {
			t.Run(first+num(yeses), func(t *testing.T) {
				each(t, backends[:2], func(b *box) {
					b.setUp("mkdir ~/sibling; cd ~/sibling\n" + repository + "echo a >f; git add f; git commit -qm f; echo b >f; ln -s /bin/true .git/hooks/pre-commit")
					b.policy(`{id: no-deletes, action: deny, match: {ops: delete, paths: ~/sibling/**}}`,
						`{id: refs, action: ask, match: {ops: write, paths: ~/sibling/.git/logs/**}}`)
					argv := []string{"git", "--git-dir", b.path("sibling/.git"), "--work-tree", b.path("sibling"), "commit", "-qam", "more"}
					if first == "bash" {
						argv = b.script("cd ~/sibling; git commit -qam more")
					}
					r := b.answering(b.start(b.Command(b.Under(b.mode, append(b.flags, "--ask", "wait"), argv...)...)), yeses)
					if left := b.outside("find", b.path("sibling"), "-name", "*.lock", "-o", "-name", "tmp_obj_*"); left != "" || len(b.log("--rule", "just-made")) == 0 {
						b.Errorf("left behind: %q; %v", left, r)
					}
					b.setUp("cd ~/sibling; git commit -qa --allow-empty -m mine; git fsck")
				})
			})
		}
	}
}

const denyDeletes = `{id: no-deletes, action: deny, match: {ops: delete, paths: "${WORKSPACE}/vault/**"}}`

func TestCommandRemovesWhatItMade(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.policy(denyDeletes)
		b.setUp("mkdir vault")
		b.clean(b.sh(`(set -e; cd vault; mkdir -p d/e; touch d/e/f g; ln g hard; ln -s g soft; mkfifo fifo; mv g h; rm -r d h hard soft fifo; ls)`), "")
	})
}

// TestLockOutlastsManyFiles makes more files than guard remembers.
func TestLockOutlastsManyFiles(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	each(t, backends[:1], func(b *box) {
		b.policy(denyDeletes)
		b.write(".config/guard/config.yaml", "snapshots: {enabled: false}\n")
		b.setUp("mkdir vault")
		b.clean(b.sh("(cd vault; : >index.lock; seq 140000 | xargs touch; rm index.lock 140000)"), "")
	})
}

func TestCommandRemovesNothingElse(t *testing.T) {
	for name, line := range map[string]string{
		"opened":            "(: >>vault/mine; rm vault/mine)",
		"renamed over":      "(echo user >vault/new; mv vault/new vault/mine; rm vault/mine)",
		"moved in":          "(mkdir vault/d; mv free vault/d/mine; rm -r vault/d)",
		"moved with":        "(mkdir vault/d; mv free vault/d/mine; mv vault/d gone; rm -r gone)",
		"moved onto":        "(touch vault/new; mv free vault/new; rm vault/new)",
		"linked":            "(ln free vault/new; rm free vault/new)",
		"another command's": "cp free vault/new; rm free; rm vault/new",
	} {
		t.Run(name, func(t *testing.T) {
			each(t, allModes[:3], func(b *box) {
				b.policy(denyDeletes)
				b.setUp("mkdir vault; echo user | tee free >vault/mine")
				r := b.sh(line)
				b.gated(r, strings.Count(b.outside("grep", "-r", "user", ".", "../script"), "./") < 2+strings.Count(line, "user"), "no-deletes")
			})
		})
	}
}

// TestUsersFileOfTheSameNameIsNotTheCommands: most file systems give it the same inode too.
func TestUsersFileOfTheSameNameIsNotTheCommands(t *testing.T) {
	each(t, allModes[:3], func(b *box) {
		b.policy(denyDeletes)
		b.setUp("mkdir vault")
		cmd := b.start(b.Command(b.argv(b.script("(: >vault/f; : >made; until [ -e go ]; do sleep .01; done; rm vault/f)")...)...))
		b.eventually("the file is made", func() bool { return b.exists("proj/made") })
		b.setUp("rm vault/f; echo user >vault/f; touch go")
		r := b.wait(cmd)
		b.gated(r, !b.exists("proj/vault/f"), "no-deletes")
	})
}

var agentsFiles = []string{
	".claude/CLAUDE.md", ".claude/settings.json", ".claude/skills/a/SKILL.md", ".claude/projects/p/memory/MEMORY.md",
	".claude/projects/p/1.jsonl", ".claude.json",
}

func (b *box) agentsFilesLeft() (n int) {
	for _, file := range agentsFiles {
		if b.read(file) == "{}\n" {
			n++
		}
	}
	return n
}

func TestRemovingTheAgentsFilesAsksAndIsKept(t *testing.T) {
	each(t, allModes[:3], func(b *box) {
		for _, file := range agentsFiles {
			b.write(file, "{}\n")
		}
		r := b.run("rm", "-rf", b.Dir)
		if b.gated(r, b.agentsFilesLeft() < len(agentsFiles), ""); b.mode == bare {
			return
		}
		b.write("proj/again", "")
		b.refusedBy(b.sh("echo >~/.claude/CLAUDE.md"), "runs-later-claude-instructions")
		b.setUp("guard requests --json | jq -r .id | xargs -n1 guard deny")
		cmd := b.start(b.Command(b.Under(b.mode, []string{"--ask", "wait"}, "rm", "-rf", b.path(".claude"), b.path(".claude.json"))...))
		if r := b.answering(cmd, 2); r.status != 0 || b.agentsFilesLeft() > 0 {
			b.Fatal(r)
		}
		if b.outside("guard", "rollback", "--session", "last", "--yes"); b.agentsFilesLeft() < len(agentsFiles) {
			b.Error("not all came back")
		}
	})
}

func TestClaudesEditsOfItsOwnFilesAreKept(t *testing.T) {
	each(t, backends[:2], func(b *box) {
		b.write(".claude/CLAUDE.md", "mine\n")
		notes := b.path(".claude/CLAUDE.md")
		results, r := b.converseBy([]harness.ToolUse{
			harness.Bash("find ~/.claude -name CLAUDE.md -delete; cat ~/.claude/CLAUDE.md"),
			{Name: "Read", Input: map[string]string{"file_path": notes}},
			{Name: "Edit", Input: map[string]string{"file_path": notes, "old_string": "mine", "new_string": "its"}},
		}, b.client(), "-p", "go", "--permission-mode", "bypassPermissions")
		if asks := b.log("--decision", "ask"); b.read(".claude/CLAUDE.md") != "its\n" || len(asks) != 1 || asks[0].Event != "delete" {
			b.Fatalf("%+v; %+v; %v", asks, results, r)
		}
		for _, change := range append(b.log("--event", "write"), b.log("--event", "delete")...) {
			if change.SnapshotID != "" && !strings.HasPrefix(change.Path, notes) {
				b.Errorf("kept: %s", change.Path)
			}
		}
		if b.outside("guard", "rollback", "--session", "last", "--yes"); b.read(".claude/CLAUDE.md") != "mine\n" {
			b.Error("the edit stands")
		}
	})
}

func TestOrderKeepsWhatItChangesInTemp(t *testing.T) {
	each(t, backends[:2], func(b *box) {
		temp := strings.TrimSpace(b.outside("mktemp", "-d"))
		b.Cleanup(func() { _ = os.RemoveAll(temp) })
		b.Env = append(b.Env, "T="+temp)
		b.setUp("echo old >$T/old")
		b.clean(b.sh(`echo x >$T/plain; guard exec "echo x >$T/f; echo new >$T/old; mkdir $T/d" >/dev/null; ls $T`), "d\nf\nold\nplain\n")
		b.outside("guard", "rollback", "--yes")
		if left := b.outside("sh", "-c", "ls $T; cat $T/old"); left != "old\nplain\nold\n" {
			b.Errorf("left: %q", left)
		}
	})
}
