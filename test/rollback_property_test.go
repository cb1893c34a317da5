package test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"guard/test/harness"
)

// randomWork makes seeded file calls on what it finds, in several commands of
// which some overlap, and in its own process. Most of them succeed.
const randomWork = `
import ctypes, mmap, os, random, shutil, sys
seed, commands, calls = map(int, sys.argv[1:])
def act(r):
    dirs, files = ["."], []
    for top, d, f in os.walk("."):
        d.sort(); dirs += [top + "/" + n for n in d if not os.path.islink(top + "/" + n)]; files += [top + "/" + n for n in sorted(f)]
    new, old = r.choice(dirs) + "/" + r.choice(["a", "b", "c", "d", "\udcff\n"]), r.choice(files + dirs[1:] or ["a"])
    def write(p, flags):
        fd = os.open(p, flags | os.O_NONBLOCK | os.O_NOFOLLOW); os.write(fd, r.randbytes(r.choice([1, 50, 9000]))); os.close(fd)
    def mapped():
        fd = os.open(old, os.O_RDWR | os.O_NOFOLLOW); m = mmap.mmap(fd, 0); os.close(fd); m[:1] = b"m"; m.close()
    def save():
        write(new + ".tmp", os.O_WRONLY | os.O_CREAT); os.rename(new + ".tmp", old)
    r.choice([
        lambda: write(new, os.O_WRONLY | os.O_CREAT), lambda: write(new, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), lambda: os.mkdir(new), lambda: os.mkdir(new),
        lambda: write(old, os.O_WRONLY | os.O_APPEND), lambda: os.truncate(old, 3), mapped, save, lambda: os.unlink(old), lambda: os.rmdir(old),
        lambda: os.rename(old, new), lambda: os.rename(old, new), lambda: os.link(old, new, follow_symlinks=False), lambda: os.symlink("nowhere", new),
        lambda: ctypes.CDLL(None).renameat2(-100, os.fsencode(old), -100, os.fsencode(new), 2), lambda: r.random() < .3 and shutil.rmtree(old),
        lambda: os.chmod(old, r.choice([0, 0o444, 0o555, 0o700, 0o755, 0o755])), lambda: os.utime(old, (1, r.randrange(9)), follow_symlinks=False),
        lambda: os.setxattr(old, "user.a", r.randbytes(2)),
    ])()
def work(n):
    r = random.Random(seed * 1000 + n)
    for _ in range(calls):
        try: act(r)
        except (OSError, ValueError): pass
for n in range(commands):
    if n % 4 == 3: work(n)
    elif os.fork() == 0: work(n); os._exit(0)
    elif n % 4 != 1: os.wait()
try:
    while True: os.wait()
except ChildProcessError: pass
`

func randomCalls(seed, commands, calls int) []string {
	return []string{"python3", "-ISc", randomWork, fmt.Sprint(seed), fmt.Sprint(commands), fmt.Sprint(calls)}
}

// killAt kills a guard once its journals have grown by so many bytes, and reports
// whether it got that far.
func (b *box) killAt(cmd *exec.Cmd, stateDir string, bytes int64) (killed bool) {
	size := func() (sum int64) {
		journals, _ := filepath.Glob(stateDir + "/snapshots/*/journal")
		for _, journal := range journals {
			if info, err := os.Stat(journal); err == nil {
				sum += info.Size()
			}
		}
		return sum
	}
	bytes += size()
	ended := make(chan result, 1)
	b.start(cmd)
	go func() { ended <- b.wait(cmd) }() // which also waits for the tree, by its output
	for size() < bytes && len(ended) == 0 {
		time.Sleep(100 * time.Microsecond)
	}
	_ = cmd.Process.Kill()
	r := <-ended
	if r.status > 0 {
		b.Fatalf("%v", r)
	}
	return r.status < 0
}

// The snapshot package has the same property with shrinking, and many more cases.
// Here the calls come through the gate, and the kills are real.
func TestRandomCallsRollBack(t *testing.T) {
	seeds := 24
	if testing.Short() {
		seeds = 8
	}
	if n := os.Getenv("ROLLBACK_SEEDS"); n != "" {
		_, _ = fmt.Sscan(n, &seeds)
	}
	for seed := range seeds {
		kill, elsewhere := seed&1 != 0, seed&2 != 0
		mode := []harness.Mode{harness.Seccomp, harness.Ptrace}[seed>>2&1]
		t.Run(fmt.Sprintf("seed=%d,%s,kill=%v,elsewhere=%v", seed, mode, kill, elsewhere), func(t *testing.T) {
			t.Parallel()
			b := newBox(t, mode)
			stateDir := b.path("state")
			if elsewhere {
				stateDir = strings.TrimSpace(b.outside("mktemp", "-dp", "/dev/shm"))
				t.Cleanup(func() { os.RemoveAll(stateDir) })
			}
			b.Env = append(b.Env, "GUARD_STATE_DIR="+stateDir)
			b.outside(randomCalls(seed+1000, 1, 60)...)
			before := b.files()
			if random := rand.New(rand.NewPCG(uint64(seed), 0)); kill {
				if !b.killAt(b.Command(b.argv(randomCalls(seed, 1000, 25)...)...), stateDir, 2000+random.Int64N(30_000)) {
					t.Fatal("guard was not killed")
				}
				b.killAt(b.Command("guard", "rollback", "--yes", "--session", "last"), stateDir, 1+random.Int64N(2000))
			} else if b.clean(b.run(randomCalls(seed, 8, 25)...), ""); b.files() == before {
				t.Fatal("nothing changed")
			}
			b.rollBack("--session", "last")
			b.filesAre(before)
		})
	}
}

