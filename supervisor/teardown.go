package supervisor

import (
	"time"

	"golang.org/x/sys/unix"
)

// fail ends a session that can no longer be supervised.
func (s *session) fail(err error) {
	s.failure.CompareAndSwap(nil, &err)
	s.killAll()
}

// grace is how long what outlives the program has between SIGTERM and SIGKILL.
const grace = 2 * time.Second

// finish is called when the first process has ended.
func (s *session) finish(status int) {
	s.status = status
	if s.options.Outlived != nil && len(s.gate.Processes()) > 0 {
		s.options.Outlived(status)
	}
	if s.options.Wait {
		s.job.orphaned(s.signalAll)
		return
	}
	s.signalAll(unix.SIGTERM)
	s.signalAll(unix.SIGCONT)
	time.AfterFunc(grace, s.killAll)
}

// killAll goes on for as long as guard does, since the tree may be forking.
func (s *session) killAll() {
	s.signalAll(unix.SIGKILL)
	time.AfterFunc(10*time.Millisecond, s.killAll)
}

func (s *session) signalAll(sig unix.Signal) {
	for _, pid := range s.gate.Processes() {
		_ = unix.Kill(pid, sig)
	}
}
