package snapshot

import (
	"slices"
	"time"
)

// A blob that was moved or cloned has not been read, and the caller does not wait for that.

// sumJob is a blob that has no checksum yet.
type sumJob struct {
	snapshot   *Snapshot
	blob, size int64
}

// sumLater needs mu.
func (st *Store) sumLater(s *Snapshot, r *record) {
	if st.unsummed = append(st.unsummed, sumJob{snapshot: s, blob: r.blob, size: r.size}); st.summing == nil {
		st.summing, st.hurry = make(chan struct{}), make(chan struct{})
		go st.sumAll(st.hurry)
	}
}

func (st *Store) sumAll(hurry <-chan struct{}) {
	for {
		select { // for a batch to gather
		case <-hurry:
		case <-time.After(busyTick):
		}
		st.mu.Lock()
		jobs := st.unsummed
		if st.unsummed = nil; jobs == nil {
			close(st.summing)
			st.summing = nil
			st.mu.Unlock()
			return
		}
		st.mu.Unlock()
		// The small ones first, in case the session ends.
		slices.SortStableFunc(jobs, func(a, b sumJob) int { return int(a.size/largeFile - b.size/largeFile) })
		for len(jobs) > 0 {
			jobs = jobs[st.sumSome(jobs):]
		}
	}
}

// sumSome does the first jobs, of one snapshot and no more than one large file, and returns how many.
func (st *Store) sumSome(jobs []sumJob) (n int) {
	s := jobs[0].snapshot
	var records []*record
	for bytes := int64(0); n < len(jobs) && jobs[n].snapshot == s && (n == 0 || bytes+jobs[n].size < 16*largeFile); n++ {
		job := &jobs[n]
		if f, err := openKept(blobPath(s.dir.Path, job.blob)); err == nil {
			r := &record{kind: summed, blob: job.blob, sum: checksum(f, job.size)}
			r.mode, records = 1, append(records, r)
			f.Close()
		}
		bytes += job.size + page
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	if records != nil && st.sessions[s.info.Session] != nil {
		_ = s.write(records...) // without them, only sizes and times are checked
	}
	return n
}

// sumPatience is how long the end of a session waits for checksums.
const sumPatience = 3 * time.Second

func (st *Store) awaitSums() {
	st.mu.Lock()
	summing, hurry := st.summing, st.hurry
	st.hurry = nil
	st.mu.Unlock()
	if summing == nil || hurry == nil {
		return
	}
	close(hurry)
	select {
	case <-summing:
	case <-time.After(sumPatience):
	}
}