func TestKilledRollbackIsResumedAndCanBeUndone(t *testing.T) {
	each(t, notify, func(b *box) {
		b.setUp("mkdir d; cd d; seq 3000 | split -l 1")
		before := b.files()
		b.clean(b.run("rm", "-r", "d"), "")
		after := b.files()
		killed := b.killAt(b.Command("guard", "rollback", "--yes"), b.path(".local/state/guard"), 2000)
		if killed { // or else this test was not scheduled in time
			b.rollBack()
		}
		b.filesAre(before)
		b.rollBack()
		b.filesAre(after)
	})
}

// crowdedWork is the user, on a small disk with two projects. It has agents run random commands,
// some of which leave a writer behind, edits their files meanwhile, and rolls things back.
const crowdedWork = `
import json, os, random, re, subprocess, sys
r, backend = random.Random(int(sys.argv[1])), sys.argv[2]
agents, marks, WAIT = {}, 0, "until [ -e $UP ]; do :; done; rm $UP"
def tree(top):
    return {n: open(top + "/" + n, "rb").read() for n in os.listdir(top) if os.path.isfile(top + "/" + n)}
def users(files): return {m for data in files.values() for m in re.findall(rb"<user \d+>", data)}
def command(top, line):
    if top not in agents:
        agents[top] = subprocess.Popen(["guard", "run", "--quiet", "--ask", "deny", "--backend", backend, "--", "bash"],
            cwd=top, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1), tree(top), marks
    agent = agents[top][0]
    print(line + "\necho", file=agent.stdin); agent.stdout.readline()
def end(top):
    agent, start, since = agents.pop(top)
    agent.stdin.close(); agent.wait()
    return start if since == marks else None
def roll_back(top, args, want=None):
    other = "b" if top == "a" else "a"
    before, beside = tree(top), tree(other)
    done = subprocess.run(["guard", "rollback", "--yes", *args], cwd=top, capture_output=True, text=True)
    after, said = tree(top), (args, done.stdout, done.stderr)
    print(top, *said, file=sys.stderr)
    assert users(before) <= users(after), "the user's bytes are lost"
    assert tree(other) == beside, "the other project changed"
    assert done.returncode == 0 or after == before, "half a rollback"
    if done.returncode == 0 and want is not None:
        assert after == want, "not as it was"
    assert want is None or done.returncode == 0 or re.search("given up|no snapshots|more room", done.stderr), "refused for nothing"
for top in "ab":
    for name in "123": open(top + "/" + name, "w").write(top + name + "\n")
for _ in range(70):
    top, name, other = r.choice("aab"), r.choice("1234"), r.choice("1234")
    step = r.random()
    if step < .62:
        line = r.choice([
            "(echo x >> {f})", "(echo y > {f})", "sed -i 1s/^/z/ {f}", "rm -f {f}", "mv {f} {g}", "(: 3<>{f})", "(echo c > t; mv t {f})",
            "(yes | head -c 12M > big{f})", "rm -f big*", "(echo w >> {f}; : > $UP; sleep 9) </dev/null >/dev/null & " + WAIT,
            "(echo h; : > $UP; sleep 9) </dev/null >> {f} & " + WAIT,
        ]).format(f=name, g=other)
        print(top, line, file=sys.stderr)
        command(top, line)
    elif step < .72:
        marks += 1
        print(top, "edit", name, file=sys.stderr)
        open(top + "/" + name, "a").write("<user %d>\n" % marks)
    elif step < .86 and top in agents:
        roll_back(top, ["--session", "last"], end(top))
    elif ids := [json.loads(line) for line in subprocess.run(["guard", "snapshots", "--json"], cwd=top, capture_output=True).stdout.splitlines()]:
        ids = [i["id"] for i in ids if i["workspace"].endswith(top) and "undoes" not in i]
        if ids:
            marks += 1  # the session is no longer all that has happened
            roll_back(top, [r.choice(ids)] + r.choice([[], ["--", name]]))
for top in list(agents): end(top)
`

// The snapshot package has a like property with shrinking, and many more cases.
func TestNoByteIsLostInACrowd(t *testing.T) {
	seeds := 6
	if n := os.Getenv("ROLLBACK_SEEDS"); n != "" {
		_, _ = fmt.Sscan(n, &seeds)
	}
	for seed := range seeds {
		mode := bothBackends[seed%2]
		t.Run(fmt.Sprintf("seed=%d,%s", seed, mode), func(t *testing.T) {
			t.Parallel()
			b := newBox(t, mode)
			b.write("work.py", crowdedWork)
			b.onSmallDisk(fmt.Sprintf(`export UP=$(mktemp -u); cd ..; python3 -IS ~/work.py %d %s`, seed, mode))
		})
	}
}
