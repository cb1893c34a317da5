package test

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"guard/test/harness"
)

var bothBackends = []harness.Mode{harness.Seccomp, harness.Ptrace}

// refusesRollback requires that a rollback exits 1, says something and changes nothing.
func (b *box) refusesRollback(says string, args ...string) {
	b.Helper()
	before := b.files()
	if r := b.guard(append([]string{"rollback", "--yes"}, args...)...); r.status != 1 || !strings.Contains(r.stdout+r.stderr, says) {
		b.Errorf("want a refusal that says %q, got %v", says, r)
	}
	b.filesAre(before)
}

// awaitFile is a shell line that waits for a file in the home.
func awaitFile(name string) string { return "until [ -e ~/" + name + " ]; do sleep 0.01; done" }

// beside starts lines outside guard, and returns once they have printed one.
func (b *box) beside(lines string) *exec.Cmd {
	cmd := b.Command("bash", "-ec", lines)
	stdout, err := cmd.StdoutPipe()
	b.must(err)
	b.start(cmd)
	_, err = bufio.NewReader(stdout).ReadString('\n')
	b.must(err)
	return cmd
}

// sqliteServer commits a row for each line that comes through a FIFO, and answers through another.
const sqliteServer = `python3 -ISc '
import os, sqlite3
db = sqlite3.connect("app.db", isolation_level=None)
db.execute("pragma journal_mode=wal"); db.execute("create table if not exists t(x)")
while open("/tmp/" + os.environ["FIFO"]).read():
    db.execute("insert into t values(1)"); open("/tmp/" + os.environ["FIFO"] + "-done", "w").close()
os._exit(0)'`

const countRows = `python3 -ISc 'import sqlite3; print(sqlite3.connect("app.db").execute("select count(*) from t").fetchone()[0])'`

func TestLiveDatabaseIsLeftAlone(t *testing.T) {
	each(t, bothBackends, func(b *box) {
		dir := strings.TrimSpace(b.outside("mktemp", "-dp", "/tmp"))
		b.Cleanup(func() { os.RemoveAll(dir) })
		b.Env = append(b.Env, "FIFO="+strings.TrimPrefix(dir, "/tmp/")+"/row")
		const commit = `echo x > /tmp/$FIFO; cat /tmp/$FIFO-done;`
		b.setUp("mkfifo /tmp/$FIFO /tmp/$FIFO-done; echo old > notes")
		end := b.holding(sqliteServer + " &\n" + commit + commit + "(" + countRows + " >/dev/null; echo new > notes)")
		b.setUp(commit + commit)
		infos := b.snapshots()
		reader := infos[len(infos)-1].ID
		// The reader has at most marked its place in the shared memory file.
		for _, args := range [][]string{{reader}, {reader, "--force"}, {"--session", "last"}, {"--session", "last", "--force"}} {
			r := b.guard(append([]string{"rollback", "--yes"}, args...)...)
			if args[0] != reader && (r.status != 1 || !strings.Contains(r.stdout, "in use by python3")) {
				b.Errorf("%q: %v", args, r)
			}
			if rows := b.outside("sh", "-c", countRows); rows != "4\n" {
				b.Fatalf("%q left %q rows: %v", args, rows, r)
			}
		}
		if b.read("proj/notes") != "old\n" {
			b.Error("the other file was not rolled back")
		}
		b.setUp(commit + ": > /tmp/$FIFO")
		end()
		if b.guard("rollback", "--yes", reader); b.outside("sh", "-c", countRows) != "5\n" {
			b.Error("rows were lost after the session")
		}
	})
}

func TestOpenThatChangedNothingIsNoChange(t *testing.T) {
	each(t, bothBackends, func(b *box) {
		b.setUp("echo old | tee db notes")
		b.clean(b.sh("(: 3<>db; echo new > notes)"), "")
		b.setUp("echo mine >> db")
		if b.rollBack(); b.read("proj/db") != "old\nmine\n" || b.read("proj/notes") != "old\n" {
			b.Error(b.files())
		}
	})
}

func TestLogOfAnEarlierCommandKeepsItsLines(t *testing.T) {
	each(t, bothBackends, func(b *box) {
		b.setUp("echo 0 > log")
		b.clean(b.sh("(echo 1; "+awaitFile("proj/step")+"; echo 3) >> log &\nuntil grep -q 1 log; do :; done; (echo 2 >> log); touch step; wait"), "")
		b.refusesRollback(": log", b.snapshots()[1].ID)
		if b.rollBack("--session", "last"); b.read("proj/log") != "0\n" {
			b.Errorf("the whole session left %q", b.read("proj/log"))
		}
	})
}

