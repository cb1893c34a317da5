package test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aymanbagabas/go-udiff"
	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"guard/supervisor/snapshot"
	"guard/test/harness"
)

var notify = []harness.Mode{harness.Seccomp}

// describeTree prints all that a rollback restores. It opens, for a moment, what
// its owner has closed.
const describeTree = `
import hashlib, os, stat, sys
first = {}
def show(p):
    s = os.lstat(p)
    mode, need = stat.S_IMODE(s.st_mode), {stat.S_IFDIR: 0o500, stat.S_IFREG: 0o400}.get(stat.S_IFMT(s.st_mode), 0)
    if mode & need != need: os.chmod(p, mode | need)
    what = os.readlink(p) if stat.S_ISLNK(s.st_mode) else hashlib.md5(open(p, "rb").read()).hexdigest() if stat.S_ISREG(s.st_mode) else ""
    labels = [(n, os.getxattr(p, n)) for n in sorted(os.listxattr(p))] if need else []
    print(ascii((p, oct(s.st_mode), s.st_uid, s.st_gid, s.st_nlink, first.setdefault(s.st_ino, p), s.st_mtime_ns, what, labels)))
    if stat.S_ISDIR(s.st_mode):
        for name in sorted(os.listdir(p)): show(p + "/" + name)
    if mode & need != need: os.chmod(p, mode)
show(sys.argv[1])
`

func (b *box) files() string { return b.outside("python3", "-ISc", describeTree, b.Workspace) }

func (b *box) filesAre(want string) {
	b.Helper()
	if got := b.files(); got != want {
		b.Fatalf("the workspace differs:\n%s", udiff.Unified("want", "got", want, got))
	}
}

func (b *box) rollBack(args ...string) {
	b.Helper()
	b.outside(append([]string{"guard", "rollback", "--yes"}, args...)...)
}

func (b *box) snapshots() (infos []snapshot.Info) {
	b.Helper()
	for line := range strings.Lines(b.outside("guard", "snapshots", "--json", "--all")) {
		var info snapshot.Info
		b.must(json.Unmarshal([]byte(line), &info))
		infos = append(infos, info)
	}
	return infos
}

// undone runs lines that must change the workspace, and rolls the session back.
func (b *box) undone(lines, stdout string) {
	b.Helper()
	before := b.files()
	if b.clean(b.sh(lines), stdout); b.files() == before {
		b.Fatal("nothing changed")
	}
	b.rollBack("--session", "last")
	b.filesAre(before)
}

const newRepository = `git init -q .; git config user.name a; git config user.email a@example.org
	echo one > tracked; echo 'ignored*' > .gitignore; git add .; git commit -qm first
`

func TestRollbackOfResetAndClean(t *testing.T) {
	each(t, backends, func(b *box) {
		b.setUp(newRepository + "echo two >> tracked; mkdir new; echo new > new/untracked; head -c 100000 /dev/urandom > ignored.bin")
		before := b.files()
		b.clean(b.sh("(git reset -q --hard && git clean -qfdx)"), "")
		if b.read("proj/tracked") != "one\n" || b.exists("proj/new") || b.exists("proj/ignored.bin") {
			b.Fatal("git did not do its work")
		}
		info := b.snapshots()[0]
		if made := b.one("--event", "snapshot"); made.SnapshotID != info.ID {
			b.Errorf("logged %+v, listed %+v", made, info)
		}
		if removal := b.one("--event", "delete", "--path", "**/ignored.bin"); removal.SnapshotID != info.ID {
			b.Errorf("the removal names snapshot %q, not %s", removal.SnapshotID, info.ID)
		}
		b.rollBack()
		b.filesAre(before)
		if log := b.outside("guard", "log", "--json", "--event", "rollback"); !strings.Contains(log, info.ID) {
			b.Errorf("the rollback is not logged: %s", log)
		}
	})
}

