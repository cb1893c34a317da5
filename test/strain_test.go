package test

import (
	"strings"
	"testing"

	"guard/test/harness"
)

// strain runs loads of make stress, and requires that no result was wrong.
func (b *box) strain(loads ...string) {
	b.Helper()
	b.policy(`{id: forbidden, action: deny, match: {ops: write, paths: "**/forbidden.*"}}`)
	argv := []string{"strain"}
	if b.mode != bare {
		argv = append(argv, "guarded")
	}
	cmd := b.Apart("", b.argv(argv...)...)
	cmd.Stdin = strings.NewReader(strings.Join(loads, "\n"))
	if r := b.wait(b.start(cmd)); r.status != 0 || strings.Count(r.stdout, " 0 \n") != len(loads) {
		b.Errorf("status %d, totals:\n%s%s", r.status, r.stdout, r.stderr[max(0, len(r.stderr)-500):])
	}
}

const deepTree = `mkdir old; cd old; for i in {1..30}; do n=$(printf %0200d $i); mkdir $n; cd $n; echo $i >file; done; `

func TestTreesDeeperThanPathMax(t *testing.T) {
	each(t, []harness.Mode{bare, harness.Seccomp, harness.Ptrace}, func(b *box) {
		b.setUp(deepTree + "ln file twin")
		picture, err := b.Picture()
		b.must(err)
		b.strain("longest", "deep")
		if b.exists("proj/old") {
			b.Error("the old tree is still there")
		}
		if b.mode != bare {
			b.must(b.Restores(picture))
			if got := b.outside("find", "old", "-name", "twin", "-links", "2", "-execdir", "cat", "{}", "+"); got != "30\n" {
				b.Errorf("the deepest file holds %q", got)
			}
		}
	})
}

func TestPathsPastTheLimit(t *testing.T) {
	each(t, []harness.Mode{bare, harness.Seccomp}, func(b *box) {
		r := b.run("python3", "-c", "import os\nfor _ in range(260): os.mkdir('x' * 255); os.chdir('x' * 255)")
		if b.gated(r, r.status == 0, "guard-error"); b.mode != bare && !strings.Contains(r.stderr, "longer than 65,535 bytes") {
			b.Error(r)
		}
	})
}

func TestOperandsInADeepDirectory(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.policy(`{id: inside, action: deny, match: {commands: stat, paths_not: "${WORKSPACE}/**"}}`)
		r := b.sh(deepTree + "ln -s ~ home; stat -c %s file; stat -c %F home/")
		b.gated(r, r.stdout != "3\n", "inside")
	})
}

func TestKilledInMidCall(t *testing.T) {
	each(t, backends, func(b *box) { b.strain("kills") })
}

// A stop that guard sends anew could come after the SIGCONT that was to end it.
func TestStopAndContinueKeepTheirOrder(t *testing.T) {
	each(t, []harness.Mode{bare, harness.Ptrace}, func(b *box) {
		const sender = `
import os, random, select, signal, subprocess, sys, time
p = subprocess.Popen(sys.argv[1:], stdin=-1, stdout=-1, bufsize=0)
group = int(p.stdout.readline())
random.seed(1)
for _ in range(120):
    p.stdin.write(b"\n")
    for _ in range(random.randrange(20)):
        os.killpg(group, signal.SIGSTOP)
        time.sleep(random.random() / 1e4)
        os.killpg(group, signal.SIGCONT)
        time.sleep(random.random() / 1e4)
    if not select.select([p.stdout], [], [], 60)[0]:
        p.kill()
        sys.exit("it stays stopped")
    p.stdout.readline()
p.communicate()`
		b.outside(append([]string{"python3", "-c", sender}, b.argv("setsid", "-fw", "sh", "-c", "echo $$; while read _; do /bin/echo; done")...)...)
	})
}

func TestProbesMissTheChannel(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.clean(b.run("python3", "-c", "import os; print([fd for fd in (1, *range(1000, 1024)) if os.path.exists(fd)])"), "[1]\n")
	})
}
