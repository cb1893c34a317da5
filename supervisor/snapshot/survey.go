package snapshot

import (
	"cmp"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// item is something that can be given up: a blob or, with no number, a whole snapshot.
type item struct {
	info  *Info
	blob  int64
	path  string
	worth worth
	// bytes is what it frees once all before it have gone. shared: that depends on those.
	bytes  int64
	shared bool
}

// survey is what the store holds, in the order in which it is given up.
type survey struct {
	all   []Info
	items []item
	// rest gives the paths of the only copies that go with each snapshot.
	rest map[*Info][]string
	// origins holds those of the live sessions.
	origins map[string]*origins
	classes classifier
	live    map[string]bool
	// until is when it is too old.
	until time.Time
}

// survey reads every journal, and sets the figures of the snapshots and the ledger right.
// Precondition: the store's lock file is held, and mu is not.
func (st *Store) survey() *survey {
	began := time.Now()
	all, _ := st.current() // what cannot be read is left alone
	v := &survey{all: all, rest: map[*Info][]string{}, origins: map[string]*origins{}, live: st.liveSessions(all)}
	var kept []*record
	for session, infos := range bySession(all) {
		origins, owner := newOrigins(), map[string]*Info{}
		var records []*record
		for _, info := range infos {
			if info.Status == Interrupted {
				st.dropStaged(info.ID)
			}
			history, _ := st.history(info, false)
			records, owner[st.path(info.ID)] = append(records, history...), info
		}
		slices.SortStableFunc(records, byTime)
		for _, r := range records {
			info := owner[r.dir]
			if r.blob != 0 {
				it := item{info: info, blob: r.blob, path: r.path, worth: origins.worth(r, info, &v.classes), bytes: r.cost}
				v.items, kept = append(v.items, it), append(kept, r)
			}
			if info.Undoes == nil {
				origins.note(r)
			}
		}
		if v.live[session] {
			v.origins[session] = origins
		}
	}
	v.measure(kept)
	st.correct(all, v.items)
	v.addSnapshots(all)
	v.until = time.Now().Add(time.Second + 10*time.Since(began))
	return v
}

// bySession groups snapshots. One with no session is a group of its own.
func bySession(all []Info) map[string][]*Info {
	groups := map[string][]*Info{}
	for i := range all {
		key := cmp.Or(all[i].Session, all[i].ID)
		groups[key] = append(groups[key], &all[i])
	}
	return groups
}

// measure orders the blobs, and counts each block with the last to go of those that share it.
// The blocks that a file itself still has are not the store's.
func (v *survey) measure(kept []*record) {
	order := make([]int, len(kept))
	for i := range order {
		order[i] = i
	}
	small := func(i int) int64 { return min(largeFile/max(kept[i].size, 1), 1) }
	slices.SortFunc(order, func(a, b int) int {
		return cmp.Or(cmp.Compare(v.items[a].worth, v.items[b].worth), cmp.Compare(small(a), small(b)), byTime(kept[a], kept[b]))
	})
	links, clones := map[identity]bool{}, map[identity]*blocks{}
	var items []item
	for _, i := range slices.Backward(order) {
		it, r := v.items[i], kept[i]
		if r.size >= largeFile || it.info.Thinned {
			blob := File{FD: unix.AT_FDCWD, Name: blobPath(r.dir, r.blob)}
			s, _ := blob.stat()
			if !s.exists() {
				continue
			}
			if it.bytes, it.shared = s.room, s.links > 1; links[s.id] {
				it.bytes = 0
			}
			if links[s.id] = true; r.size >= largeFile && (r.has(cloned) || clones[r.id] != nil) {
				if clones[r.id] == nil {
					clones[r.id] = &blocks{}
					if now, _ := statPath(r.path); now.id == r.id {
						clones[r.id].add(File{FD: unix.AT_FDCWD, Name: r.path})
					}
				}
				if fresh, ok := clones[r.id].add(blob); ok {
					it.bytes, it.shared = fresh, true
				}
			}
		}
		items = append(items, it)
	}
	slices.Reverse(items)
	v.items = items
}

// correct gives the snapshots and the ledger the sizes that were measured.
func (st *Store) correct(all []Info, items []item) {
	bytes := map[*Info]int64{}
	for _, it := range items {
		bytes[it.info] += it.bytes
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	for i := range all {
		info := &all[i]
		if excess := info.Bytes - bytes[info] - info.ownBytes(); excess >= page || excess <= -page {
			st.amend(info, func(info *Info) { info.Bytes -= excess })
		}
	}
	st.balance(new(ledgerOf(all)))
}

// addSnapshots puts whole snapshots last, oldest first. A small only copy goes with its snapshot.
func (v *survey) addSnapshots(all []Info) {
	rest := map[*Info]int64{}
	v.items = slices.DeleteFunc(v.items, func(it item) bool {
		small := it.worth > draft && it.bytes < largeFile && !it.shared
		if small {
			rest[it.info] += it.bytes
			v.rest[it.info] = append(v.rest[it.info], it.path)
		}
		return small
	})
	for i := range all {
		if info := &all[i]; info.Status != Running && !v.live[info.Session] {
			v.items = append(v.items, item{info: info, worth: onlyCopy, bytes: rest[info] + info.ownBytes(), shared: true})
		}
	}
}

func (v *survey) those(chosen func(*item) bool) (items []*item) {
	for i := range v.items {
		if chosen(&v.items[i]) {
			items = append(items, &v.items[i])
		}
	}
	return items
}

// chooseAmply frees a little more if it can, or the next file would need a survey again.
func (v *survey) chooseAmply(bytes int64, may func(*item) bool) []*item {
	if ample := v.choose(bytes+ledgerOf(v.all).Bytes/256, may); bytes > 0 && ample != nil {
		return ample
	}
	return v.choose(bytes, may)
}

// choose returns the first items that may go and that free so many bytes, or nil if they do not.
// It spares those that the rest makes up for.
func (v *survey) choose(bytes int64, may func(*item) bool) (chosen []*item) {
	for i := 0; i < len(v.items) && bytes > 0; i++ {
		if it := &v.items[i]; may(it) {
			chosen, bytes = append(chosen, it), bytes-it.bytes
		}
	}
	if bytes > 0 || chosen == nil {
		return nil
	} else if chosen[len(chosen)-1].blob == 0 { // it would take any that is spared with it
		return chosen
	}
	for i, it := range slices.Backward(chosen) {
		if !it.shared && bytes+it.bytes <= 0 {
			chosen[i], bytes = nil, bytes+it.bytes
		}
	}
	return slices.DeleteFunc(chosen, func(it *item) bool { return it == nil })
}
