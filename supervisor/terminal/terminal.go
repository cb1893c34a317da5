// Package terminal stands between the user's terminal and the tree, so that
// guard can ask a question there. Of guard it imports only audit and raw.
//
// The tree lives on a pseudo-terminal. One goroutine, the relay, moves bytes
// both ways and owns all state; others reach it through [Terminal.do].
package terminal

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Question is what the user is shown. All its text may be the tree's.
type Question struct {
	Title string
	Rows  []Row
	// Diff is a unified diff, shown beneath the rows.
	Diff    string
	Choices []Choice
	// No is the key that Escape and Ctrl-C stand for.
	No rune
	// Deadline is shown as the time left. It is the context that ends a question.
	Deadline time.Time
}

// Row is one labelled fact.
type Row struct {
	Label, Text string
	Warning     bool
}

// Choice is one answer.
type Choice struct {
	Key   rune
	Label string
}

var (
	errGone = errors.New("the terminal is gone")
	errBusy = errors.New("another program, such as a pager, is using the terminal")
)

// Terminal is the user's terminal.
type Terminal struct {
	relay
	// turn is held by whoever asks or borrows.
	turn chan struct{}
}

// visit is guard's use of the screen, for a question or a loan.
type visit struct {
	dialog *dialog // nil for a loan
	banner string
	// ready gets one value: when the question is answered, or the loan begins.
	ready chan error
}

// Ask shows a question, after any before it, and returns the key of the answer.
// In the background it waits for the foreground.
func (t *Terminal) Ask(ctx context.Context, q Question) (key rune, err error) {
	d := newDialog(q, t.style)
	err = t.host(ctx, &visit{dialog: d}, func() error {
		key = d.answer
		return nil
	})
	return key, err
}

// Lend gives the user's terminal to use, in its own modes and under a banner.
// The tree neither sees the keys nor draws meanwhile.
func (t *Terminal) Lend(ctx context.Context, banner string, use func(tty *os.File) error) error {
	return t.host(ctx, &visit{banner: banner}, func() error {
		fd, err := unix.Open(controlling, unix.O_RDWR|unix.O_CLOEXEC, 0) // os.Open would make it non-blocking
		if err != nil {
			return fmt.Errorf("open %s: %w", controlling, err)
		}
		tty := os.NewFile(uintptr(fd), controlling)
		defer tty.Close()
		return use(tty)
	})
}

func (t *Terminal) host(ctx context.Context, v *visit, then func() error) error {
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	v.ready = make(chan error, 1)
	t.do(func() { t.visit = v })
	defer t.do(t.leave)
	select {
	case err := <-v.ready:
		if err != nil {
			return err
		}
		return then()
	case <-t.done:
		return errGone
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Suspend gives the terminal back as it was found, before guard stops.
func (t *Terminal) Suspend() {
	t.do(func() {
		t.suspended = true
		t.drain()
		t.standBack()
	})
}

// Resume follows a stop of guard's, during which anything may have changed.
func (t *Terminal) Resume() {
	t.do(func() { t.suspended, t.front, t.halted, t.parked = false, false, false, t.pty.modes() })
}

// Resize passes on the window's size, and reports whether it was new.
func (t *Terminal) Resize() (changed bool) {
	t.do(func() { changed = t.resize() })
	return changed
}

// Lent reports whether a signal from the keyboard is meant for a borrower.
func (t *Terminal) Lent() (lent bool) {
	const inFlight = 250 * time.Millisecond // the borrower may die of it before guard hears
	t.do(func() { lent = t.lending() || time.Since(t.returned) < inFlight })
	return lent
}

// Foreground returns the process group that has the tree's terminal, or 0.
func (t *Terminal) Foreground() (group int) {
	t.do(func() { group = t.master.foreground() })
	return group
}

// Suspended reports whether a Suspend still waits for its Resume.
func (t *Terminal) Suspended() (suspended bool) {
	t.do(func() { suspended = t.suspended })
	return suspended
}
