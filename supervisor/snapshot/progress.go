package snapshot

import (
	"fmt"
	"io"
	"time"
)

// Progress shows how far a long restore has come: in place on a terminal, and
// elsewhere as a line now and then. A short one shows nothing.
type Progress struct {
	to       io.Writer
	terminal bool
	since    time.Time
	drawn    bool
}

// NewProgress starts the clock.
func NewProgress(to io.Writer, terminal bool) *Progress {
	return &Progress{to: to, terminal: terminal, since: time.Now()}
}

// Show is for RollbackOptions.Progress.
func (p *Progress) Show(done, total int) {
	pause, layout := 2*time.Second, "guard: restoring: %d%%\n"
	if p.terminal {
		pause, layout = 200*time.Millisecond, "\rguard: restoring: %d%%"
	}
	if time.Since(p.since) >= pause {
		_, _ = fmt.Fprintf(p.to, layout, 100*done/max(total, 1))
		p.since, p.drawn = time.Now(), true
	}
}

// End clears the terminal's line.
func (p *Progress) End() {
	if p.drawn && p.terminal {
		_, _ = io.WriteString(p.to, "\r\x1b[K")
	}
}
