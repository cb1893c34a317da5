package approval

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"guard/audit"
)

// question is one that is open. It outlives a caller whom a signal takes away
// for a moment, and ends when nobody has waited for it for a while.
type question struct {
	done   chan struct{}
	cancel context.CancelFunc

	mu      sync.Mutex
	waiting int
}

const patience = 300 * time.Millisecond

func open(attend func(context.Context)) *question {
	ctx, cancel := context.WithCancel(context.Background())
	q := &question{done: make(chan struct{}), cancel: cancel}
	go func() {
		defer close(q.done)
		defer cancel()
		attend(ctx)
	}()
	return q
}

func (q *question) await(ctx context.Context) error {
	q.count(1)
	defer func() {
		q.count(-1)
		time.AfterFunc(patience, func() {
			if q.count(0) == 0 {
				q.cancel()
			}
		})
	}()
	select {
	case <-q.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (q *question) count(change int) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting += change
	return q.waiting
}

// pollInterval is how soon an answer from another shell is seen.
const pollInterval = 50 * time.Millisecond

// attend waits for the answer to a request, from the terminal or the store. The
// answer is empty if those who wait have only to look again. once says that its
// grant is in no store.
func (d *Desk) attend(ctx context.Context, r *Request) (_ Answer, once bool) {
	deadline := time.Now().Add(cmp.Or(d.Timeout, DefaultTimeout))
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	keys := make(chan rune, 1)
	if d.Mode == Prompt {
		go func() {
			if key, err := d.Asker.Ask(ctx, r.question(deadline)); err == nil {
				keys <- key
			} else if ctx.Err() == nil {
				close(keys)
			}
		}()
	} else if d.Tell != nil {
		d.Tell("waiting for `" + r.Remedy() + "` or `guard deny " + r.ID + "`: " + Brief(r.String()))
	}
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	for {
		select {
		case key, asked := <-keys:
			if !asked {
				return Answer{Outcome: audit.Refused, Request: r}, false
			}
			return d.answered(r, key)
		case <-ctx.Done():
			if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
				_ = d.Store.Withdraw(r.ID) // its caller is gone; else it lapses
				return Answer{}, false
			}
			return d.refuse(r, audit.Expired), false
		case <-poll.C:
			requests, err := d.Store.Requests()
			switch i := slices.IndexFunc(requests, func(e Request) bool { return e.ID == r.ID }); {
			case err != nil:
			case i < 0:
				return Answer{}, false
			case requests[i].DeniedBy != "":
				return Answer{Outcome: audit.Refused, Request: &requests[i]}, false
			case d.PeekParts(&Memory{}, r):
				_ = d.Store.Withdraw(r.ID)
				return Answer{}, false
			}
		}
	}
}

func (d *Desk) refuse(r *Request, outcome audit.Outcome) Answer {
	record := r.Record(audit.Refuse)
	record.Outcome, record.Approver = outcome, r.DeniedBy
	_ = d.Log.Append(&record, audit.Written) // the operation's own record says it too
	return Answer{Outcome: outcome, Request: r}
}

// answered acts on the human's key.
func (d *Desk) answered(r *Request, key rune) (_ Answer, once bool) {
	if key == keyNo {
		r.DeniedBy = d.User
		_ = d.Store.Deny(r.ID, d.User)
		return d.refuse(r, audit.Refused), false
	}
	defer func() { _ = d.Store.Withdraw(r.ID) }()
	subjects := []*Request{r}
	if key != keyOnce && key != keyForAWhile && r.parts != nil && r.bare {
		subjects = r.parts // the rest of a line is seldom the same twice
	}
	for _, s := range subjects {
		g := r.grant(d.User)
		switch g.Subject = s.Subject; key {
		case keyOnce, keyForAWhile:
			if r.TTL > 0 { // it is to run later, as another command
				g.Expires = g.Created.Add(r.TTL)
			}
			if key == keyOnce && r.TTL > 0 {
				g.Uses = 1
			}
		case keySession:
			g.Session = d.Session
		case keyHere:
			g.Always = true
		case keyEverywhere:
			g.Always, g.Workspace = true, ""
		}
		record := g.Record(audit.Approve)
		err := d.Log.Append(&record, audit.Synced)
		if err == nil && key == keyOnce && r.TTL == 0 {
			return Answer{Outcome: audit.Approved, Grant: &g}, true
		}
		if err == nil {
			err = d.keep(g)
		}
		if err != nil {
			return Answer{Outcome: audit.Refused, Request: r, Err: err}, false
		}
	}
	return Answer{}, false
}

func (d *Desk) keep(g Grant) error {
	if g.Session != "" {
		d.mu.Lock()
		d.lasting = append(d.lasting, g.ID)
		d.mu.Unlock()
	}
	_, err := d.Store.Add(g)
	return err
}

// Close ends the grants that were for this session.
func (d *Desk) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, id := range d.lasting {
		_ = d.Store.Revoke(id) // no other session can use it
	}
}
