package snapshot

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"guard/audit"
)

// Preview is what a rollback would do.
type Preview struct {
	// Snapshots are those that were named, oldest first.
	Snapshots []Info `json:"snapshots"`
	// Changes are what it takes back.
	Changes []Change `json:"changes"`
	// Conflicts are the paths that have been changed since, and Running the
	// snapshots whose commands have not ended. Either needs Overwrite.
	Conflicts []audit.Text `json:"conflicts,omitempty"`
	Running   []string     `json:"running,omitempty"`
	// Torn are those that were open when the machine went down. They need it too.
	Torn []string `json:"torn,omitempty"`
	// Lost are the paths that cannot be restored: they were not kept, what was kept is
	// damaged, or the command left their content alone and something else has destroyed it.
	Lost []audit.Text `json:"lost,omitempty"`
	// Outrun says that later commands stay, and may have built on the content that goes.
	Outrun bool `json:"later_commands,omitempty"`
}

// Result is what a rollback did.
type Result struct {
	// ID names the rollback's own snapshot. It is empty if there was nothing to do.
	ID string `json:"id,omitempty"`
	Preview
}

// Records returns the log's records of a rollback that ended with err: its own
// snapshot, and each one that it undid.
func (r *Result) Records(err error) []audit.Record {
	records := []audit.Record{{Event: audit.Snapshot, SnapshotID: r.ID, Subject: "the state before a rollback"}}
	for _, info := range r.Snapshots {
		record := audit.Record{Event: audit.Rollback, SnapshotID: info.ID, Subject: string(info.Command), Target: r.ID}
		if err != nil {
			record.Reason = err.Error()
		} else if r.Conflicts != nil {
			record.Reason = fmt.Sprintf("overwrote later changes to %d paths", len(r.Conflicts))
		}
		records = append(records, record)
	}
	return records
}

// RollbackOptions says how to roll back.
type RollbackOptions struct {
	// Overwrite goes ahead over later changes, which the rollback's snapshot keeps.
	Overwrite bool
	// Touch gives the present time to the files whose content comes back.
	Touch bool
	// Meta describes the rollback's snapshot. Its Workspace defaults to that of the others.
	Meta Meta
	// Progress, if set, is called as the work goes on.
	Progress func(done, total int) `json:"-"`
	// May, if set, is given the very plan that is then carried out. Its error
	// ends the rollback before anything is changed.
	May func(*Preview) error `json:"-"`
}

// ConflictError says that a rollback would overwrite later changes. It did nothing.
type ConflictError struct {
	Paths         []audit.Text
	Running, Torn []string
}

func (e *ConflictError) Error() string {
	if e.Torn != nil {
		return fmt.Sprintf("the machine went down during snapshot %s, which may lack its last changes; --force undoes those that it has", strings.Join(e.Torn, ", "))
	} else if len(e.Paths) == 0 {
		return fmt.Sprintf("the command of snapshot %s is still running; end it, or add --force", strings.Join(e.Running, ", "))
	}
	what := string(e.Paths[0]) + " has"
	if len(e.Paths) > 1 {
		what = fmt.Sprintf("%s and %d more have", e.Paths[0], len(e.Paths)-1)
	}
	return what + " changed since, so nothing was rolled back; --force overwrites later changes, and keeps them in a snapshot"
}

// Conflict returns the error with which a rollback without Overwrite would end.
func (p *Preview) Conflict() error {
	if p.Conflicts == nil && p.Running == nil && p.Torn == nil {
		return nil
	}
	return &ConflictError{p.Conflicts, p.Running, p.Torn}
}

