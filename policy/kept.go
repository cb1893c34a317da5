package policy

import (
	"cmp"
	"slices"
	"strings"
)

// Kept says where changes are kept for rollback: everywhere but in temp, in
// caches, in the agent's own state and in what only looks like files.
type Kept struct {
	// places has the longest first, so that the first that holds a path decides.
	places []place
}

type place struct {
	dir  string
	kept bool
	// stem: dir also stands for every name that begins with it.
	stem bool
}

// Kept returns where changes are kept. It takes files of its own, since a reload
// may be using the policy's.
func (p *Policy) Kept(files Files) *Kept {
	k := &Kept{}
	project := 0 // how many places are the workspace's
	add := func(kept bool, variable Variable, names ...string) {
		for _, root := range p.roots(variable) {
			for _, name := range names {
				name, stem := strings.CutSuffix(name, "*")
				// No link may turn a part of the workspace into a cache, nor may one that
				// the tree could have made do that to anything.
				dir, hops := files.Resolve(root + name)
				if kept || hops == nil || !p.plantable(hops) && !slices.ContainsFunc(k.places[:project], func(p place) bool { return Within(dir, p.dir) }) {
					k.places = append(k.places, place{dir, kept, stem})
				}
			}
		}
	}
	add(true, Workspace, "")
	add(true, GitDir, "")
	project = len(k.places)
	add(true, Home, "")
	for _, variable := range []Variable{Temp, ToolCaches, RuntimeDir, ClaudeDir} {
		add(false, variable, "")
	}
	add(false, "", "dev", "proc", "sys")
	add(false, Home, "/.claude.json*", "/.claude.lock")
	add(false, CacheHome, "/claude", "/claude-cli-nodejs", "/dconf")
	add(false, StateHome, "/claude")
	add(false, DataHome, "/claude")
	add(false, CargoHome, "/.package-cache*", "/.global-cache*")
	add(false, ConfigHome, "/go/telemetry")
	slices.SortStableFunc(k.places, func(a, b place) int { return cmp.Compare(len(b.dir), len(a.dir)) })
	return k
}

// Holds reports whether a change to a real path is kept.
func (k *Kept) Holds(path string) bool {
	for _, p := range k.places {
		if Within(path, p.dir) || p.stem && strings.HasPrefix(path, p.dir) {
			return p.kept
		}
	}
	return true
}

// Encloses reports whether a directory is on the way to a place that is not kept,
// as ~/.cache is. Making it is part of filling that place.
func (k *Kept) Encloses(dir string) bool {
	return slices.ContainsFunc(k.places, func(p place) bool { return !p.kept && Within(p.dir, dir) })
}
