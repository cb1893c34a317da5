package terminal

import (
	"bytes"
	"time"

	"golang.org/x/sys/unix"

	"guard/supervisor/raw"
)

// keyboard is guard's hold on the user's terminal. Guard leaves its modes and
// its input alone until the tree shows that it wants them, so a pager further
// down the pipeline, or the shell afterwards, gets the keys as it would bare.
type keyboard struct {
	front, suspended bool
	// claimed: the tree has changed its terminal's modes or screen, or has been given input.
	claimed bool
	// taken: the user's terminal is in guard's modes, and guard reads it.
	taken bool
	// inherited is what the tree's terminal was given, and parked what it had when guard last went on.
	inherited, parked unix.Termios
	size              unix.Winsize
	// offered is since when input has been waiting for someone to read it.
	offered time.Time
	// halted: the tree was told to stop. withheld: its output waits for the foreground.
	halted, withheld bool
}

// unclaimed is how long a line waits before the tree gets it unasked. A program
// that waits in poll shows no sign of it.
const unclaimed = 250 * time.Millisecond

func (r *relay) inherit() {
	r.pty.setModes(r.user.modes())
	r.inherited = r.pty.modes()
	r.parked = r.inherited
}

// share decides who has the keyboard while guard shows nothing of its own.
func (r *relay) share() time.Duration {
	if !r.claimed {
		if r.taken || !r.user.readable() {
			r.offered = time.Time{}
		} else if r.offered.IsZero() {
			r.offered = time.Now()
		}
		r.claimed = r.pty.modes() != r.inherited || r.screen.onAlternate || // an echo would not be in the journal
			!r.offered.IsZero() && (r.pty.awaited() || r.typedAt && time.Since(r.offered) > unclaimed && !r.busy())
	}
	if r.claimed {
		r.take()
		return 0
	}
	if r.taken && r.fence.pending() {
		return glance // the terminal would echo the replies
	}
	r.release()
	if r.offered.IsZero() {
		return 0
	}
	return glance
}

// busy reports whether another program of the job reads the user's terminal.
func (r *relay) busy() bool { return r.user.awaited() || r.shared && !canonical(r.user.modes()) }

// take puts the user's terminal in guard's modes.
func (r *relay) take() {
	if r.taken && !r.shared {
		return
	}
	var ahead []byte
	if !r.taken {
		r.flush()
		now := r.user.modes()
		if now != r.rescue.applied {
			r.rescue.found = now
		}
		// Whole lines first: an end of file would not survive the change.
		for canonical(now) && r.user.readable() && !r.user.awaited() && len(ahead) < maxQueued {
			line := r.user.read(r.buffer[:])
			// An unfinished line may also be one that the shell's line editor left.
			if ahead = append(ahead, line...); len(line) == 0 || line[len(line)-1] != '\n' && canonical(r.pty.modes()) && r.pty.awaited() {
				ahead = append(ahead, now.Cc[unix.VEOF])
			}
		}
	}
	modes := transparent(r.rescue.found)
	if r.shared { // the rest of the pipeline writes here too
		modes.Oflag = r.pty.modes().Oflag
	}
	if !r.taken || modes != r.rescue.applied {
		r.flush()
		r.rescue.applied = modes
		r.user.setModes(modes)
	}
	if !r.taken {
		r.taken = true
		if canonical(r.rescue.found) {
			r.feedEchoed(append(ahead, r.user.read(r.buffer[:])...))
		}
	}
}

// feedEchoed gives the tree input that the user's terminal has echoed already.
func (r *relay) feedEchoed(data []byte) {
	if len(data) == 0 {
		return
	}
	r.claimed = true
	modes := r.pty.modes()
	silent := modes
	if silent.Lflag &^= unix.ECHO; silent == modes {
		r.toTree = append(r.toTree, data...)
		return
	}
	r.pty.setModes(silent)
	r.toTree = r.master.write(append(r.toTree, data...))
	r.pty.readable()
	if r.pty.modes() == silent {
		r.pty.setModes(modes)
	}
}

// release puts back the modes that guard found, unless someone has set others.
func (r *relay) release() {
	if !r.taken {
		return
	}
	r.flush()
	if r.user.modes() == r.rescue.applied {
		r.user.setModes(r.rescue.found)
	}
	r.taken, r.rescue.applied = false, unix.Termios{}
}

func (r *relay) toForeground() {
	r.front, r.taken = true, r.taken && r.user.modes() == r.rescue.applied
	r.resize()
	if !r.claimed && !r.taken && !r.covered && r.job != 0 && r.pty.modes() == r.inherited {
		r.inherit() // in the background, guard saw the modes of the shell's line editor
	}
	if r.covered && !r.lending() {
		r.visit.dialog.reset(time.Now())
	}
	if r.withheld {
		r.withheld = false
		r.share()
		r.showHeld()
	}
}

// standBack leaves the terminal to the shell. A loan goes on, since the borrower
// stops and continues with guard.
func (r *relay) standBack() {
	if !r.lending() {
		r.uncover()
	}
	r.release()
}

// inBackground stops the tree where the kernel would have, had it been on the
// user's terminal.
func (r *relay) inBackground() {
	r.front = false
	r.standBack()
	r.announce()
	if r.halted || r.job == 0 {
		return
	}
	sig := unix.SIGTTIN
	if r.pty.modes() != r.parked {
		sig, r.withheld = unix.SIGTTOU, true
	} else if !r.pty.awaited() {
		return
	}
	r.halted = true
	if group := r.master.foreground(); group > 0 {
		_ = unix.Kill(-group, sig)
	}
}

// input takes what the user's terminal sent.
func (r *relay) input(data []byte) {
	data = r.fence.strip(data)
	if r.covered {
		data = r.visit.dialog.input(data, time.Now())
	}
	r.forward(data)
}

// forward gives input to the tree. A key that interrupts its job is passed on to
// the rest of guard's, such as the script around it.
func (r *relay) forward(data []byte) {
	if len(data) == 0 {
		return
	}
	r.toTree = append(r.toTree, data...)
	for key, sig := range map[int]unix.Signal{unix.VINTR: unix.SIGINT, unix.VQUIT: unix.SIGQUIT} {
		// The key is the user's: the tree could choose one that its queries' replies hold.
		c := r.rescue.found.Cc[key]
		if c == 0 || bytes.IndexByte(data, c) < 0 || r.job == 0 {
			continue
		}
		if modes := r.pty.modes(); modes.Lflag&unix.ISIG != 0 && modes.Cc[key] == c && r.master.foreground() == r.job {
			r.typed(sig)
		}
	}
}

// giveBack returns the keys that the tree has left unread to the user's terminal,
// for the shell. Not every kernel allows that.
func (r *relay) giveBack() {
	if !r.taken {
		return
	}
	r.pty.setModes(transparent(r.pty.modes()))
	for _, key := range r.pty.read(r.buffer[:]) {
		if key != 0 { // what is left of an end of file
			_, _ = raw.New(unix.SYS_IOCTL, raw.Int(r.user), raw.Int(unix.TIOCSTI), raw.Pointer(&key)).Do()
		}
	}
}
