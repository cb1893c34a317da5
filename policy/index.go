package policy

import (
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// A node is a state of the automaton that matches a path, one component at a
// time, against every pattern of a policy at once.
type node struct {
	// The edges are filed under the literal text that a name must have, begin
	// with or end with, so that a step costs the same however many there are.
	exact            map[string]*node
	prefixes, suffix affixes
	globs            []edge
	// filter has a bit for each key of exact. Most names stop here.
	filter bits
	// deep follows a `**` that is not a pattern's last component.
	deep *node
	// here marks the patterns that end at this node, below those that end in
	// a `**` after it.
	here, below []mark
}

type edge struct {
	glob string
	to   *node
}

type affixes struct {
	// filter has a bit for the outermost byte of each key.
	filter  bits
	lengths []int
	edges   map[string][]edge
}

type bits [4]uint64

func (b *bits) add(i byte)      { b[i>>6] |= 1 << (i & 63) }
func (b *bits) has(i byte) bool { return b[i>>6]&(1<<(i&63)) != 0 }

func sketch(name string) byte { return name[0]*31 + name[len(name)-1]*7 + byte(len(name)) }

// A hit says that a path is in one list of one rule: twice the rule's rank for
// `paths`, and one more for `paths_not`.
type hit uint32

func hitOf(rank int, not bool) hit {
	if not {
		return hit(2*rank + 1)
	}
	return hit(2 * rank)
}

func (h hit) rank() int { return int(h / 2) }
func (h hit) not() bool { return h%2 == 1 }

// A mark is the end of a pattern.
type mark struct {
	hit hit
	ops set[Op]
	// narrows says that a match takes rights away.
	narrows bool
	// whole says that the pattern is a literal directory and all beneath it.
	whole bool
	// except lists directories that the pattern does not reach into.
	except []string
}

// add enters a pattern: a literal directory, and glob components after it.
func (n *node) add(dir string, globs []string, m mark) {
	for name := range strings.SplitSeq(dir, "/") {
		if name != "" {
			n = n.literal(name)
		}
	}
	for i, glob := range globs {
		switch {
		case glob != "**":
			n = n.glob(glob)
		case i == len(globs)-1:
			m.whole = i == 0
			n.below = append(n.below, m)
			return
		default:
			if n.deep == nil {
				n.deep = &node{}
			}
			n = n.deep
		}
	}
	n.here = append(n.here, m)
}

func (n *node) literal(name string) *node {
	if n.exact == nil {
		n.exact = map[string]*node{}
	}
	if n.exact[name] == nil {
		n.exact[name] = &node{}
		n.filter.add(sketch(name))
	}
	return n.exact[name]
}

func (n *node) glob(glob string) *node {
	first := strings.IndexAny(glob, metacharacters)
	if first < 0 {
		return n.literal(glob)
	}
	prefix, suffix := glob[:first], glob[strings.LastIndexAny(glob, metacharacters+"]")+1:]
	switch {
	case len(suffix) > len(prefix):
		return n.suffix.add(suffix, suffix[len(suffix)-1], glob)
	case prefix != "":
		return n.prefixes.add(prefix, prefix[0], glob)
	}
	return follow(&n.globs, glob)
}

func (a *affixes) add(key string, outermost byte, glob string) *node {
	if a.edges == nil {
		a.edges = map[string][]edge{}
	}
	if !slices.Contains(a.lengths, len(key)) {
		a.lengths = append(a.lengths, len(key))
	}
	a.filter.add(outermost)
	edges := a.edges[key]
	to := follow(&edges, glob)
	a.edges[key] = edges
	return to
}

// follow returns where a glob leads among edges, adding it if need be.
func follow(edges *[]edge, glob string) *node {
	for _, e := range *edges {
		if e.glob == glob {
			return e.to
		}
	}
	to := &node{}
	*edges = append(*edges, edge{glob, to})
	return to
}

// step appends the nodes that a name leads to.
func (n *node) step(name string, next []*node) []*node {
	if n.filter.has(sketch(name)) {
		if to := n.exact[name]; to != nil {
			next = append(next, to)
		}
	}
	if n.prefixes.filter.has(name[0]) {
		for _, length := range n.prefixes.lengths {
			if length <= len(name) {
				next = matching(n.prefixes.edges[name[:length]], name, next)
			}
		}
	}
	if n.suffix.filter.has(name[len(name)-1]) {
		for _, length := range n.suffix.lengths {
			if length <= len(name) {
				next = matching(n.suffix.edges[name[len(name)-length:]], name, next)
			}
		}
	}
	return matching(n.globs, name, next)
}

func matching(edges []edge, name string, next []*node) []*node {
	for _, e := range edges {
		if e.glob == "*" || doublestar.MatchUnvalidated(e.glob, name) {
			next = append(next, e.to)
		}
	}
	return next
}

// lookup appends, in order, the hits of a path for an op. With link set, it
// answers for a symbolic link being put there.
func (n *node) lookup(path string, op Op, link bool, hits []hit) []hit {
	var buffers [3][8]*node
	// A `**` stays in play to the end of the path; other nodes, for one step.
	current, spare, deep := append(buffers[0][:0], n), buffers[1][:0], buffers[2][:0]
	for rest := strings.TrimLeft(path, "/"); len(current)+len(deep) > 0; {
		for _, at := range current {
			for i := range at.below {
				// A link in the place of an allowed directory would carry the
				// allowance to its target in the next session.
				if m := &at.below[i]; !link || rest != "" || m.narrows || !m.whole {
					hits = m.emit(path, op, hits)
				}
			}
			if at.deep != nil && !slices.Contains(deep, at.deep) {
				deep = append(deep, at.deep)
			}
		}
		if rest == "" {
			for _, at := range current {
				for i := range at.here {
					hits = at.here[i].emit(path, op, hits)
				}
				if link {
					hits = append(hits, at.beneath(path, op, nil)...)
				}
			}
			break
		}
		var name string
		if name, rest, _ = strings.Cut(rest, "/"); name == "" {
			continue
		}
		next := spare[:0]
		for _, at := range current {
			next = at.step(name, next)
		}
		for _, at := range deep {
			next = at.step(name, next)
		}
		current, spare = next, current
	}
	slices.Sort(hits)
	return slices.Compact(hits)
}

func (m *mark) emit(path string, op Op, hits []hit) []hit {
	if !m.ops.has(op) {
		return hits
	}
	for _, dir := range m.except {
		if Within(path, dir) {
			return hits
		}
	}
	return append(hits, m.hit)
}

// beneath appends the hits of every narrowing pattern that passes through n.
func (n *node) beneath(path string, op Op, hits []hit) []hit {
	for _, m := range slices.Concat(n.here, n.below) {
		if m.narrows {
			hits = m.emit(path, op, hits)
		}
	}
	for _, to := range n.exact {
		hits = to.beneath(path, op, hits)
	}
	edges := slices.Clone(n.globs)
	for _, filed := range []map[string][]edge{n.prefixes.edges, n.suffix.edges} {
		for _, some := range filed {
			edges = append(edges, some...)
		}
	}
	for _, e := range edges {
		hits = e.to.beneath(path, op, hits)
	}
	if n.deep != nil {
		hits = n.deep.beneath(path, op, hits)
	}
	return hits
}

// Within reports whether a clean path is dir or lies beneath it.
func Within(path, dir string) bool {
	return strings.HasPrefix(path, dir) && (len(path) == len(dir) || path[len(dir)] == '/' || dir == "/")
}
