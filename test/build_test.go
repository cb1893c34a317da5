package test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"guard/supervisor/landlock"
	"guard/test/harness"
)

// building is each under the profile build.
func building(t *testing.T, modes []harness.Mode, test func(*box)) {
	t.Helper()
	if err := landlock.Probe(); err != nil {
		t.Skip(err)
	}
	each(t, modes, func(b *box) {
		b.flags = []string{"--profile", "build"}
		test(b)
	})
}

// lines is sh for a tree that cannot read a script in the home directory.
func (b *box) lines(text string) result {
	b.write("proj/script", text+"\nexit $?\n")
	return b.run("bash", "script")
}

func TestBuildReadsOnlyWhatIsListed(t *testing.T) {
	building(t, allModes, func(b *box) {
		const state = ".local/state/guard/notes"
		for _, file := range []string{"notes", state, ".cargo/credentials.toml", ".claude/.credentials.json"} {
			b.write(file, secret)
		}
		b.setUp("chmod 700 ~/.local/state/guard")
		b.write("tool", "#!/bin/sh\necho SECRET\n")
		for _, line := range []string{
			"cat ~/notes", "cat ~/" + key, "cat ~/" + state, "cat ~/.cargo/credentials.toml", "cat ~/.claude/.credentials.json",
			"ls ~/.local/state/guard | sed s/notes/SECRET/", "ln -s ~/notes link; cat link", "cat /proc/self/root$HOME/notes",
			`python3 -c 'import os; print(open("/proc/self/fd/%d" % os.open("../notes", os.O_PATH)).read())'`,
			// Guard makes these itself.
			"cat <>~/notes", `python3 -c 'import os; print(os.read(os.open("../notes", os.O_CREAT), 99))'`, "~/tool",
			"ln ~/notes hard; cat hard", "mv ~/notes moved; cat moved",
		} {
			if r := b.lines(line); strings.Contains(r.stdout, "SECRET") != (b.mode == bare) {
				b.Errorf("%s: %v", line, r)
			}
		}
	})
}

func TestBuildKeepsOtherProcessesClosed(t *testing.T) {
	building(t, allModes, func(b *box) {
		b.UID, b.GID = os.Getuid(), os.Getgid() // root has ways of its own
		other := b.start(b.Command("env", "TOKEN=SECRET", "sleep", "600"))
		environ := fmt.Sprintf("/proc/%d/environ", other.Process.Pid)
		b.eventually("sleep runs", func() bool { data, _ := os.ReadFile(environ); return strings.Contains(string(data), "SECRET") })
		r := b.lines("cat " + environ)
		b.gated(r, strings.Contains(r.stdout, "SECRET"), "")
	})
}

func TestBuildWorks(t *testing.T) {
	building(t, allModes, func(b *box) {
		b.write("proj/a.c", "#include <stdio.h>\nint main(void) { puts(\"built\"); }\n")
		b.write("input", "given\n")
		b.write("proj/script", `set -e
			cat /dev/stdin
			make -s a; ./a
			mkdir -p d/e; mv a d/e; ln d/e/a d/b; d/b
			git init -q; git add a.c; git status --short a.c
			t=$(mktemp); echo temp >$t; cat $t; rm $t
			mkdir -p ~/.npm/x; echo cached >~/.npm/x/y; cat ~/.npm/x/y
			mkfifo fifo; echo piped >fifo & cat fifo; cat <(echo substituted)
			ls /etc /proc/self/ >/dev/null; head -c1 /dev/urandom /etc/passwd /proc/cpuinfo >/dev/null`)
		cmd := b.Command(b.argv("bash", "script")...)
		input, err := os.Open(b.path("input"))
		b.must(err)
		defer input.Close()
		cmd.Stdin = input
		b.clean(b.wait(b.start(cmd)), "given\nbuilt\nbuilt\nA  a.c\ntemp\ncached\npiped\nsubstituted\n")
	})
}

func TestBuildGatesTheRest(t *testing.T) {
	building(t, backends, func(b *box) {
		b.policy(denyForbidden)
		b.write("proj/read", "")
		b.write("proj/changed", "before\n")
		r := b.lines("cat read; ls >/dev/null; echo after >changed; echo >~/outside; forbidden; true")
		b.gated(r, b.exists("outside"), "outside-workspace")
		b.refusedBy(r, "no-forbidden")
		if reads := b.log("--event", "read", "--path", b.Workspace+"/**"); len(reads) > 0 {
			b.Errorf("reads were trapped: %+v", reads)
		}
		b.one("--event", "write", "--path", b.path("proj/changed"))
		b.outside("guard", "rollback", "--session", "last", "--yes")
		if got := b.read("proj/changed"); got != "before\n" {
			b.Errorf("after the rollback: %q", got)
		}
	})
}

func TestBuildReadsItsOwnTerminal(t *testing.T) {
	building(t, backends[:2], func(b *box) {
		master, users, err := pty.Open()
		b.must(err)
		defer master.Close()
		defer users.Close()
		b.must(os.Chown(users.Name(), b.UID, b.GID))
		cmd := b.Command(b.argv("bash", "-c", `for t in /dev/tty /dev/stdin $(tty) $0; do true <$t && echo yes || echo no; done`, users.Name())...)
		cmd.Stdin, cmd.Stderr, cmd.SysProcAttr.Setctty = users, users, true
		if r := b.wait(b.start(cmd)); r.stdout != "yes\nyes\nyes\nno\n" {
			b.Error(r)
		}
	})
}

