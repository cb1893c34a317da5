package test

import (
	"strings"
	"testing"

	"guard/test/harness"
)

// TestSignalStormWhenInterruptible takes WAIT_KILLABLE_RECV away. A signal can
// then restart a call that guard has already made, and guard must replay its result.
func TestSignalStormWhenInterruptible(t *testing.T) {
	b := newBox(t, harness.Seccomp)
	b.clean(b.wait(b.start(b.Command(append([]string{"outer", "interruptible"}, b.argv("storm")...)...))), "0 wrong\n")
}

// TestPartialSendWhenInterruptible has a signal end a send that guard is making.
// The caller must learn what went out, or it would send that again.
func TestPartialSendWhenInterruptible(t *testing.T) {
	b := newBox(t, harness.Seccomp)
	r := b.wait(b.start(b.Online(append([]string{"outer", "interruptible"}, b.argv(b.script(b.python("sockets.py")+"threaded")...)...)...)))
	if r.status != 0 || !strings.Contains(r.stdout, "interrupted_sendmsg (True, 'EINTR')\n") {
		t.Error(r)
	}
}

func TestWaitsEndOnlyForHandlers(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.clean(b.run("hail"), `ignored twice: ready
handled: EINTR
ignored, then handled: EINTR
ignored as a handler returns: EINTR
ignored after all that: ready
together: EINTR
`)
	})
}
