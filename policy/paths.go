package policy

import (
	"path"
	"slices"
)

// indexPaths enters every rule's patterns, under each path that leads to what
// they name.
func (p *Policy) indexPaths() {
	// A detour is a pattern that grants rights, and passes through links.
	type detour struct {
		dir   string
		globs []string
		mark  mark
		hops  []Hop
	}
	var detours []detour
	enter := func(rank int, not bool, glob pattern) {
		r := p.rules[rank].rule
		m := mark{hit: hitOf(rank, not), ops: r.ops, narrows: not == (r.action == Allow)}
		files := p.envIn(r.view).Files
		for _, root := range p.rootsIn(r.view, glob.variable, m.narrows) {
			realRoot, _ := files.Resolve(root)
			if glob.variable == Temp {
				m.except = p.envIn(r.view).carvedFrom(realRoot)
			}
			switch resolved, hops := files.Resolve(root + glob.literal); {
			case r.exact:
				p.paths.add(glob.literal, glob.globs, m)
			case !not && glob.globs == nil && p.lacks(resolved, &p.rules[rank]):
			case m.narrows:
				p.paths.add(resolved, glob.globs, m)
				for _, hop := range hops {
					p.paths.add(hop.Link+hop.Rest, glob.globs, m)
				}
			default:
				p.paths.add(realRoot+glob.literal, glob.globs, m)
				if resolved, hops = files.Resolve(realRoot + glob.literal); hops != nil {
					detours = append(detours, detour{resolved, glob.globs, m, hops})
				}
			}
		}
	}
	for rank, r := range p.rules {
		for _, glob := range r.paths {
			enter(rank, false, glob)
		}
		for _, glob := range r.pathsNot {
			enter(rank, true, glob)
		}
		if !r.indexed() && r.ops != setOf(Exec) && !r.namesProgram() {
			p.pathless = append(p.pathless, rank)
		}
		if r.paths == nil && r.ops.has(Write) {
			p.pathlessWrites = append(p.pathlessWrites, rank)
		}
	}
	// A link that the tree could have made, or that came with the project,
	// must not carry rights to its target.
	detours = slices.DeleteFunc(detours, func(d detour) bool { return p.plantable(d.hops) })
	for _, d := range detours {
		p.paths.add(d.dir, d.globs, d.mark)
	}
}

func (p *Policy) roots(variable Variable) []string { return p.rootsIn(sessionView, variable, false) }

// carvedFrom returns the home and workspace that lie inside a temporary
// directory, and so are not temporary.
func (e *Env) carvedFrom(temp string) (dirs []string) {
	for _, dir := range slices.Concat(e.Dirs[Home], e.Dirs[Workspace], e.Dirs[GitDir]) {
		if dir, _ = e.Files.Resolve(dir); Within(dir, temp) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// lacks reports whether a file is known not to hold what a rule looks for.
func (p *Policy) lacks(file string, r *entry) bool {
	// An untrusted project could read a secret off which of its rules hit.
	if r.holds == nil || r.layer == LayerUntrusted {
		return false
	}
	data, err := p.env.Files.Read(file)
	return err == nil && !anyMatches(r.holds, string(data))
}

// plantable reports whether the tree could have made one of the links. Those
// directly under the root, such as /bin, are the system's.
func (p *Policy) plantable(hops []Hop) bool {
	return slices.ContainsFunc(hops, func(hop Hop) bool {
		return path.Dir(hop.Link) != "/" && p.everAllows(sessionView, Action{Path: hop.Link, Beneath: true})
	})
}

func (p *Policy) programDirsOf(r *rule, glob pattern) (dirs []string) {
	files := p.envIn(r.view).Files
	for _, root := range p.rootsIn(r.view, glob.variable, r.action != Allow) {
		root, _ = files.Resolve(root)
		dirs = append(dirs, path.Clean(root+glob.literal))
		if resolved, hops := files.Resolve(root + glob.literal); hops != nil && !p.plantable(hops) {
			dirs = append(dirs, resolved)
		}
	}
	return dirs
}

// Inspects reports whether a write to a path is judged by what it changes, so
// that an Action for it should carry a Change.
func (p *Policy) Inspects(file string) bool {
	var buffer [32]hit
	for _, h := range p.paths.lookup(file, Write, false, buffer[:0]) {
		if !h.not() && p.rules[h.rank()].settings != nil {
			return true
		}
	}
	return false
}

// Writable reports whether the policy lets any program of the tree, at any
// time, write a file unasked.
func (p *Policy) Writable(file string) bool {
	return p.everAllows(sessionView, Action{Path: file})
}

// everAllows decides a write with every doubt in favour of it.
func (p *Policy) everAllows(v view, a Action) bool {
	var buffer [32]hit
	hits := p.paths.lookup(a.Path, Write, a.Beneath, buffer[:0])
	var decided [stacks]bool
	for c := (candidates{hits, p.pathlessWrites}); c.more(); {
		rank := c.next()
		r := &p.rules[rank]
		switch {
		case decided[r.stack] || !r.covers(rank, hits) || !a.is(r.kinds):
		case r.action == Allow:
			decided[r.stack] = true
		case !r.conditional() && p.heededIn(v, r):
			return false
		}
	}
	return true
}
