package approval

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"guard/audit"
	"guard/supervisor/terminal"
)

// Asker puts a question to the human, and returns the key of the answer.
type Asker interface {
	Ask(context.Context, terminal.Question) (rune, error)
}

// Desk answers the asks of one session.
type Desk struct {
	Store Store
	Log   *audit.Writer
	Mode  Mode
	// Timeout is how long a question may stay open. Zero means DefaultTimeout.
	Timeout time.Duration
	// Asker is needed in the mode Prompt.
	Asker Asker
	// Tell, if set, shows a line to whoever watches the session.
	Tell                     func(string)
	Session, User, Workspace string

	mu sync.Mutex
	// lasting holds the ids of the grants that end with the session.
	lasting []string
}

// DefaultTimeout is how long a question stays open unless a flag says otherwise.
const DefaultTimeout = 5 * time.Minute

// Memory is what one command of the agent has been told. Its zero value is ready.
type Memory struct {
	mu  sync.Mutex
	yes []*Grant
	// no holds its refused requests. After a human's no, or silence, it gets no
	// more questions.
	no       []Answer
	silenced bool
	open     *question
	// trouble says why the last use of a grant could not be counted.
	trouble error
	// busy counts the asks that wait, and those whose calls have yet to be made again.
	busy atomic.Int32
}

// Busy reports whether the command waits for an answer, or has only just got one.
func (m *Memory) Busy() bool { return m.busy.Load() > 0 }

// Answer is how an ask ended.
type Answer struct {
	Outcome audit.Outcome
	// Grant is set if it was approved.
	Grant *Grant
	// Request is the one that was filed, if any.
	Request *Request
	// Err says why no human could be asked.
	Err error
}

// Advice tells whoever was refused what to do next.
func (a *Answer) Advice() string {
	switch r := a.Request; {
	case a.Err != nil:
		return "no approval can be used or asked for: " + a.Err.Error()
	case r.DeniedBy != "":
		return "the user said no to request " + r.ID + ", so do not try another way"
	case r.Admin:
		return "request " + r.ID + " needs an admin's yes: ask the user to have one run `" + r.Remedy() + "`, then retry"
	case a.Outcome == audit.Expired:
		return "nobody answered request " + r.ID + " in time: ask the user to run `" + r.Remedy() + "` in another shell, then retry"
	default:
		return "request " + r.ID + " needs a human's yes: ask the user to run `" + r.Remedy() + "` in another shell, then retry"
	}
}

// Fill puts the answer in the record of the operation.
func (a *Answer) Fill(record *audit.Record) {
	record.Outcome, record.GrantID, record.Approver = a.Outcome, "", ""
	if g := a.Grant; g != nil {
		record.RequestID, record.GrantID, record.Approver = g.Request, g.ID, g.Approver
	} else if r := a.Request; r != nil {
		record.RequestID, record.Approver = r.ID, r.DeniedBy
	}
}

func (d *Desk) stamp(r *Request) {
	r.Session, r.User, r.Workspace = d.Session, d.User, audit.Text(d.Workspace)
}

// Peek returns a grant that answers r, or nil, and uses nothing up. A store that
// cannot be read has none; Put then says why.
func (d *Desk) Peek(m *Memory, r *Request) *Grant { return d.find(m, r, false) }

// Take is Peek, but counts a use: one for each exec, and one for all other like
// operations of a command.
func (d *Desk) Take(m *Memory, r *Request) *Grant { return d.find(m, r, true) }

func (d *Desk) find(m *Memory, r *Request, use bool) *Grant {
	d.stamp(r)
	m.mu.Lock()
	defer m.mu.Unlock()
	if i := slices.IndexFunc(m.yes, func(g *Grant) bool { return g.answers(r) }); i >= 0 {
		g := m.yes[i]
		if use && r.isExec() {
			m.yes = slices.Delete(m.yes, i, i+1)
		}
		return g
	}
	grants, _ := d.Store.Grants()
	// One without a count goes first, so that none is used up for nothing.
	slices.SortStableFunc(grants, func(a, b Grant) int { return min(a.Uses, 1) - min(b.Uses, 1) })
	for _, g := range grants {
		switch {
		case !g.answers(r):
		case !use || g.Uses == 0:
			return &g
		default:
			var left bool
			if left, m.trouble = d.Store.Use(g.ID); left {
				if g.Uses = 0; !r.isExec() {
					m.yes = append(m.yes, &g)
				}
				return &g
			}
		}
	}
	return nil
}

