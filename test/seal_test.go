package test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"guard/test/harness"
)

const stateDir = ".local/state/guard"

func (b *box) logFiles(glob string) []string {
	paths, err := filepath.Glob(b.path(stateDir + "/log/" + glob))
	b.must(err)
	return paths
}

// tidied waits for housekeeping that may be under way, by doing it once more.
func (b *box) tidied() { b.outside("guard", "tidy") }

func TestLiveSessionRotatesAndCompresses(t *testing.T) {
	each(t, backends, func(b *box) {
		b.write(".config/guard/config.yaml", "log: {rotate_size: 20KB}\n")
		b.flags = append(b.flags, "--wait") // which must not take the housekeeping for one of the tree
		cmd := b.start(b.Command(b.argv(b.script("umask 777; for i in $(seq 600); do echo >f$i; done; echo >wrote; until [ -e end ]; do sleep 0.02; done")...)...))
		b.eventually("a compressed file", func() bool { return b.exists("proj/wrote") && b.logFiles("*.jsonl.zst") != nil })
		if out := b.outside("guard", "verify"); !strings.Contains(out, "running") {
			b.Error(out)
		}
		b.write("proj/end", "")
		b.clean(b.wait(cmd), "")
		b.tidied()
		b.outside("guard", "verify")
		count := `zstdcat -f ~/` + stateDir + `/log/*.jsonl* | jq -s 'if map(.seq) == [range(1; length + 1)] then map(select(.path // "" | test("/f[0-9]+$"))) | length else "out of order" end'`
		if byJQ, got := b.outside("bash", "-c", count), len(b.log("--path", "**/proj/f[0-9]*")); byJQ != "600\n" || got != 600 {
			b.Errorf("jq counts %s and guard %d", byJQ, got)
		}
	})
}

func TestRetentionNeedsNoCronJob(t *testing.T) {
	b := newBox(t, harness.Seccomp)
	b.clean(b.run("true"), "")
	first := b.logFiles("*.jsonl")[0]
	b.clean(b.run("true"), "")
	if _, err := os.Stat(first); err != nil {
		t.Fatal("housekeeping came before it was due:", err)
	}
	b.write(".config/guard/config.yaml", "log: {keep: 1s}\n")
	b.eventually("the first session to go", func() bool {
		b.clean(b.run("true"), "")
		time.Sleep(100 * time.Millisecond)
		return b.logFiles(filepath.Base(first)+"*") == nil
	})
	b.write(".config/guard/config.yaml", "")
	b.tidied()
	b.outside("guard", "verify")
}

// TestKilledAtAnyMoment checks each exec that ran, and each refusal that was
// felt, against what the tree itself wrote down.
func TestKilledAtAnyMoment(t *testing.T) {
	each(t, backends, func(b *box) {
		b.write(".config/guard/config.yaml", "log: {rotate_size: 10KB, compress: false}\n")
		for _, rounds := range []int{1, 5, 23} {
			b.write("proj/seen", "")
			cmd := b.start(b.Command(b.argv(b.script("while :; do /bin/echo ran >>seen; sh -c 'read x <~/.ssh/id_ed25519 || echo refused >>seen' 2>/dev/null; done")...)...))
			b.eventually("some rounds", func() bool { return strings.Count(b.read("proj/seen"), "refused") >= rounds })
			b.must(cmd.Process.Kill())
			b.wait(cmd)
			seen := b.read("proj/seen")
			execs, refusals := b.log("--session", "last", "--event", "exec", "--path", "**/echo"), b.log("--session", "last", "--rule", "secrets")
			if len(execs) < strings.Count(seen, "ran") || len(refusals) < strings.Count(seen, "refused") {
				b.Errorf("%d execs and %d refusals are logged of:\n%s", len(execs), len(refusals), seen)
			}
		}
		b.clean(b.run("true"), "")
		if out := b.outside("guard", "verify"); strings.Contains(out, "unsealed") {
			b.Error(out)
		}
	})
}
