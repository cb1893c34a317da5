// Package terminal stands between the user's terminal and the tree, so that
// guard can ask a question there. Of guard it imports only audit and raw.
package terminal

import (
	"context"
	"errors"
	"os"
	"time"
)

// Question is what the user is shown. All its text may be the tree's.
type Question struct {
	Title string
	Rows  []Row
	// Diff is a unified diff, shown beneath the rows.
	Diff    string
	Choices []Choice
	// No is the key that Escape and Ctrl-C stand for.
	No       rune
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

// Terminal is the user's terminal.
type Terminal struct{}

// Ask shows a question, after any before it, and returns the key of the answer.
func (t *Terminal) Ask(context.Context, Question) (rune, error) { return 0, errors.ErrUnsupported }

// Lend gives the user's terminal to use, in its own modes and under a banner.
// The tree neither sees the keys nor draws meanwhile.
func (t *Terminal) Lend(_ context.Context, _ string, _ func(tty *os.File) error) error {
	return errors.ErrUnsupported
}