// PeekParts reports whether each command of a line that asks has a grant of its
// own, which it will use when it runs.
func (d *Desk) PeekParts(m *Memory, r *Request) bool {
	return len(r.parts) > 0 && !slices.ContainsFunc(r.parts, func(part *Request) bool { return d.Peek(m, part) == nil })
}

// Standing returns the yes that r has already, whole or in parts, and uses nothing up.
func (d *Desk) Standing(m *Memory, r *Request) (_ Answer, found bool) {
	if g := d.Peek(m, r); g != nil || d.PeekParts(m, r) {
		return Answer{Outcome: audit.Approved, Grant: g}, true
	}
	return Answer{}, false
}

// Lend lets the command make one exec, of subject s, under a grant that has been taken.
func (m *Memory) Lend(g Grant, s Subject) {
	g.Subject, g.Uses, g.Always, g.Expires = s, 0, false, time.Time{}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.yes = append(m.yes, &g)
}

// Heed makes m keep to a no that another has been told.
func (m *Memory) Heed(other *Memory) {
	other.mu.Lock()
	no, silenced := slices.Clone(other.no), other.silenced
	other.mu.Unlock()
	if silenced {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.no, m.silenced = no, true
	}
}

// Unless returns m or, if hurried, a memory for which Put never waits.
func (m *Memory) Unless(hurried bool) *Memory {
	if hurried {
		return &Memory{silenced: true}
	}
	return m
}

// Holds reports whether Put would wait for a human.
func (d *Desk) Holds(m *Memory, r *Request) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return d.holds(m, r)
}

func (d *Desk) holds(m *Memory, r *Request) bool {
	return !m.silenced && (d.Mode == Wait || d.Mode == Prompt && !r.Force && !r.Admin)
}

// maxRefused is how many requests one command leaves before those under one rule
// count as one.
const maxRefused = 20

// Put files r and, if the mode allows, waits for the answer. After a yes, Take
// finds the grant. It fails only when ctx ends.
func (d *Desk) Put(ctx context.Context, m *Memory, r *Request) (Answer, error) {
	d.stamp(r)
	m.mu.Lock()
	trouble := m.trouble
	m.trouble = nil
	m.mu.Unlock()
	if trouble != nil {
		return Answer{Outcome: audit.Refused, Err: trouble}, nil
	}
	for {
		if answer, found := d.Standing(m, r); found {
			return answer, nil
		}
		q, answer := d.join(m, r)
		if q == nil {
			return answer, nil
		}
		// A command has one question at a time, since the answer may be this one's too.
		m.busy.Add(1)
		err := q.await(ctx)
		time.AfterFunc(patience, func() { m.busy.Add(-1) })
		if err != nil {
			return Answer{}, err
		}
	}
}

// join returns the command's open question, opening one for r if need be, or
// else the refusal of r.
func (d *Desk) join(m *Memory, r *Request) (*question, Answer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, no := range m.no {
		if e := no.Request; e.covers(&r.Subject) || !r.isExec() && e.Rule == r.Rule && (m.silenced || len(m.no) >= maxRefused) {
			return nil, no
		}
	}
	if m.open != nil {
		return m.open, Answer{}
	}
	for _, g := range m.yes {
		r.widen(g)
	}
	filed, err := d.file(r)
	if err != nil {
		return nil, Answer{Outcome: audit.Refused, Err: err}
	}
	if !d.holds(m, r) {
		no := Answer{Outcome: audit.Refused, Request: filed}
		if !r.isExec() {
			m.no = append(m.no, no)
		}
		return nil, no
	}
	m.open = open(func(ctx context.Context) {
		answer, once := d.attend(ctx, filed)
		m.mu.Lock()
		defer m.mu.Unlock()
		switch m.open = nil; {
		case once:
			m.yes = append(m.yes, answer.Grant)
		case answer.Request != nil:
			m.no, m.silenced = append(m.no, answer), true
		}
	})
	return m.open, Answer{}
}

func (d *Desk) file(r *Request) (*Request, error) {
	if _, err := d.Store.Grants(); err != nil {
		return nil, err
	}
	filed, fresh, err := d.Store.File(*r)
	if err != nil {
		return nil, err
	}
	if filed.parts, filed.bare, filed.Tool, filed.ToolCallID = r.parts, r.bare, r.Tool, r.ToolCallID; fresh {
		record := filed.Record(audit.Request)
		record.Reason = filed.Summary()
		err = d.Log.Append(&record, audit.Written)
	}
	return &filed, err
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
