package terminal

import (
	"golang.org/x/sys/unix"

	"guard/supervisor/raw"
)

const controlling = "/dev/tty"

// tty is a non-blocking descriptor of a terminal. Its calls fail only once the
// terminal has hung up, which the relay learns from poll.
type tty int

const (
	none    tty = -1
	ttyOpen     = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
)

func openTTY(path string) (tty, error) {
	fd, err := unix.Open(path, ttyOpen|unix.O_NONBLOCK, 0)
	return tty(fd), err
}

// peer opens the other end of a master.
func (t tty) peer(flags int) (tty, error) {
	fd, err := raw.New(unix.SYS_IOCTL, raw.Int(t), raw.Int(unix.TIOCGPTPEER), raw.Int(ttyOpen|flags)).Do()
	return tty(fd), err
}

func (t tty) close() { unix.Close(int(t)) }

// device returns the terminal's number, also if it was opened as /dev/tty.
func (t tty) device() uint64 {
	var stat unix.Stat_t
	if unix.Fstat(int(t), &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFCHR {
		return 0
	}
	device, _ := unix.IoctlGetUint32(int(t), unix.TIOCGDEV)
	return uint64(device)
}

func (t tty) modes() unix.Termios {
	if modes, err := unix.IoctlGetTermios(int(t), unix.TCGETS); err == nil {
		return *modes
	}
	return unix.Termios{}
}

func (t tty) setModes(modes unix.Termios) { _ = unix.IoctlSetTermios(int(t), unix.TCSETS, &modes) }

func (t tty) size() unix.Winsize {
	if size, err := unix.IoctlGetWinsize(int(t), unix.TIOCGWINSZ); err == nil {
		return *size
	}
	return unix.Winsize{}
}

func (t tty) setSize(size unix.Winsize) { _ = unix.IoctlSetWinsize(int(t), unix.TIOCSWINSZ, &size) }

func (t tty) foreground() int {
	group, _ := unix.IoctlGetUint32(int(t), unix.TIOCGPGRP)
	return int(group)
}

// awaited reports whether some process is blocked in a read. That one holds the
// terminal's read lock, for which even an empty read would have to wait.
func (t tty) awaited() bool {
	_, err := unix.Read(int(t), nil)
	return err == unix.EAGAIN
}

// readable also makes the kernel finish with the input that it has queued.
func (t tty) readable() bool {
	fds := []unix.PollFd{{Fd: int32(t), Events: unix.POLLIN}}
	_, _ = unix.Poll(fds, 0)
	return fds[0].Revents == unix.POLLIN
}

// read returns what is there, if anything.
func (t tty) read(buffer []byte) []byte {
	n, _ := unix.Read(int(t), buffer)
	return buffer[:max(n, 0)]
}

// write returns what has to wait.
func (t tty) write(data []byte) []byte {
	if len(data) == 0 {
		return data
	}
	n, err := unix.Write(int(t), data)
	if n == len(data) || err != nil && err != unix.EAGAIN && err != unix.EINTR {
		return data[:0]
	}
	return data[max(n, 0):]
}

func canonical(modes unix.Termios) bool { return modes.Lflag&unix.ICANON != 0 }

// transparent returns modes in which every key reaches guard as it is.
func transparent(modes unix.Termios) unix.Termios {
	modes.Iflag &^= unix.BRKINT | unix.PARMRK | unix.ISTRIP | unix.INLCR | unix.IGNCR | unix.ICRNL | unix.IUCLC | unix.IXON
	modes.Lflag &^= unix.ECHO | unix.ECHONL | unix.ICANON | unix.ISIG | unix.IEXTEN
	modes.Oflag &^= unix.OPOST
	modes.Cc[unix.VMIN], modes.Cc[unix.VTIME] = 1, 0
	return modes
}
