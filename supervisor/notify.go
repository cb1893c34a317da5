package supervisor

import (
	"errors"
	"runtime"

	"golang.org/x/sys/unix"

	"guard/seccomp"
	"guard/supervisor/gate"
	"guard/supervisor/raw"
	"guard/tracer"
)

// serve starts the notify backend.
func (s *session) serve(listener seccomp.Listener) {
	workers := 3 // one for each of two callers, while another finishes handing over a file
	if runtime.NumCPU() >= 8 {
		workers++
	}
	// A worker that wakes must find a free P, or it waits for Go's scheduler.
	runtime.GOMAXPROCS(workers + 3)
	server := &seccomp.Server{
		Listener: listener, Workers: int32(workers), SyncWakeUp: s.plan.features.SyncWakeUp, Fail: s.fail,
		Prepare: func() { raw.SetMask(raw.All) },
		Handle: func(n *seccomp.Notification) {
			call := &notified{session: s, listener: listener, id: n.ID, tid: int(n.TID), Syscall: gate.Syscall{Nr: int(n.Nr), Args: n.Args}}
			if call.Nr == unix.SYS_SENDMSG {
				if _, ours := s.injected.Load(call.tid); ours {
					call.Continue()
					return
				}
			}
			s.gate.Handle(call.tid, call.Syscall, seccomp.Native(n.Arch, call.Nr), call)
		},
	}
	server.Start()
}

// notified is a call that waits for the listener's answer. For the few things
// that only its own thread can do, it is turned into a ptrace stop.
type notified struct {
	gate.Syscall
	*session
	listener seccomp.Listener
	id       uint64
	tid      int
	stop     *tracer.Stop
	// channel is lent to the caller for as long as it is stopped.
	channel *tracer.Channel
}

func (n *notified) Valid() bool { return n.stop != nil || n.listener.Valid(n.id) }

func (n *notified) Continue() { _ = n.listener.Continue(n.id) } // if lost, it is made anew

func (n *notified) Return(result int64) error {
	if n.stop != nil {
		n.tracer.Do(func() {
			if n.channel != nil {
				_, _ = n.stop.Inject(unix.SYS_CLOSE, uint64(n.channel.Tracee))
			}
			n.stop.Return(result)
		})
		if n.channel != nil {
			unix.Close(n.channel.Guard)
		}
		return nil
	}
	return n.listener.Return(n.id, result)
}

var errLeft = errors.New("the caller could not be stopped in its call")

// hold ends the notification, and has the caller stop before it sees that.
func (n *notified) hold(errno unix.Errno) error {
	if n.stop != nil {
		return nil
	}
	stop := n.tracer.Hold(n.tid, func(stopping bool) {
		if stopping {
			_ = n.listener.Return(n.id, -int64(errno))
		}
	})
	if stop != nil {
		n.tracer.Do(func() {
			if stop.InCall(n.Nr, n.Args) {
				n.stop = stop
			} else {
				stop.Continue()
			}
		})
	}
	if n.stop == nil {
		return errLeft
	}
	return nil
}

func (n *notified) Pin() bool { return n.hold(tracer.RestartAlways) == nil || n.Valid() }

func (n *notified) Give(fd int, how gate.Gift) error {
	if how.Terminal || how.Alone {
		return n.giveThenReturn(fd, how)
	}
	// In one step, so the caller runs on while guard still has its copy.
	n.copies[gate.AllCopies].RLock()
	defer n.copies[gate.AllCopies].RUnlock()
	if how.Writable {
		n.copies[gate.WritableCopies].RLock()
		defer n.copies[gate.WritableCopies].RUnlock()
	}
	_, err := n.listener.Give(n.id, fd, how.CloseOnExec, true)
	if err == nil {
		unix.Close(fd)
	}
	return err
}

func (n *notified) giveThenReturn(fd int, how gate.Gift) error {
	number, err := n.listener.Give(n.id, fd, how.CloseOnExec, false)
	if err != nil {
		return err
	}
	unix.Close(fd)
	if n.hold(tracer.RestartAlways) == nil && how.Terminal {
		n.tracer.Do(func() { acquireTerminal(n.stop, number) })
	}
	if n.Return(int64(number)) != nil {
		return gate.UntoldError(number)
	}
	return nil
}

// Outlast is that of gate.Backend.
func (s *session) Outlast(which gate.Copies) {
	s.copies[which].Lock()
	defer s.copies[which].Unlock()
}

func (n *notified) Interrupt() {
	// The stop makes sure that the kernel looks at signals, and so never shows the
	// program this result.
	switch {
	case n.stop != nil:
		_ = n.Return(-int64(tracer.RestartSys))
	case n.hold(tracer.RestartSys) == nil:
		n.tracer.Do(n.stop.Continue)
	default:
		_ = n.Return(-int64(unix.EINTR))
	}
}

func (n *notified) Take(fd int) (taken int, err error) {
	if n.channel == nil {
		if err := n.lendChannel(); err != nil {
			return -1, err
		}
	}
	if fd == n.channel.Tracee { // so that number was free
		return -1, unix.EBADF
	}
	n.injected.Store(n.tid, true)
	defer n.injected.Delete(n.tid)
	taken, err = -1, unix.ESRCH
	n.tracer.Do(func() { taken, err = n.stop.TakeBy(*n.channel, fd) })
	return taken, err
}

func (n *notified) lendChannel() error {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(ends[1])
	number, err := n.listener.Give(n.id, ends[1], true, false)
	if err == nil {
		err = n.hold(tracer.RestartAlways)
	}
	if err != nil {
		unix.Close(ends[0])
		return err
	}
	n.channel = &tracer.Channel{Guard: ends[0], Tracee: number}
	return nil
}

func (n *notified) Release(tid int, done func()) error {
	var stop *tracer.Stop
	if tid != n.tid {
		stop = n.tracer.Hold(tid, func(bool) {})
	} else if n.hold(tracer.RestartAlways) == nil {
		stop = n.stop
	}
	if stop == nil {
		return errors.New("the thread to be debugged did not stop")
	}
	n.tracer.Do(func() {
		done()
		stop.Detach()
	})
	return nil
}
