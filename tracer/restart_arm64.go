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
type restarter struct {
	how     unix.Errno // RestartAlways or restartUnhandled, or 0 when done
	rewound site
	// last is the latest impatient call that a handler may have ended.
	last site
}

// site is a call and where it was made.
type site struct {
	Syscall
	pc, sp uint64
	// restartable: the call was one that the kernel itself would restart.
	restartable bool
}

// interrupted returns the call from which a thread stopped for a signal is
// returning, and its error.
func (r *restarter) interrupted(tid int, regs *registers) (Syscall, unix.Errno) {
	if r.pending() {
		return r.rewound.Syscall, unix.EINTR
	}
	call, errno := regs.interrupted(tid)
	here := site{Syscall: regs.syscall(), pc: regs.Pc, sp: regs.Sp, restartable: errno != 0}
	if !slices.Contains(impatient, here.Nr) {
		return call, errno
	}
	if errno == 0 {
		here.pc -= syscallLength
		if regs.result() != -int64(unix.EINTR) || !isCall(tid, here.pc) || !here.recoverArgument(tid) || r.last.echoedBy(here) {
			return call, 0
		}
		regs.Pc, errno = here.pc, unix.EINTR
	}
	r.last = here
	return here.Syscall, errno
}

// recoverArgument fetches the first argument, which the result has overwritten.
// Only /proc shows the kernel's copy, and only while the thread seems in a call.
func (s *site) recoverArgument(tid int) bool {
	if setCall(tid, int32(s.Nr)) != nil {
		return false
	}
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/syscall", tid))
	_, err := fmt.Sscan(string(text), new(int), &s.Args[0])
	return setCall(tid, noCall) == nil && err == nil
}

// echoedBy reports whether next is only a handler's return to s, with an EINTR
// that the program must see. The registers are those of a call that has just
// failed, but the argument recovered is whatever the handler left in x0.
func (s *site) echoedBy(next site) bool {
	return s.pc == next.pc && s.sp == next.sp && (s.restartable || s.Args[0] != next.Args[0])
}

// arrange makes the call end as if its result had been how.
// Precondition: interrupted has left regs at the call instruction.
func (r *restarter) arrange(tid int, regs *registers, call Syscall, how unix.Errno) {
	r.how, r.rewound = how, site{Syscall: call, pc: regs.Pc, sp: regs.Sp}
	regs.replace(noCall, call.Args[:])
	_ = regs.set(tid)
	_ = ptrace(unix.PTRACE_INTERRUPT, tid, 0, 0)
}

// frameRegisters is the offset of x0 in struct rt_sigframe.
const frameRegisters = 312

// paused is told of each stop that PTRACE_INTERRUPT may have caused.
func (r *restarter) paused(tid int) {
	var regs registers
	if r.how == 0 || regs.get(tid) != nil {
		return
	}
	if regs.Sp == r.rewound.sp { // no handler
		if r.how == RestartAlways {
			r.how = 0
		}
		return
	}
	var frame unix.PtraceRegs
	if memory(unix.ProcessVMReadv, tid, regs.Sp+frameRegisters, &frame) == nil && frame.Sp == r.rewound.sp {
		frame.Pc, frame.Regs[0] = r.rewound.pc, r.rewound.Args[0]
		if r.how == restartUnhandled {
			result := -int64(unix.EINTR)
			frame.Pc, frame.Regs[0] = frame.Pc+syscallLength, uint64(result)
		}
		_ = memory(unix.ProcessVMWritev, tid, regs.Sp+frameRegisters, &frame)
	}
	r.how = 0
}

// pending reports whether a handler could still end the call. It can until the
// thread has entered the call anew, so the tracer must hear of that entry.
func (r *restarter) pending() bool { return r.how == restartUnhandled }

// cancel is told that the thread has entered a call, or may do so unseen.
func (r *restarter) cancel() {
	if r.pending() {
		*r = restarter{}
	}
}
