package test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"guard/supervisor/resolve"
	"guard/test/harness"
)

// stubborn ignores SIGTERM, and has a child that has left its session.
const stubborn = `trap "" TERM; setsid sleep 600 & echo $! > child; touch started; wait`

func TestStopEndsTheTree(t *testing.T) {
	each(t, backends, func(b *box) {
		running := b.start(b.Command(b.argv(b.script(stubborn)...)...))
		b.eventually("the session starts", func() bool { return b.exists("proj/started") })
		bystander := b.start(b.Command(b.argv("sh", "-c", "touch beside; until [ -e done ]; do sleep 0.05; done")...))
		b.eventually("another starts", func() bool { return b.exists("proj/beside") })
		guard := func(args ...string) result { return b.wait(b.start(b.Command(append([]string{"guard"}, args...)...))) }
		id := b.listing(guard("sessions", "--live", "--json"))[0].Session

		b.fails(b.run("guard", "stop", id), 1, "from a shell outside")
		b.ok(guard("stop", id[:8]))
		if r := b.wait(running); r.status != 128+9 || !strings.Contains(r.stderr, "stopped by guard stop") {
			b.Errorf("the session: %v", r)
		}
		if status, err := os.ReadFile("/proc/" + strings.TrimSpace(b.read("proj/child")) + "/status"); err == nil && !resolve.Status(status).Dead() {
			b.Error("the child lives")
		}
		if stops := b.listing(guard("log", "--json", "--event", "signal")); len(stops) != 2 || stops[0].Session != id || stops[1].Approver == "" {
			b.Errorf("want the stop in the session's log, and who asked in the user's: %+v", stops)
		}
		b.fails(guard("stop", id), 1, "has no tree running")
		b.fails(guard("stop", "nonesuch"), 1, "no session")
		b.fails(guard("stop"), 2, "name the session")
		b.write("proj/done", "")
		b.clean(b.wait(bystander), "")
	})
}

func TestStopReachesASuspendedGuard(t *testing.T) {
	t.Parallel()
	b := newBox(t, harness.Seccomp)
	running := b.start(b.Command(b.argv("sh", "-c", "touch started; exec sleep 600")...))
	b.eventually("the session starts", func() bool { return b.exists("proj/started") && b.exists(".local/state/guard/live") })
	b.must(running.Process.Signal(syscall.SIGSTOP))
	b.eventually("guard is suspended", func() bool {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", running.Process.Pid))
		return strings.Contains(string(status), "State:\tT")
	})
	b.outside("guard", "stop", "last")
	if r := b.wait(running); r.status != 128+15 {
		b.Errorf("the session: %v", r)
	}
}
