package snapshot

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"guard/audit"
)

// PruneOptions says what goes besides what is over the limits.
type PruneOptions struct {
	// All removes every snapshot, and Before those that began before then.
	All    bool
	Before time.Time
	// DryRun removes nothing.
	DryRun bool
}

// Pruned is what was removed.
type Pruned []Info

// Bytes returns the room that they took.
func (p Pruned) Bytes() (sum int64) {
	for i := range p {
		sum += p[i].Bytes
	}
	return sum
}

// Records returns the log's records of them.
func (p Pruned) Records() (records []audit.Record) {
	for i := range p {
		records = append(records, audit.Record{Event: audit.Prune, SnapshotID: p[i].ID, Subject: string(p[i].Command)})
	}
	return records
}

// Prune removes the oldest snapshots until the rest are within the limits. Those
// of a live session always stay.
func (st *Store) Prune(o PruneOptions) (Pruned, error) {
	lock, err := st.lock(0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer lock.Close()
	st.mu.Lock()
	defer st.mu.Unlock()
	all, unread := st.survey()
	pruned, err := st.prune(all, o, 0)
	return pruned, errors.Join(unread, err)
}

// survey lists the snapshots and measures them.
func (st *Store) survey() ([]Info, error) {
	own := map[string]Info{}
	for s := range st.open {
		own[s.info.ID] = s.info
	}
	all, err := st.infos(own)
	st.usage = usage{measured: Pruned(all).Bytes()}
	return all, err
}

// makeRoom prunes so that need more bytes fit, unless a rollback is under way.
func (st *Store) makeRoom(need int64) error {
	all, _ := st.survey() // what cannot be read is left alone
	lock, err := st.lock(unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil
	} else if err != nil {
		return err
	}
	defer lock.Close()
	pruned, err := st.prune(all, PruneOptions{}, need)
	st.pruned = append(st.pruned, pruned...)
	return err
}

func (st *Store) prune(all []Info, o PruneOptions, need int64) (pruned Pruned, err error) {
	live, cut := map[string]bool{}, map[string]bool{}
	isLive := func(info *Info) bool {
		if _, asked := live[info.Session]; !asked {
			live[info.Session] = info.Session != "" && locked(st.sessionLock(info.Session), unix.LOCK_EX)
		}
		return live[info.Session] || info.Status == Running
	}
	count, size := 0, Pruned(all).Bytes()+need
	for i := range all {
		if !all[i].Empty() {
			count++
		}
	}
	limits := st.limits
	// Those that are empty do not count, but must not pile up either.
	const emptyFactor = 5
	over := func() bool {
		return limits.Keep > 0 && (count > limits.Keep || len(all)-len(pruned) > emptyFactor*limits.Keep) || limits.Quota > 0 && size > limits.Quota
	}
	for i := range all {
		info := &all[i]
		// Without a session, the newest is what its owner has just been told of.
		newest := info.Session == "" && i == len(all)-1 && need == 0
		if wanted := o.All || info.Start.Before(o.Before) || over() && !newest; !wanted || isLive(info) {
			if cut[info.Session] && !info.Cut && !o.DryRun && info.Status != Running {
				info.Cut, cut[info.Session] = true, false
				err = errors.Join(err, st.writeInfo(info))
			}
			continue
		}
		if !o.DryRun {
			if problem := st.remove(info.ID); problem != nil {
				err = errors.Join(err, problem)
				continue
			}
			st.usage.measured -= info.Bytes
		}
		if size -= info.Bytes; !info.Empty() {
			count--
		}
		cut[info.Session] = info.Session != "" && (cut[info.Session] || info.Cut || !info.Empty())
		pruned = append(pruned, *info)
	}
	if !o.DryRun {
		st.sweep()
	}
	return pruned, err
}

// remove takes a snapshot away at once, so that half of one is never seen.
func (st *Store) remove(id string) error {
	trash := st.path("trash-" + id)
	err := os.Rename(st.path(id), trash)
	if err == nil {
		err = os.RemoveAll(trash)
	}
	if unlessAbsent(err) != nil {
		return fmt.Errorf("remove snapshot %s: %w", id, err)
	}
	return nil
}

// sweep removes what a guard that was killed has left behind.
func (st *Store) sweep() {
	entries, _ := os.ReadDir(st.dir)
	for _, entry := range entries {
		path := st.path(entry.Name())
		if trash, _ := filepath.Match("trash-*", entry.Name()); trash {
			_ = os.RemoveAll(path)
		} else if mark, _ := filepath.Match("live-*", entry.Name()); mark && !locked(path, unix.LOCK_EX) {
			// A young one may be about to be locked.
			if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > time.Minute {
				_ = os.Remove(path)
			}
		}
	}
}

// usage is the size of the store: as last measured, and what this process has added.
type usage struct{ measured, added int64 }

// remeasure is the share of the quota after which the store is measured anew.
// So a session that keeps little never reads the other snapshots.
const remeasure = 64

// charge counts a blob against the quota, which does not hold up a rollback.
func (s *Snapshot) charge(r *record, bytes int64) error {
	st, quota := s.store, s.store.limits.Quota
	fits := func() bool { return st.usage.measured+st.usage.added+bytes <= quota }
	if quota > 0 && s.info.Undoes == nil && bytes > 0 && (!fits() || st.usage.added+bytes > quota/remeasure) {
		all, _ := st.survey()
		// Nothing is pruned for what would not fit anyway.
		own := Pruned(slices.DeleteFunc(all, func(i Info) bool { return i.Session == "" || st.sessions[i.Session] == nil })).Bytes()
		if !fits() && own+bytes <= quota {
			if err := st.makeRoom(bytes); err != nil {
				return err
			}
		}
		if !fits() {
			return fmt.Errorf("%s more would pass the quota of %s (snapshots.quota in config.yaml)", humanize.Bytes(uint64(bytes)), humanize.Bytes(uint64(quota)))
		}
	}
	r.cost = bytes
	s.info.Bytes += bytes
	st.usage.added += bytes
	return nil
}
