package snapshot

import "time"

// A session's store looks at its watched files and at the disk this often.
const (
	busyTick = 25 * time.Millisecond
	idleTick = time.Second
)

// wake has upkeep run soon. It needs mu.
func (st *Store) wake() {
	if st.timer == nil {
		st.timer = time.AfterFunc(busyTick, st.upkeep)
	} else if !st.busy {
		st.timer.Reset(busyTick)
	}
	st.busy = true
}

func (st *Store) upkeep() {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.timer == nil {
		return
	}
	st.sweepWatched()
	st.beat()
	if st.busy = len(st.watcher.files) > 0; st.busy {
		st.timer.Reset(busyTick)
	} else {
		st.timer.Reset(idleTick)
	}
	s := &st.space
	before := s.free
	st.checkDisk()
	st.reserve()
	short := st.shortage(demand{})
	// A writer that runs away would take all that is given up, and fill the disk all the same.
	steady := s.free >= before
	if pressure := s.used - s.free; short.eased <= 0 || pressure < s.eased {
		s.eased = pressure
	} else if !st.relieving && (pressure-s.eased >= largeFile || steady && !s.relieved && short.needed > 0) {
		s.eased, s.relieved, st.relieving = pressure, steady, true
		st.background.Go(func() {
			st.relieve(true, steady)
			st.mu.Lock()
			defer st.mu.Unlock()
			st.relieving = false
		})
	}
}
