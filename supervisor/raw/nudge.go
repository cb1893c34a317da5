package raw

import (
	"time"

	"golang.org/x/sys/unix"
)

// nudge is a signal that nothing else uses. Go's handler for it does nothing.
const nudge = unix.Signal(63)

// Heed blocks all signals of this thread but, if it is to heed them, nudges.
func Heed(nudges bool) {
	mask := All
	if nudges {
		mask &^= Set(nudge)
	}
	SetMask(mask)
}

// EnableNudge makes Go's handler interrupt calls instead of restarting them.
func EnableNudge() {
	const restart = 0x10000000
	action := SetAction(nudge, Ignore)
	action.Flags &^= restart
	SetAction(nudge, action)
}

// Nudge makes blocking calls on thread tid of guard fail with EINTR, until done
// is closed. It repeats, since a signal that lands just before the call is lost.
func Nudge(tid int, done <-chan struct{}) {
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, 50*time.Millisecond) {
		_ = unix.Tgkill(unix.Getpid(), tid, nudge)
		select {
		case <-done:
			return
		case <-time.After(pause):
		}
	}
}
