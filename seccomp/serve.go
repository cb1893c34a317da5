package seccomp

import (
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxWorkers bounds the calls that can hang on a slow mount before others wait too.
	maxWorkers = 256
	// stall is how long all workers may be stuck before another joins them.
	stall = 5 * time.Millisecond
)

// Server hands a listener's notifications to a handler. Each worker is a thread
// that sleeps in the receive call and handles what it gets itself: a channel
// between them would cost another wake-up, which is most of a call's price.
type Server struct {
	Listener Listener
	// Workers is how many wait for calls. The kernel wakes them all for each
	// call, so every one too many costs as much as the call itself.
	Workers int32
	// SyncWakeUp says that the kernel has that feature.
	SyncWakeUp bool
	// Prepare runs first on each worker's thread.
	Prepare func()
	// Handle must end the call, now or later. n is valid until it returns.
	Handle func(n *Notification)
	// Fail is told if calls can no longer be received.
	Fail func(error)

	pace          pace
	workers, busy atomic.Int32
	received      atomic.Uint64
	watching      atomic.Bool
}

// Start starts the workers.
func (s *Server) Start() {
	if s.SyncWakeUp {
		s.pace.calm.Store(patience)
		_ = s.Listener.SetSyncWakeUp(true)
	}
	for range s.Workers {
		s.add()
	}
}

func (s *Server) add() {
	go s.work(int(s.workers.Add(1)) - 1)
}

func (s *Server) work(number int) {
	runtime.LockOSThread()
	if s.SyncWakeUp {
		// Those kernels wake every worker. One that finds nothing to do must not
		// have pushed a running program off its CPU for it.
		if attr, err := unix.SchedGetAttr(0, 0); err == nil && attr.Policy == unix.SCHED_NORMAL {
			attr.Policy = unix.SCHED_BATCH
			_ = unix.SchedSetAttr(0, attr, 0)
		}
	}
	s.Prepare()
	seat := newSeat(number, int(s.Workers))
	var n Notification
	for !s.spare() {
		switch err := s.Listener.Receive(&n); {
		case err == nil:
			if count := s.received.Add(1); s.SyncWakeUp {
				s.pace.note(s.Listener, count, n.TID)
				seat.take(s.pace.calm.Load() < patience)
			}
			if s.busy.Add(1) >= s.workers.Load() {
				s.watch()
			}
			s.Handle(&n)
			s.busy.Add(-1)
		case !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.EINTR):
			s.Fail(fmt.Errorf("receive a seccomp notification: %w", err))
			return
		case s.Listener.Abandoned():
			return
		}
	}
}

// spare retires the calling worker if enough others are free.
func (s *Server) spare() bool {
	workers := s.workers.Load()
	return workers-s.busy.Load() > s.Workers && s.workers.CompareAndSwap(workers, workers-1)
}

// watch adds a worker if none has come free after a while.
func (s *Server) watch() {
	if s.watching.Load() || s.watching.Swap(true) {
		return
	}
	before := s.received.Load()
	time.AfterFunc(stall, func() {
		s.watching.Store(false)
		switch workers := s.workers.Load(); {
		case s.busy.Load() < workers:
		case s.received.Load() != before:
			s.watch()
		case workers < maxWorkers:
			s.add()
		}
	})
}
