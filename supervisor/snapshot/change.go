package snapshot

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// Effect is a call that changes files. It is made once the earlier state is in
// the journal, and if it fails the snapshot is as it was.
type Effect struct {
	Do func() error
	// Possible, if set, is asked before a copy, and where keeping fails: its error is the call's.
	Possible func() error
	// Opens: it gives the command a descriptor by which to write the file.
	Opens bool
	// Housekeeping: the agent makes it for its own ends, and no list need show it.
	Housekeeping bool
	// Yields: its caller holds locks, and is to get a *Delay instead of waiting.
	Yields bool

	// stands is the file for which a rollback makes one, and movedFrom the blob that it moves there.
	stands    state
	movedFrom string
}

// KeepError says that an earlier state could not be kept. The call was not made.
type KeepError struct {
	Path string
	Err  error
}

func (e *KeepError) Error() string { return fmt.Sprintf("keep %s: %v", e.Path, e.Err) }
func (e *KeepError) Unwrap() error { return e.Err }

// change is what one call adds to a snapshot.
type change struct {
	*Snapshot
	effect Effect
	time   int64
	// records come before the call. flushed of them are in the journal, from start on.
	records []*record
	flushed int
	start   int64
	// What the call leaves is in ends if that is known ahead, and else must be looked up at results.
	ends    []*record
	results []result
	// gone holds the inodes that lose their last name.
	gone    []identity
	settled bool

	// subject is the tree that a Delay copies, if not one file. copied is what this call has.
	subject File
	copied  int64
	// before and outsider describe a file that the call opens.
	before   stamp
	outsider bool
}

// result is a name that holds a file after the call.
type result struct {
	File
	born bool
}

func (s *Snapshot) perform(path string, e Effect, keep func(*change) error) error {
	for {
		err := s.attempt(path, e, keep)
		delay, delayed := errors.AsType[*Delay](err)
		if !delayed || e.Yields {
			return err
		}
		delay.Wait()
	}
}

func (s *Snapshot) attempt(path string, e Effect, keep func(*change) error) error {
	st := s.store
	st.mu.Lock()
	defer st.mu.Unlock()
	if s.journal == nil {
		return ErrClosed
	}
	if len(st.watcher.files) >= min(st.sweepAt, maxWatched()) {
		st.sweepWatched()
	}
	c := change{Snapshot: s, effect: e}
	blobs, bytes := s.blobs, s.info.Bytes
	err := keep(&c)
	if err == nil {
		err = c.flush()
	}
	if err == nil && s.durable && s.blobs > blobs {
		err = s.sync()
	}
	if err != nil {
		err = e.failure(path, err)
	} else if err = c.do(); err == nil {
		c.commit()
		st.share()
		return nil
	}
	c.abort(blobs)
	st.space.add(bytes - s.info.Bytes)
	s.info.Bytes = bytes
	return err
}

// failure is the error of a call whose earlier state has not been kept.
func (e *Effect) failure(path string, err error) error {
	delay, delayed := errors.AsType[*Delay](err)
	if e.Possible != nil {
		if impossible := e.Possible(); impossible != nil {
			if delayed {
				delay.Drop()
			}
			return impossible
		}
	}
	if delayed {
		return delay
	}
	return &KeepError{path, err}
}

func (c *change) do() error {
	if c.settled && c.effect.Opens {
		c.store.watcher.read() // so that the next event is of this open
	}
	return c.effect.Do()
}

// abort takes back the records of a call that was not made, and the blobs above a number.
func (c *change) abort(blobs int64) {
	if c.flushed > 0 {
		c.written = c.start
		_ = c.journal.Truncate(c.written)
	}
	for ; c.blobs > blobs; c.blobs-- {
		_ = os.Remove(blobPath(c.dir.Path, c.blobs))
	}
	for _, r := range c.records {
		if r.has(moved) { // the link has changed the file's time of change, which a rollback will ask about
			_ = c.write(&record{kind: done, time: c.store.tick(), state: r.state})
		}
	}
}

func (c *change) add(r *record) {
	c.claim(&r.state)
	c.records = append(c.records, r)
}

// vacated notes that the call leaves nothing at a name.
func (c *change) vacated(f File) { c.ends = append(c.ends, &record{kind: left, path: f.Path}) }

// claim makes other commands keep an inode anew, since this one changes it.
func (c *change) claim(s *state) {
	for other := range c.store.open {
		if other != c.Snapshot {
			delete(other.known, s.id)
		}
	}
}

// stat returns the state of a file that the call is about. Whoever has closed it since the
// last look is told first, unless the command alone has had it and only changes its metadata.
func (c *change) stat(f File, need level) (state, error) {
	s, err := f.stat()
	if watched := c.store.watcher.files[s.id]; watched != nil && (need == content || !watched.alone(c.Snapshot)) {
		c.settle(s.id)
		return f.stat()
	}
	return s, err
}

