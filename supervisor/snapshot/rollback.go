package snapshot

import (
	"cmp"
	"errors"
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
	// read holds the snapshots, and the rollbacks that have undone them since.
	read []Info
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
	again := !slices.ContainsFunc(r.Snapshots, func(i Info) bool { return i.Status != RolledBack })
	if err != nil {
		return result, err
	} else if r.Changes == nil && (!r.times || again) && r.resumes == nil && !ordered {
		st.dropStrayLinks(r.read)
		return result, nil
	}
	if err := st.preflight(r.Changes); err != nil {
		return result, err
	}
	info := Info{Meta: o.Meta, Resumes: r.resumes, Paths: o.Paths, Unfinished: r.InUse != nil, Forced: len(r.Conflicts)+len(r.Uncertain) > 0}
	for _, undone := range r.Snapshots {
		info.Undoes, info.Workspace = append(info.Undoes, undone.ID), cmp.Or(info.Workspace, undone.Workspace)
	}
	s, err := st.begin(info)
	if err != nil {
		return result, err
	}
	result.ID = s.ID()
	st.dropStrayLinks(r.read)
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
