package policy

import (
	"path"
	"slices"
)

// Alias is a file or directory that stands in for another, because a link or a
// variable leads there from the usual name.
type Alias struct {
	Name, Target string
	Directory    bool
}

// indexAliases makes the profiles' rules about reading a secret hold where it really is.
// Precondition: the rules' own paths are in the index.
func (p *Policy) indexAliases() {
	aliases := slices.Concat(p.env.Moved, p.linkedSecrets())
	if aliases == nil {
		return
	}
	var rules []shaped
	var ranks []int
	for rank, r := range p.rules {
		// A ceiling grants nothing for a place that the user has chosen.
		forTool := r.layer.isProfile() && r.ops.has(Read) && r.paths != nil && r.commands != nil && (r.action != Allow || r.stack == stackMain)
		if r.view == sessionView && (forTool || r.closesByName()) {
			rules, ranks = append(rules, p.shaped(r.layer, r.rule)), append(ranks, rank)
		}
	}
	for i, alias := range aliases {
		target, hops := p.env.Files.Resolve(alias.Target)
		// What is closed by its own name must not become another tool's.
		if p.isClosedByName(target) || p.holdsRoot(target) {
			continue
		}
		name, globs := shapeOf(alias.Name), []string(nil)
		if alias.Directory {
			name, globs = append(name, "entry"), []string{"**"}
		}
		var covering []int
		for j, r := range rules {
			if one := []shape{name}; allCovered(r.in, one, shape.covers) && !allCovered(r.out, one, shape.covers) && !p.lacks(target, &p.rules[ranks[j]]) {
				covering = append(covering, ranks[j])
			}
		}
		if !slices.ContainsFunc(covering, func(rank int) bool { return p.rules[rank].closesByName() }) {
			continue
		}
		p.aliases = append(p.aliases, Alias{alias.Name, target, alias.Directory})
		// A file that an earlier session could have written must not come to pass for the user's own.
		ops := fileOps
		if i < len(p.env.Moved) && p.Writable(target) {
			ops = setOf(Read)
		}
		for _, rank := range covering {
			m := mark{hit: hitOf(rank, false), ops: p.rules[rank].ops & ops, narrows: p.rules[rank].action != Allow}
			if !m.narrows && p.plantable(hops) {
				continue
			}
			p.paths.add(target, globs, m)
			for _, hop := range hops {
				p.paths.add(hop.Link+hop.Rest, globs, m)
			}
		}
	}
}

// closesByName reports whether a profile's rule keeps every program from reading certain paths.
func (r *entry) closesByName() bool {
	return r.layer.isProfile() && r.action != Allow && r.ops.has(Read) && r.paths != nil && r.secret == 0 && !r.namesProgram()
}

func (p *Policy) isClosedByName(file string) bool {
	hits := p.paths.lookup(file, Read, false, nil)
	return slices.ContainsFunc(hits, func(h hit) bool {
		r := &p.rules[h.rank()]
		return r.closesByName() && r.action == Deny && r.kinds == 0 && r.covers(r.rank, hits)
	})
}

// holdsRoot reports whether closing a directory would close the home or a workspace.
func (p *Policy) holdsRoot(dir string) bool {
	return slices.ContainsFunc(slices.Concat(p.env.Dirs[Home], p.env.Dirs[Workspace]), func(root string) bool {
		root, _ = p.env.Files.Resolve(root)
		return Within(root, dir)
	})
}

// linkedSecrets returns the links that lie past the plain start of a secret's
// pattern, as stow leaves them. The project's own links do not count.
func (p *Policy) linkedSecrets() (aliases []Alias) {
	if p.env.Links == nil {
		return nil
	}
	for rank := range p.rules {
		if !p.rules[rank].closesByName() {
			continue
		}
		for _, glob := range p.rules[rank].paths {
			if len(glob.globs) != 1 || glob.variable == "" || glob.variable == Workspace {
				continue
			}
			for _, root := range p.rootsIn(sessionView, glob.variable, true) {
				aliases = append(aliases, p.env.Links(path.Clean(root+glob.literal), glob.globs[0])...)
			}
		}
	}
	return aliases
}
