package test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// onSmallDisk runs lines with the state directory and the projects ~/disk/a and ~/disk/b on a
// disk of 100 MB. In them, run is guard run in the box's mode, and each failure is fatal.
func (b *box) onSmallDisk(lines string) result {
	b.Helper()
	b.setUp("mkdir -p ~/disk")
	b.write("lines", b.diskScript(lines))
	cmd := b.Command("sh", "-c", `mount -t tmpfs -o size=100000000 none ~/disk && exec setpriv --ambient-caps=-all bash ~/lines`)
	b.Isolate(cmd, unix.CLONE_NEWNS, unix.CAP_SYS_ADMIN)
	r := b.wait(b.start(cmd))
	if r.status != 0 {
		b.Fatalf("%v", r)
	}
	return r
}

func (b *box) diskScript(lines string) string {
	return `set -eE; trap 'echo "failed at: $BASH_COMMAND" >&2' ERR
		export GUARD_STATE_DIR=~/disk/state; mkdir -p ~/disk/{a,b}; cd ~/disk/a
		run() { guard run --quiet --ask deny --backend ` + string(b.mode) + ` -- bash -ec "$1; true"; }
		fill() { head -c $2 /dev/urandom > $1; }; export -f fill
		fails() { if "$@"; then return 1; fi; }
		` + lines
}

func TestNothingGoesByCount(t *testing.T) {
	each(t, bothBackends, func(b *box) {
		b.setUp("echo precious > thesis; mkdir ../other")
		before := b.files()
		b.clean(b.sh("rm thesis; for i in $(seq 230); do (echo $i > f$i); done"), "")
		b.setUp("cd ../other; guard run --quiet -- bash -c 'for i in $(seq 210); do (echo $i > f$i); done'")
		b.rollBack("--session", "last")
		if b.filesAre(before); !b.exists("other/f210") {
			b.Error("the other workspace was rolled back")
		}
		b.setUp("mkdir ../third; cd ../third; if guard rollback --yes --session last; then false; fi; [ -e ../other/f210 ]")
	})
}

// age makes a session's snapshots older, the first by more than the rest.
func (b *box) age(first, rest time.Duration) {
	for i, info := range b.snapshots() {
		by := rest
		if i == 0 {
			by = first
		}
		info.Start, info.End = info.Start.Add(-by), info.End.Add(-by)
		data, err := json.Marshal(info)
		b.must(err)
		b.write(".local/state/guard/snapshots/"+info.ID+"/info.json", string(data))
	}
}

func TestSessionStaysWholeForTwoWeeks(t *testing.T) {
	const day = 24 * time.Hour
	for name, c := range map[string]struct {
		settings    string
		first, rest time.Duration
		stay        int
	}{
		"while its end is recent": {"", 15 * day, 13 * day, 3},
		"and then goes":           {"", 16 * day, 15 * day, 1},
		"unless a count is set":   {"snapshots: {keep: 5}", 16 * day, 15 * day, 3},
		"or another age":          {"snapshots: {max_age: 1 week}", 9 * day, 8 * day, 1},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBox(t, bothBackends[0])
			b.write(".config/guard/config.yaml", c.settings)
			b.clean(b.sh("touch a; touch b"), "")
			b.age(c.first, c.rest)
			if b.clean(b.sh("touch c"), ""); len(b.snapshots()) != c.stay {
				t.Errorf("want %d, got %+v", c.stay, b.snapshots())
			}
		})
	}
}

func TestNothingIsPrunedInVain(t *testing.T) {
	each(t, bothBackends, func(b *box) {
		r := b.onSmallDisk(`fill thesis 2M; sum=$(md5sum thesis); run 'rm thesis'
			cd ../b; fill big 60M; fails run '(echo x >> big)'
			cd ../a; guard rollback --yes; md5sum -c <<< $sum`)
		b.refusedBy(r, "no-snapshot")
	})
}

func TestBuildGoesOnOnASmallDisk(t *testing.T) {
	for name, rebuild := range map[string]string{"in place": "fill out 20M", "anew": "rm -f out; fill out 20M", "beside": "fill new 20M; mv new out"} {
		t.Run(name, func(t *testing.T) {
			each(t, bothBackends, func(b *box) {
				r := b.onSmallDisk(`fill thesis 5M; sum=$(md5sum thesis)
					run 'rm thesis; for i in $(seq 8); do (` + rebuild + `); done; [ $(stat -c %s out) = 20971520 ]; rm out'
					guard rollback --yes --session last; md5sum -c <<< $sum; [ ! -e out ]`)
				if r.refusals() != nil || strings.Contains(r.stderr, "only copy") {
					b.Errorf("%v", r)
				}
			})
		})
	}
}