func TestEditWhileTheCommandLingersIsKept(t *testing.T) {
	for name, line := range map[string]string{
		"append": "echo agent >> app.js", "replace": "sed -i s/old/agent/ app.js", "delete": "rm app.js", "mode": "chmod +x app.js",
		"between two writes": "echo agent >> app.js; touch ran; " + awaitFile("edited") + "; echo again >> app.js",
		"during the write":   "{ echo agent; touch ran; " + awaitFile("edited") + "; } >> app.js",
	} {
		t.Run(name, func(t *testing.T) {
			each(t, bothBackends, func(b *box) {
				b.setUp("echo old > app.js")
				session := b.start(b.Command(b.argv(b.script("(" + line + "; touch ran; " + awaitFile("end") + ")")...)...))
				b.eventually("the command has written", func() bool { return b.exists("proj/ran") })
				b.setUp("echo mine >> app.js; touch ~/edited")
				if !strings.Contains(name, " ") {
					b.eventually("the file is named while the command runs", func() bool {
						return strings.Contains(b.guard("rollback", "--dry-run", "--session", "last").stdout, ": app.js")
					})
				}
				b.write("end", "")
				b.clean(b.wait(session), "")
				b.refusesRollback(": app.js", "--session", "last")
				if b.rollBack("--session", "last", "--force"); strings.Replace(b.read("proj/app.js"), map[string]string{"mode": "mine\n"}[name], "", 1) != "old\n" {
					b.Errorf("--force left %q", b.read("proj/app.js"))
				}
			})
		})
	}
}

func TestWriterFromBeforeTheCommandNeedsForce(t *testing.T) {
	each(t, bothBackends, func(b *box) {
		b.setUp("echo 0 > log")
		outsider := b.beside("exec 3>>log; echo ready; " + awaitFile("proj/step") + "; echo theirs >&3; touch ~/written; " + awaitFile("end"))
		b.clean(b.sh("({ echo agent; touch step; "+awaitFile("written")+"; } >> log)"), "")
		b.refusesRollback("in use by bash")
		if r := b.guard("rollback", "--yes", "--force", b.snapshots()[0].ID); r.status != 1 || b.read("proj/log") != "0\nagent\ntheirs\n" || b.exists("proj/step") {
			b.Errorf("want all but the open file rolled back, got %v", r)
		}
		b.setUp("touch ~/end")
		b.wait(outsider)
		b.refusesRollback("cannot tell who wrote: log", "--session", "last")
		if b.rollBack("--force"); b.read("proj/log") != "0\n" || b.exists("proj/step") { // which finishes the first
			b.Errorf("--force left %q", b.read("proj/log"))
		}
	})
}

func TestMappedFileIsLeftAlone(t *testing.T) {
	for name, access := range map[string]string{"to write": `"r+b"), mmap.PROT_READ | mmap.PROT_WRITE`, "to read": `"rb"), mmap.PROT_READ`} {
		t.Run(name, func(t *testing.T) {
			b := newBox(t, harness.Seccomp)
			b.setUp("echo old > f")
			b.clean(b.sh("echo longer > f"), "")
			b.beside(`exec python3 -ISc '
import ctypes, mmap, time
f, prot = open("f", ` + access + `
ctypes.CDLL(None).mmap(None, ctypes.c_size_t(7), prot, mmap.MAP_SHARED, f.fileno(), ctypes.c_long(0)); f.close()
print(flush=True); time.sleep(600)'`)
			b.refusesRollback("in use by python3", "--force")
		})
	}
}

func TestEditAfterGuardWasKilledIsKept(t *testing.T) {
	each(t, bothBackends, func(b *box) {
		b.setUp("echo old | tee closed open")
		session := b.start(b.Command(b.argv(b.script("(exec 3>>open; echo agent >&3; sed -i s/old/agent/ closed; sleep 0.2; touch ran; sleep 600)")...)...))
		b.eventually("the command has written", func() bool { return b.exists("proj/ran") })
		b.must(session.Process.Kill())
		b.wait(session)
		b.setUp("echo mine >> closed")
		b.refusesRollback("changed since: closed")
		time.Sleep(2 * time.Second)
		b.setUp("echo mine >> open")
		b.refusesRollback("cannot tell who wrote: open")
	})
}

// Guard reads a command's output for its hash, and the commands read and append to it too.
func TestCommandsThatShareAFileRollBackTogether(t *testing.T) {
	each(t, bothBackends, func(b *box) {
		b.setUp("echo old > log")
		b.undone(`for i in 1 2 3; do (for j in $(seq 40); do sh -c 'date; wc -l < log' >> log; echo $j >> log; echo $j > own$i; done) & done; wait`, "")
	})
}
