package snapshot

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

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
type Pruned struct {
	// Snapshots are gone, and Thinned have lost some contents. Together that frees Bytes.
	Snapshots, Thinned []Info
	Bytes              int64
	// OnlyCopies are the user's files that went for lack of space.
	OnlyCopies []string
}

// Add joins more to it.
func (p *Pruned) Add(more Pruned) {
	p.Snapshots, p.Thinned = append(p.Snapshots, more.Snapshots...), append(p.Thinned, more.Thinned...)
	p.Bytes, p.OnlyCopies = p.Bytes+more.Bytes, append(p.OnlyCopies, more.OnlyCopies...)
}

// Notice returns what the user must be told, if anything.
func (p *Pruned) Notice() string {
	if p.OnlyCopies == nil {
		return ""
	}
	what := p.OnlyCopies[0]
	if more := len(p.OnlyCopies) - 1; more > 0 {
		what += fmt.Sprintf(" and of %d more", more)
	}
	return "short of space, the snapshots gave up the only copy of " + what + ", which can no longer be rolled back"
}

// Records returns the log's records of it.
func (p *Pruned) Records() (records []audit.Record) {
	for _, info := range p.Thinned {
		records = append(records, audit.Record{Event: audit.Prune, SnapshotID: info.ID, Subject: string(info.Command), Reason: "some of its contents were given up"})
	}
	for _, info := range p.Snapshots {
		records = append(records, audit.Record{Event: audit.Prune, SnapshotID: info.ID, Subject: string(info.Command)})
	}
	if notice := p.Notice(); notice != "" && records != nil {
		records[0].Reason = notice
	}
	return records
}

func (st *Store) report(p Pruned) {
	if st.OnPrune != nil && len(p.Snapshots)+len(p.Thinned) > 0 {
		st.OnPrune(p)
	}
}

// Prune removes what is past the limits, and tells OnPrune. The snapshots of a live session
// stay, but All takes their in-between states.
func (st *Store) Prune(o PruneOptions) error {
	lock, err := st.lock(0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	err = st.expire(o)
	lock.Close()
	return errors.Join(err, st.withSurvey(0, true, func(v *survey) {
		chosen := st.surplus(v)
		if o.All {
			chosen = v.those(func(it *item) bool {
				return v.live[it.info.Session] && st.mayGo(it) && (it.worth == ownDraft || it.worth == draft)
			})
		}
		if !o.DryRun {
			st.giveUp(v, chosen)
			return
		}
		var p Pruned
		for _, it := range chosen {
			if p.Bytes += it.bytes; it.blob == 0 {
				p.Snapshots = append(p.Snapshots, *it.info)
			} else if !slices.ContainsFunc(p.Thinned, func(i Info) bool { return i.ID == it.info.ID }) {
				p.Thinned = append(p.Thinned, *it.info)
			}
		}
		st.report(p)
	}))
}

// tidy ends a session. A large store is read only once an hour, unless a count limits it.
func (st *Store) tidy(l ledger) error {
	const few = 100
	if st.limits.Keep == 0 && l.Snapshots > few && time.Since(time.Unix(l.Surveyed, 0)).Abs() < time.Hour {
		return nil
	}
	lock, err := st.lock(unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil
	} else if err != nil {
		return err
	}
	defer lock.Close()
	err = st.expire(PruneOptions{})
	if _, unread := errors.AsType[*unreadError](err); unread {
		return nil // it is left alone, and a listing tells of it
	}
	return err
}

// unreadError is for snapshots that cannot be read.
type unreadError struct{ error }

// expire removes what is too old or too many. A session is as old as its last snapshot, so it
// goes whole. Precondition: the store's lock file is held.
func (st *Store) expire(o PruneOptions) error {
	all, unread := st.current()
	live, ends, count := st.liveSessions(all), map[string]time.Time{}, 0
	for i := range all {
		if info := &all[i]; info.End.After(ends[cmp.Or(info.Session, info.ID)]) {
			ends[cmp.Or(info.Session, info.ID)] = info.End
		}
		if !all[i].Empty() {
			count++
		}
	}
	// Those that are empty do not count, but must not pile up either.
	const emptyFactor = 5
	limits, rest, doomed := st.limits, len(all), map[*Info]bool{}
	var p Pruned
	for i := range all {
		info := &all[i]
		// Without a session, the newest is what its owner has just been told of.
		many := limits.Keep > 0 && (count > limits.Keep || rest > emptyFactor*limits.Keep) && (info.Session != "" || i < len(all)-1)
		// Format 1 was stored under the promise of no age limit.
		old := limits.MaxAge > 0 && info.Format > 1 && time.Since(ends[cmp.Or(info.Session, info.ID)]) > limits.MaxAge
		if due := o.All || info.Start.Before(o.Before) || many || old; !due || live[info.Session] || info.Status == Running {
			continue
		}
		if doomed[info], rest = true, rest-1; !info.Empty() {
			count--
		}
		if o.DryRun {
			p.Snapshots, p.Bytes = append(p.Snapshots, *info), p.Bytes+info.Bytes
		}
	}
	var err error
	if !o.DryRun {
		st.mu.Lock()
		st.balance(new(ledgerOf(all)))
		st.mu.Unlock()
		err = st.removeAll(all, func(info *Info) bool { return doomed[info] }, &p)
		st.sweep()
	}
	if st.report(p); err == nil && unread != nil {
		return &unreadError{unread}
	}
	return errors.Join(err, unread)
}

func (st *Store) liveSessions(all []Info) map[string]bool {
	live := map[string]bool{}
	for i := range all {
		session := all[i].Session
		if _, asked := live[session]; !asked {
			live[session] = session != "" && locked(st.sessionLock(session), unix.LOCK_EX)
		}
	}
	return live
}

// removeAll removes snapshots, and marks the next of each session that has so lost its first.
func (st *Store) removeAll(all []Info, doomed func(*Info) bool, p *Pruned) (err error) {
	cut := map[string]bool{}
	for i := range all {
		info := &all[i]
		if !doomed(info) {
			if cut[info.Session] && info.Status != Running {
				cut[info.Session] = false
				st.mu.Lock()
				st.amend(info, func(info *Info) { info.Cut = true })
				st.mu.Unlock()
			}
			continue
		}
		if problem := st.remove(info.ID); problem != nil {
			err = errors.Join(err, problem)
			continue
		}
		cut[info.Session] = info.Session != "" && (cut[info.Session] || info.Cut || !info.Empty())
		p.Snapshots, p.Bytes = append(p.Snapshots, *info), p.Bytes+info.Bytes
		st.mu.Lock()
		st.space.add(-info.Bytes)
		st.begun--
		st.mu.Unlock()
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.begun != 0 || st.space.added != 0 {
		st.balance(nil)
	}
	return err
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