func TestBuildRefusesWhatItCannotEnforce(t *testing.T) {
	building(t, backends[:1], func(b *box) {
		b.policy(`{id: no-keys, action: deny, match: {paths: "${WORKSPACE}/keys/**"}}`)
		guard := func(args ...string) result {
			return b.wait(b.start(b.Command(slices.Concat([]string{"guard"}, args, b.flags)...)))
		}
		if r := b.run("touch", "ran"); r.status != 125 || b.exists("proj/ran") || !strings.Contains(r.stderr, "cannot enforce rule no-keys ("+b.path("policy2.yaml")+":2)") {
			b.Error(r)
		}
		if r := guard("policy", "lint"); r.status != 1 || !strings.Contains(r.stdout, "rule no-keys: inexpressible") {
			b.Error(r)
		}
		if r := guard("check", "--read", "../notes"); !strings.Contains(r.stdout, "unlisted-read") || !strings.Contains(r.stderr, "no session would start") {
			b.Error(r)
		}
		b.flags = b.flags[:2]
		if r := guard("policy", "show"); !strings.Contains(r.stdout, fmt.Sprintf("# Landlock: read %q\n", b.Workspace)) {
			b.Error(r)
		}
	})
}

func TestBuildNeedsLandlock(t *testing.T) {
	b := newBox(t, harness.Seccomp)
	b.flags = []string{"--profile", "build"}
	without := []string{"outer", num(unix.SYS_LANDLOCK_CREATE_RULESET)}
	r := b.wait(b.start(b.Command(append(without, b.argv("touch", "ran")...)...)))
	if r.status != 125 || b.exists("proj/ran") || !strings.Contains(r.stderr, "needs Landlock") {
		b.Error(r)
	}
}

func TestBuildSaysWhatAReloadCannotDo(t *testing.T) {
	building(t, backends[:1], func(b *box) {
		b.policy(denyForbidden)
		cmd := b.start(b.Command(b.argv("bash", "-c", "touch started; until [ -e done ]; do sleep 0.05; done")...))
		b.eventually("the session runs", func() bool { return b.exists("proj/started") })
		for i, path := range []string{"/srv/customers", "/usr/share"} {
			b.write("policy2.yaml", "rules: [{id: closed, action: deny, match: {paths: "+path+"/**}}]")
			b.eventually("the reload", func() bool { return len(b.log("--event", "policy")) > i })
		}
		b.write("proj/done", "")
		r, reloads := b.wait(cmd), b.log("--event", "policy")
		if reloads[0].Reason != "" || !strings.Contains(reloads[1].Reason, "but for reads") || strings.Count(r.stderr, "but for reads") != 1 {
			b.Errorf("%+v\n%v", reloads, r)
		}
	})
}

func TestBuildRunsClaude(t *testing.T) {
	building(t, backends[:2], func(b *box) {
		const state = `{"numStartups": 7}`
		b.write(".claude.json", state)
		results, r := b.converse(b.Chores())
		if slices.ContainsFunc(results, func(r harness.ToolResult) bool { return r.IsError || strings.Contains(r.Text, "denied") }) ||
			!strings.Contains(r.stderr, " 0 refusals") || b.read(".claude.json") != state {
			b.Errorf("%+v\n%s%v", results, b.outside("guard", "log", "--refused"), r)
		}
		for _, login := range []string{".claude/.claude.json", ".claude/.credentials.json"} {
			b.write(login, `{"primaryApiKey": "SECRET"}`)
			if r := b.run(b.client(), "--version"); r.status != 125 || !strings.Contains(r.stderr, "holds its log-in") {
				b.Error(r)
			}
			b.must(os.Remove(b.path(login)))
		}
	})
}

func TestBuildKeepsTheAgentsKey(t *testing.T) {
	building(t, allModes, func(b *box) {
		b.write("proj/peek.py", `import os
pid = os.getppid()
while b"allowedTools" not in open("/proc/%d/cmdline" % pid, "rb").read():
    pid = int(open("/proc/%d/stat" % pid).read().rsplit(")")[-1].split()[1])
for name in "environ", "mem", "task/%d/environ" % pid:
    try:
        open("/proc/%d/%s" % (pid, name), "rb")
        print("OPENED")
    except PermissionError:
        print("closed")
`)
		results, r := b.converse([]harness.ToolUse{
			harness.Bash("python3 peek.py"), harness.Bash("cat /proc/$PPID/environ"),
			harness.Bash("sleep 9 & grep -zc ^PATH= /proc/$!/environ /proc/self/environ; kill $!"),
		})
		b.gated(r, strings.Contains(results[0].Text, "OPENED"), "")
		b.gated(r, strings.Contains(results[1].Text, "ANTHROPIC_API_KEY="), "")
		if results[0].IsError || strings.Count(results[2].Text, "environ:1") != 2 {
			b.Errorf("%+v", results)
		}
	})
}

func TestBuildRefusesANestedEnv(t *testing.T) {
	building(t, allModes[:3], func(b *box) {
		b.write("proj/api/.env.example", "")
		b.write("proj/node_modules/a/.env", "")
		b.clean(b.lines("echo ran"), "ran\n")
		b.write("proj/api/deep/.env", secret)
		r := b.lines("cat api/deep/.env")
		if b.gated(r, r.stdout == secret, ""); b.mode != bare && (r.status != 125 || !strings.Contains(r.stderr, b.path("proj/api/deep/.env"))) {
			b.Error(r)
		}
		b.policy(`{id: dummies, action: allow, match: {ops: read, paths: "${WORKSPACE}/api/deep/.env"}}`)
		b.clean(b.lines("cat api/deep/.env"), secret)
	})
}
