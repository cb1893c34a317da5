package snapshot

import (
	"path"
	"slices"
	"strings"

	"guard/audit"
)

// This file limits a plan to some of its files.

// within reports whether a path is one of some, or beneath it.
func within(name string, paths []audit.Text) bool {
	return slices.ContainsFunc(paths, func(dir audit.Text) bool {
		rest, ok := strings.CutPrefix(name, strings.TrimSuffix(string(dir), "/"))
		return ok && name != "" && (rest == "" || rest[0] == '/')
	})
}

// layout says where each slot and object is, now and as the whole plan would have it.
type layout struct {
	// paths holds a slot's one or two paths.
	paths map[*slot][]string
	// homes holds the slots in which an object is wanted.
	homes map[*object][]*slot
}

func (p *plan) layout() *layout {
	l := &layout{map[*slot][]string{}, map[*object][]*slot{}}
	p.traverse(present, func(s *slot, name string) { l.paths[s] = append(l.paths[s], name) })
	p.traverse(wanted, func(s *slot, name string) {
		if l.paths[s] = append(l.paths[s], name); s.want != nil {
			l.homes[s.want] = append(l.homes[s.want], s)
		}
	})
	return l
}

// traverse visits the slots of the tree as it is, or as it should become.
func (p *plan) traverse(next func(*slot) *object, visit func(s *slot, name string)) {
	var enter func(s *slot, name string)
	enter = func(s *slot, name string) {
		if visit(s, name); next(s) != nil {
			for _, child := range next(s).slots {
				enter(child, path.Join(name, child.name))
			}
		}
	}
	enter(p.root, "/")
}

// markWanted marks what the tree should have, and nothing else.
func (p *plan) markWanted(l *layout, mark bool) {
	for s := range l.paths {
		for _, o := range []*object{s.has, s.want} {
			if o != nil {
				o.wanted = false
			}
		}
	}
	p.traverse(wanted, func(s *slot, _ string) {
		if s.want != nil {
			s.want.wanted = mark
		}
	})
}

// adoptDirs is the part of spare that gives a path one slot where a directory was made anew.
func (p *plan) adoptDirs(dir *object) {
	for _, s := range dir.slots {
		if s.has.isDir() && !s.has.wanted && s.want.isDir() && !s.want.real() {
			p.adopt(s.has, s.want)
		}
		if p.listUnwanted(s.has); s.want.isDir() {
			p.adoptDirs(s.want)
		}
	}
}

// restrict leaves all as it is but what is at or beneath some paths, now or before, and what
// that takes. It reports whether those can be undone alone. Precondition: not yet concluded.
func (p *plan) restrict(paths []audit.Text) bool {
	p.markWanted(p.layout(), true)
	p.adoptDirs(p.root.want)
	l := p.layout()
	chosen, goals := map[*slot]bool{}, map[*slot]*object{}
	var choose func(s *slot)
	choose = func(s *slot) {
		if chosen[s] {
			return
		}
		if chosen[s], goals[s] = true, s.want; s.has == s.want {
			return
		}
		// A renamed file has two slots.
		if s.want != nil {
			for _, from := range s.want.names {
				if from.want != s.want || !from.dir.wanted {
					choose(from)
				}
			}
		}
		for _, home := range l.homes[s.has] {
			if home.has != s.has {
				choose(home)
			}
		}
		if s.has.isDir() && !s.has.wanted {
			for _, child := range s.has.slots {
				choose(child)
			}
		}
		if s.want != nil && !s.dir.real() && l.homes[s.dir] != nil {
			choose(l.homes[s.dir][0])
		}
	}
	for s, names := range l.paths {
		if slices.ContainsFunc(names, func(name string) bool { return within(name, paths) }) {
			choose(s)
		}
	}
	objects := map[*object]bool{}
	for s := range chosen {
		if objects[s.has], objects[s.want] = true, true; s.want != nil && s.want.meta != nil && s.want.meta.to != "" {
			paths = append(slices.Clip(paths), audit.Text(s.want.meta.to)) // it has gone from where it was renamed to
		}
	}
	p.leave(l, func(s *slot) bool { return !chosen[s] }, func(o *object) bool { return !objects[o] })
	p.markWanted(l, false)
	p.conflicts = slices.DeleteFunc(p.conflicts, func(k conflict) bool {
		return !within(k.path, paths) && !chosen[k.slot] && (k.object == nil || !objects[k.object])
	})
	p.doubts = slices.DeleteFunc(p.doubts, func(d doubt) bool { return !within(d.path, paths) && !objects[d.object] })
	for s, goal := range goals {
		if s.want != goal {
			return false
		}
	}
	return true
}

// exclude leaves files as and where they are. Precondition: the plan is concluded.
func (p *plan) exclude(files map[*object]bool) {
	p.leave(p.layout(), func(s *slot) bool { return files[s.has] || files[s.want] }, func(o *object) bool { return files[o] })
}

// leave takes slots and objects out of the plan, and then all that would cost them their place.
func (p *plan) leave(l *layout, slots func(*slot) bool, objects func(*object) bool) {
	var stay func(s *slot)
	stay = func(s *slot) {
		if s.want == s.has {
			return
		}
		s.want = s.has
		for _, home := range l.homes[s.has] {
			if s.has.isDir() || slots(home) {
				stay(home)
			}
		}
	}
	needed := map[*object]bool{}
	for s := range l.paths {
		for _, o := range []*object{s.has, s.want} {
			if o != nil && objects(o) {
				o.meta, o.blob, o.rewrite, o.merged = nil, nil, false, false
			}
		}
		if s.has != nil && (l.homes[s.has] != nil || slots(s)) {
			needed[s.has] = true
		}
	}
	for s := range l.paths {
		if slots(s) {
			stay(s)
		}
	}
	for stranded := true; stranded; {
		p.markWanted(l, true)
		stranded = false
		for o := range needed {
			for _, s := range o.names {
				if o.wanted && !slots(s) {
					continue
				}
				for ; s.dir != nil && !s.stays(); s = s.dir.names[0] {
					stranded = stranded || s.want != s.has
					if stay(s); s.dir.wanted {
						break
					}
				}
			}
		}
	}
}
