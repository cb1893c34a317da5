package snapshot

import (
	"io/fs"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// search is what a plan must know beyond its records.
type search struct {
	// chosen holds the ids of their snapshots.
	chosen map[string]bool
	// workspace is where the other names of a hard link may be.
	workspace string
	// formers gives, for each inode that a rollback has made, the one that it stands for.
	formers func() map[identity]identity
}

// twin returns the object that kept its other names when a record's was removed.
func (p *plan) twin(r *record) *object {
	if r.links == 1 || r.is(unix.S_IFDIR) {
		return nil
	}
	if o := p.met[r.id]; o != nil && o.then.kind() == r.state.kind() {
		return o
	}
	if p.twins == nil {
		p.findTwins()
	}
	if s := p.find(p.twins[r.id], present); s != nil && s.has != nil && s.has.now.kind() == r.state.kind() {
		// One that has been changed since is left to whoever did that.
		if now := &s.has.now; now.like(&r.state) || p.ends[r.id] != nil || r.format1 && now.ctime <= p.end() {
			return s.has
		}
	}
	return nil
}

// end returns the time of the last change that can be the snapshots' doing.
func (p *plan) end() int64 {
	last := p.records[len(p.records)-1]
	return max(last.time, last.until)
}

// findTwins looks for the other names of removed hard links. No call tells them, so
// it lists directories, from that of a removed name outwards, until it has them all.
func (p *plan) findTwins() {
	p.twins = map[identity]string{}
	if p.disk == nil {
		return
	}
	h := hunt{disk: p.disk, twins: p.twins, formers: p.search.formers(), sought: map[identity]string{}, listed: map[string]bool{}}
	for _, r := range p.records {
		if r.kind == removed && r.links > 1 && !r.is(unix.S_IFDIR) {
			h.sought[r.id] = r.path
		} else if r.kind == removed {
			delete(h.sought, r.id) // that was its last name
		}
	}
	for _, r := range p.records {
		if r.kind != removed && r.path != "" {
			h.try(r.path)
		}
	}
	if p.search.workspace == "" {
		return
	}
	for _, name := range h.sought {
		for dir := path.Dir(name); strings.HasPrefix(dir, p.search.workspace+"/"); dir = path.Dir(dir) {
			h.list(dir)
		}
	}
	h.list(p.search.workspace)
}

// hunt is one search for twins.
type hunt struct {
	disk    *disk
	twins   map[identity]string
	formers map[identity]identity
	// sought gives a removed name for each inode that has yet to be found.
	sought map[identity]string
	listed map[string]bool
}

func (h *hunt) try(name string) {
	s, _ := h.disk.stat(name)
	// The count ends a loop, which reused numbers could make.
	for id, n := s.id, 0; id != (identity{}) && n <= len(h.formers); id, n = h.formers[id], n+1 {
		if h.sought[id] != "" && (n == 0 || h.twins[id] == "") {
			h.twins[id] = name
		}
	}
	delete(h.sought, s.id)
}

func (h *hunt) list(dir string) {
	if h.listed[dir] || len(h.sought) == 0 {
		return
	}
	h.listed[dir] = true
	var entries []fs.DirEntry
	_ = h.disk.enter(dir, 0o500, func() error {
		f, err := pinDir(dir)
		if err != nil {
			return err
		}
		defer f.close()
		if entries, err = f.entries(); err == nil {
			err = unix.Access(f.handle(), unix.X_OK)
		}
		return err
	})
	for _, entry := range entries {
		if !entry.IsDir() && len(h.sought) > 0 {
			h.try(path.Join(dir, entry.Name()))
		}
	}
	for _, entry := range entries {
		if entry.IsDir() {
			h.list(path.Join(dir, entry.Name()))
		}
	}
}

func (st *Store) formers(all []Info) map[identity]identity {
	formers := map[identity]identity{}
	for _, info := range all {
		if info.Undoes == nil {
			continue
		}
		records, _ := st.readJournal(&info)
		for _, r := range records {
			if r.former != (identity{}) {
				formers[r.id] = r.former
			}
		}
	}
	return formers
}
