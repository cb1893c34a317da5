package snapshot

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

// Create makes a call that adds an entry, which is a new file unless it is a link
// to source. A source with no Path lies where nothing is kept.
func (s *Snapshot) Create(entry File, source *File, e Effect) error {
	return s.perform(entry.Path, e, func(c *change) error {
		if source != nil {
			if err := c.alter(*source, metadata); err != nil { // so that the journal knows a name that stays
				return err
			}
		}
		c.add(&record{kind: made, path: entry.Path, to: e.movedFrom, state: e.stands})
		c.results = append(c.results, result{File: entry, born: source == nil})
		return c.alterParent(entry)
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
		now, err := c.stat(entry, content)
		if err == nil {
			err = c.alterParent(entry)
		}
		if err != nil {
			return err
		}
		c.vacated(entry)
		return c.remove(entry, &now, true)
	})
}

// Rename makes a call that renames or exchanges entries. One with no Path lies
// where nothing is kept.
func (s *Snapshot) Rename(from, to File, exchange bool, e Effect) error {
	return s.perform(max(from.Path, to.Path), e, func(c *change) error {
		if from.Path == "" || to.Path == "" {
			c.settle(identity{})
		}
		target, problem := c.stat(to, content)
		source, err := c.stat(from, metadata)
		if err = errors.Join(err, problem); err != nil || !source.exists() || source.id == target.id || exchange && !target.exists() {
			return err
		}
		if err := errors.Join(c.alterParent(from), c.alterParent(to)); err != nil {
			return err
		}
		if !exchange && to.Path != "" {
			if err := c.remove(to, &target, true); err != nil {
				return err
			}
		}
		switch {
		case from.Path == "":
			return c.cross(to, from, exchange, true)
		case to.Path == "":
			return c.cross(from, to, true, exchange)
		case exchange:
			// The other record has no room for this file, which may not be as the last call left it.
			if err := c.keep(to, &record{kind: changed, path: to.Path, state: target}, metadata, false); err != nil {
				return err
			}
			c.add(&record{kind: exchanged, path: from.Path, to: to.Path, state: source})
			c.results = append(c.results, result{File: from}, result{File: to})
			return nil
		case c.isFresh(&source):
			c.add(&record{kind: again, path: from.Path})
			c.add(&record{kind: made, path: to.Path})
		default:
			c.add(&record{kind: renamed, path: from.Path, to: to.Path, state: source})
		}
		c.vacated(from)
		c.results = append(c.results, result{File: to})
		return nil
	})
}

// alterParent keeps the times of an entry's directory.
func (c *change) alterParent(entry File) error {
	if entry.Path == "" {
		return nil
	}
	dir := entry.parent()
	s, err := dir.stat()
	same := slices.ContainsFunc(c.records, func(r *record) bool { return r.has(timesOnly) && r.id == s.id }) // as a rename's other end
	if err == nil && !same && c.level(&s) < times && isAt(dir.Path, &s) {
		c.add(&record{kind: changed, flags: timesOnly, path: dir.Path, state: s})
	}
	return err
}

// isAt is false for a file that has been removed, and is held only by a descriptor.
func isAt(path string, s *state) bool {
	there, err := statPath(path)
	return err != nil || there.id == s.id
}

// alter keeps a pinned file that is changed in place.
func (c *change) alter(f File, need level) error {
	s, err := c.stat(f, need)
	if err != nil || f.Path == "" {
		return err
	}
	if need == metadata && c.store.watcher.files[s.id].alone(c.Snapshot) && c.level(&s) >= content {
		return nil // its close will tell
	} else if !isAt(f.Path, &s) {
		return c.store.release(&s)
	}
	if !s.is(unix.S_IFREG) {
		need = metadata
	}
	c.results = append(c.results, result{File: f})
	if c.before = s.stamp(); c.effect.Opens {
		c.outsider = c.store.hasOutsider(f, s.id)
	}
	if c.level(&s) >= need {
		c.claim(&s)
		c.add(&record{kind: again, path: f.Path})
		return nil
	}
	return c.keep(f, &record{kind: changed, path: f.Path, state: s}, need, false)
}

// remove keeps a file that loses a name. With final, it does not go elsewhere.
func (c *change) remove(f File, s *state, final bool) error {
	if !s.exists() {
		return nil
	}
	if watched := c.store.watcher.files[s.id]; watched != nil && watched.writers == nil {
		c.store.watcher.forget(watched) // NFS would keep the file, under another name, for guard's descriptor
	}
	if s.links == 1 || s.is(unix.S_IFDIR) {
		c.gone = append(c.gone, s.id)
	}
	if !c.isFresh(s) {
		need := content
		if c.level(s) >= content {
			need = metadata
		}
		return c.keep(f, &record{kind: removed, path: f.Path, state: *s}, need, final && s.links == 1)
	}
	if c.add(&record{kind: again, path: f.Path}); s.links > 1 {
		rest := &record{kind: left, state: *s}
		rest.ctime = 0 // no name is at hand by which to ask
		c.ends = append(c.ends, rest)
	}
	return nil
}

// cross records a rename between the kept entry inside and a place where nothing
// is kept: all beneath inside leaves, or all beneath outside arrives, or both.
func (c *change) cross(inside, outside File, leaves, arrives bool) error {
	if leaves {
		c.subject = inside
		if err := c.leave(inside); err != nil {
			return err
		}
	}
	if !arrives {
		c.vacated(inside)
		return nil
	}
	c.add(&record{kind: made, path: inside.Path})
	c.results = append(c.results, result{File: inside})
	outside.Path = inside.Path
	// What cannot be listed shows as a later change, which is the safe side.
	_ = walk(outside, func(f File, s *state, _ []string) error {
		if f.Path != inside.Path {
			c.add(&record{kind: made, path: f.Path})
			c.ends = append(c.ends, &record{kind: left, path: f.Path, state: *s})
		}
		return nil
	})
	return nil
}

// leave keeps a whole tree as removed, a directory after its entries.
func (c *change) leave(f File) error {
	s, err := f.stat()
	if err != nil {
		return err
	} else if !s.is(unix.S_IFDIR) {
		return c.remove(f, &s, false)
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
	return c.remove(f, &s, false)
}
