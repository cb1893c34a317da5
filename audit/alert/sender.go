package alert

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"guard/audit"
)

const (
	// Grace is the longest that Close takes.
	Grace = 2 * time.Second
	// windUp is the part of Grace that is kept for ending what is under way.
	windUp = 250 * time.Millisecond

	queueLength = 256
	tries       = 4
	tryTimeout  = 10 * time.Second
	firstPause  = time.Second
	longestWait = time.Minute
)

// Sender sends the alerts of any number of sessions. It is safe for concurrent
// use, and reads no file and starts nothing before the first alert.
type Sender struct {
	outlets []*outlet
	cancel  context.CancelFunc
	closing chan struct{}
}

// An outlet is one receiver's queue, so that a slow one holds up no other.
type outlet struct {
	Receiver
	folder folder
	// queue is made by the first alert, under the folder's lock.
	queue   chan *alert
	closing <-chan struct{}
	done    chan struct{}

	mu sync.Mutex
	// untold counts the lost alerts that the receiver has not heard of, and
	// lost those that Losses has not reported.
	pending, untold, lost int
	why                   error
}

// New returns a sender to the receivers.
func New(receivers []Receiver) *Sender {
	ctx, cancel := context.WithCancel(context.Background())
	s := &Sender{cancel: cancel, closing: make(chan struct{})}
	for _, r := range receivers {
		o := &outlet{Receiver: r, closing: s.closing, done: make(chan struct{})}
		o.folder = folder{length: cmp.Or(time.Duration(r.Fold), defaultFold), folds: map[foldKey]*fold{}, pass: func(a alert) { o.enqueue(ctx, &a) }}
		s.outlets = append(s.outlets, o)
	}
	return s
}

// Send takes a record as audit.Writer.Notify gives it, and alerts those who want
// to hear of it. It never waits for them.
func (s *Sender) Send(session *audit.Session, r *audit.Record) {
	kind := kindOf(session, r)
	if kind == "" || !slices.ContainsFunc(s.outlets, func(o *outlet) bool { return o.wants(kind) }) {
		return
	}
	a := newAlert(kind, session, r)
	for _, o := range s.outlets {
		if o.wants(kind) {
			o.folder.add(a)
		}
	}
}

// Losses says which receivers have missed alerts since it was last called, and why.
func (s *Sender) Losses() error {
	var errs []error
	for _, o := range s.outlets {
		o.mu.Lock()
		if o.lost > 0 {
			errs = append(errs, fmt.Errorf("%s:%d: this receiver missed %s: %w; the log has them all", o.File, o.Line, countAlerts(o.lost), o.why))
		}
		o.lost = 0
		o.mu.Unlock()
	}
	return errors.Join(errs...)
}

func countAlerts(n int) string {
	if n == 1 {
		return "1 alert"
	}
	return fmt.Sprintf("%d alerts", n)
}

// Close sends what is folded or queued, for at most Grace, and returns Losses.
// Precondition: it is called once.
func (s *Sender) Close() error {
	close(s.closing)
	defer s.cancel()
	defer time.AfterFunc(Grace-windUp, s.cancel).Stop()
	limit, cancel := context.WithTimeout(context.Background(), Grace)
	defer cancel()
	var busy []*outlet
	for _, o := range s.outlets {
		if o.folder.close(); o.queue != nil {
			close(o.queue)
			busy = append(busy, o)
		}
	}
	for _, o := range busy {
		select {
		case <-o.done:
		case <-limit.Done():
			o.mu.Lock()
			if o.pending > 0 {
				o.lost, o.why = o.lost+o.pending, errLate
			}
			o.mu.Unlock()
		}
	}
	return s.Losses()
}

var (
	errLate = errors.New("it had not answered when guard ended")
	errFull = errors.New("it is too slow, and its queue was full")
)

func (o *outlet) enqueue(ctx context.Context, a *alert) {
	if o.queue == nil {
		o.queue = make(chan *alert, queueLength)
		go o.serve(ctx)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	select {
	case o.queue <- a:
		o.pending++
	default:
		o.lose(errFull)
	}
}

// Precondition: o.mu is held.
func (o *outlet) lose(why error) { o.untold, o.lost, o.why = o.untold+1, o.lost+1, why }

func (o *outlet) serve(ctx context.Context) {
	defer close(o.done)
	t := o.transport()
	defer t.close()
	for a := range o.queue {
		o.mu.Lock()
		a.ID, a.Dropped = uuid.NewString(), o.untold
		o.mu.Unlock()
		err := o.deliver(ctx, t, a)
		o.mu.Lock()
		if o.pending--; err != nil {
			o.lose(err)
		} else {
			o.untold -= a.Dropped
		}
		o.mu.Unlock()
	}
}

// passing is a failure after which it is worth trying again.
type passing struct {
	error
	// wait is how long the receiver asked to be left alone.
	wait time.Duration
}

// deliver tries a few times. Once guard is ending, it pauses only if asked to.
func (o *outlet) deliver(ctx context.Context, t transport, a *alert) error {
	for try := 1; ctx.Err() == nil; try++ {
		limited, cancel := context.WithTimeout(ctx, tryTimeout)
		err := t.send(limited, a)
		cancel()
		if err != nil && ctx.Err() != nil {
			break
		}
		again, ok := errors.AsType[passing](err)
		if !ok || try == tries {
			return err
		}
		hurry := o.closing
		if again.wait > 0 {
			hurry = ctx.Done()
		}
		select {
		case <-time.After(min(cmp.Or(again.wait, firstPause<<(try-1)), longestWait)):
		case <-hurry:
		}
	}
	return errLate
}
