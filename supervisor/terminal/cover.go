package terminal

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// cover is guard's own display, over the tree's.
type cover struct {
	screen screen
	visit  *visit
	// covered: the visit is on the screen, and the tree's output goes to held.
	covered bool
	held    []byte
	fence   fence
	// announced: the user was told that the visit waits for the foreground.
	announced bool
	// returned is when the last loan ended.
	returned time.Time
}

func (r *relay) lending() bool { return r.covered && r.visit.dialog == nil }

// attend shows the visit, and returns how soon to look again.
func (r *relay) attend() time.Duration {
	if !r.covered {
		if !r.taken && !r.claimed && (r.user.awaited() || !canonical(r.user.modes())) {
			r.refuse(errBusy)
			return r.share()
		}
		r.coverUp()
	}
	d := r.visit.dialog
	if d == nil {
		return 0
	}
	r.take()
	now := time.Now()
	if d.advance(now, len(r.fence) == 0); d.answer != 0 {
		r.refuse(nil)
		return r.share()
	}
	if len(r.toUser) == 0 {
		r.send([]byte(d.draw(r.size, now)))
	}
	return glance
}

// refuse ends the visit with err, which is nil for an answer.
func (r *relay) refuse(err error) {
	if v := r.visit; v != nil {
		r.leave()
		select {
		case v.ready <- err:
		default: // a loan has had its value
		}
	}
}

func (r *relay) leave() {
	r.uncover()
	r.visit, r.announced = nil, false
}

func (r *relay) announce() {
	if r.visit != nil && !r.covered && !r.announced {
		r.announced = true
		r.send([]byte("\r\nguard: a question is waiting: bring this job to the foreground, or see guard requests\r\n"))
	}
}

func (r *relay) coverUp() {
	r.take()
	r.drain()
	r.covered = true
	if r.style.dumb {
		r.send([]byte("\r\n"))
	} else {
		r.send([]byte(r.screen.cover()))
		r.rescue.setText(r.screen.undoCover())
	}
	if d := r.visit.dialog; d != nil {
		d.reset(time.Now())
		d.pastes = r.screen.isSet(bracketedPaste)
		if !r.style.dumb {
			r.send([]byte(hideCursor + setMode(bracketedPaste, true) + r.fence.raise(r.size) + "\a"))
		}
		return
	}
	r.send([]byte(r.screen.plainKeys() + r.style.banner(r.visit.banner, r.size)))
	r.forward(r.user.read(r.buffer[:]))
	r.release()
	r.visit.ready <- nil
}

// uncover puts the tree's display back.
func (r *relay) uncover() {
	if !r.covered {
		return
	}
	if d := r.visit.dialog; d != nil {
		r.claimed = r.claimed || len(d.kept) > 0
		r.forward(d.kept)
		d.kept = nil
	} else {
		// What is left may be a password.
		_ = unix.IoctlSetInt(int(r.user), unix.TCFLSH, unix.TCIFLUSH)
		r.returned = time.Now()
		if r.front && !r.suspended {
			r.take()
		}
		r.send([]byte(r.screen.treesKeys()))
	}
	r.covered = false
	if r.style.dumb {
		r.send([]byte("\r\n"))
	} else {
		text, whole := r.screen.uncover()
		if r.send([]byte(text)); !whole {
			r.askRedraw()
		}
	}
	r.showHeld()
}

// askRedraw makes a full-screen program draw all anew. Many ignore a SIGWINCH
// that leaves the size as it was.
func (r *relay) askRedraw() {
	narrower := r.size
	narrower.Col--
	r.pty.setSize(narrower)
	time.AfterFunc(5*glance, func() { r.do(func() { r.pty.setSize(r.size) }) })
}

// fence holds the replies still due to queries that the tree cannot have guessed.
// Once they are in, the terminal is done with all that the tree wrote.
type fence [][]byte

func (f *fence) raise(size unix.Winsize) (queries string) {
	*f = nil
	for range 4 {
		// Row 1 is left out: there a reply reads as F3.
		place := fmt.Sprintf("\x1b[%d;%d", 2+rand.IntN(max(int(size.Row)-1, 1)), 1+rand.IntN(max(int(size.Col), 1)))
		*f = append(*f, []byte(place+"R"))
		queries += place + "H\x1b[6n"
	}
	return queries
}

func (f *fence) strip(data []byte) []byte {
	for len(*f) > 0 {
		before, after, found := bytes.Cut(data, (*f)[0])
		if !found {
			break
		}
		data, *f = slices.Concat(before, after), (*f)[1:]
	}
	return data
}
