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
	// Within one tick of the clock, only the inode shows that a file was replaced.
	differs := left.ctime != 0 && found.ctime != left.ctime || found.id.born != 0 && found.id.ino != left.id.ino
	return found.is(unix.S_IFREG) && differs && found.links == left.links && !found.closedTo(unix.S_IRUSR)
}

// clockTick is how far the time of a file can lag behind the clock.
const clockTick = 10 * time.Millisecond

// spans reports whether a file's time falls within the snapshot.
func (i *Info) spans(nanos int64) bool {
	t, end := time.Unix(0, nanos), i.End
	if i.Status == Interrupted {
		end = end.Add(lateWritesFormat1)
	}
	return t.After(i.Start.Add(-clockTick)) && (i.Status == Running || !t.After(end))
}

// unexplained adds the doubtful files whose content would be lost, unless their last
// change is a rollback's, or that of a command which is not known to have written them.
func (st *Store) unexplained(all []Info, p *plan) {
	uses := map[string]map[identity]use{}
	for _, d := range p.doubts {
		explains := func(info Info) bool {
			own := st.path(info.ID) == d.left.dir
			if !info.spans(d.found.ctime) {
				return false
			} else if info.Undoes != nil && !own {
				return true
			}
			if uses[info.ID] == nil {
				uses[info.ID] = st.uses(&info)
			}
			u, touched := uses[info.ID][d.found.id]
			return own && u.linked || !own && touched && (!u.wrote || p.search.chosen[info.ID])
		}
		if o := d.object; (o.rewrite || !o.wanted || !o.real()) && !slices.ContainsFunc(all, explains) {
			p.conflicts = append(p.conflicts, conflict{path: d.path, object: o})
		}
	}
}

// use says whether a snapshot's command made or wrote an inode, and whether guard linked to it in vain.
type use struct{ wrote, linked bool }

func (st *Store) uses(info *Info) map[identity]use {
	uses := map[identity]use{}
	records, _ := st.readJournal(info)
	for _, r := range records {
		if u, met := uses[r.id]; r.kind != held {
			u.wrote = u.wrote || r.kind == changed && r.blob != 0 || r.kind == opened || r.kind == left && !met
			uses[r.id] = use{u.wrote, u.linked || r.kind == done}
		}
	}
	return uses
}

// contested adds the files that an overlapping command changed after a snapshot which tells
// only at its end what it left. That includes the other's work, so the disk does not show it.
func (st *Store) contested(all, infos []Info, p *plan) {
	others := map[string]bool{}
	for _, info := range infos {
		for _, id := range info.Overlaps {
			if !p.search.chosen[id] {
				others[id] = true
			}
		}
	}
	isChange := func(r *record) bool { return r.kind < done && !r.is(unix.S_IFDIR) }
	first := map[string]int64{}
	for _, r := range slices.Backward(p.records) {
		if isChange(r) && (r.kind == held || r.format1) {
			first[r.path] = r.time
		}
	}
	for _, info := range all {
		if len(first) == 0 || !others[info.ID] || info.Status == RolledBack || info.Undoes != nil {
			continue
		}
		theirs, _ := st.readJournal(&info)
		for _, r := range theirs {
			if since, ours := first[r.path]; ours && isChange(r) && r.time > since {
				p.conflicts = append(p.conflicts, conflict{path: r.path})
			}
		}
	}
}
