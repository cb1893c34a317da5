package snapshot

import (
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// plan reads journals backwards onto a picture, which then shows what was.
type plan struct {
	*picture
	// disk is nil where the picture is not of the file system.
	disk    *disk
	records []*record
	search  search
	// met holds the objects by the identities that the records read so far gave them.
	met map[identity]*object
	// twins gives a present path for files of which one name was removed.
	twins map[identity]string

	conflicts map[string]bool
	doubts    []doubt
	// lost holds the paths whose content is in no snapshot and no longer on the disk.
	lost []string
}

// newPlan takes records in the order of their times.
func newPlan(w world, records []*record, search search) *plan {
	p := &plan{picture: newPicture(w), records: records, search: search, met: map[identity]*object{}, conflicts: map[string]bool{}}
	p.disk, _ = w.(*disk)
	for _, r := range slices.Backward(records) {
		p.undo(r)
	}
	p.mark(p.root, "/")
	p.spare(p.root.want)
	return p
}

// reach returns the slot at a path, and puts a directory wherever one is missing
// on the way. A link there is thereby replaced, and never followed.
func (p *plan) reach(name string) *slot {
	s := p.find(name, func(s *slot) *object {
		if !s.want.isDir() {
			if s.want != nil && !s.vouched {
				p.conflict(s, name)
			}
			s.want = &object{then: state{mode: unix.S_IFDIR | 0o755}}
		}
		return s.want
	})
	s.vouched = false
	return s
}

func (p *plan) conflict(s *slot, name string) { p.conflicts[presentName(s, name)] = true }

// presentName returns the path that a user would now find a slot's file at.
func presentName(s *slot, name string) string {
	if s != nil && s.has != nil && s.has == s.want {
		return s.path()
	}
	return name
}

func (p *plan) undo(r *record) {
	switch r.kind {
	case left, unsettled:
		p.check(r)
	case made:
		if s := p.find(r.path, wanted); s != nil {
			if s.want.isDir() {
				p.empty(s.want, r.path, nil, false)
			}
			s.want, s.vouched = nil, false
		}
	case removed:
		o := p.twin(r)
		if o == nil {
			o = &object{}
		}
		p.assign(p.reach(r.path), o, r)
	case changed, held:
		s := p.reach(r.path)
		p.assign(s, p.subject(s, r), r)
		if r.kind == held && s.want.isDir() {
			p.empty(s.want, r.path, r.names, true)
		}
	case renamed, exchanged:
		from, to := p.reach(r.path), p.reach(r.to)
		o := to.want
		if to.want = nil; r.kind == exchanged {
			to.want = from.want
		}
		if o == nil || o.then.kind() != r.state.kind() {
			p.assign(from, &object{}, r)
		} else {
			from.want, o.then, o.vouched = o, r.state, false
			p.met[r.id] = o
		}
	case done:
	}
}

// check compares what a snapshot left with what the next one found, or what is there.
func (p *plan) check(r *record) {
	s := p.find(r.path, wanted)
	if s == nil {
		if r.exists() {
			p.conflict(nil, r.path)
		}
		return
	}
	o := s.want
	switch {
	case s.vouched || o != nil && o.vouched:
	case r.kind == unsettled:
		if o != nil && !o.isDir() && r.ctime != 0 && o.then.ctime > r.ctime {
			p.conflict(s, r.path)
		}
	case o == nil && r.exists(), o != nil && !o.then.like(&r.state):
		p.conflict(s, r.path)
	case o != nil:
		o.trusted = true
		if p.met[r.id] = o; doubts(&o.then, &r.state) {
			p.doubts = append(p.doubts, doubt{presentName(s, r.path), o, r, o.then})
		}
	}
	if s.vouched = true; o != nil {
		o.vouched = true
	}
}

// empty takes all but some names out of a directory. No record accounts for them,
// so they are later changes, unless a snapshot that held the directory saw them.
func (p *plan) empty(dir *object, name string, but []string, held bool) {
	for _, s := range p.list(dir) {
		if _, stays := slices.BinarySearch(but, s.name); stays || s.want == nil {
			continue
		}
		if !held || !s.vouched {
			p.conflict(s, name+"/"+s.name)
		} else if s.want.isDir() {
			p.empty(s.want, name+"/"+s.name, nil, held)
		}
		s.want = nil
	}
}

// subject returns the object that a record of a change in place is about.
func (p *plan) subject(s *slot, r *record) *object {
	o, met := s.want, p.met[r.id]
	switch {
	case o.isDir() && r.is(unix.S_IFDIR):
		return o
	case met != nil && r.links > 1 && !r.is(unix.S_IFDIR) && met.then.kind() == r.state.kind():
		return met
	case o == nil || o.then.kind() != r.state.kind() || o.then.target != r.target || o.then.device != r.device:
	case o.then.id == r.id:
		return o
	case r.kind == held:
	case o.trusted || !o.real() || o.now.links == 1:
		return o // a rollback or an editor has put another inode in its place
	}
	// Writing to what is there could reach any other file.
	return &object{}
}

func (p *plan) assign(s *slot, o *object, r *record) {
	s.want, o.then, o.meta, o.vouched = o, r.state, r, false
	if p.met[r.id] = o; r.blob != 0 {
		o.blob = r
	}
}

// mark finds the objects that are wanted.
func (p *plan) mark(s *slot, name string) {
	o := s.want
	if o.blob != nil && p.disk != nil && !o.blob.restorable() {
		if o.blob, o.meta = nil, nil; o.real() {
			p.lost = append(p.lost, name)
		}
	}
	if !o.real() && o.blob == nil && (o.then.is(unix.S_IFREG) || o.meta != nil && o.isDir() && o.meta.to != "") {
		if p.lost = append(p.lost, name); !o.isDir() {
			if s.want = s.has; s.has == nil || s.has.isDir() {
				s.want = nil
				return
			}
			o = s.has
		}
	}
	o.wanted = true
	for _, child := range o.slots {
		if child.want != nil {
			p.mark(child, filepath.Join(name, child.name))
		}
	}
}

// spare saves work: what is in place and right is not made anew or written again.
func (p *plan) spare(dir *object) {
	for _, s := range dir.slots {
		has, want := s.has, s.want
		if has != nil && !has.wanted && want != nil && !want.real() && p.serves(has, want) {
			p.adopt(has, want)
		} else if want.real() && want.blob != nil && !want.rewrite {
			want.rewrite = p.disk == nil || !p.disk.holds(want.path(), &want.now, want.blob)
		}
		p.listUnwanted(s.has)
		if want.real() && want.meta != nil && want.meta.to == "" && p.disk != nil {
			p.disk.read(want.path(), &want.now, func(f File) { want.now.attributes, _ = f.attributes() })
		}
		if want.isDir() {
			p.spare(want)
		}
	}
}

func (p *plan) serves(has, want *object) bool {
	switch {
	case has.isDir() || want.isDir():
		return has.isDir() && want.isDir()
	case p.disk == nil || int(has.now.links) != len(has.names) || !has.now.like(&want.then):
		return false
	}
	return want.blob == nil || p.disk.holds(has.path(), &has.now, want.blob)
}

// adopt lets an object that would be made take over one that would be removed.
func (p *plan) adopt(has, want *object) {
	if has.isDir() {
		for name, s := range p.list(has) {
			s.dir, s.want = want, p.slot(want, name).want
			want.slots[name] = s
		}
	}
	want.now, want.names, want.listed, want.blob = has.now, has.names, true, nil
	for _, s := range has.names {
		s.has = want
	}
}

// listUnwanted lists all that goes with a directory.
func (p *plan) listUnwanted(o *object) {
	if o.isDir() && !o.wanted {
		for _, s := range p.list(o) {
			p.listUnwanted(s.has)
		}
	}
}
