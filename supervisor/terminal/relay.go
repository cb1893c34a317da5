package terminal

import (
	"bytes"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"guard/supervisor/raw"
)

const (
	// maxQueued is how much waits for either side before guard stops reading the other.
	maxQueued = 64 << 10
	// maxHeld is how much of the tree's output is held during a visit. Then its writes wait.
	maxHeld = 4 << 20
	// glance is how often guard looks for what no event tells.
	glance = 20 * time.Millisecond
)

type relay struct {
	// user is the user's terminal. master and pty are the ends of the tree's.
	user, master, pty tty
	device            uint64
	style             style
	stderr            int // guard's own, as it was
	// lock is a descriptor of the user's terminal by its own name, which /dev/tty is not.
	lock int
	// typedAt: standard input is the terminal. shared: standard output is not.
	typedAt, shared bool

	bell, changes int
	calls         chan func()
	done          chan struct{}
	closed        bool

	leader, job int
	typed       func(unix.Signal)
	rescue      *rescue

	pipes pipes
	keyboard
	cover
	toUser, toTree []byte
	buffer         [16 << 10]byte
}

// do runs f on the relay, unless that has ended.
func (r *relay) do(f func()) {
	ran := make(chan struct{})
	select {
	case r.calls <- func() { f(); close(ran) }:
		ring(r.bell)
	case <-r.done:
	}
	select {
	case <-ran:
	case <-r.done:
	}
}

func (r *relay) run() {
	defer close(r.done)
	runtime.LockOSThread()
	// Should guard lose the foreground between a look and a call, the job must not stop for that.
	raw.SetMask(raw.Set(unix.SIGTTIN) | raw.Set(unix.SIGTTOU))
	for !r.closed {
		r.step(r.arrange())
	}
}

// arrange brings the terminal into the state that is due, and returns how long
// that will hold if nothing happens. Zero is for ever.
func (r *relay) arrange() time.Duration {
	switch {
	case r.user == none:
		r.refuse(errGone)
		return 0
	case r.suspended:
		return 0
	case r.user.foreground() != unix.Getpgrp():
		r.inBackground()
		return 5 * glance // fg sends no signal to a job that is running
	case !r.front:
		r.toForeground()
	}
	if r.visit != nil {
		return r.attend()
	}
	return r.share()
}

// step waits for one round of events.
func (r *relay) step(patience time.Duration) {
	when := func(wanted bool, events int16) int16 {
		if wanted {
			return events
		}
		return 0
	}
	listening := r.front && !r.suspended && !r.lending() && (r.taken && (r.covered || len(r.toTree) < maxQueued) || !r.taken && r.offered.IsZero())
	fds := [...]unix.PollFd{
		{Fd: int32(r.user), Events: when(listening, unix.POLLIN) | when(len(r.toUser) > 0, unix.POLLOUT)},
		{Fd: int32(r.master), Events: when(r.hasRoom(), unix.POLLIN) | when(len(r.toTree) > 0, unix.POLLOUT)},
		{Fd: int32(r.changes), Events: when(!r.claimed, unix.POLLIN)},
		{Fd: int32(r.bell), Events: unix.POLLIN},
	}
	var timeout *unix.Timespec
	if patience > 0 {
		timeout = new(unix.NsecToTimespec(int64(patience)))
	}
	_, _ = unix.Ppoll(fds[:], timeout, nil)
	user, master, changes, bell := fds[0].Revents, fds[1].Revents, fds[2].Revents, fds[3].Revents
	if user&(unix.POLLHUP|unix.POLLERR) != 0 {
		r.hangUp()
	} else if user&unix.POLLIN != 0 && r.taken {
		r.input(r.user.read(r.buffer[:]))
	}
	if changes != 0 {
		_, _ = unix.EpollWait(r.changes, make([]unix.EpollEvent, 1), 0)
	}
	if master&unix.POLLIN != 0 {
		data := bytes.Clone(r.master.read(r.buffer[:]))
		r.arrange() // modes that the tree set before it wrote this come first
		r.output(data)
	}
	r.toTree, r.toUser = r.master.write(r.toTree), r.user.write(r.toUser)
	if bell != 0 {
		_, _ = unix.Read(r.bell, r.buffer[:8])
		for len(r.calls) > 0 {
			(<-r.calls)()
		}
	}
}

func (r *relay) holding() bool { return r.covered || r.withheld }

func (r *relay) hasRoom() bool {
	if r.holding() {
		return len(r.held) < maxHeld
	}
	return len(r.toUser) < maxQueued
}

// output shows what the tree wrote, or holds it.
func (r *relay) output(data []byte) {
	if r.holding() {
		r.held = append(r.held, data...)
		return
	}
	data = r.screen.follow(data)
	if r.screen.changed && !r.style.dumb {
		r.screen.changed = false
		r.rescue.setText(r.screen.undo())
	}
	r.send(data)
}

// showHeld ends the holding of output.
func (r *relay) showHeld() {
	held := r.held
	r.held = nil
	r.output(held)
}

// send queues bytes that need no more processing.
func (r *relay) send(data []byte) {
	const addsReturn = unix.OPOST | unix.ONLCR
	if (!r.taken || r.shared) && r.user.modes().Oflag&addsReturn == addsReturn {
		data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	}
	r.toUser = append(r.toUser, data...)
}

// flush waits until the user's terminal has all that is queued.
func (r *relay) flush() {
	for r.toUser = r.user.write(r.toUser); len(r.toUser) > 0; r.toUser = r.user.write(r.toUser) {
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(r.user), Events: unix.POLLOUT}}, -1)
	}
}

// drain shows what the tree has written so far, but does not chase a writer.
func (r *relay) drain() {
	const beyondKernel = 1 << 20
	for total := 0; total < beyondKernel; {
		data := r.master.read(r.buffer[:])
		if len(data) == 0 {
			break
		}
		total += len(data)
		r.output(data)
	}
	r.flush()
}

// hangUp takes the tree's terminal away too. SIGHUP comes as it would bare: from
// the shell or the kernel, by way of guard.
func (r *relay) hangUp() {
	r.master.close()
	r.user.close()
	r.user, r.master, r.claimed = none, none, true
}

func (r *relay) resize() bool {
	size := r.user.size()
	if size == r.size {
		return false
	}
	r.size = size
	r.pty.setSize(size)
	return true
}
