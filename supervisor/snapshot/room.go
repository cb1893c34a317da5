package snapshot

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// admit makes room for a file's content. If that matters less than what would have to go, it is
// given up itself. Precondition: no lock is held.
func (s *Snapshot) admit(d demand, r *record) (givenUp bool, err error) {
	st := s.store
	if s.info.Undoes != nil || st.lacks(d).eased <= 0 {
		return false, nil
	}
	err = st.withSurvey(0, false, func(v *survey) {
		own := onlyCopy
		if origins := v.origins[s.info.Session]; origins != nil && r.path != "" {
			own = origins.worth(r, &s.info, &v.classes)
		}
		if own <= draft {
			st.ease(v, d, own)
			givenUp = st.lacks(d).wanted > 0 && d.size >= largeFile || st.refuses(d) != nil
			return
		}
		// Nothing goes for a file that cannot be kept anyway.
		chosen := v.chooseAmply(st.lacks(d).needed, func(it *item) bool { return st.mayGo(it) && (it.worth <= draft || !v.live[it.info.Session]) })
		if st.giveUp(v, chosen); st.refuses(d) == nil {
			st.ease(v, d, draft)
		}
	})
	if err != nil || givenUp {
		return givenUp, err
	}
	return false, st.refuses(d)
}

func (st *Store) lacks(d demand) shortage {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.checkDisk()
	return st.shortage(d)
}

func (st *Store) refuses(d demand) error {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.refusal(d)
}

// withSurvey calls use with the store's lock file held. Unless fresh, the last survey may do, if no
// command has begun or ended since.
func (st *Store) withSurvey(flags int, fresh bool, use func(*survey)) error {
	lock, err := st.lock(flags)
	if err != nil {
		return err
	}
	defer lock.Close()
	v := st.surveyed.Load()
	if v == nil || fresh || time.Now().After(v.until) {
		v = st.survey()
		st.surveyed.Store(v)
		time.AfterFunc(time.Until(v.until), func() { st.surveyed.CompareAndSwap(v, nil) })
	}
	use(v)
	return nil
}

// mayGo is false for what another guard is still writing, and for what --force has promised to keep.
func (st *Store) mayGo(it *item) bool {
	return (it.info.Status != Running || it.info.own) && (!it.info.Forced || !it.info.justUndid())
}

// justUndid reports whether it is a rollback of the last day, which its user may yet want to undo.
func (i *Info) justUndid() bool { return i.Undoes != nil && time.Since(i.Start) < 24*time.Hour }

// ease gives up what the undoing of whole sessions can do without, up to a worth. If that does not
// make the room, only what is large goes, which still helps.
func (st *Store) ease(v *survey, d demand, most worth) {
	may := func(it *item) bool { return it.worth <= most && st.mayGo(it) }
	short := st.lacks(d)
	for _, bytes := range []int64{short.eased, short.wanted, short.needed} {
		if chosen := v.chooseAmply(bytes, may); chosen != nil || bytes <= 0 {
			st.giveUp(v, chosen)
			break
		}
	}
	if st.lacks(d).eased > 0 {
		st.giveUp(v, v.those(func(it *item) bool { return may(it) && it.bytes >= largeFile }))
	}
}

// MakeRoom gives up what it must if the disk is short. A session begins with it, as its log needs room.
func (st *Store) MakeRoom() {
	st.mu.Lock()
	st.checkDisk()
	short := st.space.free < st.space.floor()
	if short {
		st.balance(nil)
	}
	if st.space.free < reserveSize/4 {
		st.SpendReserve()
	}
	st.mu.Unlock()
	if short {
		st.relieve(false, true)
	}
}

// relieve makes the room that no call has asked for. With ease it goes for comfort, and with all, an
// only copy may go.
func (st *Store) relieve(ease, all bool) {
	short := st.lacks(demand{})
	st.mu.Lock()
	used := st.space.used
	st.mu.Unlock()
	if needed := short.needed > 0 && short.needed <= used; !needed && (!ease || short.eased <= 0 || used < largeFile) {
		return
	}
	// Whoever has the lock is rolling back, or making room too.
	_ = st.withSurvey(unix.LOCK_NB, true, func(v *survey) {
		if st.ease(v, demand{}, draft); all {
			st.giveUp(v, st.surplus(v))
		}
	})
}

// surplus chooses the only copies that must go although no file waits for their room.
func (st *Store) surplus(v *survey) []*item {
	needed := st.lacks(demand{}).needed
	st.mu.Lock()
	s, quota := st.space, st.limits.Quota
	st.mu.Unlock()
	overQuota := quota > 0 && s.used > quota
	if !overQuota && s.used <= s.entitled() {
		return nil
	}
	return v.choose(needed, func(it *item) bool {
		return st.mayGo(it) && (!overQuota || !v.live[it.info.Session] && !it.info.justUndid())
	})
}

// giveUp removes items, and tells of them.
func (st *Store) giveUp(v *survey, chosen []*item) {
	if len(chosen) == 0 {
		return
	}
	p := st.drop(v, chosen)
	gone := map[*item]bool{}
	for _, it := range chosen {
		gone[it] = true
	}
	var rest []item
	for i := range v.items {
		if !gone[&v.items[i]] {
			rest = append(rest, v.items[i])
		}
	}
	v.items = rest
	st.report(p)
}

func (st *Store) drop(v *survey, chosen []*item) (p Pruned) {
	freed := map[*Info]int64{}
	whole := map[*Info]bool{}
	for _, it := range chosen {
		if it.blob == 0 {
			whole[it.info] = true
			p.OnlyCopies = append(p.OnlyCopies, v.rest[it.info]...)
		} else if os.Remove(blobPath(st.path(it.info.ID), it.blob)) == nil {
			if freed[it.info] += it.bytes; it.worth > draft {
				p.OnlyCopies = append(p.OnlyCopies, it.path)
			}
		}
	}
	st.mu.Lock()
	for info, bytes := range freed {
		st.amend(info, func(info *Info) { info.Bytes, info.Thinned = max(info.Bytes-bytes, 0), true })
		p.Thinned, p.Bytes = append(p.Thinned, *info), p.Bytes+bytes
	}
	st.space.add(-p.Bytes)
	st.mu.Unlock()
	if len(whole) > 0 {
		_ = st.removeAll(v.all, func(info *Info) bool { return whole[info] }, &p) // what stays shows as a shortage
		v.until = time.Time{}
	}
	return p
}
