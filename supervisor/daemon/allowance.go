package daemon

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"guard/audit"
)

// allowance is one user's share of the daemon.
type allowance struct {
	// Both are under Daemon.mu. One with no name is not in use.
	name        string
	connections int
	// used is the disk space of the user's copies.
	used atomic.Int64
	full atomic.Bool

	// turn is held for each batch, so that many connections get no more than one.
	// bulky is held for one that needs memory of its own.
	turn, bulky sync.Mutex
	// due is when the records taken so far would all have come at the allowed rate.
	due time.Time // under turn
	// gaps holds, by session, how many records the ledger says that its copy should have.
	gaps map[string]uint64 // under turn
}

// unnamed is the key of the one allowance that uids without an account share:
// a user may have thousands of subordinate ones.
const unnamed, unnamedName = math.MaxUint32, "(no account)"

func (d *Daemon) allowanceOf(uid uint32, name string) *allowance {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.allowances[uid] == nil {
		d.allowances[uid] = &allowance{}
	}
	d.allowances[uid].name = name
	return d.allowances[uid]
}

const (
	// burst is how far ahead of their rate a user may be.
	burst = time.Second
	// longestHold keeps a caller that must wait from taking the daemon for dead.
	longestHold = 250 * time.Millisecond
)

// spend waits until the user is within their rate, and counts some records
// against it. It reports false, and counts none, if that takes too long.
func (a *allowance) spend(ctx context.Context, records, rate int) bool {
	a.turn.Lock()
	now := time.Now()
	if a.due.Before(now) {
		a.due = now
	}
	wait := a.due.Sub(now) - burst
	if wait <= longestHold {
		a.due = a.due.Add(time.Duration(records) * time.Second / time.Duration(rate))
	}
	a.turn.Unlock()
	if wait > 0 {
		select {
		case <-time.After(min(wait, longestHold)):
		case <-ctx.Done():
		}
	}
	return wait <= longestHold
}

// full says why the user's copies may not grow, or nothing if they may. Whatever
// the quota, nobody gets more than is left for the others.
func (c *caller) full() (why string) {
	a, quota := c.allowance, int64(c.setup.Load().Daemon.Quota)
	var disk unix.Statfs_t
	switch used := a.used.Load(); {
	case used >= quota:
		why = fmt.Sprintf("the logs of %s have reached the quota of %s; an admin can raise daemon.quota", c.name, humanize.Bytes(uint64(quota)))
	case unix.Statfs(c.stateDir, &disk) == nil && disk.Blocks > 0 && uint64(used) > disk.Bavail*uint64(disk.Bsize):
		why = fmt.Sprintf("the logs of %s take more than is left on the disk of %s; an admin must make room", c.name, c.stateDir)
	}
	if full := why != ""; a.full.Swap(full) != full && full {
		c.log.Warn("a user's share of the disk is full", zap.String("user", c.name), zap.String("why", why))
		c.record(audit.Record{Event: audit.Policy, Reason: why})
		c.tidySoon()
	}
	return why
}
