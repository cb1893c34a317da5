package tracer

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// mailbox carries work to the tracer's thread, which sleeps in wait4.
type mailbox struct {
	tid    int
	nudge  func(tid int, done <-chan struct{})
	work   chan func()
	closed chan struct{}
	// posting lets one caller nudge at a time. Nudges are queued, and a crowd's would
	// use up the user's limit of pending signals.
	posting sync.Mutex
}

func newMailbox(nudge func(int, <-chan struct{})) mailbox {
	return mailbox{nudge: nudge, tid: unix.Gettid(), work: make(chan func()), closed: make(chan struct{})}
}

func (m *mailbox) close() { close(m.closed) }

func (m *mailbox) serve() bool {
	select {
	case work := <-m.work:
		work()
		return true
	default:
		return false
	}
}

// Do runs work on the tracer's thread and waits for it. Once the tree is gone
// it does nothing.
func (t *Tracer) Do(work func()) {
	m := &t.mailbox
	if unix.Gettid() == m.tid {
		work()
		return
	}
	done := make(chan struct{})
	if m.post(func() { work(); close(done) }) {
		<-done
	}
}

// post reports whether the work was taken.
func (m *mailbox) post(work func()) bool {
	m.posting.Lock()
	defer m.posting.Unlock()
	taken := make(chan struct{})
	defer close(taken)
	go m.nudge(m.tid, taken)
	select {
	case m.work <- work:
		return true
	case <-m.closed:
		return false
	}
}

// holdTimeout bounds the wait for a thread that sleeps uninterruptibly.
const holdTimeout = 5 * time.Second

// Hold stops thread tid and hands it over, or returns nil if it is gone, not
// traced or does not stop. wake runs, with true, once the stop is certain to come before
// the thread's next instruction.
// Precondition: not on the tracer's thread.
func (t *Tracer) Hold(tid int, wake func(stopping bool)) *Stop {
	stopped := make(chan *Stop, 1)
	var held *task
	t.Do(func() {
		if task := t.tasks[tid]; task != nil && task.hold == nil && ptrace(unix.PTRACE_INTERRUPT, tid, 0) == nil {
			held, task.hold = task, stopped
		}
	})
	wake(held != nil)
	if held == nil {
		return nil
	}
	select {
	case s := <-stopped:
		return s
	case <-time.After(holdTimeout):
		t.Do(func() {
			if len(stopped) == 0 {
				held.hold = nil
				stopped <- nil
			}
		})
		return <-stopped
	}
}
