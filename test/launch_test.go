package test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"guard/test/harness"
)

func TestExitStatus(t *testing.T) {
	each(t, backends, func(b *box) {
		b.policy(denyForbidden)
		b.write("proj/plain", "exit 9\n")
		b.must(b.Write("proj/data", "", 0o644))
		for want, programs := range map[int][][]string{
			0: {{"true"}}, 3: {{"sh", "-c", "exit 3"}}, 9: {{"./plain"}}, 143: {{"sh", "-c", "kill $$"}},
			125: {{"guard", "run", "--", "true"}}, 126: {{"forbidden"}, {"./data"}}, 127: {{"nowhere"}, {"./nowhere"}},
		} {
			for _, argv := range programs {
				if r := b.run(argv...); r.status != want || r.stdout != "" {
					b.Errorf("%q: want status %d; got %v", argv, want, r)
				}
			}
		}
		b.flags = append(b.flags, "--fail-on-refusal")
		for line, want := range map[string]int{"true": 0, "ps >/dev/null": 0, "forbidden; true": 126, "forbidden; exit 3": 3} {
			if r := b.sh(line); r.status != want {
				b.Errorf("%s: want status %d; got %v", line, want, r)
			}
		}
	})
}

func TestBadPolicyStopsTheLaunch(t *testing.T) {
	b := newBox(t, harness.Seccomp)
	b.policy("{id: typo, action: deny, match: {comands: rm}}")
	r := b.run("touch", "ran")
	if r.status != 125 || b.exists("proj/ran") || !regexp.MustCompile(`policy0.yaml:2: .*comands.*commands`).MatchString(r.stderr) {
		t.Error(r)
	}
}

func TestUsersPolicyFile(t *testing.T) {
	each(t, backends, func(b *box) {
		b.write(".config/guard/policy.yaml", "rules:\n  - "+denyForbidden)
		b.refusedBy(b.sh("forbidden"), "no-forbidden")
	})
}

func TestSummary(t *testing.T) {
	each(t, backends, func(b *box) {
		r := b.sh("echo 1 >a; echo 2 >a; touch b; cat ~/.ssh/id_ed25519 2>/dev/null; ls -A")
		summary := regexp.MustCompile(`guard: 3 commands run, 2 files changed, 1 refusal; session ([-0-9a-f]{36})\n$`).FindStringSubmatch(r.stderr)
		if summary == nil || r.stdout != "a\nb\n" || b.outside("ls", "-A") != "a\nb\n" {
			b.Fatal(r)
		}
		b.outside("guard", "tree", "--session", summary[1])
		b.flags = []string{"--quiet"}
		if r := b.run("true"); strings.Contains(r.stderr, "session") {
			b.Error(r)
		}
	})
}

// TestInheritedState starts guard with odd signals, limits and descriptors, all
// of which the Go runtime would reset.
func TestInheritedState(t *testing.T) {
	const prepare = `import os, resource, signal, sys
signal.signal(signal.SIGQUIT, signal.SIG_IGN); signal.signal(signal.SIGUSR2, signal.SIG_IGN)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGURG])
resource.setrlimit(resource.RLIMIT_NOFILE, (200, 900)); os.umask(0o27); os.dup2(1, 7); os.close(0)
os.execvp(sys.argv[1], sys.argv[1:])`
	const show = `grep -E '^(Sig(Blk|Ign)|Umask|Max open)' /proc/self/status /proc/self/limits >&7
cat /proc/self/timerslack_ns; test -e /proc/$$/fd/0; echo $? "$A"`
	state := func(b *box) result {
		b.Env = append(b.Env, "A=b\xff c")
		return b.wait(b.start(b.Command(append([]string{"python3", "-c", prepare}, b.argv("bash", "-c", show)...)...)))
	}
	want := state(newBox(t, bare)).stdout
	each(t, []harness.Mode{harness.Seccomp, harness.Ptrace}, func(b *box) { b.clean(state(b), want) })
}

func TestStreams(t *testing.T) {
	each(t, allModes, func(b *box) {
		cmd := b.Command(b.argv("sh", "-c", "head -1; exec >&-; read more")...)
		in, err := cmd.StdinPipe()
		b.must(err)
		out, err := cmd.StdoutPipe()
		b.must(err)
		b.start(cmd)
		fmt.Fprintln(in, "through")
		// The pipe ends while the program still runs.
		if got, _ := io.ReadAll(out); string(got) != "through\n" {
			b.Errorf("read %q", got)
		}
		fmt.Fprintln(in, "end")
		b.must(cmd.Wait())
	})
}

