package supervisor

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"guard/seccomp"
	"guard/supervisor/gate"
	"guard/tracer"
)

// Trapped is the ptrace backend: it takes a call on the tracer's thread.
func (o observer) Trapped(stop *tracer.Stop) {
	call, native := gate.Syscall{Nr: stop.Nr, Args: stop.Args}, seccomp.Native(stop.Arch, stop.Nr)
	switch {
	case native && o.shieldChannel(stop):
	case o.plan.mode == tracer.AllCalls && (native && !o.gate.Traps(&call) || !o.first.filtered()):
		stop.Continue()
	default:
		o.gate.Handle(stop.TID, call, native, stopped{o.tracer, stop})
	}
}

// channelRules selects the calls that could take the channel from a process, and
// those by which programs probe for open descriptors.
func channelRules(fd int) []seccomp.Rule {
	on := func(nr, arg int) seccomp.Rule {
		return seccomp.Rule{Nr: nr, When: []seccomp.Condition{seccomp.Is(arg, uint32(fd))}}
	}
	rules := []seccomp.Rule{
		{Nr: unix.SYS_CLOSE_RANGE},
		on(unix.SYS_CLOSE, 0), on(unix.SYS_FCNTL, 0), on(unix.SYS_IOCTL, 0), on(unix.SYS_SHUTDOWN, 0), on(unix.SYS_DUP3, 1),
		on(unix.SYS_FSTAT, 0), on(unix.SYS_NEWFSTATAT, 0), on(unix.SYS_STATX, 0),
	}
	for _, nr := range legacyDup {
		rules = append(rules, on(nr, 1))
	}
	return rules
}

// shieldChannel ends a call on the channel as if that number were not open, and
// reports whether it did.
func (s *session) shieldChannel(stop *tracer.Stop) bool {
	if !slices.ContainsFunc(s.plan.shield, func(r seccomp.Rule) bool { return r.Nr == stop.Nr && r.Matches(&stop.Args) }) || !s.first.filtered() {
		return false
	}
	if stop.Nr != unix.SYS_CLOSE_RANGE {
		stop.Return(-int64(unix.EBADF))
		return true
	}
	first, last, fd := uint64(uint32(stop.Args[0])), uint64(uint32(stop.Args[1])), uint64(s.plan.channel)
	if fd < first || fd > last {
		stop.Continue()
		return true
	}
	var err error
	if first < fd {
		_, err = stop.Inject(unix.SYS_CLOSE_RANGE, first, fd-1, stop.Args[2])
	}
	if err == nil && fd < last {
		_, err = stop.Inject(unix.SYS_CLOSE_RANGE, fd+1, last, stop.Args[2])
	}
	var errno unix.Errno
	errors.As(err, &errno)
	stop.Return(-int64(errno))
	return true
}

// stopped is a call that waits in a ptrace stop.
type stopped struct {
	tracer *tracer.Tracer
	stop   *tracer.Stop
}

// Valid: the thread's id is not reused before the tracer has reaped it.
func (stopped) Valid() bool { return true }

func (s stopped) Continue() { s.tracer.Do(s.stop.Continue) }

func (s stopped) Return(result int64) error {
	s.tracer.Do(func() { s.stop.Return(result) })
	return nil
}

func (s stopped) Interrupt() { _ = s.Return(-int64(tracer.RestartSys)) }

func (s stopped) Give(fd int, how gate.Gift) error {
	s.tracer.Do(func() {
		number, err := s.stop.Give(fd, how.CloseOnExec)
		if err != nil {
			number = -int(unix.EIO)
			if errors.Is(err, unix.EMFILE) {
				number = -int(unix.EMFILE)
			}
		} else if how.Terminal {
			acquireTerminal(s.stop, number)
		}
		unix.Close(fd)
		s.stop.Return(int64(number))
	})
	return nil
}

// Outlast has nothing to wait for, since a caller stays stopped until the copy is closed.
func (stopped) Outlast(gate.Copies) {}

func (s stopped) Take(fd int) (int, error) { return s.stop.Take(fd) }

func (stopped) Pin() bool { return true }

func (stopped) Release(int, func()) error { return errors.ErrUnsupported }

// acquireTerminal does what the caller's own open would have. It fails, as that
// would, if the caller has a terminal or the terminal has a session.
func acquireTerminal(stop *tracer.Stop, fd int) {
	_, _ = stop.Inject(unix.SYS_IOCTL, uint64(fd), unix.TIOCSCTTY, 0)
}
