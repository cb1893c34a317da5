package terminal

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"

	"golang.org/x/sys/unix"
)

// Attended reports whether guard was started in the foreground of a terminal,
// with a standard stream on it.
func Attended() bool {
	user, err := openTTY(controlling)
	if err != nil {
		return false
	}
	defer user.close()
	device := user.device()
	return user.foreground() == unix.Getpgrp() &&
		slices.ContainsFunc([]tty{0, 1, 2}, func(stream tty) bool { return stream.device() == device })
}

// Open makes the tree's terminal. Until [Terminal.Close], it takes the place of
// the user's in each of guard's descriptors that the tree will inherit.
func Open(inherited []int) (*Terminal, error) {
	user, err := openTTY(controlling)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", controlling, err)
	}
	t := &Terminal{turn: make(chan struct{}, 1), relay: relay{
		user: user, style: styleOf(os.Getenv), stderr: -1, lock: -1,
		calls: make(chan func(), 1), done: make(chan struct{}),
	}}
	if err := t.open(inherited); err != nil {
		return nil, fmt.Errorf("make a pseudo-terminal: %w", err)
	}
	go t.run()
	return t, nil
}

func (r *relay) open(inherited []int) (err error) {
	if r.master, err = openTTY("/dev/ptmx"); err != nil {
		return err
	}
	if err = unix.IoctlSetPointerInt(int(r.master), unix.TIOCSPTLCK, 0); err != nil {
		return err
	}
	var errs [6]error
	var trees tty // its flags are the tree's to change
	trees, errs[0] = r.master.peer(0)
	defer trees.close()
	r.pty, errs[1] = r.master.peer(unix.O_NONBLOCK)
	r.rescue, errs[2] = newRescue()
	r.bell, errs[3] = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	// A change of modes wakes those who wait to write, which an edge makes visible.
	r.changes, errs[4] = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	errs[5] = unix.EpollCtl(r.changes, unix.EPOLL_CTL_ADD, int(r.pty), &unix.EpollEvent{Events: unix.EPOLLOUT | unix.EPOLLET})
	if err = errors.Join(errs[:]...); err != nil {
		return err
	}
	r.device = r.user.device()
	r.inherit()
	r.resize()
	r.typedAt, r.shared = tty(unix.Stdin).device() == r.device, tty(unix.Stdout).device() != r.device
	if r.stderr, err = unix.FcntlInt(uintptr(unix.Stderr), unix.F_DUPFD_CLOEXEC, 3); err != nil {
		return err
	}
	if _, piped := outputPipe(unix.Stderr); piped || tty(unix.Stderr).device() == r.device {
		err = debug.SetCrashOutput(os.Stderr, debug.CrashOptions{}) // nobody would relay a panic
	}
	for _, fd := range inherited {
		if tty(fd).device() != r.device {
			continue
		}
		if r.lock < 0 {
			r.lock, _ = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3)
		}
		err = errors.Join(err, unix.Dup3(int(trees), fd, 0))
	}
	return errors.Join(err, r.pipes.open(inherited), r.rename("GPG_TTY"), r.rename("SSH_TTY"))
}

// rename points a variable that names the user's terminal at the tree's.
func (r *relay) rename(variable string) error {
	var stat unix.Stat_t
	if named := unix.Stat(os.Getenv(variable), &stat) == nil && stat.Rdev == r.device; !named {
		return nil
	}
	number, err := unix.IoctlGetUint32(int(r.master), unix.TIOCGPTN)
	return errors.Join(err, os.Setenv(variable, fmt.Sprint("/dev/pts/", number)))
}

// Device returns the number of the user's terminal.
func (t *Terminal) Device() uint64 { return t.device }

// Pty returns guard's descriptor of the tree's terminal.
func (t *Terminal) Pty() int { return int(t.pty) }

// Close shows the last output, and leaves the terminal as it was found.
// Precondition: the tree is gone.
func (t *Terminal) Close() {
	t.do(func() {
		_ = unix.Dup3(t.stderr, unix.Stderr, 0)
		_ = debug.SetCrashOutput(nil, debug.CrashOptions{})
		t.refuse(errGone)
		t.withheld = false
		t.showHeld()
		t.drain()
		if !t.style.dumb {
			t.send([]byte(t.screen.abandon()))
		}
		for t.taken && t.front && t.fence.pending() { // or the shell would get the replies
			t.step(glance)
		}
		t.flush()
		t.giveBack()
		t.release()
		t.dismiss()
		t.closed = true
	})
	t.pipes.close()
}
