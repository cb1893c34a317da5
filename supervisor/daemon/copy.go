package daemon

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"guard/audit"
	"guard/supervisor/daemon/link"
)

// logCopy is the copy of one log, which the processes of a session deliver together.
type logCopy struct {
	// key is the text of its claim, and id the session's in the copy.
	key, id string
	source  audit.Log
	holders int // under Daemon.mu
	seq     atomic.Uint64

	mu      sync.Mutex
	mirror  *audit.Mirror // nil until it is needed
	session *audit.Session
}

// copySize is what a copy takes on disk beyond its lines.
const copySize = 8 << 10

var batches = sync.Pool{New: func() any { return new([link.BatchSize]byte) }}

func (c *caller) deliver(ctx context.Context, b link.Batch) (r link.Receipt, err error) {
	held, err := c.holdCopy(b.Log)
	if err != nil {
		return r, err
	}
	c.written.Store(b.Written)
	c.stoppable.Store(b.Stoppable)
	c.metrics.observe(b.Latencies)
	attached := c.server.Attached()
	size := int(attached.N)
	var data []byte
	switch {
	case size > link.LongestLine:
		return r, fmt.Errorf("a batch is at most %d MiB", link.LongestLine>>20)
	case size > link.BatchSize:
		c.allowance.bulky.Lock()
		defer c.allowance.bulky.Unlock()
		data = make([]byte, size)
	case size > 0:
		buffer := batches.Get().(*[link.BatchSize]byte)
		defer batches.Put(buffer)
		data = buffer[:size]
	}
	if _, err := io.ReadFull(attached, data); err != nil {
		return r, err
	}
	// Each line costs memory, and a bad one is a far longer gap record.
	count := bytes.Count(data, []byte("\n"))
	if count > link.BatchLines {
		return r, errors.New("the batch has too many lines")
	}
	if r.Full = c.full(); r.Full != "" {
		c.turnAway(held, &b, count, &r)
	} else if count > 0 && c.allowance.spend(ctx, max(count, size>>10), int(c.setup.Load().Daemon.Rate)) {
		err = c.append(held, &b, bytes.Split(data, []byte("\n"))[:count])
	}
	if b.Final && err == nil {
		err = held.sync()
	}
	if by := c.stopBy.Load(); by != nil {
		r.StopBy = *by
	}
	r.Seq = held.seq.Load()
	return r, err
}

func (held *logCopy) sync() error {
	held.mu.Lock()
	defer held.mu.Unlock()
	if held.mirror == nil {
		return nil
	}
	return held.mirror.Sync()
}

// holdCopy returns the connection's copy, with its cursor known.
func (c *caller) holdCopy(name string) (*logCopy, error) {
	key := claimText(c.uid, name)
	held := c.copy.Load()
	if held != nil && held.key != key {
		return nil, errors.New("a connection delivers one log")
	} else if held != nil {
		return held, nil
	}
	source, ok := audit.NamedLog("", name)
	if !ok {
		return nil, fmt.Errorf("%q is not the name of a log", audit.Shorten(name, 200))
	}
	// A user who has no room makes no file, and can be stopped all the same.
	roomy := c.full() == ""
	id, claimed, err := c.copyID(source.ID, key, roomy)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	if held = c.copies[key]; held == nil {
		held = &logCopy{key: key, id: id, source: source}
		c.copies[key] = held
	}
	held.holders++
	c.mu.Unlock()
	held.mu.Lock()
	if claimed {
		err = c.open(held)
	}
	held.mu.Unlock()
	if err != nil {
		c.releaseCopy(held)
		return nil, err
	}
	c.copy.Store(held)
	return held, nil
}

// open opens the mirror. Precondition: held.mu is held.
func (c *caller) open(held *logCopy) error {
	if held.mirror != nil {
		return nil
	}
	id, _, err := c.copyID(held.source.ID, held.key, true)
	if err != nil || id != held.id {
		return errors.Join(err, errors.New("the copy could not be claimed; connect again"))
	}
	storage := c.setup.Load().Log.Storage()
	storage.Rotated = c.tidySoon
	if held.mirror, err = storage.Mirror(c.stateDir, id, c.name); err != nil {
		// The claim shows that it is the user's, though the account may have had another name.
		if l, missing := audit.Find(c.stateDir, id); missing == nil {
			info, _ := l.Info()
			held.mirror, err = storage.Mirror(c.stateDir, id, info.User)
		}
	}
	if err != nil {
		c.log.Error("cannot open a copy", zap.String("user", c.name), zap.Error(err))
		return err
	}
	if held.seq.Store(held.mirror.Cursor().Seq); held.seq.Load() > 0 {
		return nil
	}
	if c.allowance.used.Add(copySize); id != held.source.ID {
		c.log.Warn("a session's copy has another id", zap.String("user", c.name), zap.String("session", held.source.ID), zap.String("copy", id))
	}
	return nil
}

func (c *caller) append(held *logCopy, b *link.Batch, lines [][]byte) error {
	c.allowance.turn.Lock()
	defer c.allowance.turn.Unlock()
	held.mu.Lock()
	defer held.mu.Unlock()
	if err := c.open(held); err != nil {
		return err
	}
	if held.id != held.source.ID {
		for i, line := range lines {
			lines[i] = bytes.Replace(line, []byte(`"session_id":"`+held.source.ID+`"`), []byte(`"session_id":"`+held.id+`"`), 1)
		}
	}
	before, size := held.seq.Load(), held.mirror.FileSize()
	err := held.mirror.Append(b.First, lines)
	after := held.mirror.Cursor().Seq
	held.seq.Store(after)
	c.allowance.closeGap(held)
	if grown := held.mirror.FileSize(); grown >= size {
		c.allowance.used.Add(grown - size)
	} else {
		c.allowance.used.Add(grown) // it has gone on to its next file
	}
	if err != nil {
		c.log.Warn("cannot add to a copy", zap.String("user", c.name), zap.Error(err))
	}
	if after > before {
		c.review(held, b, lines[before+1-b.First:after+1-b.First])
	}
	return err
}

// review counts new lines, and sends the admin's alerts for them.
func (c *caller) review(held *logCopy, b *link.Batch, lines [][]byte) {
	setup := c.setup.Load()
	var counts decisions
	for _, line := range lines {
		decision, r := audit.Skim(line)
		if counts.add(decision, r); r == nil || len(setup.Alerts) == 0 {
			continue
		}
		if held.session == nil {
			session, err := held.mirror.Session()
			if held.session = &session; err != nil {
				session.ID, session.User = held.id, c.name
			}
		}
		r.During = string(b.During[r.PID])
		setup.alerts.Send(held.session, r)
	}
	c.metrics.count(len(lines), &counts)
}

// releaseCopy closes a copy after its last holder.
func (d *Daemon) releaseCopy(held *logCopy) {
	held.mu.Lock()
	defer held.mu.Unlock()
	d.mu.Lock()
	last := held.holders == 1
	d.mu.Unlock()
	// While it is listed, so that a newcomer waits here and not at the file's lock.
	if last && held.mirror != nil {
		if err := held.mirror.Close(); err != nil {
			d.log.Error("cannot close a copy", zap.String("session", held.id), zap.Error(err))
		}
		held.mirror = nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if held.holders--; held.holders == 0 {
		delete(d.copies, held.key)
	}
}
