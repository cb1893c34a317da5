package terminal

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// mute is how long a terminal has to reply before it is taken for one that never does.
const mute = 2 * time.Second

// fence holds the replies still due to queries that the tree cannot have guessed.
// Once they are in, the terminal is done with all that the tree wrote.
type fence struct {
	replies [][]byte
	raised  time.Time
}

// raise returns the queries. They move the cursor.
func (f *fence) raise(size unix.Winsize) (queries string) {
	if !f.pending() {
		f.replies = nil
	}
	f.raised = time.Now()
	columns, rows := dimensions(size)
	for range 4 {
		// Near the corner, in case the size is stale, but not in row 1, where a reply reads as F3.
		place := fmt.Sprintf("\x1b[%d;%d", 2+rand.IntN(min(max(rows-1, 1), 9)), 1+rand.IntN(min(columns, 40)))
		f.replies = append(f.replies, []byte(place+"R"))
		queries += place + "H\x1b[6n"
	}
	return queries
}

func (f *fence) pending() bool { return len(f.replies) > 0 && time.Since(f.raised) < mute }

// strip takes the replies out of input.
func (f *fence) strip(data []byte) []byte {
	for len(f.replies) > 0 {
		before, after, found := bytes.Cut(data, f.replies[0])
		if !found {
			break
		}
		data, f.replies = slices.Concat(before, after), f.replies[1:]
	}
	return data
}