func TestWhatMattersLeastGoesFirst(t *testing.T) {
	each(t, bothBackends, func(b *box) {
		b.write(".config/guard/config.yaml", "snapshots: {quota: 10MB}")
		r := b.onSmallDisk(`printf 'build/\n' > .gitignore; mkdir build; for f in thesis build/app ../b/{1,2,3,4}; do fill $f 3000000; done
			run 'rm thesis'; run 'rm build/app'; run '(fill draft 3000000); rm draft'
			ids=($(guard snapshots --json | jq -r .id))
			kept() { for i in 0 1 3; do guard rollback --dry-run ${ids[i]} >/dev/null 2>&1 && echo -n y || echo -n n; done; echo; }
			kept; for f in 1 2 3; do (cd ../b; run "rm $f"); echo step $f >&2; kept; done`)
		_, last, _ := strings.Cut(r.stderr, "step 2")
		if r.stdout != "yyy\nyyn\nynn\nnnn\n" || strings.Count(r.stderr, "only copy") != 1 || !strings.Contains(last, "only copy of "+b.path("disk/a/thesis")) {
			b.Errorf("%v", r)
		}
	})
}

func TestWhatWasGivenUpRefusesTheRollback(t *testing.T) {
	each(t, notify, func(b *box) {
		b.setUp("echo first | tee f g")
		end := b.holding("(echo second > f); (echo third | tee f g >/dev/null)")
		b.outside("guard", "prune", "--all")
		b.refusesRollback("given up for space")
		end()
		if b.rollBack("--session", "last"); b.read("proj/f")+b.read("proj/g") != "first\nfirst\n" {
			b.Error(b.files())
		}
	})
}

func TestWhatWasMovedInMovesBack(t *testing.T) {
	each(t, bothBackends, func(b *box) {
		b.onSmallDisk(`fill big 60M; sum=$(md5sum big); run 'rm big'
			guard rollback --yes; md5sum -c <<< $sum; guard rollback --yes; [ ! -e big ]; guard rollback --yes --session last; md5sum -c <<< $sum
			truncate -s 40M big; sum=$(md5sum big); run 'fill big 41M'; guard rollback --yes; md5sum -c <<< $sum`)
	})
}

func TestRollbackThatHasNoRoomChangesNothing(t *testing.T) {
	each(t, notify, func(b *box) {
		r := b.onSmallDisk(`for i in $(seq 60); do fill f$i 500K; done; run 'rm f*'; fill ../b/ballast 50M
			fails guard rollback --yes; [ -z "$(ls)" ]; rm ../b/ballast; guard rollback --yes; [ $(ls | wc -l) = 60 ]`)
		if !strings.Contains(r.stderr, "more room") {
			b.Errorf("%v", r)
		}
	})
}

func TestStoreLeavesRoomForWhatOthersWrite(t *testing.T) {
	each(t, notify, func(b *box) {
		r := b.onSmallDisk(`fill thesis 40M; run 'rm thesis'; fails fill ../b/ballast 100M
			run 'touch new; rm new'; [ $(df --output=avail . | tail -1) -gt 9000 ]`)
		if !strings.Contains(r.stderr, "only copy of") {
			b.Errorf("%v", r)
		}
	})
}

func TestCommandThatFillsTheDiskCostsNoOnlyCopy(t *testing.T) {
	each(t, bothBackends, func(b *box) {
		r := b.onSmallDisk(`fill thesis 15M; sum=$(md5sum thesis)
			run 'rm thesis; cat /dev/zero > junk || :; rm junk; sleep 0.2; (fill next 20M)'
			guard rollback --yes --session last; md5sum -c <<< $sum`)
		if r.refusals() != nil || strings.Contains(r.stderr, "only copy") {
			b.Errorf("%v", r)
		}
	})
}

func TestWhatForceOverwroteOutlastsTheQuota(t *testing.T) {
	b := newBox(t, bothBackends[0])
	b.write(".config/guard/config.yaml", "snapshots: {quota: 1MB}")
	b.clean(b.sh("mkdir data"), "")
	b.setUp("head -c 3M /dev/urandom > data/mine")
	before := b.files()
	b.rollBack("--force")
	b.outside("guard", "prune")
	b.rollBack()
	b.filesAre(before)
}

func TestPrunedSessionIsNotRedone(t *testing.T) {
	b := newBox(t, bothBackends[0])
	b.setUp("echo first > f")
	b.clean(b.sh("(echo second > f); (echo third > f)"), "")
	b.rollBack("--session", "last")
	b.outside("guard", "prune", "--keep", "2")
	if b.rollBack("--session", "last"); b.read("proj/f") != "first\n" {
		t.Errorf("f holds %q", b.read("proj/f"))
	}
}

