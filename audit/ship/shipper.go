package ship

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"guard/audit"
)

const (
	batchSize = 5000
	// share is the most that one session ships in a turn, so that a flood holds up no other.
	share = 10 * batchSize
	// shortText is what is kept of each text, where the whole has been refused.
	shortText = 512
)

// shipper copies a state directory to one destination, in turns. Each turn holds
// the destination's lock and starts from the stored cursors, which move only once
// the server has answered. So a crash anywhere costs one batch sent twice.
type shipper struct {
	stateDir    string
	destination *Destination
	cursors     *cursors
	sink        sink // nil until needed, and after a failure, so that credentials are read again
	hurry       chan struct{}

	tracks map[audit.SessionKey]*track
	batch  []*audit.Document
	moved  []*track // since the last batch was sent
}

// track is what a shipper remembers of a log between turns.
type track struct {
	log  audit.Log
	feed *audit.Feed // nil while the log is at rest
	// at is the cursor once the batch is sent.
	at   cursor
	seen audit.Stamp // of a live log, when it was last read to its end
	due  time.Time   // when to look again at a log that is done

	info    *audit.Info
	recount time.Time
}

func newShipper(stateDir string, d *Destination) *shipper {
	return &shipper{stateDir: stateDir, destination: d, cursors: cursorsOf(stateDir, d), hurry: make(chan struct{}, 1)}
}

// turn ships a share of each log, and reports whether it left more.
func (s *shipper) turn(ctx context.Context) (_ Status, more bool) {
	if _, err := os.Stat(s.stateDir); errors.Is(err, fs.ErrNotExist) {
		return Status{Destination: s.destination.String()}, false // the lock would put it back
	}
	unlock, err := s.lock(ctx)
	if err == nil {
		defer unlock()
		err = s.cursors.load()
	}
	var logs []audit.Log
	if err == nil {
		logs, err = audit.Logs(s.stateDir)
	}
	if err == nil && s.tracks == nil {
		// Before any server is waited for. What cannot be read is told by ship.
		_ = s.cursors.survey(logs)
		err = s.cursors.save()
	}
	if err == nil {
		var unread error
		if more, unread, err = s.ship(ctx, logs); err != nil {
			s.disconnect()
			s.tracks, s.batch, s.moved, more = nil, nil, nil, false
			_ = s.cursors.survey(logs)
		}
		if err = cmp.Or(err, unread); ctx.Err() == nil {
			s.cursors.note(err)
		}
		err = cmp.Or(s.cursors.save(), err)
	}
	status := s.cursors.status(s.destination)
	if err != nil {
		status.Failure = err.Error()
	}
	return status, more
}

func (s *shipper) lock(ctx context.Context) (unlock func(), err error) {
	for {
		unlock, err = audit.Lock(strings.TrimSuffix(s.cursors.path, ".json") + ".lock")
		if !errors.Is(err, audit.ErrBusy) || !sleep(ctx, 20*time.Millisecond) {
			return unlock, err
		}
	}
}

func (s *shipper) disconnect() {
	if s.sink != nil {
		s.sink.close()
	}
	s.sink = nil
}

// ship returns apart the error of a log that cannot be read, which stops no other.
func (s *shipper) ship(ctx context.Context, logs []audit.Log) (more bool, unread, err error) {
	tracks := make(map[audit.SessionKey]*track, len(logs))
	var visits []*visit
	for _, l := range logs {
		key := l.Key()
		t := s.tracks[key]
		if at := s.cursors.Sessions[key]; t == nil || t.at.Extent != at.Extent { // another process has shipped since
			t = &track{at: at}
		}
		t.log, tracks[key] = l, t
		v, err := t.visit()
		if v != nil {
			if err = s.read(ctx, v); err != nil {
				return false, nil, err
			}
			visits, more, err = append(visits, v), more || v.cut, v.err
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			unread = err
		}
	}
	s.tracks = tracks
	for _, step := range []func(context.Context) error{s.flush, s.mourn, func(ctx context.Context) error { return s.finish(ctx, visits) }} {
		if err := step(ctx); err != nil {
			return false, nil, err
		}
	}
	return more, unread, nil
}

// visit is one reading of a log, with how that stood beforehand.
type visit struct {
	*track
	stamp audit.Stamp
	live  bool
	cut   bool // it has more than its share
	err   error
}

// visit returns nil if the log has nothing new.
func (t *track) visit() (*visit, error) {
	now := time.Now()
	if now.Before(t.due) {
		return nil, nil
	}
	stamp, changed, err := t.log.Stamp()
	if err != nil {
		return nil, err
	} else if stamp == t.at.Done {
		// Most logs never change again, and a month of them is too many to ask every second.
		idle := now.Sub(changed)
		if t.due = now.Add(min(idle/300, longestPause)); idle > time.Minute {
			t.feed, t.info = nil, nil
		}
		return nil, nil
	}
	end, live, err := t.log.End()
	if err != nil || live && stamp == t.seen {
		return nil, err
	}
	if t.at.End = end.Seq; t.feed == nil || t.feed.Finished() {
		t.feed = t.log.Feed(audit.Cursor{Seq: t.at.Seq})
	}
	return &visit{track: t, stamp: stamp, live: live}, nil
}

