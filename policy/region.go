package policy

import (
	"cmp"
	"maps"
	"path"
	"slices"
)

// This file decides a read for many paths at once: all those beneath a
// directory, whether or not they exist.

// A region is a path, with the state of the automaton there.
type region struct {
	path          string
	current, deep []*node
	// below holds the marks of the patterns that take in all beneath the path.
	below []mark
}

func (p *Policy) everywhere() region { return region{path: "/"}.reaching([]*node{&p.paths}) }

func (r region) child(name string) region {
	var next []*node
	for _, at := range slices.Concat(r.current, r.deep) {
		next = at.step(name, next)
	}
	r.path = path.Join(r.path, name)
	return r.reaching(next)
}

func (r region) reaching(nodes []*node) region {
	r.current, r.deep, r.below = nodes, slices.Clip(r.deep), slices.Clip(r.below)
	for _, at := range nodes {
		for _, m := range at.below {
			if m.ops.has(Read) {
				r.below = append(r.below, m)
			}
		}
		if at.deep != nil && !slices.Contains(r.deep, at.deep) {
			r.deep = append(r.deep, at.deep)
		}
	}
	return r
}

// sure returns the hits of a path beneath r that no pattern singles out.
func (r region) sure() (hits []hit) {
	for i := range r.below {
		hits = r.below[i].emit(r.path, Read, hits)
	}
	slices.Sort(hits)
	return hits
}

// holes returns the entries of r that lead to where one of its patterns does not reach.
func (r region) holes() (names []string) {
	for _, m := range r.below {
		for _, hole := range m.except {
			if hole != r.path && Within(hole, r.path) {
				names = append(names, shapeOf(hole[len(r.path):])[0])
			}
		}
	}
	return names
}

func (n *node) globbed() (nodes []*node) {
	lists := [][]edge{n.globs}
	lists = slices.AppendSeq(slices.AppendSeq(lists, maps.Values(n.prefixes.edges)), maps.Values(n.suffix.edges))
	for _, e := range slices.Concat(lists...) {
		nodes = append(nodes, e.to)
	}
	return nodes
}

// A survey judges regions for reads of one kind: of files, or of directories.
type survey struct {
	*Policy
	kind kind
	// pathless lists the rules for reads that have no paths.
	pathless []int
	// waivable tells the layers that hold the build profile.
	waivable [LayerProfile + 1]bool
	reach    map[*node][]hit
}

func (p *Policy) survey() *survey {
	s := &survey{Policy: p, reach: map[*node][]hit{}}
	for rank, r := range p.rules {
		if r.ops.has(Read) && !r.indexed() {
			s.pathless = append(s.pathless, rank)
		}
		s.waivable[r.layer] = s.waivable[r.layer] || r.layer.isProfile() && r.id == unlistedRule
	}
	return s
}

// through returns the hits of every pattern for reads that passes through n.
func (s *survey) through(n *node) []hit {
	hits, known := s.reach[n]
	if known || n == nil {
		return hits
	}
	for _, m := range slices.Concat(n.here, n.below) {
		if m.ops.has(Read) {
			hits = append(hits, m.hit)
		}
	}
	for _, to := range slices.AppendSeq(append(n.globbed(), n.deep), maps.Values(n.exact)) {
		hits = append(hits, s.through(to)...)
	}
	slices.Sort(hits)
	s.reach[n] = slices.Compact(hits)
	return s.reach[n]
}

// named returns the entries of r that a pattern for reads spells out.
func (s *survey) named(r region) (names []string) {
	for _, at := range r.current {
		for name, to := range at.exact {
			if s.through(to) != nil {
				names = append(names, name)
			}
		}
	}
	names = append(names, r.holes()...)
	slices.Sort(names)
	return slices.Compact(names)
}

// An outlook is what the rules make of a set of paths.
type outlook struct {
	// closed: each read is refused, whoever makes it and when.
	closed bool
	// refusal may hit a read. If there is none, all are allowed.
	refusal *entry
	// partial and fickle are the first rules outside the profiles that hit only
	// some of the paths, and only some programs or times.
	partial, fickle *entry
}

