package approval

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"guard/audit"
)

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

// troubled returns, once, the refusal for a use that could not be counted.
func (m *Memory) troubled() (Answer, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	answer := Answer{Outcome: audit.Refused, Err: m.trouble}
	m.trouble = nil
	return answer, answer.Err != nil
}
