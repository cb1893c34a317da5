package tracer

import (
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// restarter changes how an interrupted call ends. Here the kernel has read the
// call's result before the signal's stop, and no register can overrule it. So
// the thread is rewound to the call, and stopped once more as soon as the signal
// has been dealt with. If that finds it at a handler's first instruction, the
// outcome is written into the frame to which the handler will return.
//
// A handler's return to a call that failed with EINTR looks just like the
// failure, but must not be restarted. To tell them apart, the thread's calls are
// followed until the first one after that return.
type restarter struct {
	call       Syscall
	pc         uint64
	how        unix.Errno // RestartAlways or restartUnhandled; 0 leaves it to the kernel
	delivering bool       // the extra stop is yet to come

	frame    uint64 // of the handler that is being followed
	returned bool   // the last call was rt_sigreturn
}

// interrupted returns the call from which a thread stopped for a signal is
// returning, and its error.
func (r *restarter) interrupted(tid int, regs *registers) (Syscall, unix.Errno) {
	if r.how == restartUnhandled { // another signal, and the call has not begun anew
		return r.call, unix.EINTR
	}
	call, errno := regs.interrupted(tid)
	switch failed := regs.syscall(); {
	case !slices.Contains(impatient, failed.Nr):
	case errno != 0:
		r.expect(tid, regs, call)
	case regs.result() == -int64(unix.EINTR) && isCall(tid, regs.Pc-syscallLength):
		r.expect(tid, regs, failed)
		if !r.returned && recoverArgument(tid, &failed) {
			regs.Pc -= syscallLength
			return failed, unix.EINTR
		}
	}
	return call, errno
}

// recoverArgument fetches the first argument, which the result has overwritten.
// Only /proc shows the kernel's copy, and only while the thread seems in a call.
func recoverArgument(tid int, call *Syscall) bool {
	if setCall(tid, int32(call.Nr)) != nil {
		return false
	}
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/syscall", tid))
	_, err := fmt.Sscan(string(text), new(int), &call.Args[0])
	return setCall(tid, noCall) == nil && err == nil
}

// expect asks for the extra stop.
func (r *restarter) expect(tid int, regs *registers, call Syscall) {
	r.call, r.pc, r.delivering = call, regs.Pc, true
	_ = ptrace(unix.PTRACE_INTERRUPT, tid, 0)
}

// arrange makes the call end as if its result had been how.
// Precondition: interrupted has left regs at the call instruction.
func (r *restarter) arrange(tid int, regs *registers, call Syscall, how unix.Errno) {
	r.how = how
	r.expect(tid, regs, call)
	regs.replace(noCall, call.Args[:])
	_ = regs.set(tid)
}

// paused is told of each stop that PTRACE_INTERRUPT may have caused.
func (r *restarter) paused(tid int) {
	var regs registers
	if !r.delivering || regs.get(tid) != nil {
		return
	}
	handled := regs.Sp != r.call.stack
	if handled && r.how != 0 {
		r.correct(tid, regs.Sp)
	}
	if handled && r.frame == 0 && slices.Contains(impatient, r.call.Nr) {
		r.frame = regs.Sp
	}
	if r.delivering = false; handled || r.how == RestartAlways {
		r.how = 0
	}
}

// correct writes the outcome into a handler's frame.
func (r *restarter) correct(tid int, frame uint64) {
	const offset = 312 // of the registers in struct rt_sigframe
	var saved registers
	if memory(unix.ProcessVMReadv, tid, frame+offset, &saved.PtraceRegs) != nil || saved.Sp != r.call.stack {
		return
	}
	saved.Pc, saved.Regs[0] = r.pc, r.call.Args[0]
	if r.how == restartUnhandled {
		saved.Pc += syscallLength
		saved.finish(-int64(unix.EINTR))
	}
	_ = memory(unix.ProcessVMWritev, tid, frame+offset, &saved.PtraceRegs)
}

// following reports whether the thread must stop at its next call.
func (r *restarter) following() bool {
	return r.how == restartUnhandled || r.frame != 0 || r.returned
}

// entered is told of each call at which the thread stops.
func (r *restarter) entered(call *Syscall) {
	r.how, r.returned = 0, call.Nr == unix.SYS_RT_SIGRETURN
	if call.stack >= r.frame { // the handler returns, or has been left by longjmp
		r.frame = 0
	}
}