func (o outlook) open() bool { return o.refusal == nil }

// itself judges r's own path.
func (s *survey) itself(r region) outlook {
	hits := s.paths.lookup(r.path, Read, false, nil)
	return s.judge(r, hits, hits)
}

// uniform reports whether r and all beneath it are plainly open, or closed.
func (s *survey) uniform(r region) (open, closed bool) {
	if r.holes() != nil {
		return false, false
	}
	o := s.among(r, r.current, r.deep)
	return o.open(), o.closed
}

// outlooks judges what lies beneath r, less its named entries: plain, the paths
// that no pattern singles out; deep, also those that one with a `**` in the
// middle does; and wild, all.
func (s *survey) outlooks(r region) (plain, deep, wild outlook) {
	plain, deep = s.among(r), s.among(r, r.deep)
	var globbed []*node
	for _, at := range r.current {
		globbed = append(globbed, at.globbed()...)
	}
	if globbed == nil {
		return plain, deep, deep
	}
	return plain, deep, s.among(r, r.deep, globbed)
}

// among judges paths in r that patterns through the nodes may or may not match.
func (s *survey) among(r region, nodes ...[]*node) outlook {
	sure := r.sure()
	maybe := slices.Clone(sure)
	for _, n := range slices.Concat(nodes...) {
		maybe = append(maybe, s.through(n)...)
	}
	slices.Sort(maybe)
	return s.judge(r, sure, maybe)
}

// judge is Decide for paths that all have the hits in sure, and may have those in maybe.
func (s *survey) judge(at region, sure, maybe []hit) (o outlook) {
	var decided, hoped [stacks]bool
	// broad holds the allows that have decided a stack, unless a protection follows.
	var broad [stacks][]*entry
	for c := (candidates{maybe, s.pathless}); c.more(); {
		rank := c.next()
		r := &s.rules[rank]
		in, out := hitOf(rank, false), hitOf(rank, true)
		conditional := r.conditional()
		switch {
		case decided[r.stack] && broad[r.stack] == nil || !r.kinds.admits(s.kind) || r.indexed() && !has(maybe, in) || has(sure, out):
			continue
		case conditional && r.action == Allow && r.layer.isProfile():
			continue // the tool does without
		case r.secret != 0 && s.waivable[r.layer]:
			continue // what these close is not on the list
		case s.isNested(r), s.builtInSecret(r) && Within(at.path, procDir):
			continue
		}
		all := (!r.indexed() || has(sure, in)) && !has(maybe, out)
		if broad[r.stack] != nil {
			switch allowsAll := r.action == Allow && all && !conditional; {
			case allowsAll && r.layer.isProfile():
				broad[r.stack] = nil
			case allowsAll:
				broad[r.stack] = append(broad[r.stack], r)
			// What Landlock cannot pick out of an open directory stays open.
			case r.protects && r.paths != nil && !r.atAnyDepth() && !s.isNamed(broad[r.stack], r, at.path):
				o.refusal = cmp.Or(o.refusal, r)
			}
			continue
		}
		decided[r.stack] = all && !conditional
		if decided[r.stack] && r.yields && r.action == Allow {
			broad[r.stack] = []*entry{r}
		}
		if r.action == Allow {
			hoped[r.stack] = true
		} else {
			o.closed = o.closed || decided[r.stack] && !hoped[r.stack]
			if o.refusal == nil || s.builtInSecret(o.refusal) {
				o.refusal = r
			}
		}
		if !r.layer.isProfile() && !all && o.partial == nil {
			o.partial = r
		}
		if !r.layer.isProfile() && conditional && o.fickle == nil {
			o.fickle = r
		}
	}
	return o
}

// procDir gains entries all the time, so it is open as a whole. Landlock itself
// keeps the tree from the secrets of processes outside it.
const procDir = "/proc"

// builtInSecret reports whether r is a refusal by which the build profile closes
// particular paths.
func (s *survey) builtInSecret(r *entry) bool {
	return s.waivable[r.layer] && r.action != Allow && r.paths != nil
}
