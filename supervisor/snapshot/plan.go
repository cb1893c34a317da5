package snapshot

import (
	"cmp"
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

	// ends holds what was left in an inode, until a record gives that a path. open counts
	// the commands that have it open, and shared says that another writer had too.
	ends   map[identity]*record
	open   map[identity]int
	shared map[identity]bool
	// returned gives the objects that a rollback has made by moving a blob back.
	returned map[string]*object

	// unreachable holds the paths in missing directories that a later record has answered for.
	unreachable map[string]bool

	conflicts []conflict
	doubts    []doubt
	// lost holds the paths whose content is in no snapshot and no longer on the disk. Those
	// in givenUp went for space, from the directories in thinned.
	lost, givenUp []string
	thinned       map[string]bool
}

// conflict is a change that is not the commands'.
type conflict struct {
	path   string
	slot   *slot
	object *object
	// left is what the commands last left, if it is the present file that differs from that.
	left     *record
	sameSize bool
	// uncertain: it may be theirs, but nothing says so.
	uncertain bool
}

// newPlan takes records in the order of their times. The caller then concludes it.
func newPlan(w world, records []*record, search search) *plan {
	p := &plan{
		picture: newPicture(w), records: records, search: search, met: map[identity]*object{},
		ends: map[identity]*record{}, open: map[identity]int{}, shared: map[identity]bool{}, returned: map[string]*object{},
		unreachable: map[string]bool{},
	}
	p.disk, _ = w.(*disk)
	for _, r := range slices.Backward(records) {
		p.undo(r)
	}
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

func (p *plan) conflict(s *slot, name string) *conflict {
	k := conflict{path: presentName(s, name), slot: s}
	if s != nil {
		if k.object = s.want; k.object != nil {
			k.object.conflicted = true
		}
	}
	p.conflicts = append(p.conflicts, k)
	return &p.conflicts[len(p.conflicts)-1]
}

// presentName returns the path that a user would now find a slot's file at.
func presentName(s *slot, name string) string {
	if s != nil && s.has != nil && s.has == s.want {
		return s.path()
	} else if s != nil && s.want.real() {
		return s.want.path()
	}
	return name
}

func (p *plan) undo(r *record) {
	if r.idle && !p.hides(r) {
		return
	}
	switch r.kind {
	case left, unsettled:
		p.check(r)
	case opened:
		p.check(r)
		p.open[r.id]--
	case closed:
		if p.open[r.id]++; p.open[r.id] == 1 {
			p.ends[r.id], p.shared[r.id] = r, false
		}
		p.shared[r.id] = p.shared[r.id] || slices.ContainsFunc(r.names, func(id string) bool { return !p.search.chosen[id] })
	case again:
		if s := p.find(r.path, wanted); s != nil {
			s.vouch()
		}
	case made:
		if s := p.find(r.path, wanted); s != nil {
			if s.want.isDir() {
				p.empty(s.want, r.path, nil, false)
			} else if r.to != "" && s.want != nil && !s.want.conflicted {
				p.returned[r.to] = s.want
			}
			s.want, s.vouched = nil, false
		}
	case removed:
		o := p.twin(r)
		if end := p.ends[r.id]; o != nil && end != nil && !o.vouched {
			p.compare(&slot{want: o}, r.path, end)
		} else if o != nil && p.open[r.id] == 0 && !r.format1 && !o.then.like(&r.state) {
			p.conflict(&slot{want: o}, r.path)
		}
		if o != nil || r.links == 1 {
			delete(p.ends, r.id)
		}
		p.assign(p.reach(r.path), cmp.Or(o, &object{}), r)
	case changed, held:
		s := p.reach(r.path)
		if r.has(timesOnly) && s.want.isDir() {
			s.want.redate(r)
			return
		}
		delete(p.ends, r.id)
		p.assign(s, p.subject(s, r), r)
		if r.kind == held && s.want.isDir() {
			p.empty(s.want, r.path, r.names, true)
		}
	case renamed, exchanged:
		from, to := p.reach(r.path), p.reach(r.to)
		o := to.want
		delete(p.ends, r.id)
		if to.want = nil; r.kind == exchanged {
			to.want = from.want
		}
		if o == nil || o.then.kind() != r.state.kind() {
			p.assign(from, &object{}, r)
		} else {
			from.want, o.then, o.vouched = o, r.state, false
			p.met[r.id] = o
		}
	case done, summed:
	}
}

// redate gives a directory the times of a record, and leaves the rest of it.
func (o *object) redate(r *record) {
	meta := record{flags: timesOnly, state: o.then}
	if o.meta != nil {
		meta = *o.meta
	} else if !o.real() {
		meta = *r
	}
	meta.atime, meta.mtime = r.atime, r.mtime
	o.meta = &meta
}

// hides reports whether an open that showed no change may yet have made one, as a write
// through a mapping can. If the file has changed since, that is not the command's concern.
func (p *plan) hides(r *record) bool {
	if r.kind != changed || len(r.names) > 0 || p.disk == nil {
		return false
	}
	s := p.find(r.path, wanted)
	return s != nil && s.want != nil && s.want.then.like(&r.state) && r.check() == nil
}

func (s *slot) vouch() {
	if s.vouched = true; s.want != nil {
		s.want.vouched = true
	}
}

// check compares what a call left with what the next one found, or what is there.
func (p *plan) check(r *record) {
	if r.path == "" {
		p.ends[r.id] = cmp.Or(p.ends[r.id], r)
		return
	}
	s := p.find(r.path, wanted)
	if s == nil {
		if r.exists() && !p.unreachable[r.path] {
			p.conflict(nil, r.path)
		}
		p.unreachable[r.path] = true
		return
	}
	o, end := s.want, r
	if later := p.ends[r.id]; later != nil && o != nil {
		end = later
		delete(p.ends, r.id)
	}
	if p.open[r.id] > 0 && p.shared[r.id] && o != nil {
		p.conflict(s, r.path).uncertain = true
	}
	switch {
	case s.vouched || o != nil && o.vouched || o == nil && p.unreachable[r.path]:
	case end == r && p.open[r.id] > 0 && o != nil && o.then.id == r.id: // it was being written
	default:
		p.compare(s, r.path, end)
	}
	if s.vouch(); o != nil && o.trusted && r.exists() {
		p.met[r.id] = o
	}
}

func (p *plan) compare(s *slot, name string, end *record) {
	switch o := s.want; {
	case end.until != 0:
		if o != nil && !o.isDir() && o.then.ctime > end.until {
			p.conflict(s, name).uncertain = true
		}
	case o == nil && end.exists(), o != nil && !o.then.like(&end.state):
		k := p.conflict(s, name)
		if k.sameSize = o != nil && o.then.size == end.size; o.real() && o.meta == nil {
			k.left = end
		}
	case o != nil:
		if o.trusted = true; doubts(&o.then, &end.state) {
			p.doubts = append(p.doubts, doubt{presentName(s, name), o, end, o.then})
		}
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
	if returned := p.returned[r.blobID()]; returned != nil {
		o = returned
	} else if r.blob != 0 {
		o.blob = r
	}
	s.want, o.then, o.meta, o.vouched = o, r.state, r, false
	p.met[r.id] = o
}
