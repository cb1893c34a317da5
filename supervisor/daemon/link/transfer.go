package link

import (
	"context"
	"errors"
	"fmt"

	"guard/audit"
)

var errFull = errors.New("guard's daemon takes no more records")

// transfer brings the daemon's copy of a log up to date, over one connection.
type transfer struct {
	start audit.Bookmark
	// describe, if set, adds to each batch, and received is shown each receipt.
	describe func(*Batch)
	received func(Receipt)

	conn   *conn
	hangUp func()
	feed   *audit.Feed
	copied uint64 // how many records the daemon has
	lines  []byte // those after them that have been read
	count  uint64
}

// connect asks the daemon where to go on.
func (t *transfer) connect(ctx context.Context, s Socket) error {
	c, err := s.dial()
	if err != nil {
		return err
	}
	release := context.AfterFunc(ctx, func() { _ = c.Close() })
	t.conn, t.feed, t.copied, t.lines, t.count = c, nil, 0, t.lines[:0], 0
	t.hangUp = func() {
		release()
		_, t.conn = c.Close(), nil
	}
	if err = t.send(false); err != nil {
		t.hangUp()
	}
	return err
}

// drain sends all that the log holds. Even if that is nothing, it calls.
func (t *transfer) drain(final bool) error {
	if t.count > 0 {
		if err := t.send(false); err != nil {
			return err
		}
	}
	if t.feed == nil {
		t.feed = t.start.Feed(audit.Cursor{Seq: t.copied})
	}
	for line, err := range t.feed.Lines() {
		if _, damaged := errors.AsType[*audit.DamageError](err); damaged {
			continue
		}
		// The copy makes a gap record of each line that is no record.
		for err == nil && t.copied+t.count+1 < line.Seq {
			err = t.add([]byte("the session's own log has lost this record"))
		}
		if len(line.Text) >= LongestLine {
			line.Text = line.Text[:BatchSize]
		}
		if err == nil && line.Seq == t.copied+t.count+1 {
			err = t.add(line.Text)
		}
		if err != nil {
			t.feed = nil // it is past a line that was not taken
			return err
		}
	}
	return t.send(final)
}

func (t *transfer) add(line []byte) error {
	if t.count == BatchLines || t.count > 0 && len(t.lines)+len(line) >= BatchSize {
		next := t.copied + t.count
		if err := t.send(false); err != nil || t.copied > next {
			return err // or another process of the session has delivered the line
		}
	}
	t.lines, t.count = append(append(t.lines, line...), '\n'), t.count+1
	return nil
}

// send repeats a batch until it is taken. The daemon sets the pace.
func (t *transfer) send(final bool) error {
	for {
		b := Batch{Log: t.start.Log.Name(), First: t.copied + 1, Final: final}
		if t.describe != nil {
			t.describe(&b)
		}
		r, err := call(t.conn, patience, DeliverCall, b, t.lines)
		if err != nil {
			return err
		}
		if t.received != nil {
			t.received(r)
		}
		switch {
		case r.Seq >= t.copied+t.count:
			t.copied, t.lines, t.count = r.Seq, t.lines[:0], 0
			return nil
		case r.Seq < t.copied:
			return fmt.Errorf("the daemon had %d records of this session, and now has %d", t.copied, r.Seq)
		case r.Full != "":
			return fmt.Errorf("%w: %s", errFull, r.Full)
		}
	}
}
