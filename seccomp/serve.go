package seccomp

import (
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// maxWorkers bounds the threads, and so the calls that can hang on a slow mount
// before others wait too.
const maxWorkers = 256

// Server hands a listener's notifications to a handler. Each worker is a thread
// that sleeps in the receive call and handles what it gets itself: a channel
// between them would cost another wake-up, which is most of a call's price.
type Server struct {
	Listener Listener
	// Prepare runs first on each worker's thread.
	Prepare func()
	// Handle must end the call, now or later. n is valid until it returns.
	Handle func(n *Notification)
	// Fail is told if calls can no longer be received.
	Fail func(error)

	workers, idle atomic.Int32
}

// Start starts a worker. More follow as they are needed.
func (s *Server) Start() {
	if s.workers.Add(1) > maxWorkers {
		s.workers.Add(-1)
		return
	}
	s.idle.Add(1)
	go s.work()
}

func (s *Server) work() {
	runtime.LockOSThread()
	s.Prepare()
	var n Notification
	for {
		switch err := s.Listener.Receive(&n); {
		case err == nil:
			if s.idle.Add(-1) == 0 {
				s.Start()
			}
			s.Handle(&n)
			s.idle.Add(1)
		case !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.EINTR):
			s.Fail(fmt.Errorf("receive a seccomp notification: %w", err))
			return
		case s.Listener.Abandoned():
			return
		}
	}
}