func (s *shipper) read(ctx context.Context, v *visit) error {
	s.moved = append(s.moved, v.track)
	count := 0
	for d, err := range v.feed.Documents() {
		if v.err = err; err != nil {
			break
		}
		v.at.Seq, v.at.Documents, v.at.Reached = d.Seq, v.at.Documents+1, d.Time.Sub(v.log.Start).Milliseconds()
		if s.batch = append(s.batch, d); len(s.batch) == batchSize {
			if err := s.flush(ctx); err != nil {
				return err
			}
			s.moved = append(s.moved, v.track)
		}
		if count++; count == share {
			v.cut = true
			break
		}
	}
	v.at.Seq = v.feed.Cursor().Seq
	return nil
}

// flush sends the batch, and then moves the cursors.
func (s *shipper) flush(ctx context.Context) error {
	for _, t := range s.moved {
		if err := t.feed.Sync(); err != nil {
			return err
		}
	}
	if err := s.send(ctx, s.batch); err != nil {
		return err
	}
	for _, t := range s.moved {
		s.cursors.set(t.log.Key(), t.at)
	}
	full := len(s.batch) == batchSize
	if s.batch, s.moved = nil, nil; !full {
		return nil // the turn is ending, and saves them
	}
	return s.cursors.save()
}

func (s *shipper) connect() error {
	if s.sink != nil {
		return nil
	}
	opened, err := s.destination.open()
	if err == nil {
		s.sink = opened
	}
	return err
}

// send puts a gap in the place of each document that the server refuses. If it
// refuses that too, the fault is not the record's, and shipping waits.
func (s *shipper) send(ctx context.Context, documents []*audit.Document) error {
	if len(documents) == 0 {
		return nil
	}
	if err := s.connect(); err != nil {
		return err
	}
	var gaps []*audit.Document
	err := s.sink.send(ctx, documents, func(d *audit.Document, why error) error {
		reason := fmt.Sprintf("a record of event %.32s is only in the log on its host: %v", d.Event, why)
		gaps = append(gaps, audit.Missing(d.Key, d.Session, d.Seq, d.Time, reason))
		return nil
	})
	if err == nil && len(gaps) > 0 {
		err = s.sink.send(ctx, gaps, func(_ *audit.Document, why error) error {
			return fmt.Errorf("the server takes no record; compare its schema with guard ship --schema: %w", why)
		})
	}
	if err != nil {
		return err
	}
	c := s.cursors
	c.Shipped, c.LastShipped, c.changed = c.Shipped+uint64(len(documents)), time.Now(), true
	for _, d := range append(gaps, documents...) {
		if d.StandIn {
			c.Gaps, c.LastGap = c.Gaps+1, fmt.Sprintf("session %s, record %d: %s", d.Key.ID(), d.Seq, d.Reason)
		}
	}
	return nil
}

// mourn forgets the logs that are gone, and tells the server of what they took with them.
func (s *shipper) mourn(ctx context.Context) error {
	c := s.cursors
	gone := map[audit.SessionKey]cursor{}
	for key, at := range c.Sessions {
		if s.tracks[key] == nil {
			gone[key] = at
		}
	}
	if len(gone) == 0 {
		return nil
	}
	logs, err := audit.Logs(s.stateDir) // one listing can miss a log that is being compressed
	if err != nil {
		return err
	}
	for _, l := range logs {
		delete(gone, l.Key())
	}
	for key, at := range gone {
		if at.End > at.Seq {
			reason := fmt.Sprintf("the log was removed from its host before records %d to %d were shipped", at.Seq+1, at.End)
			if err := s.send(ctx, []*audit.Document{audit.Missing(key, nil, at.Seq+1, time.Now(), reason)}); err != nil {
				return err
			}
			c.Gaps += at.End - at.Seq - 1 // send has counted the first
		}
		delete(c.Sessions, key)
		c.changed = true
	}
	return nil
}

// finish brings the server's list of sessions up to date, and only then calls a log done.
func (s *shipper) finish(ctx context.Context, visits []*visit) error {
	if len(visits) > 0 && s.destination.Searchable() {
		var digests []*audit.Digest
		for _, v := range visits {
			if info := v.describe(); info != nil && v.at.Seq > 0 {
				digests = append(digests, &audit.Digest{Info: *info, Extent: v.at.Extent, Key: v.log.Key()})
			}
		}
		if err := s.connect(); err != nil {
			return err
		}
		if err := s.sink.(catalogue).list(ctx, digests); err != nil {
			return err
		}
	}
	for _, v := range visits {
		switch {
		case v.cut || v.err != nil:
		case v.live:
			v.seen = v.stamp
		default:
			v.at.Done, v.at.End = v.stamp, v.at.Seq
			s.cursors.set(v.log.Key(), v.at)
		}
	}
	return nil
}

// describe counts a live session anew only now and then, as that reads all of it.
func (v *visit) describe() *audit.Info {
	start := time.Now()
	if v.info != nil && (v.live || v.cut) && start.Before(v.recount) {
		return v.info
	}
	info, err := v.log.Info()
	if _, damaged := errors.AsType[*audit.DamageError](err); err != nil && !damaged {
		v.err = err
		return nil
	}
	if v.cut {
		info.Status = audit.Running // for whoever follows it, there is more to come
	}
	v.info, v.recount = &info, time.Now().Add(50*time.Since(start))
	return v.info
}
