package tracer

import (
	"slices"
	"testing"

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
