package gate

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"guard/supervisor/resolve"
)

var (
	controllingTerminal = unix.Mkdev(5, 0) // /dev/tty
	terminalMaster      = unix.Mkdev(5, 2) // /dev/ptmx
)

func isPseudoTerminal(f *resolve.File) bool {
	return f.Is(unix.S_IFCHR) && unix.Major(f.Device) >= 136 && unix.Major(f.Device) <= 143
}

func isTerminal(f *resolve.File) bool {
	const consoleMajor = 4
	return isPseudoTerminal(f) || f.Is(unix.S_IFCHR) && (unix.Major(f.Device) == consoleMajor || f.Device == controllingTerminal)
}

// isRaw reports whether a program has taken over a terminal's display.
func isRaw(f *resolve.File) bool {
	fd, err := unix.Open(f.Handle(), unix.O_WRONLY|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil { // after su, it may be someone else's
		fd, err = unix.Open("/dev/tty", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	modes, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	return err == nil && modes.Lflag&unix.ICANON == 0
}

func (g *Gate) addStandardTerminals() {
	for fd := range 3 {
		if stat, _ := resolve.StatAt(fd, ""); isTerminal(&resolve.File{Stat: stat}) {
			g.addTerminal(fd)
		}
	}
}

func (g *Gate) addTerminal(fd int) {
	if pin, err := unix.Open("/proc/self/fd/"+strconv.Itoa(fd), unix.O_PATH|unix.O_CLOEXEC, 0); err == nil {
		g.made.add(pin)
	}
}

// between is set when guard stands between the user's terminal and the tree. Like
// a controlling terminal, it belongs to the process.
var between struct {
	users   uint64 // a device
	helpers []int  // guard's other processes
}

var usersTerminal = denial(guardSelf.Rule, "guard asks its questions on this terminal; use /dev/tty")

// SetTerminals puts the user's terminal and guard's helper processes out
// of reach. pty is a descriptor of the terminal that the tree has instead.
// Precondition: the tree has made no call yet.
func (g *Gate) SetTerminals(users uint64, pty int, helpers ...int) {
	between.users, between.helpers = users, helpers
	g.addTerminal(pty)
}

// isUsersTerminal goes by the device's number, which holds under any name.
func (g *Gate) isUsersTerminal(f *resolve.File) bool {
	const consoleMajor, memoryMajor = 4, 7
	if between.users == 0 || !f.Is(unix.S_IFCHR) {
		return false
	}
	// /dev/tty0, /dev/console and /dev/vcs are other ways to a virtual console.
	alias := f.Device == unix.Mkdev(consoleMajor, 0) || f.Device == unix.Mkdev(5, 1) || unix.Major(f.Device) == memoryMajor
	// Another mount of devpts numbers its terminals anew, but the tree makes none of those the user's.
	return f.Device == between.users && !g.made.has(f) || alias && unix.Major(between.users) == consoleMajor
}

// ownsTerminal reports whether f is the terminal that the tree started on, or one
// that it has made. Any other is a person's, whose keys could be read there.
func (g *Gate) ownsTerminal(f *resolve.File) bool {
	return isTerminal(f) && (f.Device == controllingTerminal || g.made.has(f))
}

// openedDevice notes a new pseudo-terminal, and reports whether the kernel would
// have offered the device to the caller as its controlling terminal.
func (c *call) openedDevice(o *opening, file *resolve.File, fd int) bool {
	if file.Device == terminalMaster {
		if pin, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.TIOCGPTPEER, unix.O_PATH|unix.O_CLOEXEC); errno == 0 {
			c.made.add(int(pin))
		}
	}
	if !isTerminal(file) || file.Device == controllingTerminal || o.has(unix.O_NOCTTY) || !o.reads() {
		return false
	}
	session, _ := unix.Getsid(c.caller.PID)
	return session == c.caller.PID
}

// openControlling opens /dev/tty, which would mean guard's own terminal.
func (c *call) openControlling(o *opening, file *resolve.File) (reply, error) {
	theirs, err := readStat(c.caller.PID)
	if err != nil {
		return reply{}, unix.ESRCH
	}
	if theirs.TTY == 0 {
		return reply{}, unix.ENXIO
	}
	if err := c.permitOpen(o, file); err != nil {
		return reply{}, err
	}
	if own, err := readStat(os.Getpid()); err == nil && own.Session == theirs.Session {
		return c.reopen(o, file)
	}
	// The caller has a right to its terminal whatever the device's mode.
	guard := c.caller
	guard.Credentials, guard.Rooted = nil, false
	device := uint64(theirs.TTY)
	terminal, err := guard.Find(resolve.Path{Name: "/dev/pts/" + strconv.Itoa(int(unix.Minor(device)))}, true)
	if err != nil {
		return reply{}, unix.ENXIO
	}
	defer terminal.Close()
	if terminal.Device != device {
		return reply{}, unix.ENXIO
	}
	fd, err := guard.Reopen(&terminal, o.flags, 0)
	return o.opened(fd, false), err
}
