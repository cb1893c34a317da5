package snapshot

import (
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// lateWrites is how long after its last record a command that was killed is
// taken to have gone on writing.
const lateWrites = 10 * time.Second

// history returns what a snapshot's command did, and then what it left. mend must
// be set before the disk is changed, since that tells how a killed call ended.
func (st *Store) history(info *Info, mend bool) ([]*record, error) {
	records, err := st.account(info, mend)
	// A session in a container may have known the same user by other numbers.
	if dir, _ := (File{FD: unix.AT_FDCWD, Name: st.path(info.ID)}).stat(); dir.exists() {
		for _, r := range records {
			if r.exists() && r.uid == info.Owner[0] {
				r.uid = dir.uid
			}
			if r.exists() && r.gid == info.Owner[1] {
				r.gid = dir.gid
			}
		}
	}
	return records, err
}

func (st *Store) account(info *Info, mend bool) ([]*record, error) {
	if stat, err := os.Stat(st.path(info.ID, journalFile)); err == nil && stat.Size() < info.Journal {
		return nil, fmt.Errorf("snapshot %s cannot be used: the end of its journal is lost, as after a power cut", info.ID)
	}
	records, err := st.readJournal(info.ID)
	if err != nil || len(records) == 0 {
		return nil, err
	}
	isEnd := func(r *record) bool { return r.kind == left || r.kind == unsettled }
	end := slices.IndexFunc(records, isEnd)
	if end < 0 {
		return unfinished(records, mend && info.Status != Running)
	}
	// What was left unsettled may have been told later.
	told := map[string]int{}
	ends := records[end:]
	records = records[:end:end]
	for _, r := range ends {
		if i, again := told[r.path]; again {
			records[i] = r
		} else {
			told[r.path], records = len(records), append(records, r)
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

// unfinished completes the journal of a snapshot that was not closed.
func unfinished(records []*record, mend bool) ([]*record, error) {
	last := records[len(records)-1]
	start := slices.IndexFunc(records, func(r *record) bool { return r.time == last.time })
	if call := records[start:]; last.kind != done && !happened(call) {
		records = append(records[:start:start], slices.DeleteFunc(slices.Clone(call), func(r *record) bool { return r.kind != changed })...)
	}
	var paths touched
	var blobs int64
	latest := map[string]bool{}
	for _, r := range records {
		paths.note(r)
		blobs, latest[r.path] = max(blobs, r.blob), r.time == last.time
	}
	if mend && last.kind != done {
		if err := conclude(last, records, blobs); err != nil {
			return nil, fmt.Errorf("mend the journal in %s: %w", last.dir, err)
		}
	}
	paths.each("/", func(path string, _ *touched) {
		r := &record{kind: unsettled, time: last.time, path: path}
		if !latest[path] {
			r.ctime = last.time + int64(lateWrites)
		}
		records = append(records, r)
	})
	return records, nil
}

// conclude leaves a journal with no call in doubt, and lets go of a file that was
// linked to for a call that was not made.
func conclude(last *record, records []*record, blobs int64) error {
	var data []byte
	for _, r := range append(slices.Clip(records), &record{kind: done, time: last.time}) {
		data = r.appendTo(data)
	}
	if err := unlessAbsent(os.Remove(blobPath(last.dir, blobs+1))); err != nil {
		return err
	}
	return replaceFile(last.dir+"/"+journalFile, data)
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
