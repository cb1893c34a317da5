package supervisor

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"guard/supervisor/approval"
	"guard/supervisor/raw"
	"guard/supervisor/terminal"
)

// openTerminal settles how asks are answered, and gives the tree a terminal of
// its own if that is by a prompt.
func (s *session) openTerminal() (err error) {
	switch ask := &s.options.Ask; {
	case *ask == approval.Prompt:
		if s.terminal, err = terminal.Open(raw.Heritable()); err != nil {
			return fmt.Errorf("--ask prompt needs a terminal: %w; use --ask wait or --ask deny", err)
		}
	case *ask != "":
	case !terminal.Attended():
		*ask = approval.Deny
	default:
		*ask = approval.Prompt
		if s.terminal, err = terminal.Open(raw.Heritable()); err != nil {
			*ask = approval.Deny
			s.options.Say(fmt.Sprintf("%v; what needs a yes is refused, and left for guard approve", err))
		}
	}
	return nil
}

func (s *session) closeTerminal() {
	if s.witness != nil {
		s.witness.dismiss()
		defer s.witness.reap()
	}
	if s.terminal != nil {
		s.terminal.Close()
	}
}

func (s *session) fork(flags uintptr, calls ...raw.Call) (first *raw.Child, err error) {
	if s.terminal == nil {
		return raw.Fork(flags, calls...)
	}
	if s.witness, err = newWitness(); err != nil {
		return nil, err
	}
	first, s.leader, err = s.terminal.Fork(s.witness.signalOthers, flags, calls...)
	return first, err
}

// signalOthers signals the rest of guard's group: its pipeline, and the script or
// make that runs it.
func (w *witness) signalOthers(sig unix.Signal) {
	actions.Lock()
	defer actions.Unlock()
	defer raw.SetAction(sig, raw.SetAction(sig, raw.Ignore))
	_ = unix.Kill(0, sig)
	raw.SetAction(sig, raw.Ignore) // drops it if it is pending
	w.saw(sig)
}

// relay passes on a signal to a program that has a terminal of its own: to its
// group if it came to guard's.
func (j *job) relay(sig unix.Signal) {
	group, toGroup := j.pid, j.witness.saw(sig)
	switch {
	case sig == unix.SIGWINCH && j.terminal.Resize():
		return // the kernel tells
	case sig == unix.SIGCONT:
		j.terminal.Resume()
		toGroup = true // all of it may have been stopped
	case toGroup && (sig == unix.SIGINT || sig == unix.SIGQUIT):
		if j.terminal.Lent() {
			return
		}
		group = j.terminal.Foreground()
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.ended || !toGroup || group == 0 || unix.Kill(-group, sig) != nil {
		j.deliver(sig)
	}
}

// stopWithTerminal stops the shell's job, now that the program's has stopped.
func (j *job) stopWithTerminal(sig unix.Signal) {
	j.terminal.Suspend()
	if sig == unix.SIGSTOP {
		j.witness.signalOthers(unix.SIGTSTP) // guard could not keep out of a SIGSTOP
	} else {
		j.witness.signalOthers(sig)
	}
	stop(sig)
	// With no shell above it guard does not stop, and the program would not have.
	time.AfterFunc(4*settle, func() {
		if j.terminal.Suspended() {
			j.relay(unix.SIGCONT)
		}
	})
}
