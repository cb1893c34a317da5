package test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"guard/test/harness"
)

func TestShell(t *testing.T) {
	each(t, []harness.Mode{bare, harness.Seccomp}, func(b *box) { // the second is inside a session
		b.withRemote()
		link := strings.TrimSpace(b.outside("guard", "shell", "--link"))
		r := b.sh("SHELL=" + link + `
$SHELL -c 'echo one; exit 3'; echo $?
$SHELL -c 'touch half; git push'; echo $?
guard shell -l -c 'cat ~/.ssh/id_ed25519; echo $0' name
guard -c 'echo two'`)
		if r.stdout != "one\n3\n126\nname\ntwo\n" || b.exists("proj/half") || b.pushed() {
			b.Error(r)
		}
		if sessions := b.outside("guard", "sessions", "--json"); strings.Count(sessions, "\n") != 1 {
			b.Error(sessions)
		}
		hash := fmt.Sprintf("%x", sha256.Sum256([]byte("one\n")))
		if !slices.ContainsFunc(b.log("--event", "exec"), func(r record) bool { return r.StdoutHash != nil && *r.StdoutHash == hash && *r.ExitCode == 3 }) {
			b.Error(b.outside("guard", "log", "--json", "--event", "exec"))
		}
		b.outside("guard", "approve", b.request().ID, "--uses", "1")
		if b.clean(b.sh(link+" -c 'touch half; git push' 2>/dev/null"), ""); !b.pushed() {
			b.Error(b.outside("guard", "tree"))
		}
	})
}

func TestClaudeAcceptsTheShell(t *testing.T) {
	b := newBox(t, bare)
	b.withRemote()
	b.Env = append(b.Env, "SHELL="+strings.TrimSpace(b.outside("guard", "shell", "--link")))
	results, _ := b.converse([]harness.ToolUse{
		harness.Bash("mkdir sub && cd sub"), harness.Bash("pwd"), harness.Bash("cat ~/.ssh/id_ed25519"), harness.Bash("git push"),
	})
	for i, want := range []string{"", "proj/sub", "(rule secrets)", "guard approve"} {
		if !strings.Contains(results[i].Text, want) || results[i].IsError != (i > 1) {
			b.Errorf("call %d: %+v", i, results[i])
		}
	}
	if sessions := b.outside("guard", "sessions", "--json"); strings.Count(sessions, "\n") != 1 || b.request().Command != "git push" {
		b.Error(sessions)
	}
}

// TestShellLeavesItsJobsGated: a job outlives its line, keeps its output, and is judged to its end.
func TestShellLeavesItsJobsGated(t *testing.T) {
	b := newBox(t, bare)
	const job = "(until [ -e go ]; do sleep .01; done; echo late; cat ~/.ssh/id_ed25519; touch done)"
	r := b.sh(`{ guard shell -c '` + job + ` & exit 3'; echo $?; touch go; } | cat`)
	if b.refusedBy(r, "secrets"); r.stdout != "3\nlate\n" || !b.exists("proj/done") {
		b.Error(r)
	}
	// One that lets go of the streams holds nobody up.
	b.clean(b.sh(`rm go done; echo $(guard shell -c '`+job+` >/dev/null 2>&1 & echo out' 2>&1); touch go`), "out\n")
	b.eventually("the job's end", func() bool { return b.exists("proj/done") })
}

func TestShellEndsItsLineWithIt(t *testing.T) {
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		b := newBox(t, bare)
		cmd := b.start(b.Command("guard", "shell", "-c", "echo $$ >pid; exec sleep 300"))
		b.eventually("the line runs", func() bool { return strings.HasSuffix(b.read("proj/pid"), "\n") })
		b.must(cmd.Process.Signal(sig))
		if r := b.wait(cmd); sig == syscall.SIGTERM && r.status != 143 {
			b.Error(r)
		}
		b.eventually("the line ends", func() bool {
			line, _ := os.ReadFile("/proc/" + strings.TrimSpace(b.read("proj/pid")) + "/cmdline")
			return len(line) == 0
		})
	}
}

func TestAgentsLineHasNoKey(t *testing.T) {
	b := newBox(t, bare)
	b.Env = append(b.Env, "ANTHROPIC_API_KEY=dummy")
	const line = ` 'echo "[$ANTHROPIC_API_KEY]"'` + "\n"
	b.clean(b.sh("guard exec"+line+"guard exec --agent"+line+"guard shell -c"+line), "[dummy]\n[]\n[]\n")
}