func alive(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

// pidIn waits for a process to write its pid to a file in the workspace.
func (b *box) pidIn(name string) int {
	b.eventually("a pid in "+name, func() bool { return strings.HasSuffix(b.read("proj/"+name), "\n") })
	pid, err := strconv.Atoi(strings.TrimSpace(b.read("proj/" + name)))
	b.must(err)
	return pid
}

const daemon = `(setsid sh -c 'trap "echo >term" TERM; echo $$ >daemon; for i in $(seq 600); do sleep 0.1; done' >/dev/null 2>&1 &)
until [ -s daemon ]; do sleep 0.01; done
`

func TestTreeDiesWithGuard(t *testing.T) {
	each(t, backends, func(b *box) {
		cmd := b.start(b.Command(b.argv(b.script(daemon + "echo $$ >agent; sleep 60")...)...))
		pids := []int{b.pidIn("daemon"), b.pidIn("agent")}
		b.must(cmd.Process.Kill())
		b.wait(cmd)
		b.eventually("the end of the tree", func() bool { return !alive(pids[0]) && !alive(pids[1]) })
		if b.exists("proj/term") || len(b.log("--event", "exec", "--command", "setsid")) == 0 {
			b.Error("the daemon should be killed outright, with its exec on record")
		}
	})
}

func TestLeftovers(t *testing.T) {
	each(t, backends, func(b *box) {
		b.clean(b.sh(daemon), "")
		if !b.exists("proj/term") || alive(b.pidIn("daemon")) {
			b.Error("a leftover should get SIGTERM, then SIGKILL")
		}
		b.flags = []string{"--wait"}
		if r := b.sh("(sleep 0.3; echo late; cat ~/.ssh/id_ed25519) & exit 4"); r.status != 4 || r.stdout != "late\n" {
			b.Error(r)
		}
	})
}

// TestSignalsArriveOnce signals guard alone, and then its whole group.
func TestSignalsArriveOnce(t *testing.T) {
	const counter = `import os, select, signal, time
signal.signal(signal.SIGTERM, lambda *_: os.write(1, b'term\n'))
signal.signal(signal.SIGHUP, lambda *_: os.write(1, b'hup\n'))
os.write(1, b'ready\n')
while not select.select([0], [], [], 0.05)[0]: pass # Python defers a handler that lands just before a wait
time.sleep(0.3)`
	each(t, allModes, func(b *box) {
		cmd := b.Command(b.argv("python3", "-c", counter)...)
		in, err := cmd.StdinPipe()
		b.must(err)
		pipe, err := cmd.StdoutPipe()
		b.must(err)
		pid, out := b.start(cmd).Process.Pid, bufio.NewReader(pipe)
		var got string
		for _, send := range []func() error{
			func() error { return unix.Kill(pid, unix.SIGTERM) },
			func() error { return unix.Kill(-pid, unix.SIGHUP) },
			in.Close,
		} {
			line, _ := out.ReadString('\n')
			got += line
			b.must(send())
		}
		if rest, _ := io.ReadAll(out); got+string(rest) != "ready\nterm\nhup\n" {
			b.Errorf("got %q", got+string(rest))
		}
		b.must(cmd.Wait())
	})
}

func TestFallingBack(t *testing.T) {
	b := newBox(t, harness.Outranked)
	b.flags = []string{"--quiet"}
	r := b.run("true")
	if r.status != 0 || strings.Count(r.stderr, "\n") != 1 || !strings.Contains(r.stderr, "another listener") || b.one("--event", "session-start").Backend != "ptrace" {
		t.Error(r)
	}
	b.flags = []string{"--backend", "seccomp"}
	if r := b.run("touch", "ran"); r.status != 125 || b.exists("proj/ran") {
		t.Errorf("a named backend must not fall back: %v", r)
	}
}

// TestInAContainer takes away what Docker's default profile does.
func TestInAContainer(t *testing.T) {
	const server = `import socket, threading, time
threading.Thread(target=time.sleep, args=(0.1,)).start()
s = socket.socket(socket.AF_UNIX); s.bind('sock'); print(s.getsockname(), s.fileno(), socket.socket().fileno())`
	each(t, []harness.Mode{harness.Seccomp, harness.Ptrace}, func(b *box) {
		b.write("proj/server.py", server)
		argv := b.argv(b.script("umask 77; python3 server.py; stat -c %a sock; cat ~/.ssh/id_ed25519")...)
		r := b.wait(b.start(b.Command(append([]string{"outer", fmt.Sprintf("%d,%d", unix.SYS_PIDFD_GETFD, unix.SYS_UNSHARE)}, argv...)...)))
		if b.refusedBy(r, "secrets"); r.stdout != "sock 3 4\n700\n" {
			b.Error(r)
		}
	})
}
