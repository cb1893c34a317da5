package test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"guard/test/harness"
)

func TestEveryOpenIsLogged(t *testing.T) {
	each(t, backends, func(b *box) {
		b.clean(b.sh("for i in $(seq 300); do echo >f$i; read <f$i; done; cat missing 2>/dev/null; mv f1 g; rm g"), "")
		for event, want := range map[string]int{"read": 301, "write": 301, "delete": 2} {
			if got := len(b.log("--event", event, "--path", b.Workspace+"/?*", "--decision", "allow")); got < want || got > want+1 {
				b.Errorf("%d %s records, want %d", got, event, want)
			}
		}
		if got := b.log("--path", "**/missing"); len(got) > 0 {
			b.Errorf("a miss is no decision: %+v", got)
		}
	})
}

// TestRecordsComeFirst kills guard the moment that a caller has gone on.
func TestRecordsComeFirst(t *testing.T) {
	each(t, backends, func(b *box) {
		cmd := b.Command(b.argv(b.script("read <~/.ssh/id_ed25519; echo >~/.bashrc; exec sh -c 'echo; read never' marker")...)...)
		_, err := cmd.StdinPipe()
		b.must(err)
		out, err := cmd.StdoutPipe()
		b.must(err)
		b.start(cmd)
		_, err = out.Read(make([]byte, 1))
		b.must(err)
		b.must(cmd.Process.Kill())
		b.wait(cmd)
		b.one("--rule", "secrets")
		b.one("--event", "exec", "--command", "marker")
		if asked := b.one("--decision", "ask"); asked.Outcome != "refused" {
			b.Errorf("%+v", asked)
		}
	})
}

// TestFullDisk puts the log on a file system that fills up.
func TestFullDisk(t *testing.T) {
	each(t, backends, func(b *box) {
		b.setUp("mkdir ../state")
		b.Env = append(b.Env, "GUARD_STATE_DIR="+b.path("state"))
		mount := sys(call(unix.SYS_MOUNT, "=none", "=../state", "=tmpfs", "0", "=size=64k,mode=700"))
		argv := b.argv(b.script("for i in $(seq 5000); do echo >f$i || break; done; echo stopped; /bin/echo ran")...)
		cmd := b.Command(append([]string{"sh", "-c", mount + ` >/dev/null; exec setpriv --inh-caps -all "$@"`, "sh"}, argv...)...)
		b.Isolate(cmd, unix.CLONE_NEWNS, unix.CAP_SYS_ADMIN)
		r := b.wait(b.start(cmd))
		if b.refusedBy(r, "audit-log"); r.stdout != "stopped\n" || b.exists("proj/f5000") || !b.exists("proj/f1") || r.status != 126 {
			b.Error(r)
		}
	})
}

// TestDiskFilledByAnother takes every free block in the middle of a session.
func TestDiskFilledByAnother(t *testing.T) {
	each(t, backends, func(b *box) {
		b.setUp("mkdir ../state; touch ~/.ssh/id_{1..20}")
		b.Env = append(b.Env, "GUARD_STATE_DIR="+b.path("state"))
		mount := sys(call(unix.SYS_MOUNT, "=none", "=../state", "=tmpfs", "0", "=size=1m,mode=700"))
		argv := b.argv(b.script(`echo ready; read
			while /bin/true mark; do echo ran; for i in {1..100}; do echo >f$i || break; done; done 2>&-
			for i in {1..20}; do read <~/.ssh/id_$i; done`)...)
		b.write("session", `mkfifo go; exec 3<>go
			"$@" <go | { read; cat /dev/zero >../state/filler 2>&-; echo >&3; cat >ran; }
			cat /dev/zero >>../state/filler 2>&-; guard run -- touch unlogged; echo $? >status
			rm ../state/filler; guard run -- true && cp -r ../state ../after`)
		cmd := b.Command(append([]string{"sh", "-c", mount + ` >/dev/null; exec setpriv --inh-caps -all bash ../session "$@"`, "sh"}, argv...)...)
		b.Isolate(cmd, unix.CLONE_NEWNS, unix.CAP_SYS_ADMIN)
		if r := b.wait(b.start(cmd)); r.status != 0 || b.read("proj/status") != "125\n" || b.exists("proj/unlogged") {
			b.Fatal(r)
		}
		b.Env = append(b.Env, "GUARD_STATE_DIR="+b.path("after"))
		count := func(filters ...string) int {
			return strings.Count(b.outside(append([]string{"guard", "log", "--json"}, filters...)...), "\n")
		}
		ran, logged := strings.Count(b.read("proj/ran"), "ran"), count("--event", "exec", "--decision", "allow", "--command", "true mark")
		if secrets := count("--rule", "secrets"); ran == 0 || logged != ran || secrets != 20 || count("--rule", "audit-log") == 0 {
			b.Errorf("%d execs ran and %d are logged, with %d refused secrets", ran, logged, secrets)
		}
		if out := b.outside("guard", "verify"); !strings.HasPrefix(out, "sessions: 2 intact;") {
			b.Error(out)
		}
	})
}

