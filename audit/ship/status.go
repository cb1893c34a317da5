package ship

import (
	"errors"
	"io/fs"
	"time"

	"guard/audit"
)

// Status is how one destination stands.
type Status struct {
	Destination string `json:"destination"`
	// Pending counts the records that are still to be shipped.
	Pending uint64 `json:"pending"`
	// Lag is no less than the age of the oldest of those, and zero if there is none.
	Lag time.Duration `json:"-"`
	Totals
}

// Look returns a destination's status. It makes no connection, and takes no lock.
func Look(stateDir string, d *Destination) (Status, error) {
	c := cursorsOf(stateDir, d)
	err := c.load()
	if err == nil {
		var logs []audit.Log
		logs, err = audit.Logs(stateDir)
		err = errors.Join(err, c.survey(logs))
	}
	return c.status(d), err
}

// survey notes where each log ends, so that it is known what is lost if one is removed.
func (c *cursors) survey(logs []audit.Log) (failed error) {
	for _, l := range logs {
		at := c.Sessions[l.Key()]
		if stamp, _, err := l.Stamp(); err != nil || stamp == at.Done {
			continue
		}
		if end, _, err := l.End(); err == nil {
			at.End = end.Seq
			c.set(l.Key(), at)
		} else if !errors.Is(err, fs.ErrNotExist) {
			failed = err
		}
	}
	return failed
}

func (c *cursors) status(d *Destination) Status {
	s := Status{Destination: d.String(), Totals: c.Totals}
	for key, at := range c.Sessions {
		if at.End > at.Seq {
			s.Pending += at.End - at.Seq
			s.Lag = max(s.Lag, time.Since(key.Start())-time.Duration(at.Reached)*time.Millisecond)
		}
	}
	return s
}
