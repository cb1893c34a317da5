package snapshot

import (
	"errors"
	"fmt"
	"slices"

	"guard/audit"
)

// This file plans a rollback, and finds what stands in its way.

// choose returns the snapshots that ids name, oldest first.
func (st *Store) choose(all []Info, ids []string) (infos []Info, chosen map[string]bool, err error) {
	chosen = map[string]bool{}
	exists := map[string]bool{}
	for i := range all {
		exists[all[i].ID] = true
	}
	for _, id := range ids {
		if !exists[id] {
			info, err := st.find(all, id)
			if id = info.ID; err != nil {
				return nil, nil, err
			}
		}
		chosen[id] = true
	}
	if infos = slices.DeleteFunc(slices.Clone(all), func(i Info) bool { return !chosen[i.ID] }); len(infos) == 0 {
		return nil, nil, errors.New("no snapshot was named; list them with: guard snapshots")
	}
	return infos, chosen, nil
}

func (st *Store) searchOf(all, infos []Info, chosen map[string]bool) search {
	return search{chosen, string(infos[0].Workspace), func() map[identity]identity { return st.formers(all) }}
}

func (st *Store) prepare(ids []string, o *RollbackOptions, mend bool) (r rollback, err error) {
	all, _ := st.List(Filter{}) // find reports one that is named and cannot be read
	var chosen map[string]bool
	if r.Snapshots, chosen, err = st.choose(all, ids); err != nil {
		return r, err
	}
	infos := withRollbacks(all, chosen)
	if undoneWithPruned(all, r.Snapshots, infos) {
		return r, nil
	}
	r.read = infos
	records, err := st.histories(infos, mend)
	if err != nil {
		return r, err
	}
	var d disk
	defer d.close()
	p := newPlan(&d, records, st.searchOf(all, r.Snapshots, chosen))
	if err := p.limit(o.Paths); err != nil {
		return r, err
	}
	p.thinned = map[string]bool{}
	for _, info := range infos {
		p.thinned[st.path(info.ID)] = info.Thinned
		r.note(all, &info, o.Paths)
	}
	p.conclude()
	r.root = p.root.want
	st.findObstacles(&r, p, all, o)
	p.classify(r.Changes, &classifier{}, o.Paths)
	r.Outrun = slices.ContainsFunc(r.Changes, func(c Change) bool { return c.bringsContent() && !c.Merged }) && slices.ContainsFunc(all, func(i Info) bool {
		first := &r.Snapshots[0]
		return !chosen[i.ID] && i.Workspace == first.Workspace && i.Start.After(first.Start) && i.Status != RolledBack && i.Undoes == nil && !i.Checkpoint && st.mayHaveBuilt(&i)
	})
	return r, p.err
}

// undoneWithPruned reports whether snapshots have been rolled back along with earlier ones that are
// gone. Reading back only as far as they go would do those again.
func undoneWithPruned(all, named, withRollbacks []Info) bool {
	pruned := func(id string) bool { return !slices.ContainsFunc(all, func(i Info) bool { return i.ID == id }) }
	return !slices.ContainsFunc(named, func(i Info) bool { return i.Status != RolledBack }) &&
		slices.ContainsFunc(withRollbacks, func(i Info) bool { return len(i.Undoes) > 0 && pruned(i.Undoes[0]) })
}

// mayHaveBuilt reports whether a command wrote a file other than git's.
func (st *Store) mayHaveBuilt(info *Info) bool {
	records, _ := st.readJournal(info)
	return slices.ContainsFunc(records, func(r *record) bool {
		dir, _ := gitDirOf(r.path)
		return r.kind == opened && dir == ""
	})
}

