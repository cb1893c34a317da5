package snapshot

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Delay says that keeping a file takes a while: a large copy, making room, or another
// program's lease. The call was not made. Call Wait with no lock held, then make it again.
type Delay struct {
	file File
	work func()
}

func (*Delay) Error() string { return "keeping it takes a while" }

// Wait does the slow part.
func (d *Delay) Wait() {
	defer d.Drop()
	d.work()
}

// Drop is for a Delay that is not waited for.
func (d *Delay) Drop() { d.file.close() }

// awaitLease waits a little for a lease's holder, whom the attempt to open has signalled.
func awaitLease() *Delay {
	return &Delay{File{FD: -1}, func() { time.Sleep(2 * time.Millisecond) }}
}

// staged is what a Delay has done about one file.
type staged struct {
	// state is the file when the work began.
	state state
	// path is its copy, if it needed one and got it.
	path  string
	flags flags
	sum   uint32
	cost  int64
	// givenUp: it matters too little for the room that it would take. err: it cannot be kept.
	givenUp bool
	err     error
	// done is closed once all that is known. earlier counts the tries that a change has outdated.
	done    chan struct{}
	earlier int
}

const stagedPrefix = "staged-"

// maxStaged bounds the copies of a file that keeps changing.
const maxStaged = 3

// hurried reports whether the call must copy a file itself: one that is closed to its owner is
// open only during the call, and a tree that keeps changing would never be ready.
func (c *change) hurried(r *record) bool { return r.closedTo(unix.S_IRUSR) || c.delays >= 4*maxStaged }

// delay returns the Delay that makes room for a file, or for all of the call's tree, and copies it.
func (c *change) delay(f File, kind kind, copies bool) error {
	if c.subject.Path != "" {
		f = c.subject
		c.delays++
	}
	f, err := f.pin()
	if err != nil {
		return err
	}
	s := c.Snapshot
	return &Delay{f, func() {
		// What cannot be reached, the call meets again by itself.
		_ = walk(f, func(f File, now *state, _ []string) error {
			if now.is(unix.S_IFREG) && (!copies || !now.closedTo(unix.S_IRUSR)) {
				s.stage(f, now, kind, copies)
			}
			return nil
		})
	}}
}

func (s *Snapshot) stage(f File, now *state, kind kind, copies bool) {
	st := s.store
	st.mu.Lock()
	earlier := s.staged[now.id]
	if s.journal == nil || s.level(now) >= content && kind != held {
		st.mu.Unlock()
		return
	} else if earlier != nil && (!earlier.ready() || earlier.serves(copies) && earlier.state.stamp() == now.stamp()) {
		st.mu.Unlock()
		<-earlier.done
		return
	}
	job := &staged{state: *now, done: make(chan struct{})}
	defer func() {
		st.mu.Lock()
		defer st.mu.Unlock()
		if close(job.done); s.journal == nil {
			s.unstage(now.id)
		}
	}()
	if earlier != nil {
		job.earlier = earlier.earlier + 1
		earlier.discard()
	}
	if s.stages++; copies {
		job.path = s.dir.Path + "/" + stagedPrefix + strconv.Itoa(s.stages)
	}
	s.staged[now.id] = job
	base := st.large[now.id]
	delete(st.large, now.id) // two must not add to it at once
	st.mu.Unlock()

	admit := func(need demand) error {
		job.givenUp, job.err = s.admit(need, &record{kind: kind, path: f.Path, state: *now})
		if job.givenUp {
			return errGone
		}
		return job.err
	}
	if !copies {
		_ = admit(demand{cost: now.room, size: now.room})
		return
	}
	fd, err := f.open(unix.O_RDONLY)
	if err == nil {
		source := os.NewFile(uintptr(fd), f.Path)
		defer source.Close()
		err = job.copy(source, base, admit)
	}
	if err != nil {
		if job.discard(); !job.givenUp {
			job.err = err
		}
	}
}

func (s *staged) ready() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

// serves is false if a copy is needed, and the Delay only made room for a move.
func (s *staged) serves(copies bool) bool { return !copies || s.path != "" }

func (s *staged) discard() {
	if s.path != "" {
		_ = os.Remove(s.path)
	}
}

// copy clones or copies a file, if admit lets it. One that has at most grown since the blob
// base was kept, as a log or a database that was only read, shares that blob: each record
// knows how much of it is its own.
func (s *staged) copy(source *os.File, base string, admit func(demand) error) (err error) {
	size, shared := s.state.size, int64(0)
	blob, err := createFile(s.path, unix.O_EXCL)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, blob.Close()) }()
	if s.cost = s.state.room; size > page {
		if cost, ok := clone(blob, source, &s.state); ok {
			s.cost, s.flags = cost, cloned
			return errors.Join(blob.Truncate(size), admit(demand{cost: cost, size: cost}))
		}
	}
	if n := prefix(base, source, size); n > 0 && os.Remove(s.path) == nil {
		if os.Link(base, s.path) == nil {
			shared = n
		}
		blob.Close()
		if blob, err = createFile(s.path, 0); err != nil {
			return err
		}
	}
	s.cost = min(s.cost, size-shared)
	if err := admit(demand{s.cost, s.cost, s.cost}); err != nil {
		return err
	}
	err = copyContent(blob, source, shared, size, func(int64) {})
	s.flags, s.sum = hasSum, checksum(blob, size)
	return err
}

// takeStaged returns what a Delay has done about a file, if that still holds. A copy of one that
// somebody has open for writing is as good as any.
func (c *change) takeStaged(r *record, copied bool) *staged {
	s := c.staged[r.id]
	if s == nil || !s.ready() || !s.serves(copied) {
		return nil
	}
	if copied && s.state.stamp() != r.stamp() {
		if f := c.store.watcher.files[r.id]; s.earlier < maxStaged-1 && !c.outsider && (f == nil || f.writers == nil) {
			return nil
		}
		c.outsider = c.outsider || c.store.watcher.files[r.id] == nil
		r.size, r.mtime = s.state.size, s.state.mtime
	}
	return s
}

// adopt makes a staged copy the record's blob. The copy stays until the call has been made.
func (c *change) adopt(s *staged, r *record) error {
	switch {
	case s.err != nil:
		delete(c.staged, r.id)
		return s.err
	case s.givenUp:
		c.info.Thinned = true
		r.flags |= hasSum
		return nil
	}
	if err := os.Link(s.path, blobPath(c.dir.Path, r.blob)); err != nil {
		return err
	}
	r.flags, r.sum = r.flags|s.flags, s.sum
	c.charge(r, s.cost)
	return nil
}

// unstage drops what was staged for a file.
func (s *Snapshot) unstage(id identity) {
	if job := s.staged[id]; job != nil && job.ready() {
		job.discard()
		delete(s.staged, id)
	}
}

// dropStaged removes the copies that a guard was making when it was killed.
func (st *Store) dropStaged(id string) {
	entries, _ := os.ReadDir(st.path(id))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), stagedPrefix) {
			_ = os.Remove(st.path(id, entry.Name()))
		}
	}
}