func TestSharedBlocksCountOnce(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("only root can mount XFS")
	}
	b := newBox(t, bothBackends[0])
	b.write(".config/guard/config.yaml", "snapshots: {quota: 100MB}")
	b.write("lines", b.diskScript(`fill big 30M; sum=$(md5sum big)
		poke='printf x | dd of=big bs=1 seek=${i}00000 conv=notrunc status=none'
		run "for i in \$(seq 70); do ($poke); done"; first=$(guard snapshots --json | jq -r .session_id | head -1)
		for i in $(seq 71 75); do i=$i run "$poke"; done
		guard snapshots --json | jq -es '(map(.bytes) | add) < 40e6 and all(.thinned | not) and length == 75'
		guard rollback --yes --force --session $first; md5sum -c <<< $sum`))
	cmd := exec.Command("sh", "-ec", fmt.Sprintf(`cd; mkdir disk; truncate -s 400M image; mkfs.xfs -q image; mount -o loop image disk; chown %[1]d disk
		exec setpriv --reuid %[1]d --regid %[2]d --clear-groups bash lines`, b.UID, b.GID))
	cmd.Env, cmd.SysProcAttr = b.Env, &unix.SysProcAttr{Unshareflags: unix.CLONE_NEWNS}
	if r := b.wait(b.start(cmd)); strings.Contains(r.stderr, "mount:") {
		t.Skipf("this kernel has no XFS or no loop device: %v", r)
	} else if r.status != 0 {
		t.Errorf("%v", r)
	}
}

// stallWork appends to a large file, and says whether small changes were made while guard copied it.
const stallWork = `
import os, threading
big = threading.Thread(target=lambda: open("big", "a").close())
big.start()
rounds = 0
while big.is_alive():
    open("tiny", "w").close(); os.rename("tiny", "renamed"); rounds += 1
print(rounds > 20 or rounds)
`

func TestLargeCopyHoldsUpNoOtherCall(t *testing.T) {
	each(t, bothBackends, func(b *box) {
		state := strings.TrimSpace(b.outside("mktemp", "-dp", "/dev/shm")) // where nothing is cloned
		b.Cleanup(func() { os.RemoveAll(state) })
		b.Env = append(b.Env, "GUARD_STATE_DIR="+state)
		b.setUp("yes | head -c 300M > big")
		b.clean(b.run("python3", "-ISc", stallWork), "True\n")
		if copies, _ := filepath.Glob(state + "/snapshots/*/[0-9]"); copies == nil {
			b.Error("nothing was copied")
		}
	})
}

// leaseWork has a child meet a lease, whose holder makes a file before it lets go.
const leaseWork = `
import fcntl, os, signal, sys, time
kind, act = getattr(fcntl, sys.argv[1]), sys.argv[2]
fd, told = os.open("f", os.O_RDONLY), []
def handler(*_):
    told.append(1); open("made", "w").close(); os.rename("made", "moved"); fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)
signal.signal(signal.SIGIO, handler)
fcntl.fcntl(fd, fcntl.F_SETLEASE, kind)
began = time.time()
if os.fork() == 0:
    os.close(fd); exec(act); os._exit(0)
print(os.wait()[1], len(told), time.time() - began < 30)
`

func TestLeasesWorkAsBare(t *testing.T) {
	for name, c := range map[string][3]string{
		"append":   {"F_RDLCK", `open("f", "a").write("x")`, "0 1 True\n"},
		"truncate": {"F_RDLCK", `os.truncate("f", 1)`, "0 1 True\n"},
		"read":     {"F_WRLCK", `open("f").read()`, "0 1 True\n"},
		"write":    {"F_WRLCK", `open("f", "w").close()`, "0 1 True\n"},
		"unlink":   {"F_WRLCK", `os.unlink("f")`, "0 0 True\n"},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, allModes, func(b *box) {
				b.setUp("echo old > f")
				before := b.files()
				if b.clean(b.run("python3", "-ISc", leaseWork, c[0], c[1]), c[2]); b.mode != bare {
					b.rollBack("--session", "last")
					b.filesAre(before)
				}
			})
		})
	}
}

func TestMemoryStaysFlatAsFilesComeAndGo(t *testing.T) {
	each(t, notify, func(b *box) {
		peak := func(files int) int64 {
			cmd := b.start(b.Command(b.argv("python3", "-ISc", fmt.Sprintf(`
import os
for i in range(%d):
    open("f%%d" %% i, "w").close(); os.unlink("f%%d" %% i)`, files))...))
			b.clean(b.wait(cmd), "")
			return cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
		}
		if few, many := peak(8000), peak(80_000); many > few+12_000 {
			b.Errorf("%d kB for 8,000 files, and %d kB for 80,000", few, many)
		}
	})
}

// The call is judged again after the copy.
func TestLargeCopyUsesAGrantOnce(t *testing.T) {
	each(t, bothBackends, func(b *box) {
		b.setUp("head -c 3M /dev/zero > ~/big")
		b.refusedBy(b.sh("(echo x >> ~/big)"), "outside-workspace")
		b.outside("guard", "approve", b.request().ID, "--uses", "1")
		if b.clean(b.sh("(echo x >> ~/big)"), ""); !strings.HasSuffix(b.read("big"), "x\n") {
			b.Error("nothing was written")
		}
	})
}