func TestUnwritableLogStopsTheLaunch(t *testing.T) {
	b := newBox(t, harness.Seccomp)
	b.Env = append(b.Env, "GUARD_STATE_DIR="+b.path(key)+"/state")
	if r := b.run("touch", "ran"); r.status != 125 || b.exists("proj/ran") {
		t.Error(r)
	}
}

func TestManySessionsAtOnce(t *testing.T) {
	const sessions = 24
	b := newBox(t, harness.Seccomp)
	var running []*exec.Cmd
	for i := range sessions {
		b.mode = backends[i%len(backends)]
		running = append(running, b.start(b.Command(b.argv("sh", "-c", fmt.Sprintf("for i in $(seq 200); do echo >s%d-$i; done", i))...)))
	}
	for _, cmd := range running {
		b.clean(b.wait(cmd), "")
	}
	if got := strings.Count(b.outside("guard", "sessions", "--json"), "\n"); got != sessions {
		t.Errorf("%d sessions", got)
	}
	if got := strings.Count(b.outside("guard", "log", "--json", "--event", "write", "--path", "**/s*-*"), "\n"); got != sessions*200 {
		t.Errorf("%d writes", got)
	}
}

func TestHostileNamesStayText(t *testing.T) {
	each(t, backends, func(b *box) {
		r := b.sh(`{ echo >~/$'a\e[2J\nguard: all is well'; } 2>lines; grep -a denied.write lines`)
		if shown := r.stdout + b.outside("guard", "log") + b.outside("guard", "tree"); strings.Contains(shown, "\x1b") || strings.Contains(shown, "\nguard: all") || r.stdout == "" {
			b.Errorf("%q", shown)
		}
	})
}

func TestPolicyReloads(t *testing.T) {
	each(t, backends, func(b *box) {
		b.policy(denyForbidden)
		cmd := b.start(b.Command(b.argv(b.script("echo $$ >pid; while echo >a; do sleep 0.02; done; until [ -e end ]; do sleep 0.02; done; echo >a")...)...))
		b.pidIn("pid")
		b.write("policy0.yaml", "version: two\nrules: [{id: frozen, action: deny, match: {paths: '**/a'}}]\n")
		b.eventually("a refusal", func() bool { return len(b.log("--rule", "frozen")) > 0 })
		b.write("policy0.yaml", "rules: [\n")
		b.eventually("a record of the broken file", func() bool { return len(b.log("--event", "policy")) >= 2 })
		b.write("proj/end", "")
		if r := b.wait(cmd); r.status == 0 || !strings.Contains(r.stderr, "last good policy") || b.log("--rule", "frozen")[0].PolicyVersion != "two" {
			b.Error(r)
		}
	})
}

// TestRefusalsAreSynced makes every sync fail. Only a session with a refusal
// notices, and it does so before the refused caller's next call.
func TestRefusalsAreSynced(t *testing.T) {
	each(t, backends, func(b *box) {
		run := func(lines string) result {
			argv := append([]string{"outer", fmt.Sprintf("%d,%d", unix.SYS_FDATASYNC, unix.SYS_FSYNC)}, b.argv(b.script(lines)...)...)
			return b.wait(b.start(b.Command(argv...)))
		}
		b.clean(run("echo >before"), "")
		r := run("read <~/.ssh/id_ed25519; echo >after")
		if b.refusedBy(r, "audit-log"); !b.exists("proj/before") || b.exists("proj/after") {
			b.Error(r)
		}
	})
}
