package tracer

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// The kernel's own results for a call that a signal interrupted. A program
// never sees them: they become a restart or EINTR.
const (
	// RestartSys restarts unless a handler without SA_RESTART runs.
	RestartSys = unix.Errno(512)
	// RestartAlways restarts in any case.
	RestartAlways = unix.Errno(513)
	// restartUnhandled restarts unless a handler runs.
	restartUnhandled = unix.Errno(514)
)

// Stop is a stopped thread, before or just after a system call. It stays
// stopped until Continue, Return or Detach.
// Precondition of every method: on the tracer's thread.
type Stop struct {
	TID int
	Syscall

	tracer    *Tracer
	task      *task
	entering  bool // the call has not run
	suspended bool // by job control
	gone      bool

	saved   *registers  // as the program left them, once guard has changed them
	mask    *uint64     // likewise, its blocked signals
	pending unix.Signal // a SIGSTOP that came during an injected call, for its next step
}

// Continue lets the thread go on as if it had not been stopped.
// Precondition: no call was injected.
func (s *Stop) Continue() { s.release() }

// InCall reports whether a held thread was stopped in the middle of call nr.
func (s *Stop) InCall(nr int, args [6]uint64) bool {
	var regs registers
	if regs.get(s.TID) != nil {
		return false
	}
	call, errno := regs.interrupted(s.TID)
	s.Syscall = call
	return call.Nr == nr && call.Args == args && errno >= RestartSys
}

// Return ends the call with result, which is a negated errno for a failure.
func (s *Stop) Return(result int64) {
	if s.save() != nil {
		return
	}
	regs := *s.saved
	restart := result == -int64(RestartSys) || result == -int64(RestartAlways)
	if restart || s.entering && s.tracer.mode == AllCalls {
		// Go to the exit of an empty call with the program's arguments. A filter that
		// runs after the entry could overwrite the result, and arm64 restarts with
		// the first argument of the last call entered.
		if _, _ = s.Inject(noCall); s.gone {
			return
		}
	}
	if restart {
		regs.restart(s.Nr, result)
		_ = ptrace(unix.PTRACE_INTERRUPT, s.TID, 0) // only the signal path reads these results
	} else {
		regs.finish(result)
	}
	_ = regs.set(s.TID)
	s.release()
}

// Detach stops tracing the thread.
func (s *Stop) Detach() {
	if !s.lost() && ptrace(unix.PTRACE_DETACH, s.TID, 0) == nil {
		s.tracer.forget(s.TID)
	}
}

// Stack returns the thread's stack pointer, or 0 if it has been killed.
func (s *Stop) Stack() uint64 {
	var regs registers
	_ = regs.get(s.TID)
	return regs.stack()
}

// Abort replaces the program that was just loaded with one that writes line to
// its standard error and exits with status.
// Precondition: the stop is that of [Observer.Execed].
func (s *Stop) Abort(line string, status int) {
	if s.lost() {
		return
	}
	var regs registers
	err := regs.get(s.TID)
	text := (regs.stack() - uint64(len(line)) - redZone) &^ 15
	if err == nil {
		_, err = unix.PtracePokeData(s.TID, uintptr(text), []byte(line))
	}
	if err == nil {
		_, err = unix.PtracePokeText(s.TID, uintptr(regs.PC()), regs.abort(text, len(line), status))
	}
	if err != nil || regs.set(s.TID) != nil {
		_ = unix.Kill(s.TID, unix.SIGKILL)
	}
}

// lost reports whether the thread has died. Another may have its id by now.
func (s *Stop) lost() bool { return s.gone || s.tracer.tasks[s.TID] != s.task }

func (s *Stop) release() {
	if s.lost() {
		return
	}
	if s.mask != nil {
		swapMask(s.TID, *s.mask)
	}
	if s.suspended {
		_ = ptrace(unix.PTRACE_INTERRUPT, s.TID, 0) // reports the group's stop anew
	}
	s.task.held = false
	s.tracer.resume(s.TID, 0)
}

func (s *Stop) save() error {
	if s.saved == nil && !s.lost() {
		s.saved = new(registers)
		s.gone = s.saved.get(s.TID) != nil
		s.saved.settle(s.entering)
	}
	if s.lost() {
		return unix.ESRCH
	}
	return nil
}

const noCall = -1

// Inject has the thread make a system call, and waits for its result.
// Precondition: the call does not block.
func (s *Stop) Inject(nr int, args ...uint64) (int, error) {
	if err := s.save(); err != nil {
		return -1, err
	}
	regs, stops := *s.saved, 1
	if s.entering {
		regs.replace(nr, args)
	} else {
		// The thread goes back to user mode for this one, where signals wait.
		if s.mask == nil {
			s.mask = new(swapMask(s.TID, ^uint64(0)))
		}
		regs.repeat(nr, args)
		stops = 2
	}
	s.entering = false
	err := regs.set(s.TID)
	for err == nil && stops > 0 {
		var counted bool
		if counted, err = s.step(); counted {
			stops--
		}
	}
	if err == nil {
		err = regs.get(s.TID)
	}
	if err != nil {
		s.gone = true
		return -1, fmt.Errorf("inject a call: %w", err)
	}
	if result := regs.result(); result < 0 {
		return -1, unix.Errno(-result)
	}
	return int(regs.result()), nil
}

// step runs the thread to its next stop, and reports whether that is the entry
// or exit of a call.
func (s *Stop) step() (bool, error) {
	if err := ptrace(unix.PTRACE_SYSCALL, s.TID, uintptr(s.pending)); err != nil {
		return false, err
	}
	s.pending = 0
	for {
		// Not a wait for this thread alone: if it leads a group that is killed,
		// it is reported only after the others have been reaped.
		e, err := wait()
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return false, err
		case e.tid != s.TID:
			s.tracer.postpone(e)
			continue
		case !e.status.Stopped() || e.kind() == unix.PTRACE_EVENT_EXEC:
			s.tracer.postpone(e)
			return false, unix.ESRCH
		}
		switch sig := e.status.StopSignal(); {
		case sig == syscallStop:
			return true, nil
		case e.kind() == unix.PTRACE_EVENT_STOP:
			s.suspended = s.suspended || sig != unix.SIGTRAP
		case e.kind() == 0 && sig == unix.SIGSTOP:
			s.pending = sig // sent anew later, it could overtake its SIGCONT
		case e.kind() == 0:
			// A fault: the program has pulled its own code or stack away.
			_ = unix.Kill(s.TID, unix.SIGKILL)
			return false, unix.ESRCH
		}
		return false, nil
	}
}
