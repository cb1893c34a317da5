package seccomp

import "sync/atomic"

// pace turns synchronous wake-ups on while one thread makes the calls, and off
// while several do. They keep a caller and its worker on one CPU, which is four
// times faster than waking another. But a worker that serves two callers pulls
// both onto its CPU, and a parallel build then runs on one core.
type pace struct {
	last     atomic.Uint32
	switches atomic.Int32 // of caller, in this window
	calm     atomic.Int32 // windows in a row with one caller
}

const (
	window = 32 // calls
	// A window with more changes of caller than this is parallel work.
	maxSwitches = 1
	// A build has long stretches with one caller, so many calm windows must pass.
	patience = 32
)

// note is told of the nth call.
func (p *pace) note(l Listener, n uint64, tid uint32) {
	if p.last.Swap(tid) > tid { // a later thread may only be the next in a row of programs
		p.switches.Add(1)
	}
	if n%window != 0 {
		return
	}
	if p.switches.Swap(0) > maxSwitches {
		if p.calm.Swap(0) >= patience {
			_ = l.SetSyncWakeUp(false)
		}
	} else if p.calm.Add(1) == patience {
		_ = l.SetSyncWakeUp(true)
	}
}
