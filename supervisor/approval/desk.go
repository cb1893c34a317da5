package approval

import (
	"context"
	"slices"
	"sync"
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
	grants, _ := d.Store.Answering(r)
	// One without a count goes first, so that none is used up for nothing.
	slices.SortStableFunc(grants, func(a, b Grant) int { return min(a.Uses, 1) - min(b.Uses, 1) })
	for _, g := range grants {
		switch {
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
	if answer, troubled := m.troubled(); troubled {
		return answer, nil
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
	if _, err := d.Store.Answering(r); err != nil {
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
