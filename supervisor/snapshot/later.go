package snapshot

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// This file finds the later changes that a file's size, time, mode and owner do not show.

// doubt is a file that is like what a snapshot left, but for its time of change.
type doubt struct {
	path   string
	object *object
	left   *record
	found  state
}

// doubts reports whether a file may have been written, and then given its time back.
// A new or lost link changes that time too, and so does guard's look into a closed file.
func doubts(found, left *state) bool {
	return found.is(unix.S_IFREG) && found.ctime != left.ctime && found.links == left.links && !found.closedTo(unix.S_IRUSR)
}

// clockTick is how far the time of a file can lag behind the clock.
const clockTick = 10 * time.Millisecond

// spans reports whether a file's time falls within the snapshot.
func (i *Info) spans(nanos int64) bool {
	t, end := time.Unix(0, nanos), i.End
	if i.Status == Interrupted {
		end = end.Add(lateWrites)
	}
	return t.After(i.Start.Add(-clockTick)) && (i.Status == Running || !t.After(end))
}

// unexplained adds the doubtful files whose content would be lost, unless their last
// change is a rollback's, or that of a command which is not known to have written them.
func (st *Store) unexplained(all []Info, chosen map[string]bool, p *plan) {
	writes := map[string]map[identity]bool{}
	for _, d := range p.doubts {
		explains := func(info Info) bool {
			if !info.spans(d.found.ctime) || st.path(info.ID) == d.left.dir {
				return false
			} else if info.Undoes != nil {
				return true
			}
			if writes[info.ID] == nil {
				writes[info.ID] = st.writes(info.ID)
			}
			wrote, touched := writes[info.ID][d.found.id]
			return touched && (!wrote || chosen[info.ID])
		}
		if o := d.object; (o.rewrite || !o.wanted || !o.real()) && !slices.ContainsFunc(all, explains) {
			p.conflicts[d.path] = true
		}
	}
}

// writes returns the inodes that a snapshot touched, and whether it made or wrote each.
func (st *Store) writes(id string) map[identity]bool {
	wrote := map[identity]bool{}
	records, _ := st.readJournal(id)
	for _, r := range records {
		if _, met := wrote[r.id]; r.kind != held {
			wrote[r.id] = wrote[r.id] || r.kind == changed && r.blob != 0 || r.kind == left && !met
		}
	}
	return wrote
}

// contested adds the files that an overlapping command changed after these had.
// What they left then includes its work, so the disk does not show the conflict.
func (st *Store) contested(all, infos []Info, chosen map[string]bool, records []*record, conflicts map[string]bool) {
	others := map[string]bool{}
	for _, info := range infos {
		for _, id := range info.Overlaps {
			if !chosen[id] {
				others[id] = true
			}
		}
	}
	if len(others) == 0 {
		return
	}
	isChange := func(r *record) bool { return r.kind < done && !r.is(unix.S_IFDIR) }
	first := map[string]int64{}
	for _, r := range slices.Backward(records) {
		if isChange(r) {
			first[r.path] = r.time
		}
	}
	for _, info := range all {
		if !others[info.ID] || info.Status == RolledBack || info.Undoes != nil {
			continue
		}
		theirs, _ := st.readJournal(info.ID)
		for _, r := range theirs {
			if since, ours := first[r.path]; ours && isChange(r) && r.time > since {
				conflicts[r.path] = true
			}
		}
	}
}
