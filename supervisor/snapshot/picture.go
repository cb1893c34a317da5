package snapshot

import (
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// picture is the part of the file system that a rollback concerns, both as it is
// and as it should become. It is filled in as it is looked at.
type picture struct {
	world world
	root  *slot
	// linked holds the files with several names, by their present identity.
	linked map[identity]*object
	err    error
}

// slot is a name in a directory.
type slot struct {
	dir  *object
	name string
	// has is there now, and want belongs there.
	has, want *object
	// vouched: a later snapshot has answered for what is here.
	vouched bool
}

// object is an inode: one that exists, or one that must be made.
type object struct {
	// now is its present state, and names its present names, if it exists.
	now   state
	names []*slot
	// then is its state at the point to which the journals have been read back.
	then state
	// meta and blob are the records to restore, if any.
	meta, blob *record
	// vouched is as for a slot. trusted: it is what a snapshot says that it left.
	vouched, trusted, conflicted bool

	slots  map[string]*slot
	listed bool

	// wanted: it is in the tree as that should become.
	wanted bool
	// rewrite: its content must be put back in place. merged: that keeps the lines changed since.
	rewrite, merged bool
	// returns: its blob is moved back, and not copied.
	returns bool
	// restored: its content and metadata are back.
	restored bool
}

func (o *object) isDir() bool { return o != nil && o.then.is(unix.S_IFDIR) }
func (o *object) real() bool  { return o != nil && len(o.names) > 0 }

// path returns the slot's present path. Precondition: its directory exists.
func (s *slot) path() string {
	var names []string
	for ; s.dir != nil; s = s.dir.names[0] {
		names = append(names, s.name)
	}
	slices.Reverse(names)
	return "/" + strings.Join(names, "/")
}

func (o *object) path() string { return o.names[0].path() }

// stays reports whether the slot already holds what belongs there.
func (s *slot) stays() bool { return s.has == s.want && (s.dir == nil || s.dir.wanted) }

// world is where a picture is taken from.
type world interface {
	stat(path string) (state, error)
	list(dir string) ([]string, error)
}

func newPicture(w world) *picture {
	p := &picture{world: w, root: &slot{}, linked: map[identity]*object{}}
	p.fill(p.root)
	return p
}

func (p *picture) fail(op, path string, err error) {
	if err != nil && p.err == nil {
		p.err = &fs.PathError{Op: op, Path: path, Err: err}
	}
}

func (p *picture) fill(s *slot) {
	name := s.path()
	now, err := p.world.stat(name)
	if p.fail("look at", name, err); !now.exists() {
		return
	}
	o := p.linked[now.id]
	if o == nil {
		if o = (&object{now: now, then: now}); now.links > 1 && !o.isDir() {
			p.linked[now.id] = o
		}
	}
	s.has, s.want, o.names = o, o, append(o.names, s)
}

func (p *picture) slot(dir *object, name string) *slot {
	s := dir.slots[name]
	if s == nil {
		if s = (&slot{dir: dir, name: name}); dir.slots == nil {
			dir.slots = map[string]*slot{}
		}
		if dir.slots[name] = s; dir.real() && !dir.listed {
			p.fill(s)
		}
	}
	return s
}

// list gives a directory a slot for each of its entries.
func (p *picture) list(dir *object) map[string]*slot {
	if dir.real() && !dir.listed {
		names, err := p.world.list(dir.path())
		p.fail("list", dir.path(), err)
		for _, name := range names {
			p.slot(dir, name)
		}
		dir.listed = true
	}
	return dir.slots
}

// find returns the slot at a path, where next says what each directory on the way is.
func (p *picture) find(name string, next func(*slot) *object) *slot {
	s := p.root
	for part := range strings.SplitSeq(name, "/") {
		if part == "" {
			continue
		}
		dir := next(s)
		if !dir.isDir() {
			return nil
		}
		s = p.slot(dir, part)
	}
	return s
}

func present(s *slot) *object { return s.has }
func wanted(s *slot) *object  { return s.want }
