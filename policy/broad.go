package policy

import (
	"path"
	"slices"
	"strings"
)

// A file's rules come before the profile, but one that merely takes in a secret or a
// file that runs later, as ~/src/** does, leaves it to the profile's protection.

// isProtection reports whether a profile's rule is for secrets or files that run later.
func (r *rule) isProtection() bool {
	return r.action != Allow && (strings.HasPrefix(r.id, secretPrefix) || strings.HasPrefix(r.id, runsLaterPrefix))
}

// mayBeBroad reports whether a file's rule could open what it does not name. One that
// looks at a file's content, or at one of the narrow kinds of write, is meant for those.
func (r *rule) mayBeBroad() bool {
	return r.action != Deny && r.ops&fileOps != 0 && r.secret == 0 && r.settings == nil && r.kinds&setOf(kindEmpty, kindDeletion) == 0
}

// A claim is one of a rule's patterns, from a real directory on.
type claim struct {
	dir   string
	globs shape
}

// markBreadth notes which side of this a rule is on.
func (p *Policy) markBreadth(r *entry) {
	if r.layer.isProfile() || r.layer == LayerSelf {
		r.protects = r.isProtection()
		return
	}
	if r.yields = r.mayBeBroad(); !r.yields {
		return
	}
	files := p.envIn(r.view).Files
	for _, glob := range r.paths {
		for _, root := range p.rootsIn(r.view, glob.variable, r.action != Allow) {
			root, _ = files.Resolve(root)
			resolved, _ := files.Resolve(root + glob.literal)
			for _, dir := range slices.Compact([]string{path.Clean(root + glob.literal), resolved}) {
				r.claims = append(r.claims, claim{dir, glob.globs})
			}
		}
	}
}

// protection returns the profile's rule that decides in place of first, or else first.
// c holds the candidates after first.
func (p *Policy) protection(first *entry, a *Action, c candidates, hits func(*entry) bool) *entry {
	var buffer [4]*entry
	own := append(buffer[:0], first)
	for c.more() {
		r := &p.rules[c.next()]
		profile := r.layer.isProfile()
		switch {
		case r.stack != first.stack || r.window != nil || !r.ops.has(a.Op):
		case profile && r.action != Allow && !r.protects, !profile && r.action == Deny, !hits(r):
		case !profile:
			own = append(own, r)
		case r.action <= first.action || p.isNamed(own, r, a.Path):
			return first
		default:
			return r
		}
	}
	return first
}

// isNamed reports whether one of some rules that hit a path names what a protection is for.
func (p *Policy) isNamed(own []*entry, protection *entry, file string) bool {
	for _, r := range own {
		if !r.yields || slices.ContainsFunc(r.claims, func(c claim) bool { return p.claims(r, c, protection, file) }) {
			return true
		}
	}
	return false
}

// claims reports whether a pattern names a protected file: it spells the file's name, or
// that of a directory which is protected as a whole.
func (p *Policy) claims(r *entry, c claim, protection *entry, file string) bool {
	if !Within(file, c.dir) {
		return false
	}
	rest := shapeOf(file[len(c.dir):])
	if !c.globs.covers(rest) {
		return false
	}
	spelt := c.globs
	for len(spelt) > 0 && isWild(spelt[len(spelt)-1]) {
		spelt = spelt[:len(spelt)-1]
	}
	if len(spelt) == len(c.globs) {
		return true
	}
	protected := func(file string) bool {
		return protection.indexed() && protection.covers(protection.rank, p.paths.lookup(file, protection.eachOp()[0], false, nil))
	}
	sample := strings.ReplaceAll(c.globs[len(c.globs)-1], "*", "x")
	for n := range len(rest) + 1 {
		dir := path.Join(c.dir, path.Join(rest[:n]...))
		if spelt.covers(rest[:n]) && (protected(path.Join(dir, sample)) || dir == file && protected(dir) || p.isToolsOwn(r, protection, dir)) {
			return true
		}
	}
	return false
}

// isWild reports whether a pattern's component spells no start of a name.
func isWild(glob string) bool { return strings.HasPrefix(strings.TrimPrefix(glob, "."), "*") }

func (s shape) isBroad() bool { return len(s) > 0 && isWild(s[len(s)-1]) }

// Notes tells of each allow that opens less than it seems to. None is a mistake.
func (p *Policy) Notes() (notes []Finding) {
	var guarded [stacks]bool
	for _, r := range p.rules {
		guarded[r.stack] = guarded[r.stack] || r.protects
	}
	for _, r := range p.rules {
		if !r.yields || r.action != Allow || r.view != sessionView || !guarded[r.stack] {
			continue
		}
		broad := r.paths == nil || slices.ContainsFunc(r.claims, func(c claim) bool {
			return c.globs.isBroad() && !p.isProtected(path.Join(c.dir, "x"))
		})
		if broad {
			notes = append(notes, Finding{r.file.Name, r.line, r.id, StaysProtected,
				"secrets and files that run later, such as .env and .git/hooks, stay protected in what it allows; to open one, name it in paths"})
		}
	}
	return notes
}

func (p *Policy) isProtected(file string) bool {
	return slices.ContainsFunc(p.paths.lookup(file, Write, false, nil), func(h hit) bool { return !h.not() && p.rules[h.rank()].protects })
}

// isToolsOwn reports whether a rule gives certain programs the secrets in one tool's
// directory, such as ~/.aws or ~/.config/gh.
func (p *Policy) isToolsOwn(r, protection *entry, dir string) bool {
	hidden := func(dir string) bool { return strings.HasPrefix(path.Base(dir), ".") }
	return (r.commands != nil || r.roles != 0) && strings.HasPrefix(protection.id, secretPrefix) &&
		(hidden(dir) || hidden(path.Dir(dir))) && !slices.ContainsFunc(p.commonDirs, func(common string) bool { return Within(common, dir) })
}

// findCommonDirs returns the real paths of the directories that many tools share.
func (p *Policy) findCommonDirs() (dirs []string) {
	for _, variable := range []Variable{Home, ConfigHome, CacheHome, DataHome, StateHome, Workspace} {
		for _, root := range p.env.Dirs[variable] {
			root, _ = p.env.Files.Resolve(root)
			dirs = append(dirs, root)
		}
	}
	return dirs
}

// atAnyDepth reports whether a rule picks paths out of whole trees.
func (r *rule) atAnyDepth() bool {
	return slices.ContainsFunc(r.paths, func(p pattern) bool { return len(p.globs) > 1 && slices.Contains(p.globs[:len(p.globs)-1], "**") })
}
