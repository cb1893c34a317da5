package snapshot

import (
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// maxProbed bounds the files that are asked for a live writer. A writer outlives
// a command only if it is the agent or was handed the descriptor, and neither
// happens to thousands.
const maxProbed = 1000

// seal records what is now at each path that was touched.
func (s *Snapshot) seal(now int64) error {
	d := disk{shy: s.trees == nil}
	defer d.close()
	for _, tree := range s.trees {
		s.markAll(&d, tree)
	}
	var data []byte
	probed := 0
	s.touched.each("/", func(name string, t *touched) {
		r := record{kind: left, time: now, path: name}
		var err error
		r.state, err = d.stat(name)
		f, _ := d.cursor.at(name)
		if r.is(unix.S_IFREG) && probed < maxProbed {
			if probed++; f.written() {
				r.kind = unsettled
				s.store.lingering[r.id] = append(s.store.lingering[r.id], lingerer{s.info.ID, name, now})
			} else {
				r.state, err = f.stat() // the writer may have just gone
			}
		}
		s.own(r.id) // what another command does to it from now on must show
		if unlessAbsent(err) != nil {
			r.kind = unsettled
		}
		if r.kind == unsettled || t.differs(f, &r.state) {
			s.info.Files++
		}
		if r.kind == unsettled {
			r.state = state{}
		}
		r.former = s.formers[r.id]
		data = r.appendTo(data)
	})
	return s.write(data)
}

// markAll marks what is now beneath a path that was held.
func (s *Snapshot) markAll(d *disk, name string) {
	s.touched.mark(name, nil)
	if now, _ := d.stat(name); now.is(unix.S_IFDIR) {
		names, _ := d.list(name)
		for _, entry := range names {
			s.markAll(d, path.Join(name, entry))
		}
	}
}

// differs reports whether a path counts among a snapshot's files.
func (t *touched) differs(f File, now *state) bool {
	was := t.first
	switch {
	case was == nil:
		return now.exists()
	case was.kind == held || !was.like(now):
		return true
	case now.is(unix.S_IFDIR) && was.kind == changed:
		attributes, _ := f.attributes()
		return !slices.Equal(attributes, was.attributes)
	}
	return was.ctime != now.ctime
}

// cursor looks up paths, and pins a directory once for those that follow each other.
type cursor struct {
	dir File
	err error
}

func (c *cursor) at(name string) (File, error) {
	if dir := path.Dir(name); dir != c.dir.Path {
		c.close()
		c.dir, c.err = pinDir(dir)
	}
	return File{c.dir.FD, path.Base(name), name}, c.err
}

func (c *cursor) close() {
	if c.dir.Path != "" && c.err == nil {
		c.dir.close()
	}
	*c = cursor{}
}

// lingerer is a file that was still open for writing when its snapshot was
// closed. Those writes are that snapshot's, so what it left is told later.
type lingerer struct {
	snapshot, path string
	time           int64
}

// settle tells what became of the files whose writers have gone, or of all.
func (st *Store) settle(all bool) {
	for id, lingerers := range st.lingering {
		_ = at(lingerers[0].path, func(f File) error {
			if !all && f.written() {
				return nil
			}
			if now, _ := f.stat(); now.id == id {
				st.tell(&now)
			}
			return nil
		})
	}
}

// tell ends the lingering of a file. If that cannot be written, the file stays
// unsettled, and a rollback keeps whatever it finds there.
func (st *Store) tell(now *state) {
	for _, l := range st.lingering[now.id] {
		if journal, err := os.OpenFile(st.path(l.snapshot, journalFile), os.O_WRONLY|os.O_APPEND, 0); err == nil {
			r := record{kind: left, time: l.time, path: l.path, state: *now}
			_, _ = journal.Write(r.appendTo(nil))
			journal.Close()
		}
	}
	delete(st.lingering, now.id)
}