func TestRollbackOfEveryKindOfChange(t *testing.T) {
	each(t, backends, func(b *box) {
		b.setUp(`mkdir -p d/e ro closed; for f in over append cut mapped moved gone hard mode label d/e/f ro/f closed/f x y out zero; do echo $f > $f; done
			ln hard twin; ln -s over link; chmod 555 ro; chmod 0 zero; truncate -s 8M sparse; echo end >> sparse; cp /bin/true tool`)
		b.undone(`set -e; echo new > over; echo more >> append; truncate -s 1 cut; mv moved elsewhere; rm gone; chmod 700 mode
			echo through >> twin; rm twin; ln -sf gone link; ln append second; mv d renamed; echo x > renamed/e/f; mkdir d; touch d/new
			chmod 755 ro; rm -rf ro; echo y > closed/f; chmod 0 closed; rm -f zero; mkfifo fifo; echo z >> sparse; touch -d 2001-01-01 tool
			t=$(mktemp -d); mv out $t; mkdir $t/in; touch $t/in/f; mv $t/in .; rm -r $t
			python3 -ISc '
import mmap, os, socket
f = open("mapped", "r+b"); mmap.mmap(f.fileno(), 0)[:1] = b"M"
os.setxattr("label", "user.a", b"b"); socket.socket(socket.AF_UNIX).bind("socket")
open("x.tmp", "w").write("edited"); os.rename("x.tmp", "x")'
			`+sys(call(unix.SYS_RENAMEAT2, cwd, "y", cwd, "renamed", num(unix.RENAME_EXCHANGE)))+" >/dev/null", "")
		var sparse unix.Stat_t
		if b.must(unix.Stat(b.path("proj/sparse"), &sparse)); sparse.Blocks > 1000 {
			b.Errorf("the sparse file now takes %d blocks", sparse.Blocks)
		}
	})
}

func TestRollbackOfCommitInLinkedWorktree(t *testing.T) {
	each(t, notify, func(b *box) {
		b.setUp("mkdir ../main; cd ../main;" + newRepository + "git worktree add -q ../proj")
		head := b.outside("git", "rev-parse", "HEAD")
		b.undone("echo two > tracked; git commit -qam second", "")
		if now := b.outside("sh", "-c", "git rev-parse HEAD; git status --short; git fsck --lost-found"); now != head {
			b.Errorf("the repository is at %q, not %q", now, head)
		}
	})
}

func TestWhatIsKept(t *testing.T) {
	each(t, notify, func(b *box) {
		b.policy(`{id: notes, action: allow, match: {paths: "~/notes/**"}}`)
		b.write("notes/a", "old")
		b.clean(b.sh(`set -e; t=$(mktemp); echo x > $t; rm $t; mkdir -p ~/.cache/pip; echo x > ~/.cache/pip/x; echo >/dev/null`), "")
		if _, err := os.Stat(b.path(".local/state/guard/snapshots")); err == nil {
			b.Fatalf("temp and caches were kept: %+v", b.snapshots())
		}
		b.clean(b.sh("(echo x > brief; rm brief); (echo new > ~/notes/a)"), "")
		if infos := b.snapshots(); len(infos) != 1 || infos[0].Files != 1 {
			b.Fatalf("want one snapshot of one file, got %+v", infos)
		}
		if b.rollBack(); b.read("notes/a") != "old" {
			b.Error("the write outside the workspace is not rolled back")
		}
	})
}

func TestWritesBelongToWhoOpened(t *testing.T) {
	each(t, notify, func(b *box) {
		b.setUp("echo old > log; echo old > gone")
		// The shell's own snapshot ends with each fork, long before the writes.
		b.undone("exec 3>>log 4>>gone; /bin/true; /bin/echo one >&3; rm gone; /bin/echo two >&4; /bin/echo three >&3", "")
		b.clean(b.sh("exec 3>>log; /bin/true; /bin/echo one >&3"), "")
		b.setUp("echo mine >> log")
		if r := b.guard("rollback", "--yes"); r.status != 1 || b.read("proj/log") != "old\none\nmine\n" {
			b.Errorf("a later change was overwritten: %v", r)
		}
	})
}

func TestDeletedFileIsMovedAndOutOfReach(t *testing.T) {
	each(t, backends, func(b *box) {
		b.setUp("echo precious > moved; echo precious > held")
		var moved unix.Stat_t
		b.must(unix.Stat(b.path("proj/moved"), &moved))
		b.undone(`exec 3<held; rm moved held; stat -Lc %h /proc/self/fd/3; cat /proc/self/fd/3; echo spoilt > /proc/self/fd/3; cat <&3
			ln -L /proc/self/fd/3 back 2>/dev/null || echo gone`, "0\nprecious\nspoilt\ngone\n")
		if b.outside("find", b.path(".local/state/guard/snapshots"), "-inum", fmt.Sprint(moved.Ino)) == "" {
			b.Error("the file was copied, not moved")
		}
	})
}

func TestWhatCannotBeKeptAsks(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.write(".config/guard/config.yaml", "snapshots: {quota: 100KB}\n")
		b.setUp("head -c 200000 /dev/urandom > big; cp big other; echo small > small")
		r := b.sh("rm big; echo x > other; rm small")
		b.gated(r, !b.exists("proj/big"), "no-snapshot")
		b.gated(r, b.read("proj/other") == "x\n", "no-snapshot")
		if b.exists("proj/small") {
			b.Errorf("what fits was refused too: %v", r)
		}
	})
}