// Paths returns every real path that is written or removed. What lies beneath a
// renamed directory moves with it, and is not listed.
func (p *Preview) Paths() (paths []string) {
	for _, c := range p.Changes {
		if paths = append(paths, string(c.Path)); c.From != "" {
			paths = append(paths, string(c.From))
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// Preview says what a rollback of snapshots would do.
func (st *Store) Preview(ids ...string) (Preview, error) {
	r, err := st.prepare(ids, false)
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
	r, err := st.prepare(ids, true)
	result := Result{Preview: r.Preview}
	if err == nil && !o.Overwrite {
		err = r.Conflict()
	}
	if err == nil && o.May != nil {
		err = o.May(&r.Preview)
	}
	// An order's snapshot must come to count as rolled back, whatever its files.
	ordered := slices.ContainsFunc(r.Snapshots, func(i Info) bool { return i.Undo != nil && i.Status != RolledBack })
	if err != nil || r.Changes == nil && !r.times && r.resumes == nil && !ordered {
		return result, err
	}
	info := Info{Meta: o.Meta, Resumes: r.resumes}
	for _, undone := range r.Snapshots {
		info.Undoes, info.Workspace = append(info.Undoes, undone.ID), cmp.Or(info.Workspace, undone.Workspace)
	}
	s, err := st.begin(info)
	if err != nil {
		return result, err
	}
	result.ID, s.formers = s.ID(), map[identity]identity{}
	for _, c := range r.Changes {
		if o.Touch && c.bringsContent() {
			c.before.meta = new(*c.before.meta)
			c.before.meta.mtime = s.info.Start.UnixNano()
		}
	}
	restorer := restorer{snapshot: s, pins: map[*object]int{}, advance: r.counter(o.Progress)}
	if err := restorer.run(r.root); err != nil {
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

func (st *Store) prepare(ids []string, mend bool) (r rollback, err error) {
	all, _ := st.List(Filter{}) // find reports one that is named and cannot be read
	chosen := map[string]bool{}
	for _, id := range ids {
		info, err := st.find(all, id)
		if err != nil {
			return r, err
		}
		chosen[info.ID] = true
	}
	if r.Snapshots = slices.DeleteFunc(slices.Clone(all), func(i Info) bool { return !chosen[i.ID] }); len(r.Snapshots) == 0 {
		return r, errors.New("no snapshot was named; list them with: guard snapshots")
	}
	var records []*record
	for _, info := range withRollbacks(all, chosen) {
		history, err := st.history(&info, mend)
		if err != nil {
			return r, err
		}
		if records = append(records, history...); info.Status == Running && !info.Empty() {
			r.Running = append(r.Running, info.ID)
		} else if info.torn() {
			r.Torn = append(r.Torn, info.ID)
		} else if info.Status == Interrupted && info.Undoes != nil && !slices.ContainsFunc(all, func(i Info) bool { return slices.Contains(i.Resumes, info.ID) }) {
			r.resumes = append(r.resumes, info.ID)
		}
	}
	slices.SortStableFunc(records, func(a, b *record) int { return cmp.Compare(a.time, b.time) })
	var d disk
	defer d.close()
	p := newPlan(&d, records, search{string(r.Snapshots[0].Workspace), func() map[identity]identity { return st.formers(all) }})
	r.root, r.Lost = p.root.want, texts(p.lost)
	for _, info := range r.Snapshots {
		r.Lost = append(r.Lost, info.Missed...)
	}
	if r.Changes, r.times = p.changes(); r.Changes != nil && slices.ContainsFunc(r.Snapshots, func(i Info) bool { return !i.Checkpoint }) {
		st.contested(all, r.Snapshots, chosen, records, p.conflicts)
		st.unexplained(all, chosen, p)
		r.Conflicts = texts(slices.Collect(maps.Keys(p.conflicts)))
	}
	r.Outrun = slices.ContainsFunc(r.Changes, Change.bringsContent) && slices.ContainsFunc(all, func(i Info) bool {
		first := &r.Snapshots[0]
		return !chosen[i.ID] && i.Workspace == first.Workspace && i.Start.After(first.Start) && i.Status != RolledBack && i.Undoes == nil && !i.Checkpoint && !i.Empty()
	})
	return r, p.err
}

func texts(paths []string) (list []audit.Text) {
	for _, path := range paths {
		list = append(list, audit.Text(path))
	}
	slices.Sort(list)
	return list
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