// limit restricts a plan to paths, if there are any. Each must be one that the commands touched.
func (p *plan) limit(paths []audit.Text) error {
	if paths == nil {
		return nil
	}
	known := map[string]bool{}
	for _, names := range p.layout().paths {
		for _, name := range names {
			known[name] = true
		}
	}
	for _, name := range paths {
		if !known[string(name)] && !slices.ContainsFunc(p.records, func(r *record) bool { return within(r.path, []audit.Text{name}) }) {
			return fmt.Errorf("%s is not among what was changed; `guard diff --names` lists that, and a renamed directory as one", name)
		}
		// A SQLite database is not whole without these.
		for _, suffix := range []audit.Text{"-wal", "-shm", "-journal"} {
			if known[string(name+suffix)] {
				paths = append(slices.Clip(paths), name+suffix)
			}
		}
	}
	if !p.restrict(paths) {
		return errors.New("these paths cannot be rolled back alone, since directories around them were renamed; name a directory above them")
	}
	return nil
}

// note adds what a snapshot's status means for the rollback.
func (r *rollback) note(all []Info, info *Info, paths []audit.Text) {
	switch {
	case info.Status == Running && !info.Empty() && paths == nil:
		r.Running = append(r.Running, info.ID)
	case info.torn():
		r.Torn = append(r.Torn, info.ID)
	case info.Status == Interrupted && info.Undoes != nil && slices.Equal(info.Paths, paths) &&
		!slices.ContainsFunc(all, func(i Info) bool { return slices.Contains(i.Resumes, info.ID) }):
		r.resumes = append(r.resumes, info.ID)
	}
	for _, name := range info.Missed {
		if paths == nil || within(string(name), paths) {
			r.Lost = append(r.Lost, name)
		}
	}
}

// findObstacles lists the changes, and what stands in their way.
func (st *Store) findObstacles(r *rollback, p *plan, all []Info, o *RollbackOptions) {
	r.Changes, r.times = p.changes()
	if r.Changes == nil || !slices.ContainsFunc(r.Snapshots, func(i Info) bool { return !i.Checkpoint }) {
		p.conflicts = nil
	} else {
		st.contested(all, r.Snapshots, p)
		st.unexplained(all, p)
	}
	if o.Paths != nil {
		p.conflicts = slices.DeleteFunc(p.conflicts, func(k conflict) bool { return k.slot == nil && k.object == nil && !within(k.path, o.Paths) })
	}
	p.excuseRefreshes()
	if needed := p.neededObjects(r.Changes); len(needed) > 0 {
		p.exclude(needed)
		r.Changes, r.times = p.changes()
	}
	if !o.Overwrite && p.conflicts != nil && p.merge(r.Changes, st.newTexts(all, r.Snapshots, p.disk)) {
		r.Changes, r.times = p.changes()
	}
	var busy map[*object]bool
	if r.InUse, busy = p.inUse(r.Changes); r.InUse != nil {
		p.exclude(busy)
		r.Changes, r.times = p.changes()
	}
	var conflicts, uncertain []string
	for _, k := range p.conflicts {
		switch {
		case busy[k.object]:
		case k.uncertain:
			uncertain = append(uncertain, k.path)
		default:
			conflicts = append(conflicts, k.path)
		}
	}
	r.Conflicts, r.GivenUp, r.Lost = sorted(conflicts), sorted(p.givenUp), append(sorted(p.lost), r.Lost...)
	r.Uncertain = sorted(slices.DeleteFunc(uncertain, func(name string) bool {
		_, changed := slices.BinarySearch(r.Conflicts, audit.Text(name))
		return changed
	}))
}

func sorted(paths []string) (list []audit.Text) {
	for _, path := range paths {
		list = append(list, audit.Text(path))
	}
	slices.Sort(list)
	return slices.Compact(list)
}

// withRollbacks adds to the chosen snapshots the rollbacks that undid nothing
// else. They lead from the one to what is on the disk now.
func withRollbacks(all []Info, chosen map[string]bool) (infos []Info) {
	exists := map[string]bool{}
	for _, info := range slices.Backward(all) {
		for _, id := range info.Resumes {
			chosen[id] = chosen[id] || chosen[info.ID]
		}
		exists[info.ID] = true
	}
	for _, info := range all {
		if slices.ContainsFunc(info.Undoes, func(id string) bool { return chosen[id] }) &&
			!slices.ContainsFunc(info.Undoes, func(id string) bool { return exists[id] && !chosen[id] }) {
			chosen[info.ID] = true
		}
		if chosen[info.ID] {
			infos = append(infos, info)
		}
	}
	return infos
}