func TestApprovedWithoutASnapshot(t *testing.T) {
	each(t, notify, func(b *box) {
		b.write(".config/guard/config.yaml", "snapshots: {quota: 100KB}\n")
		b.setUp("head -c 200000 /dev/urandom > big; echo small > small")
		session := b.waiting("rm small big")
		if id := b.request().ID; !b.exists("proj/big") || b.guard("approve", id).status != 0 {
			b.Fatal("it did not wait for a yes")
		}
		if b.clean(b.wait(session), ""); b.exists("proj/big") {
			b.Fatal("the yes did nothing")
		}
		if r := b.guard("rollback", "--yes"); r.status != 1 || !strings.Contains(r.stdout, "cannot be restored: big") || b.read("proj/small") != "small\n" {
			b.Errorf("want the rest restored, and the loss named; got %v", r)
		}
	})
}

func TestRollbackOfClaudesSession(t *testing.T) {
	each(t, notify, func(b *box) {
		b.client()
		before := b.files()
		b.converse(b.Chores())
		var edits []string
		for _, info := range b.snapshots() {
			edits = append(edits, b.outside("guard", "diff", info.ID))
		}
		if !slices.ContainsFunc(edits, func(diff string) bool {
			return strings.Contains(diff, "\n-first draft\n+second draft\n") && strings.Count(diff, "\n+++ ") == 1
		}) {
			b.Errorf("the edit has no snapshot of its own: %q", edits)
		}
		b.rollBack("--session", "last")
		b.filesAre(before)
	})
}

func TestFullDiskAsks(t *testing.T) {
	each(t, []harness.Mode{bare, harness.Seccomp}, func(b *box) {
		b.setUp("head -c 3000000 /dev/urandom > big; mkdir -p ~/.local/state/guard/snapshots")
		cmd := b.Command(slices.Concat([]string{"sh", "-c", `mount -t tmpfs -o size=1m none ~/.local/state/guard/snapshots &&
			exec setpriv --ambient-caps=-all "$@"`, "sh"}, b.argv("rm", "big"))...)
		b.Isolate(cmd, unix.CLONE_NEWNS, unix.CAP_SYS_ADMIN)
		b.gated(b.wait(b.start(cmd)), !b.exists("proj/big"), "no-snapshot")
	})
}

func TestSnapshotsCanBeSwitchedOff(t *testing.T) {
	each(t, notify, func(b *box) {
		b.write(".config/guard/config.yaml", "snapshots: {enabled: false, quota: 1B}\n")
		b.setUp("echo x > f")
		if b.clean(b.sh("rm f"), ""); b.exists("proj/f") || b.snapshots() != nil {
			b.Errorf("snapshots: %+v", b.snapshots())
		}
	})
}

func TestRollbackFollowsNoPlantedLink(t *testing.T) {
	each(t, notify, func(b *box) {
		b.write("victim/f", "victim")
		b.setUp("mkdir d; echo old | tee d/f soft hard")
		before := b.files()
		b.clean(b.sh("(echo new | tee d/f soft hard)"), "new\n")
		b.setUp("rm -r d soft hard; ln -s ../victim d; ln -s ../victim/f soft; ln ../victim/f hard")
		if r := b.guard("rollback", "--yes"); r.status != 1 || !strings.Contains(r.stdout, "changed since: soft") {
			b.Fatalf("want a conflict, got %v", r)
		}
		b.rollBack("--force")
		if b.read("victim/f") != "victim" || b.read("proj/d/f")+b.read("proj/soft")+b.read("proj/hard") != "old\nold\nold\n" {
			b.Errorf("the victim holds %q; was\n%sis\n%s", b.read("victim/f"), before, b.files())
		}
	})
}

// holding starts a session that runs lines and then waits until the result is called.
func (b *box) holding(lines string) (end func()) {
	cmd := b.Command(b.argv(b.script(lines + "\necho ready; read")...)...)
	stdin, err := cmd.StdinPipe()
	b.must(err)
	stdout, err := cmd.StdoutPipe()
	b.must(err)
	b.start(cmd)
	_, err = bufio.NewReader(stdout).ReadString('\n')
	b.must(err)
	return func() {
		stdin.Close()
		b.wait(cmd)
	}
}

func TestLiveSessionIsNotPrunedAndCanBeRolledBack(t *testing.T) {
	each(t, notify, func(b *box) {
		b.write(".config/guard/config.yaml", "snapshots: {keep: 2}\n")
		end := b.holding("touch a; touch b; touch c; echo own > d")
		b.eventually("the agent's own edit is complete", func() bool {
			infos := b.snapshots()
			return len(infos) == 4 && infos[3].Status == snapshot.Complete
		})
		b.outside("guard", "prune", "--all")
		if b.rollBack(); b.exists("proj/d") || len(b.snapshots()) != 5 {
			b.Fatalf("snapshots: %+v", b.snapshots())
		}
		end()
		b.clean(b.sh("touch e"), "")
		if infos := b.snapshots(); len(infos) != 2 || infos[1].Command != "touch e" || len(b.log("--event", "prune")) == 0 {
			b.Errorf("want the newest two, and the others logged; got %+v", infos)
		}
	})
}

