package snapshot

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// lateWrites is how long after its last sign of life a command that was killed is taken
// to have gone on writing. Format 1 has no heartbeat.
const (
	lateWrites        = heartbeat + heartbeat/2
	lateWritesFormat1 = 10 * time.Second
)

func byTime(a, b *record) int { return cmp.Compare(a.time, b.time) }

// shared reports whether a program that guard does not know may have written the file too.
func (r *record) shared() bool {
	return (r.kind == opened || r.kind == closed) && slices.Contains(r.names, outsider)
}

// histories returns the records of snapshots, in order.
func (st *Store) histories(infos []Info, mend bool) (records []*record, err error) {
	// A file whose end is not known was open while the rest of its session went on.
	for _, session := range bySession(infos) {
		first, last := len(records), int64(0)
		for _, info := range session {
			history, err := st.history(info, mend)
			if err != nil {
				return nil, err
			}
			if records = append(records, history...); len(history) > 0 && info.Undoes == nil {
				last = max(last, history[len(history)-1].time)
			}
		}
		for _, r := range records[first:] {
			if r.kind == closed && r.until != 0 {
				r.time = max(r.time, last+1)
			}
		}
	}
	slices.SortStableFunc(records, byTime)
	return records, nil
}

// history returns what a snapshot's command did and what it left. mend must be set
// before the disk is changed, since that tells how a killed call ended.
func (st *Store) history(info *Info, mend bool) ([]*record, error) {
	records, err := st.readJournal(info)
	if err != nil || len(records) == 0 {
		return nil, err
	}
	journal, _ := File{FD: unix.AT_FDCWD, Name: st.path(info.ID, journalFile)}.stat()
	until := journal.mtime + int64(lateWrites)
	if info.Format == 1 {
		until = records[len(records)-1].time + int64(lateWritesFormat1)
	}
	if info.Status == Running || info.Status == Interrupted || info.Journal == 0 {
		if records, err = finishCall(info, records, mend && info.Status != Running, &journal); err != nil || len(records) == 0 {
			return nil, err
		}
		records = append(records, unsettledPaths(records)...)
	}
	records = append(records, unclosedFiles(records)...)
	markIdle(records)
	// A session in a container may have known the same user by other numbers.
	dir, _ := File{FD: unix.AT_FDCWD, Name: st.path(info.ID)}.stat()
	for _, r := range records {
		if r.kind == unsettled || r.until != 0 {
			r.until = until
		}
		if r.exists() && r.uid == info.Owner[0] {
			r.uid = dir.uid
		}
		if r.exists() && r.gid == info.Owner[1] {
			r.gid = dir.gid
		}
	}
	return records, nil
}

// torn reports whether the machine went down while a command's snapshot was open, so
// that nothing tells how much of its journal reached the disk. A rollback syncs its own.
func (i *Info) torn() bool {
	var up unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &up)
	return i.Status == Interrupted && i.Undoes == nil && time.Since(i.Start) > time.Duration(up.Nano())
}

// finishCall leaves out the last call of a journal if that was not made. With mend, the
// journal is left with no call in doubt, and lets go of a file that was linked to for it.
func finishCall(info *Info, records []*record, mend bool, journal *state) ([]*record, error) {
	last := *records[len(records)-1]
	if !last.precedes() {
		return records, nil
	}
	start := slices.IndexFunc(records, func(r *record) bool { return r.time == last.time })
	if call := records[start:]; !happened(call) {
		records = records[:start:start]
		for _, r := range call {
			if r.kind == changed {
				records = append(records, r)
			} else if r.has(moved) { // the link has changed its time of change
				r.ctime = 0
				records = append(records, &record{kind: left, time: r.time, state: r.state, dir: r.dir})
			}
		}
	}
	if records = append(records, &record{kind: done, time: last.time, dir: last.dir}); !mend {
		return records, nil
	}
	name := last.dir + "/" + journalFile
	err := unlessAbsent(os.Remove(nextBlob(last.dir, records)))
	if err == nil {
		err = replaceFile(name, append([]byte(journalMagic), frame(records...)...))
	}
	if err == nil {
		err = os.Chtimes(name, time.Time{}, time.Unix(0, journal.mtime))
	}
	if err != nil {
		return nil, fmt.Errorf("mend the journal of snapshot %s: %w", info.ID, err)
	}
	return records, nil
}

// nextBlob returns the path of the first blob that no record has.
func nextBlob(dir string, records []*record) string {
	var blobs int64
	for _, r := range records {
		blobs = max(blobs, r.blob)
	}
	return blobPath(dir, blobs+1)
}

// happened reports whether a journal's last call was made: whether a file that
// it takes from a name is gone from there.
func happened(call []*record) bool {
	i := slices.IndexFunc(call, func(r *record) bool { return r.kind == removed || r.kind == renamed || r.kind == exchanged })
	if i < 0 {
		return true // the records hold either way
	}
	// The call could reach it, so a directory that is closed now was closed later.
	now, err := statPath(call[i].path)
	return err != nil || now.id != call[i].id
}

// unsettledPaths returns a record for each path of which the journal does not say what was left.
func unsettledPaths(records []*record) (ends []*record) {
	last := records[len(records)-1]
	replay(records).each("/", func(path string, t *touched) {
		if t.last == nil {
			ends = append(ends, &record{kind: unsettled, time: last.time, path: path, dir: last.dir})
		}
	})
	return ends
}

// unclosedFiles returns a record for each file that was not seen to close.
func unclosedFiles(records []*record) (ends []*record) {
	open := map[identity]*record{}
	for _, r := range records {
		switch r.kind {
		case opened:
			open[r.id] = r
		case closed:
			delete(open, r.id)
		}
	}
	last := records[len(records)-1]
	for _, r := range open {
		ends = append(ends, &record{kind: closed, time: last.time, state: r.state, names: r.names, dir: r.dir, until: last.time})
	}
	return ends
}

// markIdle marks the records of the opens for writing by which a file showed no change.
func markIdle(records []*record) {
	runs := map[identity][]*record{}
	end := func(run []*record) {
		if n := len(run); n > 2 && run[1].kind == opened && run[n-1].kind == closed {
			for _, r := range run {
				r.idle = true
				run[0].names = append(run[0].names, r.names...)
			}
		}
	}
	for _, r := range records {
		switch run := runs[r.id]; {
		case r.kind == changed && r.blob != 0:
			end(run)
			runs[r.id] = []*record{r}
		case run != nil && !r.precedes() && r.until == 0 && r.stamp() == run[0].stamp():
			runs[r.id] = append(run, r)
		default:
			delete(runs, r.id)
		}
	}
	for _, run := range runs {
		end(run)
	}
}
