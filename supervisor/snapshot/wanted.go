package snapshot

import (
	"errors"
	"path"

	"golang.org/x/sys/unix"
)

// This file works out what is to be done, once a plan has read the journals.

// conclude finds what cannot be restored, and what is right already.
func (p *plan) conclude() {
	p.mark(p.root, "/")
	p.spare(p.root.want)
}

// mark finds the objects that are wanted.
func (p *plan) mark(s *slot, name string) {
	o := s.want
	var gone error
	if o.blob != nil && p.disk != nil {
		if gone = o.blob.check(); errors.Is(gone, errGone) && p.thinned[o.blob.dir] {
			p.givenUp = append(p.givenUp, name)
		}
		if gone != nil {
			o.blob, o.meta = nil, nil
		}
	}
	unmade := !o.real() && o.blob == nil && (o.then.is(unix.S_IFREG) || o.meta != nil && o.isDir() && o.meta.to != "")
	if gone != nil || unmade {
		p.lost = append(p.lost, name)
	}
	if unmade && !o.isDir() {
		if s.want = s.has; s.has == nil || s.has.isDir() {
			s.want = nil
			return
		}
		o = s.has
	}
	o.wanted = true
	for _, child := range o.slots {
		if child.want != nil {
			p.mark(child, path.Join(name, child.name))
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
			if want.meta.has(timesOnly) {
				want.meta.attributes = want.now.attributes
			}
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
