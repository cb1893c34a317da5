package ship

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"guard/audit"
)

const (
	shipDir      = "ship"
	cursorFormat = 1
)

// cursor is how far one session has been shipped.
type cursor struct {
	audit.Extent
	// Reached is when the last record shipped was made, in milliseconds from the start.
	Reached int64 `json:"reached_ms"`
	// End is the session's last record, when a shipper last looked.
	End uint64 `json:"end"`
	// Done is the stamp that the log had when it was all shipped, and had no writer.
	Done audit.Stamp `json:"done,omitempty"`
}

// cursors is all that is stored for one destination.
type cursors struct {
	Format   int                         `json:"format"`
	Sessions map[audit.SessionKey]cursor `json:"sessions"`
	Totals

	path string
	// stored is the file as this process last saw it.
	stored  fs.FileInfo
	changed bool
}

// Totals is what has become of a destination's records so far.
type Totals struct {
	// Shipped counts the documents that the server took, and Gaps the records
	// for which it has only a gap.
	Shipped uint64 `json:"shipped"`
	Gaps    uint64 `json:"gaps"`
	// LastGap says why the latest of those is one.
	LastGap     string    `json:"last_gap,omitempty"`
	LastShipped time.Time `json:"last_shipped,omitzero"`
	// Failure is why the last try failed, if it did, and FailingSince when the first did.
	Failure      string    `json:"failure,omitempty"`
	FailingSince time.Time `json:"failing_since,omitzero"`
}

func cursorsOf(stateDir string, d *Destination) *cursors {
	return &cursors{path: filepath.Join(stateDir, shipDir, d.String()+".json")}
}

// load reads the file, if it is not as this process last saw it.
func (c *cursors) load() error {
	stat, err := os.Stat(c.path)
	if err == nil && c.stored != nil && os.SameFile(stat, c.stored) && stat.ModTime().Equal(c.stored.ModTime()) {
		return nil
	}
	*c = cursors{path: c.path, Format: cursorFormat}
	data, err := os.ReadFile(c.path)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	} else if err == nil {
		if err = json.Unmarshal(data, c); c.Format > cursorFormat {
			err = fmt.Errorf("%s has format %d and this guard reads up to %d; upgrade guard", c.path, c.Format, cursorFormat)
		} else if err != nil {
			err = fmt.Errorf("%s: %w; remove it, and everything is shipped again", c.path, err)
		}
	}
	if c.Sessions == nil {
		c.Sessions = map[audit.SessionKey]cursor{}
	}
	if err == nil {
		c.stored = stat
	}
	return err
}

func (c *cursors) set(key audit.SessionKey, to cursor) {
	c.changed = c.changed || c.Sessions[key] != to
	c.Sessions[key] = to
}

// save needs the destination's lock.
func (c *cursors) save() error {
	if !c.changed {
		return nil
	}
	data, err := json.Marshal(c)
	if err == nil {
		err = audit.Replace(c.path, data)
	}
	if err != nil {
		return fmt.Errorf("save the cursor: %w", err)
	}
	c.stored, _ = os.Stat(c.path) // without it, load reads the file again
	c.changed = false
	return nil
}

// note keeps how a try ended.
func (c *cursors) note(err error) {
	switch {
	case err == nil && c.Failure != "":
		c.Failure, c.FailingSince, c.changed = "", time.Time{}, true
	case err != nil && err.Error() != c.Failure:
		if c.Failure == "" {
			c.FailingSince = time.Now()
		}
		c.Failure, c.changed = err.Error(), true
	}
}
