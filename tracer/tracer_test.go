package tracer

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Handling the earlier stop would resume the new program before it is checked.
func TestAnExecVoidsTheStopsOfItsID(t *testing.T) {
	stop := func(tid, kind int) event {
		return event{tid, unix.WaitStatus(kind<<16 | int(unix.SIGTRAP)<<8 | 0x7f)}
	}
	leader, other, exec := stop(1, unix.PTRACE_EVENT_SECCOMP), stop(2, unix.PTRACE_EVENT_SECCOMP), stop(1, unix.PTRACE_EVENT_EXEC)
	var tracer Tracer
	for _, e := range []event{leader, other, exec} {
		tracer.postpone(e)
	}
	if want := []event{other, exec}; !slices.Equal(tracer.deferred, want) {
		t.Errorf("kept %v, want %v", tracer.deferred, want)
	}
}

// Nudges are queued, and count against the user's limit of pending signals.
func TestOneCallerNudgesAtATime(t *testing.T) {
	const crowd = 200
	var nudgers, served atomic.Int64
	m := newMailbox(func(int, <-chan struct{}) {
		// One more may have begun between a work's being taken and its being counted.
		if ahead := nudgers.Add(1) - served.Load(); ahead > 2 {
			t.Errorf("%d callers nudge at once", ahead)
		}
	})
	for range crowd {
		go m.post(func() { served.Add(1) })
	}
	for served.Load() < crowd || nudgers.Load() < crowd {
		time.Sleep(100 * time.Microsecond)
		m.serve()
	}
}
