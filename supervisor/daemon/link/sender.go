package link

import (
	"context"
	"errors"
	"sync"
	"time"

	"guard/audit"
)

const (
	// pulse is how often a session calls the daemon when nothing is urgent.
	pulse = 500 * time.Millisecond
	// farewell is the longest that the end of a session waits for the daemon.
	farewell = time.Second
	// mostDuring bounds the commands that are remembered for the next batch.
	mostDuring, longestDuring = 32, 2 << 10
)

// Tree is what the daemon can do with a session that supervises something.
type Tree struct {
	// Stop ends it. It may be called more than once.
	Stop      func(by string)
	Latencies func() []time.Duration
}

// Sender follows a log as it is written, and delivers it to the daemon. The log
// is the spool: nothing that writes it ever waits for the daemon.
type Sender struct {
	socket   Socket
	stateDir string
	log      *audit.Writer
	// flush has another process call Flush.
	flush func()

	debt     debt
	transfer transfer
	full     bool // as the last receipt said
	urgent   chan struct{}
	closing  chan struct{}
	done     chan error
	cancel   context.CancelFunc

	mu     sync.Mutex
	tree   *Tree
	during map[int]audit.Text
}

// Send starts to deliver a log. flush must start a process that calls Flush.
func (s Socket) Send(stateDir string, log *audit.Writer, flush func()) (*Sender, error) {
	start := log.Bookmark()
	owed, err := owe(stateDir, start.Log)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	sender := &Sender{
		socket: s, stateDir: stateDir, log: log, flush: flush, debt: owed, cancel: cancel,
		urgent: make(chan struct{}, 1), closing: make(chan struct{}), done: make(chan error, 1),
	}
	sender.transfer = transfer{start: start, describe: sender.describe, received: sender.received}
	go func() { sender.done <- sender.run(ctx) }()
	return sender, nil
}

// Offer lets the daemon stop the session.
func (s *Sender) Offer(tree Tree) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tree = &tree
}

// Notify takes a record as audit.Writer.Notify gives it, and has it sent at once.
func (s *Sender) Notify(r *audit.Record) {
	if r.Quiet {
		return
	}
	s.mu.Lock()
	if s.during == nil {
		s.during = map[int]audit.Text{}
	}
	if r.During != "" && len(s.during) < mostDuring {
		s.during[r.PID] = audit.Text(audit.Shorten(r.During, longestDuring))
	}
	s.mu.Unlock()
	select {
	case s.urgent <- struct{}{}:
	default:
	}
}

func (s *Sender) describe(b *Batch) {
	b.Written = s.log.Bookmark().Cursor.Seq
	s.mu.Lock()
	defer s.mu.Unlock()
	b.During, s.during = s.during, nil
	if b.Stoppable = s.tree != nil; b.Stoppable {
		b.Latencies = s.tree.Latencies()
	}
}

func (s *Sender) received(r Receipt) {
	s.full = r.Full != ""
	s.mu.Lock()
	tree := s.tree
	s.mu.Unlock()
	if r.StopBy != "" && tree != nil {
		tree.Stop(r.StopBy)
	}
}

// run returns why the log was not delivered to its end.
func (s *Sender) run(ctx context.Context) error {
	tick := time.NewTicker(pulse)
	defer tick.Stop()
	_ = s.connect(ctx) // so that the copy is open by the end of a short session
	for last := false; ; {
		urgent := s.urgent
		if s.transfer.conn == nil || s.transfer.count > 0 {
			urgent = nil // it would only fail again
		}
		select {
		case <-tick.C:
		case <-urgent:
		case <-s.closing:
			last = true
		}
		err := s.connect(ctx)
		if err == nil {
			if err = s.transfer.drain(last); last || err != nil && !errors.Is(err, errFull) {
				s.transfer.hangUp()
			}
		}
		if last {
			return err
		}
	}
}

func (s *Sender) connect(ctx context.Context) error {
	if s.transfer.conn != nil {
		return nil
	}
	err := s.transfer.connect(ctx, s.socket)
	if err == nil && !s.full && inArrears(s.stateDir) {
		s.flush()
	}
	return err
}

// Close delivers the rest, or leaves that to another process. An error says why
// it is left to a later session. Precondition: the log is closed.
func (s *Sender) Close() error {
	close(s.closing)
	defer s.cancel()
	select {
	case err := <-s.done:
		s.debt.release(err == nil)
		return err
	case <-time.After(farewell):
		s.debt.release(false)
		s.flush()
		return nil
	}
}
