package gate

import (
	"golang.org/x/sys/unix"

	"guard/supervisor/resolve"
)

// An open waits for a lease's holder to let go, and the holder may need the gate for that. So
// guard opens without waiting, which signals the holder all the same, and then waits with no lock.

// setLease takes (descriptor, -, kind).
func setLease(c *call) (reply, error) {
	if file, err := c.caller.Descriptor(c.int(0)); err == nil {
		defer file.Close()
		if c.leased.add(file.Ino); c.int(2) == unix.F_WRLCK && c.config.Snapshots != nil {
			c.config.Snapshots.Leased(file.Dev, file.Ino)
		}
	}
	return tryLock(c)
}

// leasedError says that an open would have waited. It holds the file.
type leasedError struct {
	file   resolve.File
	access int
}

func (*leasedError) Error() string { return "another process has a lease on the file" }

// reopenRegular is Reopen for a regular file.
func (c *call) reopenRegular(file *resolve.File, flags int, mode uint32) (int, error) {
	if flags&unix.O_NONBLOCK != 0 || file.Process != 0 {
		return c.caller.Reopen(file, flags, mode)
	}
	fd, err := c.caller.Reopen(file, flags|unix.O_NONBLOCK, mode)
	switch err {
	case unix.EWOULDBLOCK:
		held := *file
		if held.FD, err = unix.FcntlInt(uintptr(file.FD), unix.F_DUPFD_CLOEXEC, 0); err == nil {
			err = &leasedError{held, flags & unix.O_ACCMODE}
		}
	case nil:
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, flags) // the open has accepted the others
	}
	return fd, err
}

// breakLease is for a call other than an open that would wait for one of the tree's leases.
func (c *call) breakLease(file *resolve.File) error {
	if !file.Is(unix.S_IFREG) || !c.leased.has(file.Ino) {
		return nil
	}
	fd, err := c.reopenRegular(file, unix.O_WRONLY, 0)
	if err == nil {
		c.leased.remove(file.Ino)
		unix.Close(fd)
	}
	return err
}

func (c *call) awaitLease(leased *leasedError) reply {
	return reply{wait: func() reply {
		defer leased.file.Close()
		fd, err := c.caller.Reopen(&leased.file, leased.access, 0)
		if err != nil {
			return c.outcome(reply{}, err)
		}
		unix.Close(fd)
		return again
	}}
}
