package terminal

import (
	"fmt"

	"golang.org/x/sys/unix"

	"guard/supervisor/raw"
)

// rescue is what the leader needs to put the terminal right if guard dies. The
// two share its memory.
type rescue struct {
	// found is restored only over applied: the shell may have been quicker.
	applied, found unix.Termios
	text           unix.Iovec
	buffer         [1024]byte
}

func newRescue() (*rescue, error) {
	r, err := raw.Shared[rescue]()
	if err == nil {
		r.text.Base = &r.buffer[0]
	}
	return r, err
}

func (r *rescue) setText(text string) { r.text.SetLen(copy(r.buffer[:], text)) }

// Fork starts the first process as [raw.Fork] does, as the foreground job of the
// tree's terminal:
//
//	guard                the shell's job, on the user's terminal
//	└ leader             leads the tree's session, and waits for guard's death
//	  └ first process    leads a process group
//
// Without a parent in its session the group would be an orphan, which Ctrl-Z
// does not stop. typed hears of each signal that a key sends to that group.
func (t *Terminal) Fork(typed func(unix.Signal), flags uintptr, calls ...raw.Call) (first *raw.Child, leader int, err error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, 0, err
	}
	defer unix.Close(ends[1])
	first, spawn, err := raw.Spawn(flags, calls...)
	if err != nil {
		return nil, 0, err
	}
	const user, lifeline = 0, 1
	ioctl := func(fd tty, request int, arg raw.Arg) raw.Call {
		return raw.New(unix.SYS_IOCTL, raw.Int(fd), raw.Int(request), arg)
	}
	var now unix.Termios
	pid := raw.Pointer(first.Number())
	child, err := raw.Fork(unix.CLONE_FILES,
		raw.New(unix.SYS_SETSID),
		ioctl(t.pty, unix.TIOCSCTTY, raw.Int(0)),
		raw.Handle(unix.SIGCHLD, &raw.Ignore, nil), // leaves no zombie
		spawn,
		ioctl(t.pty, unix.TIOCSPGRP, pid),
		raw.New(unix.SYS_PRCTL, raw.Int(unix.PR_SET_DUMPABLE), raw.Int(0)),
		raw.New(unix.SYS_CLOSE_RANGE, raw.Int(user), raw.Int(lifeline), raw.Int(unix.CLOSE_RANGE_UNSHARE)),
		raw.New(unix.SYS_DUP3, raw.Int(t.user), raw.Int(user)),
		raw.New(unix.SYS_DUP3, raw.Int(ends[1]), raw.Int(lifeline)),
		raw.New(unix.SYS_CLOSE_RANGE, raw.Int(lifeline+1), raw.Int(^uint32(0))),
		raw.New(unix.SYS_WRITE, raw.Int(lifeline), raw.String(""), raw.Int(1)),

		raw.New(unix.SYS_READ, raw.Int(lifeline), raw.String(""), raw.Int(1)),
		raw.New(unix.SYS_WRITEV, raw.Int(user), raw.Pointer(&t.rescue.text), raw.Int(1)).Optional(),
		ioctl(user, unix.TCGETS, raw.Pointer(&now)),
		raw.Same(&now, &t.rescue.applied),
		ioctl(user, unix.TCSETS, raw.Pointer(&t.rescue.found)))
	for ready := 0; err == nil && ready <= 0; err = child.Err() { // a leader that fails closes nothing
		ready, _ = unix.Poll([]unix.PollFd{{Fd: int32(ends[0]), Events: unix.POLLIN}}, 10)
	}
	if err != nil {
		return nil, 0, fmt.Errorf("start a session on the pseudo-terminal: %w", err)
	}
	_, _ = unix.Read(ends[0], []byte{0}) // left unread, it would make guard's end look like a fault
	first.PID = int(*first.Number())
	t.do(func() { t.leader, t.job, t.typed = child.PID, first.PID, typed })
	return first, child.PID, nil
}

// dismiss ends the leader, so that it rescues nothing.
func (r *relay) dismiss() {
	if r.leader != 0 {
		_ = unix.Kill(r.leader, unix.SIGKILL)
		_, _ = unix.Wait4(r.leader, nil, unix.WALL, nil)
	}
}
