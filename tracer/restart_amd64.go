package tracer

import "golang.org/x/sys/unix"

// restarter changes how an interrupted call ends. Here the kernel reads the
// call's result after the signal's stop, so there is nothing to remember.
type restarter struct{}

func (restarter) interrupted(tid int, regs *registers) (Syscall, unix.Errno) {
	return regs.interrupted(tid)
}

func (restarter) arrange(tid int, regs *registers, call Syscall, how unix.Errno) {
	regs.restart(call.Nr, -int64(how))
	_ = regs.set(tid)
}

func (restarter) paused(int)       {}
func (restarter) following() bool  { return false }
func (restarter) entered(*Syscall) {}
