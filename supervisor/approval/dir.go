package approval

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"
)

const (
	// requestLife is how long a request waits before it is dropped.
	requestLife = 24 * time.Hour
	// A session can leave this many requests, and all of a user's this many.
	maxSessionRequests = 100
	maxRequests        = 1000
	maxGrants          = 10_000
)

// Dir is the store in a state directory.
type Dir struct {
	path     string
	requests list[Request]
	grants   list[Grant]
	// vouched says that the user cannot write it, so it may hold an admin's grants.
	vouched bool
}

// OpenDaemonDir is OpenDir for a directory of the daemon's.
func OpenDaemonDir(stateDir string) *Dir {
	d := OpenDir(stateDir)
	d.vouched = true
	return d
}

// OpenDir touches nothing until the store is used.
func OpenDir(stateDir string) *Dir {
	path := filepath.Join(stateDir, "approvals")
	return &Dir{path: path, requests: list[Request]{path: path + "/requests.jsonl"}, grants: list[Grant]{path: path + "/grants.jsonl"}}
}

// Requests implements Store.
func (d *Dir) Requests() ([]Request, error) {
	requests, err := d.requests.read()
	return slices.DeleteFunc(slices.Clone(requests), func(r Request) bool { return time.Since(r.Created) > requestLife }), err
}

// Grants implements Store.
func (d *Dir) Grants() ([]Grant, error) {
	grants, err := d.grants.read()
	return d.vouch(slices.DeleteFunc(slices.Clone(grants), func(g Grant) bool { return !g.live() })), err
}

// Answering implements Store. Every call that asks comes here, so it copies only what may fit.
func (d *Dir) Answering(r *Request) (found []Grant, _ error) {
	if len(r.Ops) == 0 {
		return nil, errNoOps
	}
	grants, err := d.grants.read()
	for i := range grants {
		if g := &grants[i]; g.covers(&r.Subject) {
			found = append(found, *g)
		}
	}
	return slices.DeleteFunc(d.vouch(found), func(g Grant) bool { return !g.answers(r) }), err
}

func (d *Dir) vouch(grants []Grant) []Grant {
	for i := range grants {
		grants[i].ByAdmin = grants[i].ByAdmin && d.vouched
	}
	return grants
}

var errNoOps = errors.New("a request or grant must name an operation")

// File implements Store.
func (d *Dir) File(r Request) (filed Request, fresh bool, err error) {
	if len(r.Ops) == 0 {
		return r, false, errNoOps
	}
	err = d.changeRequests(func(all []Request) ([]Request, error) {
		own, key := 0, r.key()
		for _, earlier := range all {
			if earlier.Session != r.Session || earlier.DeniedBy != "" {
				continue
			}
			if own++; earlier.key() == key {
				filed = earlier
				return all, nil
			}
		}
		if own >= maxSessionRequests {
			return nil, fmt.Errorf("%d requests of this session wait already", own)
		}
		r.Format, r.ID, r.Created = format, newID(), now()
		filed, fresh = r, true
		return append(all[max(0, len(all)-maxRequests+1):], r), nil
	})
	return filed, fresh, err
}

// Deny implements Store.
func (d *Dir) Deny(id, by string) error {
	return d.changeRequests(func(all []Request) ([]Request, error) {
		i := slices.IndexFunc(all, func(r Request) bool { return r.ID == id })
		if i < 0 {
			return nil, fmt.Errorf("request %s has been answered meanwhile", id)
		}
		all[i].DeniedBy = by
		return all, nil
	})
}

// Withdraw implements Store.
func (d *Dir) Withdraw(id string) error {
	return d.changeRequests(func(all []Request) ([]Request, error) {
		return slices.DeleteFunc(all, func(r Request) bool { return r.ID == id }), nil
	})
}

// Add implements Store.
func (d *Dir) Add(g Grant) (Grant, error) {
	if g.Format = format; len(g.Ops) == 0 {
		return g, errNoOps
	}
	err := d.changeGrants(func(all []Grant) ([]Grant, error) {
		if i := slices.IndexFunc(all, func(e Grant) bool { return e.ID == g.ID }); i >= 0 {
			g = all[i] // the call was repeated
			return all, nil
		}
		if len(all) >= maxGrants {
			return nil, fmt.Errorf("there are %d grants already; revoke some", len(all))
		}
		return append(all, g), nil
	})
	if err != nil {
		return g, err
	}
	return g, d.changeRequests(func(all []Request) ([]Request, error) {
		return slices.DeleteFunc(all, func(r Request) bool { return r.ID == g.Request || g.answers(&r) }), nil
	})
}

// Use implements Store.
func (d *Dir) Use(id string) (left bool, err error) {
	err = d.changeGrants(func(all []Grant) ([]Grant, error) {
		i := slices.IndexFunc(all, func(g Grant) bool { return g.ID == id })
		if left = i >= 0; left {
			all[i].Used++
		}
		return all, nil
	})
	return left && err == nil, err
}

// Revoke implements Store.
func (d *Dir) Revoke(id string) error {
	return d.changeGrants(func(all []Grant) ([]Grant, error) {
		return slices.DeleteFunc(all, func(g Grant) bool { return g.ID == id }), nil
	})
}

func (d *Dir) changeRequests(edit func([]Request) ([]Request, error)) error {
	return change(d.path, &d.requests, d.Requests, edit)
}

func (d *Dir) changeGrants(edit func([]Grant) ([]Grant, error)) error {
	return change(d.path, &d.grants, d.Grants, edit)
}
