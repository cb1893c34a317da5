package approval

import (
	"fmt"
	"slices"
	"strings"
)

// Store keeps requests and grants where the tree cannot reach them. It is safe
// for concurrent use, also by several processes.
type Store interface {
	// File adds a request and gives it an id. If a like one waits already, it
	// returns that one.
	File(r Request) (filed Request, fresh bool, err error)
	// Requests lists those that wait, and those just denied, oldest first.
	Requests() ([]Request, error)
	// Deny says no to a request, and Withdraw takes one back.
	Deny(id, by string) error
	Withdraw(id string) error

	// Add adds a grant, and takes back the requests that it answers.
	Add(g Grant) (Grant, error)
	// Grants lists those that are live, oldest first.
	Grants() ([]Grant, error)
	// Answering lists those of them that answer a request.
	Answering(*Request) ([]Grant, error)
	// Use counts one use of a grant, and reports whether one was left.
	Use(id string) (bool, error)
	Revoke(id string) error
}

// Pending returns the requests that wait for an answer.
func Pending(s Store) ([]Request, error) {
	requests, err := s.Requests()
	return slices.DeleteFunc(requests, func(r Request) bool { return r.DeniedBy != "" }), err
}

// FindRequest returns the waiting request with an id, or a unique prefix of one.
func FindRequest(s Store, id string) (Request, error) {
	requests, err := Pending(s)
	if err != nil {
		return Request{}, err
	}
	return only(requests, id, "request", func(r Request) string { return r.ID })
}

// FindGrant returns the live grant with an id, or a unique prefix of one.
func FindGrant(s Store, id string) (Grant, error) {
	grants, err := s.Grants()
	if err != nil {
		return Grant{}, err
	}
	return only(grants, id, "grant", func(g Grant) string { return g.ID })
}

func only[T Request | Grant](all []T, prefix, noun string, id func(T) string) (found T, err error) {
	prefix = strings.ToLower(strings.TrimSpace(prefix))
	all = slices.DeleteFunc(all, func(item T) bool { return prefix == "" || !strings.HasPrefix(id(item), prefix) })
	switch len(all) {
	case 0:
		return found, fmt.Errorf("no %s %q; list them with: guard %ss", noun, prefix, noun)
	case 1:
		return all[0], nil
	}
	return found, fmt.Errorf("%d %ss begin with %q; give more of the id", len(all), noun, prefix)
}
