package tracer

import (
	"slices"

	"golang.org/x/sys/unix"
)

// impatient lists the calls that fail with EINTR although no handler runs.
// Untraced, an ignored signal never wakes them; traced, every signal does.
var impatient = append([]int{
	unix.SYS_EPOLL_PWAIT, unix.SYS_EPOLL_PWAIT2, unix.SYS_RT_SIGTIMEDWAIT, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP,
	unix.SYS_IO_GETEVENTS, unix.SYS_ACCEPT, unix.SYS_ACCEPT4, unix.SYS_CONNECT, unix.SYS_READ, unix.SYS_READV,
	unix.SYS_RECVFROM, unix.SYS_RECVMSG, unix.SYS_RECVMMSG, unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_SENDTO,
	unix.SYS_SENDMSG, unix.SYS_SENDMMSG,
}, legacyImpatient...)

// signalled delivers a signal, and hides from the program any interruption
// that it would not have felt without guard.
func (t *Tracer) signalled(tid int, task *task, sig unix.Signal) {
	if t.redirect(tid, task, sig) {
		sig = 0
	} else {
		t.observer.Signalled(tid, sig, func() int { return sender(tid) })
	}
	var regs registers
	if regs.get(tid) == nil {
		switch call, errno := task.restart.interrupted(tid, &regs); {
		case errno == RestartSys && t.observer.Interrupted(tid, call):
			task.restart.arrange(tid, &regs, call, RestartAlways)
		case errno == unix.EINTR && slices.Contains(impatient, call.Nr):
			task.restart.arrange(tid, &regs, call, restartUnhandled)
		}
	}
	t.resume(tid, sig)
}
