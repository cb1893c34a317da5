package ship

import (
	"errors"
	"io/fs"
	"slices"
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

// Awaited returns a test of whether some destination lacks records of a log. A
// cursor that cannot be read lacks them all.
func Awaited(stateDir string, destinations []Destination) func(audit.Log) bool {
	var all []*cursors
	for _, d := range Targets(destinations) {
		c := cursorsOf(stateDir, &d)
		if all = append(all, c); c.load() != nil {
			clear(c.Sessions)
		}
	}
	return func(l audit.Log) bool {
		return slices.ContainsFunc(all, func(c *cursors) bool {
			end, _, err := l.End()
			return !errors.Is(err, fs.ErrNotExist) && (err != nil || end.Seq > c.Sessions[l.Key()].Seq)
		})
	}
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
