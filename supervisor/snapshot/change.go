package snapshot

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// Effect is a call that changes files. It is made once the earlier state is in
// the journal, and if it fails the snapshot is as it was.
type Effect struct {
	Do func() error
	// Possible, if set, is asked before a copy: its error is the call's.
	Possible func() error
}

// KeepError says that an earlier state could not be kept. The call was not made.
type KeepError struct {
	Path string
	Err  error
}

func (e *KeepError) Error() string { return fmt.Sprintf("keep %s: %v", e.Path, e.Err) }
func (e *KeepError) Unwrap() error { return e.Err }

// Create makes a call that adds an entry, which is a new file unless it is a link
// to source. A source with no Path lies where nothing is kept.
func (s *Snapshot) Create(entry File, source *File, e Effect) error {
	return s.perform(entry.Path, e, func(c *change) error {
		if source == nil {
			c.born = &entry
		} else if err := c.alter(*source, metadata); err != nil { // so that the journal knows a name that stays
			return err
		}
		c.add(&record{kind: made, path: entry.Path})
		return c.alter(entry.parent(), metadata)
	})
}

// Write makes a call by which a pinned file's content can change.
func (s *Snapshot) Write(file File, e Effect) error {
	return s.perform(file.Path, e, func(c *change) error { return c.alter(file, content) })
}

// Alter makes a call that changes a pinned file's metadata.
func (s *Snapshot) Alter(file File, e Effect) error {
	return s.perform(file.Path, e, func(c *change) error { return c.alter(file, metadata) })
}

// Remove makes a call that unlinks an entry or removes an empty directory.
func (s *Snapshot) Remove(entry File, e Effect) error {
	return s.perform(entry.Path, e, func(c *change) error {
		if err := c.alter(entry.parent(), metadata); err != nil {
			return err
		}
		return c.remove(entry, true)
	})
}

// Rename makes a call that renames or exchanges entries. One with no Path lies
// where nothing is kept.
func (s *Snapshot) Rename(from, to File, exchange bool, e Effect) error {
	return s.perform(max(from.Path, to.Path), e, func(c *change) error {
		source, err := from.stat()
		target, problem := to.stat()
		if err = errors.Join(err, problem); err != nil || !source.exists() || source.id == target.id {
			return err
		}
		for _, f := range []File{from, to} {
			if f.Path != "" {
				if err := c.alter(f.parent(), metadata); err != nil {
					return err
				}
			}
		}
		if !exchange && to.Path != "" {
			if err := c.remove(to, true); err != nil {
				return err
			}
		}
		switch {
		case from.Path == "":
			return c.cross(to, from, exchange, true)
		case to.Path == "":
			return c.cross(from, to, true, exchange)
		case exchange:
			c.claim(&target)
			c.add(&record{kind: exchanged, path: from.Path, to: to.Path, state: source})
		case c.isFresh(&source):
			c.add(&record{kind: made, path: to.Path})
		default:
			c.add(&record{kind: renamed, path: from.Path, to: to.Path, state: source})
		}
		return nil
	})
}

// change is what one call adds to a snapshot.
type change struct {
	*Snapshot
	effect  Effect
	time    int64
	records []*record
	flushed int
	born    *File
	// gone holds fresh inodes that lose their last name.
	gone []identity
}

// refused is the error of a call that is not possible.
type refused struct{ error }

func (s *Snapshot) perform(path string, e Effect, keep func(*change) error) error {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	if s.journal == nil {
		return ErrClosed
	}
	c := change{Snapshot: s, effect: e, time: s.store.tick()}
	written, blobs, bytes := s.written, s.blobs, s.info.Bytes
	err := keep(&c)
	if err == nil {
		err = c.flush()
	}
	if err == nil && s.durable && s.blobs > blobs {
		err = s.sync()
	}
	if r, ok := errors.AsType[refused](err); ok {
		err = r.error
	} else if err != nil {
		err = &KeepError{path, err}
	} else if err = e.Do(); err == nil {
		c.commit()
		return nil
	}
	if s.written > written {
		_ = s.journal.Truncate(written)
	}
	for ; s.blobs > blobs; s.blobs-- {
		_ = os.Remove(blobPath(s.dir.Path, s.blobs))
	}
	for _, r := range c.records {
		if r.blob != 0 {
			delete(s.store.large, r.id)
			s.store.moved.forget(r.id)
		}
	}
	s.written, s.info.Bytes = written, bytes
	for _, r := range c.records {
		if r.moved { // the link has changed the file's time of change, which a rollback will ask about
			_ = s.write((&record{kind: done, time: c.time, state: r.state}).appendTo(nil))
		}
	}
	return err
}

func (c *change) add(r *record) {
	r.time = c.time
	c.claim(&r.state)
	c.records = append(c.records, r)
}

// claim makes other commands keep an inode anew, since this one changes it.
func (c *change) claim(s *state) {
	if !s.exists() {
		return
	}
	c.store.tell(s)
	c.own(s.id)
}

func (s *Snapshot) own(id identity) {
	for other := range s.store.open {
		if other != s {
			delete(other.known, id)
		}
	}
}

func (c *change) flush() error {
	if c.flushed == len(c.records) {
		return nil
	}
	data := make([]byte, 0, 512)
	for _, r := range c.records[c.flushed:] {
		data = r.appendTo(data)
	}
	c.flushed = len(c.records)
	return c.write(data)
}

