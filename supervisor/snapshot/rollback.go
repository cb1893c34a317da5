package snapshot

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"guard/audit"
)

// RollbackOptions says how to roll back.
type RollbackOptions struct {
	// Paths, if any, are the real paths of the only files and directories to undo.
	Paths []audit.Text
	// Overwrite goes ahead over later changes, which the rollback's snapshot keeps.
	Overwrite bool
	// Touch gives the present time to the files whose content comes back.
	Touch bool
	// Meta describes the rollback's snapshot. Its Workspace defaults to that of the others.
	Meta Meta `json:"-"`
	// Progress, if set, is called as the work goes on.
	Progress func(done, total int) `json:"-"`
	// May, if set, is given the very plan that is then carried out. Its error
	// ends the rollback before anything is changed.
	May func(*Preview) error `json:"-"`
}

// Preview says what a rollback of snapshots would do.
func (st *Store) Preview(ids []string, o RollbackOptions) (Preview, error) {
	r, err := st.prepare(ids, &o, false)
	return r.Preview, err
}

// rollback is one that has been planned.
type rollback struct {
	Preview
	root    *object
	resumes []string
	// times: the times of directories differ.
	times bool
}

// Rollback undoes snapshots together. After an error or a kill, the same call goes
// on from where that left off.
func (st *Store) Rollback(ids []string, o RollbackOptions) (Result, error) {
	if lock, err := st.lock(0); err == nil {
		defer lock.Close()
	} else if !errors.Is(err, unix.ENOENT) {
		return Result{}, err
	}
	r, err := st.prepare(ids, &o, true)
	result := Result{Preview: r.Preview}
	if err == nil && !o.Overwrite {
		err = r.Conflict()
	}
	if err == nil && o.May != nil {
		err = o.May(&r.Preview)
	}
	// An order's snapshot must come to count as rolled back, whatever its files.
	ordered := o.Paths == nil && slices.ContainsFunc(r.Snapshots, func(i Info) bool { return i.Undo != nil && i.Status != RolledBack })
	if err != nil || r.Changes == nil && !r.times && r.resumes == nil && !ordered {
		return result, err
	}
	if err := st.preflight(r.Changes); err != nil {
		return result, err
	}
	info := Info{Meta: o.Meta, Resumes: r.resumes, Paths: o.Paths, Partial: o.Paths != nil || r.InUse != nil}
	for _, undone := range r.Snapshots {
		info.Undoes, info.Workspace = append(info.Undoes, undone.ID), cmp.Or(info.Workspace, undone.Workspace)
	}
	s, err := st.begin(info)
	if err != nil {
		return result, err
	}
	result.ID = s.ID()
	for _, c := range r.Changes {
		if o.Touch && c.bringsContent() {
			c.before.meta = new(*c.before.meta)
			c.before.meta.mtime = s.info.Start.UnixNano()
		}
	}
	restorer := restorer{snapshot: s, pins: map[*object]int{}, returned: map[string]int64{}, advance: r.counter(o.Progress)}
	err = restorer.run(r.root)
	result.Incomplete = restorer.incomplete
	st.mu.Lock()
	for dir, bytes := range restorer.returned {
		st.amend(&Info{ID: filepath.Base(dir)}, func(info *Info) { info.Bytes = max(info.Bytes-bytes, 0) })
		st.space.add(-bytes)
	}
	st.mu.Unlock()
	if err != nil {
		return result, errors.Join(err, s.closeAs(Interrupted), errors.New("the rollback is not complete; run it again once that is mended"))
	}
	return result, s.Close()
}

func (r *rollback) counter(progress func(done, total int)) func(int) {
	done, total := 0, len(r.Changes)
	for _, c := range r.Changes {
		if c.bringsContent() {
			total += int(c.before.blob.size / stepBytes)
		}
	}
	return func(steps int) {
		if done += steps; progress != nil && steps > 0 {
			progress(min(done, total), total)
		}
	}
}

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
		return !chosen[i.ID] && i.Workspace == first.Workspace && i.Start.After(first.Start) && i.Status != RolledBack && i.Undoes == nil && !i.Checkpoint && !i.Empty()
	})
	return r, p.err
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
			return fmt.Errorf("%s is not among what was changed; `guard diff --names` lists that", name)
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
		if busy[k.object] {
			continue
		} else if k.uncertain {
			uncertain = append(uncertain, k.path)
		} else {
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
