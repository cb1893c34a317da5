package approval

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// requestLife is how long a request waits before it is dropped.
	requestLife = 24 * time.Hour
	// A session can leave this many requests, and all of a user's this many.
	maxSessionRequests = 100
	maxRequests        = 1000
	maxGrants          = 10_000
	// maxListSize keeps a user from filling the daemon's disk and memory.
	maxListSize = 8 << 20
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
	return slices.DeleteFunc(requests, func(r Request) bool { return time.Since(r.Created) > requestLife }), err
}

// Grants implements Store.
func (d *Dir) Grants() ([]Grant, error) {
	grants, err := d.grants.read()
	for i := range grants {
		grants[i].ByAdmin = grants[i].ByAdmin && d.vouched
	}
	return slices.DeleteFunc(grants, func(g Grant) bool { return !g.live() }), err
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

// change edits a list under a lock on its directory, which all processes take.
func change[T Request | Grant](dir string, l *list[T], live func() ([]T, error), edit func([]T) ([]T, error)) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	_ = os.Chmod(dir, 0o700) // during a session the umask is the tree's
	lock, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", dir, err)
	}
	items, err := live()
	if err == nil {
		items, err = edit(items)
	}
	if err != nil {
		return err
	}
	if err := l.write(items); err != nil {
		return err
	}
	return lock.Sync() // a use or a revocation must outlast a power cut
}

// list is a file of JSON Lines that is replaced whole.
type list[T Request | Grant] struct {
	path string

	mu sync.Mutex
	// items is what data held, since a waiting question reads it again and again.
	data  []byte
	items []T
}

func (l *list[T]) read() ([]T, error) {
	data, err := os.ReadFile(l.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if bytes.Equal(data, l.data) {
		return slices.Clone(l.items), nil
	}
	var items []T
	number := 0
	for line := range bytes.Lines(data) {
		if number++; len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		var item T
		if err := decode(line, &item); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", l.path, number, err)
		}
		items = append(items, item)
	}
	l.data, l.items = data, items
	return slices.Clone(items), nil
}

func decode[T Request | Grant](line []byte, item *T) error {
	var header struct {
		Format int
		Ops    []string
	}
	switch err := json.Unmarshal(line, &header); {
	case header.Format > format:
		return fmt.Errorf("it has format %d and this guard reads up to %d; upgrade guard", header.Format, format)
	case err != nil || len(header.Ops) == 0 || json.Unmarshal(line, item) != nil:
		return errors.New("the line is damaged; remove it")
	}
	return nil
}

func (l *list[T]) write(items []T) error {
	var data bytes.Buffer
	for _, item := range items {
		if err := json.NewEncoder(&data).Encode(item); err != nil {
			return err
		}
	}
	l.mu.Lock()
	grows := len(items) > len(l.items)
	l.mu.Unlock()
	if data.Len() > maxListSize && grows || data.Len() > 2*maxListSize {
		return fmt.Errorf("%s would pass %d MiB; answer some requests or revoke some grants", l.path, maxListSize>>20)
	}
	_ = os.Remove(l.path + ".new")
	next, err := os.OpenFile(l.path+".new", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = next.Write(data.Bytes())
	if err = errors.Join(err, next.Chmod(0o600), next.Sync(), next.Close()); err != nil {
		return err
	}
	return os.Rename(next.Name(), l.path)
}
