package link

import (
	"errors"
	"os"
	"sync"
	"time"

	"guard/supervisor/approval"
	"guard/supervisor/rpc"
)

// restartTime is how long a daemon that has just answered is given to come back.
const restartTime = 3 * time.Second

// Store is the approval.Store in the daemon.
type Store struct {
	Socket Socket
	// AsAdmin makes it every user's requests and grants.
	AsAdmin bool

	mu   sync.Mutex
	conn *conn
	// stalled is when the daemon last let a call time out, which the next few
	// should not each wait for.
	stalled time.Time
}

// ask makes a call, and again if the daemon restarts meanwhile. Only Use minds
// being repeated, and then errs towards asking again.
func ask[In, Out any](s *Store, method rpc.Method[In, Out], in In) (out Out, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.stalled) < restartTime {
		return out, s.Socket.unreachable(os.ErrDeadlineExceeded)
	}
	var until time.Time
	if s.conn != nil {
		until = time.Now().Add(restartTime)
	}
	for ; ; time.Sleep(20 * time.Millisecond) {
		if s.conn == nil {
			s.conn, err = s.Socket.dial()
		}
		if s.conn != nil {
			if out, err = call(s.conn, patience, method, in, nil); !errors.Is(err, ErrUnreachable) {
				return out, err
			}
			_, s.conn = s.conn.Close(), nil
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			s.stalled = time.Now()
		}
		if time.Now().After(until) {
			return out, err
		}
	}
}

// File implements approval.Store.
func (s *Store) File(r approval.Request) (approval.Request, bool, error) {
	filed, err := ask(s, FileCall, r)
	return filed.Request, filed.Fresh, err
}

// Requests implements approval.Store.
func (s *Store) Requests() ([]approval.Request, error) {
	return ask(s, RequestsCall, Scoped[rpc.None]{AsAdmin: s.AsAdmin})
}

// Deny implements approval.Store. The daemon knows who says so.
func (s *Store) Deny(id, _ string) error {
	_, err := ask(s, DenyCall, Scoped[string]{s.AsAdmin, id})
	return err
}

// Withdraw implements approval.Store.
func (s *Store) Withdraw(id string) error {
	_, err := ask(s, WithdrawCall, id)
	return err
}

// Vet returns the grant as Add would store it, or Add's refusal.
func (s *Store) Vet(g approval.Grant) (approval.Grant, error) {
	return ask(s, VetCall, Scoped[approval.Grant]{s.AsAdmin, g})
}

// Add implements approval.Store.
func (s *Store) Add(g approval.Grant) (approval.Grant, error) {
	return ask(s, AddCall, Scoped[approval.Grant]{s.AsAdmin, g})
}

// Adopt adds a grant that the user gave before the host had a daemon.
func (s *Store) Adopt(g approval.Grant) error {
	_, err := ask(s, AddCall, Scoped[approval.Grant]{Value: g})
	return err
}

// Grants implements approval.Store.
func (s *Store) Grants() ([]approval.Grant, error) {
	return ask(s, GrantsCall, Scoped[rpc.None]{AsAdmin: s.AsAdmin})
}

// Answering implements approval.Store, for the caller's own grants.
func (s *Store) Answering(r *approval.Request) ([]approval.Grant, error) {
	return ask(s, AnsweringCall, *r)
}

// Use implements approval.Store.
func (s *Store) Use(id string) (bool, error) { return ask(s, UseCall, id) }

// Revoke implements approval.Store.
func (s *Store) Revoke(id string) error {
	_, err := ask(s, RevokeCall, Scoped[string]{s.AsAdmin, id})
	return err
}
