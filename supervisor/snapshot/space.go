package snapshot

import (
	"encoding/binary"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// space is what the store takes, and what its disk has.
type space struct {
	// used is the ledger's figure and added, which this process has yet to enter there.
	used, added int64
	free, total int64
	checked     time.Time
	// eased is used less free when room was last sought that nothing had asked for, and
	// relieved says that an only copy could have gone then.
	eased    int64
	relieved bool
}

func (s *space) add(bytes int64) { s.used, s.added = s.used+bytes, s.added+bytes }

// maxFloor is enough for the log, the questions and the rest of the machine.
const maxFloor = 1 << 30

// floor is how much of the disk the store leaves free.
func (s *space) floor() int64 { return min(s.total/10, maxFloor) }

// entitled is how much the store keeps of only copies, whoever else fills the disk. Giving up
// less would do little for the disk, and a runaway log would take it at once.
func (s *space) entitled() int64 { return min(s.total/4, 4*maxFloor) }

// checkDisk needs mu.
func (st *Store) checkDisk() {
	var fs unix.Statfs_t
	s := &st.space
	if s.checked = time.Now(); unix.Statfs(st.dir, &fs) != nil || fs.Blocks == 0 {
		s.free, s.total = 1<<60, 1<<60
		return
	}
	s.free, s.total = int64(fs.Bavail)*fs.Frsize, int64(fs.Blocks)*fs.Frsize
}

// demand is what keeping a file takes: cost of the quota, and copy of the free space.
// The command may go on to write size bytes.
type demand struct{ cost, copy, size int64 }

// shortage says how many bytes must go, for each of three aims.
type shortage struct {
	// needed keeps the quota and the floor. Anything may go for that.
	needed int64
	// wanted also lets the command write its file anew.
	wanted int64
	// eased also leaves as much free as the store takes, for what nobody can foresee.
	eased int64
}

func (st *Store) shortage(d demand) (short shortage) {
	s := &st.space
	free := s.free - d.copy
	half := (s.used + d.cost - free) / 2
	if half > 0 { // or else it is not the store that fills the disk
		short.needed = s.floor() - free
	}
	if st.limits.Quota > 0 {
		short.needed = max(short.needed, s.used+d.cost-st.limits.Quota)
	}
	short.wanted = max(short.needed, s.floor()+d.size-free)
	short.eased = max(short.wanted, half)
	return short
}

// refusal returns why a file cannot be kept as things are, if it cannot. A small copy
// makes no difference to a disk that is short of its floor.
func (st *Store) refusal(d demand) error {
	s, quota := &st.space, st.limits.Quota
	switch {
	case d.cost > 0 && quota > 0 && s.used+d.cost > quota:
		return fmt.Errorf("%s more would pass the quota of %s (snapshots.quota in config.yaml)", size(d.cost), size(quota))
	case d.copy > s.free/16 && st.shortage(d).needed > 0:
		return fmt.Errorf("a copy of %s would leave too little of the %s that are free on the disk of %s", size(d.copy), size(s.free), st.dir)
	}
	return nil
}

// remeasure is the share of the quota after which a session looks what the others have added.
const remeasure = 64

// share enters what this process has added, once that is enough to matter. It needs mu.
func (st *Store) share() {
	if st.limits.Quota > 0 && st.space.added > st.limits.Quota/remeasure {
		st.balance(nil)
	}
}

// fits reports whether a file can be kept with nothing to be done first. A rollback has made its room ahead.
func (c *change) fits(d demand) bool {
	st := c.store
	if c.info.Undoes != nil {
		return true
	}
	if d.size >= largeFile || c.copied > 0 && time.Since(st.space.checked) > time.Millisecond {
		st.checkDisk()
	}
	return st.refusal(d) == nil && (d.size < largeFile || st.shortage(d).eased <= 0)
}

// ledger is the size of the whole store, so that no session has to read every snapshot.
// One that is lost, or that a killed guard left too low, is set right by the next survey.
type ledger struct{ Format, Bytes, Snapshots, Surveyed int64 }

// balance enters what this process has added or, if given, a survey's figures. It needs mu.
func (st *Store) balance(surveyed *ledger) (l ledger) {
	f, err := lockFile(st.path("usage"), unix.LOCK_EX)
	if err != nil {
		return l
	}
	defer f.Close()
	if surveyed != nil {
		l = *surveyed
	} else {
		if binary.Read(f, binary.LittleEndian, &l) != nil || l.Format != 1 {
			all, _ := st.infos(st.openInfos())
			l = ledgerOf(all)
			l.Surveyed = 0
		} else {
			l.Bytes, l.Snapshots = max(l.Bytes+st.space.added, 0), l.Snapshots+st.begun
		}
	}
	data, _ := binary.Append(nil, binary.LittleEndian, l)
	_, _ = f.WriteAt(data, 0)
	st.space.used, st.space.added, st.begun = l.Bytes, 0, 0
	return l
}

func ledgerOf(all []Info) ledger {
	l := ledger{Format: 1, Snapshots: int64(len(all)), Surveyed: time.Now().Unix()}
	for i := range all {
		l.Bytes += all[i].Bytes
	}
	return l
}
