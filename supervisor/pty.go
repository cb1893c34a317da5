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
		if s.terminal, err = terminal.Open(heritable()); err != nil {
			return fmt.Errorf("--ask prompt needs a terminal: %w; use --ask wait or --ask deny", err)
		}
	case *ask != "":
	case !terminal.Attended():
		*ask = approval.Deny
	default:
		*ask = approval.Prompt
		if s.terminal, err = terminal.Open(heritable()); err != nil {
			*ask = approval.Deny
			s.options.Say(fmt.Sprintf("%v; what needs a yes is refused, and left for guard approve", err))
		}
	}
	return nil
}

func (s *session) closeTerminal() {
	if s.terminal != nil {
		s.terminal.Close()
	}
}

func (s *session) fork(flags uintptr, calls ...raw.Call) (first *raw.Child, err error) {
	if s.terminal == nil {
		return raw.Fork(flags, calls...)
	}
	first, s.leader, err = s.terminal.Fork(signalRestOfJob, flags, calls...)
	return first, err
}

// signalRestOfJob signals the others in guard's group: its pipeline, and the
// script or make that runs it.
func signalRestOfJob(sig unix.Signal) {
	actions.Lock()
	defer actions.Unlock()
	defer raw.SetAction(sig, raw.SetAction(sig, raw.Ignore))
	_ = unix.Kill(0, sig)
	raw.SetAction(sig, raw.Ignore) // drops it if it is pending
}

// relay passes on a signal to a program that has a terminal of its own.
func (j *job) relay(sig unix.Signal) {
	group := 0
	switch sig {
	case unix.SIGWINCH:
		if j.terminal.Resize() {
			return
		}
	case unix.SIGINT, unix.SIGQUIT:
		if j.terminal.Lent() {
			return
		}
		group = j.terminal.Foreground()
	case unix.SIGCONT:
		j.terminal.Resume()
		group = j.pid
	case unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU, unix.SIGHUP:
		group = j.pid
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.ended || group == 0 || unix.Kill(-group, sig) != nil {
		j.deliver(sig)
	}
}

// stopWithTerminal stops the shell's job, now that the program's has stopped.
func (j *job) stopWithTerminal(sig unix.Signal) {
	j.terminal.Suspend()
	if sig == unix.SIGSTOP {
		signalRestOfJob(unix.SIGTSTP) // guard could not keep out of a SIGSTOP
	} else {
		signalRestOfJob(sig)
	}
	stop(sig)
	// With no shell above it guard does not stop, and the program would not have.
	time.AfterFunc(4*settle, func() {
		if j.terminal.Suspended() {
			j.relay(unix.SIGCONT)
		}
	})
}