func (c *change) commit() {
	for _, r := range c.records {
		c.touched.note(r)
		switch {
		case r.kind == renamed || r.kind == exchanged:
			for other := range c.store.open {
				if other != c.Snapshot {
					other.touched.follow(r)
				}
			}
			// Without it, whether this happened would be judged by the disk.
			_ = c.write((&record{kind: done, time: c.time}).appendTo(nil))
		case r.kind == removed && (r.links == 1 || r.is(unix.S_IFDIR)):
			delete(c.known, r.id)
		case r.blob != 0:
			c.known[r.id] = max(c.known[r.id], content)
		case r.exists():
			c.known[r.id] = max(c.known[r.id], metadata)
		}
	}
	for _, id := range c.gone {
		delete(c.known, id)
	}
	if c.born != nil {
		if s, _ := c.born.stat(); s.exists() {
			c.claim(&s)
			c.known[s.id] = fresh
		}
	}
}

// isFresh reports whether a file needs no record but those that made its names.
// A new directory does, for it can hold old files.
func (c *change) isFresh(s *state) bool { return c.known[s.id] == fresh && !s.is(unix.S_IFDIR) }

// alter keeps a pinned file that is changed in place.
func (c *change) alter(f File, need level) error {
	s, err := f.stat()
	if err != nil || f.Path == "" {
		return err
	}
	if !s.is(unix.S_IFREG) {
		need = metadata
	}
	if c.known[s.id] >= need {
		if t := c.touched.find(f.Path, false); s.is(unix.S_IFDIR) || t != nil && t.marked {
			return nil
		}
		need = metadata // for another of its names
	}
	if err := c.store.Release(s.id.dev, s.id.ino); err != nil {
		return err
	}
	if there, err := statPath(f.Path); err == nil && there.id != s.id {
		return nil // it has been removed, and is held only by a descriptor
	}
	return c.keep(f, &record{kind: changed, path: f.Path, state: s}, need, false)
}

// remove keeps a file that loses a name. With final, it does not go elsewhere.
func (c *change) remove(f File, final bool) error {
	s, err := f.stat()
	switch {
	case err != nil || !s.exists():
		return err
	case !c.isFresh(&s):
		need := content
		if c.known[s.id] >= content {
			need = metadata
		}
		return c.keep(f, &record{kind: removed, path: f.Path, state: s}, need, final && s.links == 1)
	case s.links == 1:
		c.gone = append(c.gone, s.id)
	}
	return nil
}

// keep fills in a record, and adds it.
func (c *change) keep(f File, r *record, need level, movable bool) (err error) {
	if r.closedTo(unix.S_IRUSR) {
		shut, err := c.widen(f, &r.state, unix.S_IRUSR)
		if err != nil {
			return err
		}
		defer shut()
	}
	if need == content && r.is(unix.S_IFREG) {
		err = c.keepContent(f, r, movable)
	} else {
		r.attributes, err = f.attributes()
	}
	if c.add(r); err != nil && c.effect.Possible != nil {
		if err := c.effect.Possible(); err != nil {
			return refused{err}
		}
	}
	return err
}

// widen gives guard the rights that a file's owner has taken from itself, for a
// moment. The journal has the mode first, in case guard is killed.
func (c *change) widen(f File, s *state, rights uint32) (shut func(), err error) {
	r := &record{kind: changed, path: f.Path, state: *s}
	if c.add(r); c.flush() != nil || f.chmod(s.mode|rights) != nil {
		return nil, fs.ErrPermission
	}
	// They could not be read before, and a record without them would remove them.
	if attributes, _ := f.attributes(); attributes != nil {
		c.written -= int64(len(r.appendTo(nil)))
		r.attributes = attributes
		c.flushed--
	}
	return func() { _ = f.chmod(s.mode) }, c.flush()
}

// cross records a rename between the kept entry inside and a place where nothing
// is kept: all beneath inside leaves, or all beneath outside arrives, or both.
func (c *change) cross(inside, outside File, leaves, arrives bool) error {
	if leaves {
		if err := c.leave(inside); err != nil {
			return err
		}
	}
	if !arrives {
		return nil
	}
	c.add(&record{kind: made, path: inside.Path})
	outside.Path = inside.Path
	// What cannot be listed shows as a later change, which is the safe side.
	_ = walk(outside, func(f File, _ *state, _ []string) error {
		if f.Path != inside.Path {
			c.add(&record{kind: made, path: f.Path})
		}
		return nil
	})
	return nil
}

// leave keeps a whole tree as removed, a directory after its entries.
func (c *change) leave(f File) error {
	s, err := f.stat()
	if err != nil || !s.is(unix.S_IFDIR) {
		return errors.Join(err, c.remove(f, false))
	}
	if s.closedTo(0o500) {
		shut, err := c.widen(f, &s, 0o500)
		if err != nil {
			return err
		}
		defer shut()
	}
	if err := inside(f, func(dir File, names []string) error {
		for _, name := range names {
			if err := c.leave(dir.in(name)); err != nil {
				return err
			}
		}
		return nil
	}); err != nil {
		return err
	}
	return c.remove(f, false)
}

// inside calls use with a directory, pinned, and its names in order.
func inside(f File, use func(dir File, names []string) error) error {
	dir, err := f.pin()
	if err != nil {
		return err
	}
	defer dir.close()
	entries, err := dir.entries()
	if err != nil {
		return &fs.PathError{Op: "list", Path: f.Path, Err: err}
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	slices.Sort(names)
	return use(dir, names)
}

// walk visits a tree through no link, a directory before its entries.
func walk(f File, visit func(f File, s *state, names []string) error) error {
	s, err := f.stat()
	switch {
	case err != nil || !s.exists():
		return err
	case !s.is(unix.S_IFDIR):
		return visit(f, &s, nil)
	}
	return inside(f, func(dir File, names []string) error {
		err := visit(f, &s, names)
		for i := 0; err == nil && i < len(names); i++ {
			err = walk(dir.in(names[i]), visit)
		}
		return err
	})
}
