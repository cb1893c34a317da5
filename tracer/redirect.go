package tracer

import (
	"slices"

	"golang.org/x/sys/unix"
)

// ownSignals come from what a thread itself has done.
var ownSignals = []unix.Signal{
	unix.SIGSEGV, unix.SIGBUS, unix.SIGILL, unix.SIGFPE, unix.SIGTRAP, unix.SIGSYS, unix.SIGPIPE, unix.SIGXFSZ, unix.SIGPROF, unix.SIGVTALRM,
}

// redirect moves a process's signal from thread tid to the main thread, if guard
// holds that in a blocking call. The kernel prefers the main thread, and programs
// count on it, but it passes over one that is in a ptrace stop.
func (t *Tracer) redirect(tid int, receiver *task, sig unix.Signal) bool {
	if info, owed := receiver.owed[sig]; owed {
		delete(receiver.owed, sig)
		_ = transfer(unix.PTRACE_SETSIGINFO, tid, 0, &info)
		return false
	}
	// A stop and a continue that were sent anew could change places.
	if sig == unix.SIGSTOP || sig == unix.SIGCONT || slices.Contains(ownSignals, sig) {
		return false
	}
	pid := t.observer.Waiter(tid, sig)
	main := t.tasks[pid]
	if main == nil || t.mode == NoCalls && !main.held {
		return false
	}
	var info unix.Siginfo
	// A negative code is for a signal that may have been aimed at this thread.
	if transfer(unix.PTRACE_GETSIGINFO, tid, 0, &info) != nil || info.Code < 0 || unix.Tgkill(pid, pid, sig) != nil {
		return false
	}
	if main.owed == nil {
		main.owed = map[unix.Signal]unix.Siginfo{}
	}
	main.owed[sig] = info
	return true
}
