package daemon

import (
	"fmt"

	"github.com/google/uuid"
	"go.uber.org/zap"

	"guard/audit"
	"guard/supervisor/daemon/link"
)

// mostGaps bounds the sessions whose gaps are noted for one user, who is past their
// share of the disk already.
const mostGaps = 1000

// turnAway answers a batch of count lines for which there is no room. What the copy
// lacks from now on is only in a log that its user can delete.
func (c *caller) turnAway(held *logCopy, b *link.Batch, count int, r *link.Receipt) {
	if c.setup.Load().Daemon.Require {
		r.StopBy = "guard's daemon, since " + r.Full
	}
	written := b.Written
	if count > 0 {
		written = max(written, b.First+uint64(count)-1)
	}
	a := c.allowance
	a.turn.Lock()
	defer a.turn.Unlock()
	id, copied := held.id, held.seq.Load()
	noted, known := a.gaps[id]
	switch {
	case written <= copied || noted > copied || !known && len(a.gaps) > mostGaps:
		return
	case !known && len(a.gaps) == mostGaps:
		id = uuid.NewString() // it stands for all further sessions, so no delivery closes it
	}
	if err := c.setup.Load().Log.Storage().NoteGap(c.stateDir, id, written, r.Full); err != nil {
		c.log.Error("cannot note a gap", zap.String("session", id), zap.Error(err))
		return
	}
	if a.gaps == nil {
		a.gaps = map[string]uint64{}
	}
	a.gaps[id] = written
	c.record(audit.Record{Event: audit.Gap, Subject: id, Reason: fmt.Sprintf("the copy of this session stops at record %d: %s", copied, r.Full)})
}

// closeGap forgets a session's gap once its copy has caught up. Precondition: a.turn is held.
func (a *allowance) closeGap(held *logCopy) {
	if a.gaps[held.id] <= held.seq.Load() {
		delete(a.gaps, held.id)
	}
}
