package terminal

import (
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
		if !r.reserve(unix.F_WRLCK) {
			return max(r.share(), glance)
		}
		if !r.taken && !r.claimed && r.busy() {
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
	if d.advance(now, !r.fence.pending()); d.answer != 0 {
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
	if r.visit != nil && r.user != none && !r.claimed && !r.fence.pending() {
		r.release() // before the next guard looks at the modes
	}
	r.visit, r.announced = nil, false
	r.reserve(unix.F_UNLCK)
}

// reserve makes guards that share a terminal, as under make -j, ask one at a time.
func (r *relay) reserve(lock int16) bool {
	return unix.FcntlFlock(uintptr(r.lock), unix.F_SETLK, &unix.Flock_t{Type: lock}) != unix.EAGAIN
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
	r.pipes.valve.Lock()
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
			r.user.setModes(r.rescue.found) // the borrower may have died with echo off
			r.take()
		}
		r.send([]byte(r.screen.treesKeys()))
	}
	r.covered = false
	defer r.pipes.valve.Unlock()
	if r.style.dumb {
		r.send([]byte("\r\n"))
	} else {
		text, whole := r.screen.uncover()
		if r.send([]byte(text)); !whole {
			r.askRedraw()
		}
	}
	r.showHeld()
	r.flush()
}

// askRedraw makes a full-screen program draw all anew. Many ignore a SIGWINCH
// that leaves the size as it was.
func (r *relay) askRedraw() {
	narrower := r.size
	narrower.Col--
	r.pty.setSize(narrower)
	time.AfterFunc(5*glance, func() { r.do(func() { r.pty.setSize(r.size) }) })
}