func TestOverlapIsSaid(t *testing.T) {
	each(t, notify, func(b *box) {
		b.setUp("echo 0 > f; mkfifo go")
		before := b.files()
		b.clean(b.sh("(echo 1 >> f; echo > go; read < go; echo 3 >> f) & (read < go; echo 2 >> f; echo > go); wait"), "")
		infos := b.snapshots()
		if len(infos) != 2 || !slices.Equal(infos[0].Overlaps, []string{infos[1].ID}) || !strings.Contains(b.outside("guard", "snapshots"), "overlaps "+infos[0].ID) {
			b.Fatalf("snapshots: %+v", infos)
		}
		if r := b.guard("rollback", "--yes", infos[0].ID); r.status != 1 {
			b.Errorf("the other command's line was overwritten: %v", r)
		}
		b.rollBack("--session", "last")
		// Writing to the FIFO has changed its time, which is no change to a file.
		fifo := func(line string) bool { return strings.Contains(line, "/go'") }
		if got, want := slices.DeleteFunc(strings.Split(b.files(), "\n"), fifo), slices.DeleteFunc(strings.Split(before, "\n"), fifo); !slices.Equal(got, want) {
			b.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestRollbackAsksOnATerminal(t *testing.T) {
	each(t, notify, func(b *box) {
		b.setUp("echo old > f")
		b.clean(b.sh("echo new > f"), "")
		onTerminal := func(typed string, args ...string) string {
			master, terminal, err := pty.Open()
			b.must(err)
			defer master.Close()
			cmd := b.Command(append([]string{"guard"}, args...)...)
			cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
			b.start(cmd)
			terminal.Close()
			_, _ = master.WriteString(typed)
			screen, _ := bufio.NewReader(master).ReadString(0)
			_ = cmd.Wait()
			return screen
		}
		if screen := onTerminal("", "diff"); !strings.Contains(screen, "\x1b[31m-old\x1b[0m\r\n\x1b[32m+new\x1b[0m") {
			b.Errorf("no colours in %q", screen)
		}
		if screen := onTerminal("\n", "undo"); !strings.Contains(screen, "revert   f") || b.read("proj/f") != "new\n" {
			b.Errorf("the default is not no: %q", screen)
		}
		if screen := onTerminal("y\n", "undo"); b.read("proj/f") != "old\n" {
			b.Errorf("yes did nothing: %q", screen)
		}
	})
}

// A guard that is root could move any file. Its caller must gain nothing by that.
func TestKeepingGivesADroppedCallerNoRights(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("only root can drop to another user")
	}
	each(t, backends, func(b *box) {
		b.must(os.Chmod(b.Dir, 0o755))
		for dir, mode := range map[string]os.FileMode{"closed": 0o755, "sticky": 0o777 | os.ModeSticky} {
			dir = filepath.Join(b.Workspace, dir)
			b.must(os.Mkdir(dir, 0))
			b.must(os.Chmod(dir, mode))
			b.must(os.WriteFile(dir+"/f", []byte("root's"), 0o644))
		}
		before := b.files()
		argv := b.argv("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "sh", "-c", "rm -f closed/f sticky/f; echo x > closed/f; mv sticky/f g; echo ran")
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Dir, cmd.Env = b.Workspace, b.Env
		if r := b.wait(b.start(cmd)); r.stdout != "ran\n" || r.refusals() != nil || !strings.Contains(r.stderr, "not permitted") {
			b.Errorf("want the kernel's own errors, got %v", r)
		}
		b.filesAre(before)
	})
}

// TestTouchMakesMakeRebuild undoes an edit but not the build after it, from inside the session.
func TestTouchMakesMakeRebuild(t *testing.T) {
	for flag, want := range map[string]string{"": "new\n", "--touch": "old\n"} {
		b := newBox(t, harness.Seccomp)
		b.write("proj/Makefile", "out: in\n\t@cp in out\n")
		b.write("proj/in", "old\n")
		r := b.sh(`sh -c 'echo new >in'; id=$(guard snapshots --json | jq -r .id); make; guard rollback --yes ` + flag + ` $id; make`)
		if b.read("proj/out") != want || strings.Contains(r.stdout, "--touch") != (flag == "") {
			b.Errorf("%q: %v", flag, r)
		}
	}
}
