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
	for _, tree := range s.trees {
		_ = at(tree, func(f File) error {
			return walk(f, func(f File, _ *state, _ []string) error {
				s.touched.mark(f.Path, nil)
				return nil
			})
		})
	}
	var data []byte
	var cursor cursor
	defer cursor.close()
	probed := 0
	s.touched.each("/", func(name string, t *touched) {
		r := record{kind: left, time: now, path: name}
		f, err := cursor.at(name)
		if err == nil {
			r.state, err = f.stat()
		}
		if r.is(unix.S_IFREG) && probed < maxProbed {
			if probed++; f.written() {
				r.kind = unsettled
				s.store.lingering[r.id] = append(s.store.lingering[r.id], lingerer{s.info.ID, name, now})
			} else {
				r.state, err = f.stat() // the writer may have just gone
			}
		}
		if unlessAbsent(err) != nil {
			r.kind = unsettled
		}
		if r.kind == unsettled || t.differs(f, &r.state) {
			s.info.Files++
		}
		if r.kind == unsettled {
			r.state = state{}
		}
		data = r.appendTo(data)
	})
	return s.write(data)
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
