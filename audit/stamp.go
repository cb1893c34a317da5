package audit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"
)

// Stamp changes whenever a log is written to.
type Stamp string

// Stamp also returns when the log last changed. It opens no file.
func (l Log) Stamp() (stamp Stamp, changed time.Time, err error) {
	n := l.lastPart()
	for _, path := range l.paths(n) {
		var stat fs.FileInfo
		if stat, err = os.Stat(path); err == nil {
			return Stamp(fmt.Sprintf("%d:%d:%d", n, stat.Size(), stat.ModTime().UnixNano())), stat.ModTime(), nil
		}
	}
	return "", changed, err
}

// End returns the cursor after the log's last record, and whether a process is
// writing it.
func (l Log) End() (end Cursor, live bool, err error) {
	e, err := l.edges()
	if err != nil {
		return end, false, err
	}
	if e.last.Seq != 0 {
		return Cursor{e.last.Seq}, e.live, nil
	}
	// The last line is long or damaged, or from before records were numbered.
	lines := scanner{log: l}
	for _, err := range lines.lines() {
		if _, damaged := errors.AsType[*DamageError](err); err != nil && !damaged {
			return end, e.live, err
		}
	}
	return Cursor{lines.seq}, e.live, nil
}

// Sync puts on disk what the feed has read of a shared session. After a power
// cut that goes on from what is there, and would give the same numbers to other
// records.
func (f *Feed) Sync() error {
	if s := &f.reader.scan; s.shared {
		if err := syncPath(s.path); !errors.Is(err, fs.ErrNotExist) { // compressing syncs too
			return err
		}
	}
	return nil
}
