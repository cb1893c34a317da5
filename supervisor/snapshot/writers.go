package snapshot

import (
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// This file tells what a command left in a file that it opened for writing, and who else
// may have written to it. All of it needs the store's mu.

// writer is a command that has a file open for writing.
type writer struct {
	snapshot *Snapshot
	node     *touched
	opens    int
	// since is the file before the first open.
	since stamp
	// with names the other snapshots that had it open meanwhile, and outsider.
	with []string
}

func (w *writer) share(other string) {
	if other != w.snapshot.ID() && !slices.Contains(w.with, other) {
		w.with = append(w.with, other)
	}
}

func (f *watched) share(other string) {
	for _, w := range f.writers {
		w.share(other)
	}
}

func (f *watched) writer(s *Snapshot) *writer {
	if f != nil {
		for _, w := range f.writers {
			if w.snapshot == s {
				return w
			}
		}
	}
	return nil
}

// alone reports whether a snapshot's command is the only one to have had the file open.
func (f *watched) alone(s *Snapshot) bool {
	w := f.writer(s)
	return w != nil && len(w.with) == 0
}

// hasOutsider is asked before a command opens a file that exists.
func (st *Store) hasOutsider(file File, id identity) bool {
	switch f := st.watcher.files[id]; {
	case f == nil:
		return !st.leased[id.inode()] && file.inUse(unix.F_RDLCK) == yes
	case f.writers == nil:
		return st.watcher.intruded(f)
	default:
		return slices.Contains(f.writers[0].with, outsider)
	}
}

// open notes that the call has opened a file for writing, and takes over its pin. For the
// command's first descriptor it returns the writer, whose record is then due.
func (c *change) open(file File, id identity) *writer {
	st := c.store
	f := st.watcher.files[id]
	switch {
	case f != nil:
		file.close()
		visits := f.visits
		f.opens++
		st.watcher.read()
		f.visits = visits // that open was the command's
	case len(st.watcher.files) >= maxWatched():
		file.close()
		return &writer{with: []string{outsider}}
	default:
		f = st.watcher.add(file, id)
		f.opens++
		st.wake()
	}
	if f.watch == 0 {
		f.poll()
	}
	if w := f.writer(c.Snapshot); w != nil {
		w.opens++
		return nil
	}
	w := &writer{snapshot: c.Snapshot, opens: 1, since: c.before}
	for _, other := range f.writers {
		w.share(other.snapshot.ID())
	}
	f.writers = append(f.writers, w)
	if f.share(c.ID()); c.outsider {
		f.share(outsider)
	}
	return w
}

// maxWatched leaves most of guard's file descriptors for other things.
var maxWatched = sync.OnceValue(func() int {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	return int(limit.Cur / 4)
})

// settle records the files that have been closed. Each stays watched until the next
// sweep: the kernel tells of a close before it has taken effect, and a lease tried in
// between would find an outsider. urgent, if set, chooses those worth a lease.
func (st *Store) settle(urgent func(*watched) bool) {
	st.watcher.read()
	states := map[*watched]state{}
	for _, f := range st.watcher.files {
		if f.writers != nil && f.over(urgent != nil && urgent(f)) {
			states[f], _ = f.stat()
		}
	}
	if len(states) == 0 {
		return
	}
	st.watcher.read() // for whoever came before the stat
	records := map[*Snapshot][]*record{}
	for f, now := range states {
		if st.watcher.intruded(f) {
			f.share(outsider)
		}
		shared := f.watch == 0 || slices.Contains(f.writers[0].with, outsider)
		for len(f.writers) > 0 {
			w := f.writers[0]
			records[w.snapshot] = append(records[w.snapshot], f.release(w, &now))
		}
		if f.opens, f.pause, f.suspect = 0, 0, false; shared {
			st.watcher.forget(f)
		}
	}
	for s, records := range records {
		_ = s.write(records...) // without them, a rollback cannot tell who wrote
	}
}

// sweepWatched is settle that also stops watching what the last one found closed.
func (st *Store) sweepWatched() {
	for _, f := range st.watcher.files {
		if f.writers == nil {
			st.watcher.forget(f)
		}
	}
	st.settle(nil)
	// A table of file descriptors that must grow stalls every thread.
	st.sweepAt = len(st.watcher.files) + st.watcher.open() + minSweep
}

const minSweep = 12

// open counts the files that commands have open.
func (w *watcher) open() (n int) {
	for _, f := range w.files {
		if f.writers != nil {
			n++
		}
	}
	return n
}

// release ends a command's writing, and returns the record of that.
func (f *watched) release(w *writer, now *state) *record {
	s := w.snapshot
	f.writers = slices.DeleteFunc(f.writers, func(other *writer) bool { return other == w })
	if len(f.writers) == 0 {
		f.writers = nil
	}
	for _, other := range f.writers {
		if now.stamp() == w.since { // so it wrote nothing
			other.with = slices.DeleteFunc(other.with, func(id string) bool { return id == s.ID() })
		}
	}
	if w.node.now == unknown {
		w.node.now = now.fingerprint()
	}
	if k, ok := s.known[f.id]; ok && len(w.with) == 0 {
		s.known[f.id] = knowledge{k.level, now.stamp()}
	} else {
		delete(s.known, f.id)
	}
	r := &record{kind: closed, time: s.store.tick(), state: *now, names: w.with}
	r.id, r.mode = f.id, max(r.mode, unix.S_IFREG)
	return r
}

// abandon ends the writing of the chosen commands, although the file is still open somewhere.
func (st *Store) abandon(f *watched, chosen func(*writer) bool) {
	now, _ := f.stat()
	for _, w := range slices.Clone(f.writers) {
		if chosen(w) {
			_ = w.snapshot.write(f.release(w, &now)) // without it, a rollback cannot tell who wrote
		}
	}
	if f.writers == nil {
		st.watcher.forget(f)
	}
}

// leaveFiles is for a command that has ended. A descriptor that the agent still holds, or
// that was passed on, goes on being the command's.
func (s *Snapshot) leaveFiles() {
	st := s.store
	st.settle(func(f *watched) bool { return f.writer(s) != nil })
	for _, f := range st.watcher.files {
		w := f.writer(s)
		if w == nil {
			continue
		}
		others := 0
		for _, other := range f.writers {
			others += other.opens
		}
		others -= w.opens
		if f.opens <= others || f.watch == 0 && (len(w.with) > 0 || f.inUse(unix.F_RDLCK) == unsure) {
			st.abandon(f, func(other *writer) bool { return other == w })
		}
	}
}

// heartbeat is how often the journal of a command with open files gets the present time.
// If guard is killed, that tells until when the command could write.
const heartbeat = time.Second

func (st *Store) beat() {
	now := time.Now()
	for _, f := range st.watcher.files {
		for _, w := range f.writers {
			if s := w.snapshot; now.Sub(s.beaten) >= heartbeat {
				s.beaten = now
				_ = unix.Utimes(s.dir.Path+"/"+journalFile, nil)
			}
		}
	}
}