// settle writes to the journal, so it must come before the call's own records.
func (c *change) settle(id identity) {
	if !c.settled {
		c.settled = true
		c.store.settle(func(f *watched) bool { return f.id == id && f.watch == 0 })
	}
}

// level says how much of a file the snapshot has kept. What has changed since the
// command last did so is somebody else's work.
func (s *Snapshot) level(now *state) level {
	k := s.known[now.id]
	if f := s.store.watcher.files[now.id]; f.alone(s) || k.stamp == now.stamp() {
		return k.level
	}
	return 0
}

// isFresh reports whether a file needs no record but those that made its names.
// A new directory does, for it can hold old files.
func (c *change) isFresh(s *state) bool { return c.level(s) == fresh && !s.is(unix.S_IFDIR) }

// date gives records the call's time and marks.
func (c *change) date(records []*record) []*record {
	if c.time == 0 {
		c.time = c.store.tick()
	}
	for _, r := range records {
		if r.time = c.time; c.effect.Housekeeping {
			r.flags |= housekeeping
		}
	}
	return records
}

func (c *change) flush() error {
	if c.flushed == len(c.records) {
		return nil
	}
	if c.flushed == 0 {
		c.start = c.written
	}
	due := c.records[c.flushed:]
	c.flushed = len(c.records)
	return c.write(c.date(due)...)
}

// commit records what the call has left.
func (c *change) commit() {
	if len(c.records) == 0 {
		return
	}
	if c.subject.Path != "" {
		c.delays = 0
	}
	for _, r := range c.records {
		c.touched.note(r)
		c.learn(r)
	}
	writers := map[*record]*writer{}
	for _, f := range c.results {
		if r, w := c.look(f); r != nil {
			if c.ends = append(c.ends, r); w != nil {
				writers[r] = w
			}
		}
	}
	c.ends = c.date(append(c.ends, &record{kind: done}))
	for _, r := range c.ends {
		if node := c.touched.note(r); writers[r] != nil {
			writers[r].node = node
		}
	}
	_ = c.write(c.ends...) // without them, a rollback takes the files for changed since
	for _, id := range c.gone {
		if f := c.store.watcher.files[id]; f != nil {
			c.store.abandon(f, func(*writer) bool { return true })
		}
		delete(c.known, id)
		delete(c.store.large, id)
	}
}

// learn notes what a record has kept.
func (c *change) learn(r *record) {
	if !r.exists() || r.kind == made {
		return
	}
	kept := metadata
	switch {
	case r.kind == renamed || r.kind == exchanged:
		kept = 0
	case r.has(timesOnly):
		kept = times
	case r.blob != 0:
		kept = content
		c.unstage(r.id)
		c.store.stored(c.Snapshot, r)
	}
	c.remember(r.id, knowledge{max(kept, c.level(&r.state)), r.stamp()})
}

// maxKnown bounds a snapshot's memory. A file that it forgets is only kept once more.
const maxKnown = 1 << 15

func (s *Snapshot) remember(id identity, k knowledge) {
	if len(s.known) >= maxKnown {
		clear(s.known)
	}
	s.known[id] = k
}

// look returns the record of what is now at a name, and the writer if the call opened it.
func (c *change) look(f result) (r *record, w *writer) {
	var err error
	opens := c.effect.Opens
	if opens {
		f.File, err = f.pin()
	}
	r = &record{kind: left, path: f.Path}
	if err == nil {
		r.state, err = f.stat()
	}
	if opens && (err != nil || !r.is(unix.S_IFREG)) {
		f.close()
		opens = false
	}
	if err != nil || !r.exists() {
		return nil, nil
	}
	k := knowledge{c.known[r.id].level, r.stamp()}
	if f.born {
		c.claim(&r.state)
		k.level, r.former = fresh, c.effect.stands.id
	} else if r.is(unix.S_IFDIR) {
		r.attributes, _ = f.attributes()
	}
	if c.remember(r.id, k); opens {
		if w = c.open(f.File, r.id); w != nil {
			r.kind, r.names = opened, w.with
		}
	}
	return r, w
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
	c.add(r)
	return err
}

// widen gives guard the rights that a file's owner has taken from itself, for a
// moment. The journal has the mode first, in case guard is killed.
func (c *change) widen(f File, s *state, rights uint32) (shut func(), err error) {
	r := &record{kind: changed, path: f.Path, state: *s}
	written, flushed := c.written, c.flushed
	if c.add(r); c.flush() != nil || f.chmod(s.mode|rights) != nil {
		return nil, fs.ErrPermission
	}
	// They could not be read before, and a record without them would remove them.
	if r.attributes, _ = f.attributes(); r.attributes != nil {
		c.written, c.flushed = written, flushed
	}
	return func() { _ = f.chmod(s.mode) }, c.flush()
}
