package snapshot

import (
	"cmp"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"guard/audit"
)

// Action says what a command did to a file. A rollback does the opposite.
type Action string

// The actions.
const (
	Added    Action = "added"
	Deleted  Action = "deleted"
	Modified Action = "modified"
	Renamed  Action = "renamed"
	Kept     Action = "output" // only in a diff: the output of a state command
)

// Change is what a command did to one file.
type Change struct {
	Action Action `json:"action"`
	// Path is where the file is, or was until it was deleted.
	Path audit.Text `json:"path"`
	// From is where it was before, if it or a directory above it was renamed.
	From audit.Text `json:"from,omitempty"`
	Dir  bool       `json:"directory,omitempty"`
	// Merged: a rollback takes back only the command's lines, and keeps those changed since.
	Merged bool `json:"merged,omitempty"`
	// Folded: a list shows it only among the others of its Class. Group is the directory that they fill.
	Folded bool       `json:"folded,omitempty"`
	Class  Class      `json:"class,omitempty"`
	Group  audit.Text `json:"group,omitempty"`

	before, after *object
}

// bringsContent reports whether undoing it writes a file's earlier content.
func (c Change) bringsContent() bool {
	o := c.before
	return o != nil && o.blob != nil && (o.rewrite || !o.real())
}

// altered reports whether an object that exists is not as it should become.
func (o *object) altered() bool {
	return o.rewrite || o.meta != nil && (!o.now.like(&o.meta.state) || !slices.Equal(o.now.attributes, o.meta.attributes))
}

// spareName returns a name of the object's that it should lose, and that is not taken.
func (o *object) spareName(taken map[*slot]bool) *slot {
	for _, s := range o.names {
		if !s.stays() && !taken[s] {
			return s
		}
	}
	return nil
}

// changes lists how the tree differs from what it should become, and reports
// whether the times of directories do.
func (p *plan) changes() (changes []Change, times bool) {
	taken := map[*slot]bool{}
	var surplus []*slot
	add := func(action Action, now, was string, before, after *object) {
		c := Change{Action: action, Path: audit.Text(now), Dir: cmp.Or(before, after).isDir(), before: before, after: after}
		if c.Merged = before != nil && before.merged; was != now {
			c.From = audit.Text(was)
		}
		changes = append(changes, c)
	}
	var visit func(s *slot, was string)
	visit = func(s *slot, was string) {
		o := s.want
		if s.has != nil && s.has != o {
			surplus = append(surplus, s)
		}
		switch {
		case o == nil:
			return
		case s.has == o:
			if o.altered() {
				add(Modified, s.path(), was, o, o)
			}
		case o.spareName(taken) != nil:
			from := o.spareName(taken)
			taken[from] = true
			add(Renamed, from.path(), was, o, o)
		case s.has != nil && !s.has.wanted && s.has.then.kind() == o.then.kind() && !o.isDir():
			taken[s] = true
			add(Modified, s.path(), was, o, s.has)
		default:
			add(Deleted, was, was, o, nil)
		}
		times = times || o.isDir() && o.meta != nil && o.now.mtime != o.meta.mtime && !o.now.foreign()
		for name, child := range o.slots {
			visit(child, path.Join(was, name))
		}
	}
	visit(p.root, "/")
	for len(surplus) > 0 {
		s := surplus[len(surplus)-1]
		if surplus = surplus[:len(surplus)-1]; taken[s] || s.has == nil {
			continue
		}
		add(Added, s.path(), s.path(), nil, s.has)
		if s.has.now.is(unix.S_IFDIR) {
			for _, child := range s.has.slots {
				surplus = append(surplus, child)
			}
		}
	}
	slices.SortFunc(changes, func(a, b Change) int { return cmp.Or(cmp.Compare(a.Path, b.Path), -cmp.Compare(a.Action, b.Action)) })
	return changes, times
}

// classify gives changes their classes, and puts the user's files first. What is named is not folded.
func (p *plan) classify(changes []Change, classes *classifier, named []audit.Text) {
	chores := map[string]bool{}
	for _, r := range p.records {
		if all, met := chores[r.path]; r.precedes() && !r.has(timesOnly) {
			chores[r.path] = (all || !met) && r.has(housekeeping)
		}
	}
	for i := range changes {
		c := &changes[i]
		class, group := classes.of(p.search.workspace, string(c.Path), c.Dir)
		if c.From != "" {
			// A user's file that was moved among the build's is still the user's.
			if was, wasIn := classes.of(p.search.workspace, string(c.From), c.Dir); classOrder[was] < classOrder[class] {
				class, group = was, wasIn
			}
		}
		if c.Class, c.Group = class, audit.Text(group); chores[string(c.Path)] {
			c.Class, c.Group = Housekeeping, ""
		}
		group = string(cmp.Or(c.Group, c.Path))
		c.Folded = (c.Group != "" || c.Class == Build || c.Class == Housekeeping) &&
			!slices.ContainsFunc(named, func(name audit.Text) bool { return within(string(name), []audit.Text{audit.Text(group)}) })
	}
	slices.SortStableFunc(changes, func(a, b Change) int { return cmp.Compare(classOrder[a.Class], classOrder[b.Class]) })
}
