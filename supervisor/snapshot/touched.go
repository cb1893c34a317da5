package snapshot

import (
	"hash/maphash"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// touched is a tree of the paths that a command has changed, by their present names.
// It forgets a file that has come and gone.
type touched struct {
	children map[string]*touched
	// last is what was left there. Only replay sets it.
	last *record
	// was and now are fingerprints of what was there at first, and what is.
	was, now fingerprint
	marked   bool
	// counts: not all that was done to it is housekeeping.
	counts bool
}

// fingerprint differs for states that show a change. That of no file is zero.
type fingerprint uint64

// unknown is the fingerprint of what may be anything.
const unknown fingerprint = 1

var seed = maphash.MakeSeed()

func (s *state) fingerprint() fingerprint {
	switch {
	case !s.exists():
		return 0
	case s.is(unix.S_IFDIR):
		return fingerprint(maphash.Comparable(seed, s.stamp()) ^ maphash.String(seed, strings.Join(s.attributes, "\x00")))
	}
	return fingerprint(maphash.Comparable(seed, s.stamp()))
}

func (t *touched) find(name string, create bool) *touched {
	for part := range strings.SplitSeq(name, "/") {
		if part == "" {
			continue
		}
		next := t.children[part]
		if next == nil {
			if !create {
				return nil
			}
			if next = (&touched{}); t.children == nil {
				t.children = map[string]*touched{}
			}
			t.children[strings.Clone(part)] = next
		}
		t = next
	}
	return t
}

// mark notes that what is at a path is about to change.
func (t *touched) mark(name string, was fingerprint, r *record) *touched {
	n := t.find(name, true)
	if !n.marked {
		n.marked, n.was = true, was
	}
	n.now, n.last, n.counts = unknown, nil, n.counts || !r.has(housekeeping)
	return n
}

// note follows a record. For one that tells what was left at a path, it returns its node.
func (t *touched) note(r *record) *touched {
	switch r.kind {
	case made:
		t.mark(r.path, 0, r)
	case renamed, exchanged:
		from, to := t.mark(r.path, r.fingerprint(), r), t.mark(r.to, 0, r)
		if from.children, to.children = to.children, from.children; r.kind == renamed {
			from.children = nil
		}
	case changed, removed:
		if !r.has(timesOnly) {
			t.mark(r.path, r.fingerprint(), r)
		}
	case held:
		t.mark(r.path, ^unknown, r) // it counts whatever becomes of it
	case again:
		t.mark(r.path, 0, r)
	case opened, unsettled:
		return t.mark(r.path, 0, r)
	case left:
		if r.path != "" {
			return t.leave(r)
		}
	case done, closed, summed:
	}
	return nil
}

func (t *touched) leave(r *record) *touched {
	n := t.mark(r.path, 0, r)
	if n.now = r.fingerprint(); !r.exists() {
		for _, child := range n.children {
			child.vanish(r)
		}
		if n.was == 0 && len(n.children) == 0 {
			delete(t.find(path.Dir(r.path), false).children, path.Base(r.path))
		}
	}
	return n
}

// vanish notes that a directory above has gone.
func (t *touched) vanish(r *record) {
	t.now, t.last = 0, r
	for _, child := range t.children {
		child.vanish(r)
	}
}

// each visits the marked paths, a directory before its entries.
func (t *touched) each(name string, visit func(path string, t *touched)) {
	if t.marked {
		visit(name, t)
	}
	for part, child := range t.children {
		child.each(path.Join(name, part), visit)
	}
}

// files counts the paths that show a change.
func (t *touched) files() (n int) {
	if t.counts && t.was != t.now {
		n++
	}
	for _, child := range t.children {
		n += child.files()
	}
	return n
}

// replay returns the paths of records, each with what they leave there.
func replay(records []*record) *touched {
	paths := &touched{}
	for _, r := range records {
		if n := paths.note(r); n != nil {
			n.last = r
		}
	}
	return paths
}
