package policy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Kept says where changes are kept for rollback: everywhere but in temp, in
// caches, in the agent's own state and in what only looks like files.
type Kept struct {
	// places has the longest first, so that the first that holds a path decides.
	places []place
}

// Writer is who makes a change. More is kept of a greater one's.
type Writer uint8

// The writers.
const (
	// ByAgent is a known agent's own program, ByOrder anything in a change order, and
	// ByCommand the rest.
	ByAgent Writer = iota
	ByCommand
	ByOrder
	byNobody
)

type place struct {
	dir string
	// from is the least writer whose changes are kept.
	from Writer
	// stem: dir also stands for every name that begins with it.
	stem bool
	// authored matches the paths beneath dir that are kept whoever writes them.
	authored string
}

// Kept returns where changes are kept. It takes files of its own, since a reload
// may be using the policy's.
func (p *Policy) Kept(files Files) *Kept {
	k := &Kept{}
	project := 0 // how many places are the workspace's
	put := func(at place, variable Variable, names ...string) {
		for _, root := range p.roots(variable) {
			for _, name := range names {
				name, at.stem = strings.CutSuffix(name, "*")
				// No link may turn a part of the workspace into a cache, nor may one that
				// the tree could have made do that to anything.
				dir, hops := files.Resolve(root + name)
				if at.from == ByAgent || hops == nil || !p.plantable(hops) && !slices.ContainsFunc(k.places[:project], func(p place) bool { return Within(dir, p.dir) }) {
					at.dir = dir
					k.places = append(k.places, at)
				}
			}
		}
	}
	add := func(from Writer, variable Variable, names ...string) { put(place{from: from}, variable, names...) }
	add(ByAgent, Workspace, "")
	add(ByAgent, GitDir, "")
	project = len(k.places)
	add(ByAgent, Home, "")
	add(byNobody, ToolCaches, "")
	add(byNobody, RuntimeDir, "")
	add(ByOrder, Temp, "")
	add(byNobody, "", "dev", "proc", "sys")
	add(byNobody, CacheHome, "/dconf")
	add(byNobody, CargoHome, "/.package-cache*", "/.global-cache*")
	add(byNobody, ConfigHome, "/go/telemetry")
	for _, own := range claudePlaces {
		put(own.place, own.variable, own.names...)
	}
	slices.SortStableFunc(k.places, func(a, b place) int { return cmp.Compare(len(b.dir), len(a.dir)) })
	return k
}

// Holds reports whether a writer's change to a real path is kept.
func (k *Kept) Holds(path string, by Writer) bool {
	for _, p := range k.places {
		if Within(path, p.dir) || p.stem && strings.HasPrefix(path, p.dir) {
			return by >= p.from || p.authored != "" && doublestar.MatchUnvalidated(p.authored, path[len(p.dir):])
		}
	}
	return true
}

// Encloses reports whether a directory is on the way to a place that is not always
// kept, as ~/.cache is. Making it is part of filling that place.
func (k *Kept) Encloses(dir string) bool {
	return slices.ContainsFunc(k.places, func(p place) bool { return p.from != ByAgent && Within(p.dir, dir) })
}
