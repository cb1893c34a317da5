package gate

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"guard/supervisor/raw"
	"guard/supervisor/resolve"
)

// call is one trapped call on its way through the gate.
type call struct {
	*Gate
	Syscall
	entry   *entry
	args    [6]uint64 // in the order that the handler expects
	backend Backend
	thread  *thread
	actor   *image
	caller  resolve.Caller

	firstAddress uint64
	firstText    string
	// borrowed holds guard's descriptors that are closed when the call is answered.
	borrowed []int
	// stopped: the backend has taken a descriptor, so the call cannot be continued.
	stopped bool
	// interrupted ends when a caller that waits gets a signal. A patient one waits
	// for a human, and heeds fewer.
	interrupted context.Context
	patient     bool
}

// int returns an argument that the kernel takes as an int.
func (c *call) int(i int) int { return int(int32(c.args[i])) }

// path returns the path whose directory is argument i and name argument i+1.
func (c *call) path(i int) (resolve.Path, error) {
	name, err := c.string(c.args[i+1])
	return resolve.Path{Dir: c.int(i), Name: name}, err
}

// pageSize divides every real page size, so no read of one spans two.
const pageSize = 4096

// string reads a path.
func (c *call) string(address uint64) (string, error) {
	var buffer [unix.PathMax]byte
	// Most paths are short, and copying a page costs more than reading them.
	for n, size := 0, 256; n < len(buffer); size = pageSize {
		at := address + uint64(n)
		part := buffer[n:min(len(buffer), n+size, n+pageSize-int(at%pageSize))]
		if err := c.read(at, part); err != nil {
			return "", err
		}
		if end := bytes.IndexByte(part, 0); end >= 0 {
			text := string(buffer[:n+end])
			if c.firstAddress == 0 {
				c.firstAddress, c.firstText = address, text
			}
			return text, nil
		}
		n += len(part)
	}
	return "", unix.ENAMETOOLONG
}

func (c *call) read(address uint64, buffer []byte) error { return read(c.thread.tid, address, buffer) }

func read(tid int, address uint64, buffer []byte) error {
	n, err := raw.Segment(address, uint64(len(buffer))).Read(tid, 0, buffer)
	return whole(n == len(buffer), err)
}

func (c *call) write(address uint64, data []byte) error {
	if !c.backend.Valid() {
		return unix.ESRCH
	}
	n, err := raw.Segment(address, uint64(len(data))).Write(c.thread.tid, data)
	return whole(n == len(data), err)
}

func whole(complete bool, err error) error {
	switch {
	case errors.Is(err, unix.EPERM):
		return fmt.Errorf("reach the caller's memory: %w", err)
	case err == nil && !complete:
		return unix.EFAULT
	}
	return err
}

// decode reads a structure.
func decode[T any](c *call, address uint64) (value T, err error) {
	data := make([]byte, binary.Size(value))
	if err = c.read(address, data); err == nil {
		_, err = binary.Decode(data, binary.NativeEndian, &value)
	}
	return value, err
}

// borrow returns a copy of the caller's descriptor fd, until the call is answered.
func (c *call) borrow(fd int) (int, error) {
	copied, err := copyDescriptor(&c.caller, fd)
	if err != nil && err != unix.EBADF {
		c.stopped = true
		copied, err = c.backend.Take(fd)
	}
	if err == nil {
		c.borrowed = append(c.borrowed, copied)
	}
	return copied, err
}

func (c *call) giveBack() {
	for _, fd := range c.borrowed {
		unix.Close(fd)
	}
	c.borrowed = nil
}

// copyDescriptor gives the same open file, which reopening through /proc would not.
func copyDescriptor(caller *resolve.Caller, fd int) (int, error) {
	const pidfdThread = unix.O_EXCL
	pidfd, err := unix.PidfdOpen(caller.TID, pidfdThread)
	if err != nil { // before Linux 6.9, only a process has one
		if pidfd, err = unix.PidfdOpen(caller.PID, 0); err != nil {
			return -1, err
		}
	}
	defer unix.Close(pidfd)
	return unix.PidfdGetfd(pidfd, fd, 0)
}

// mayContinue reports whether a verdict on a descriptor still holds if the kernel
// makes the call: no other task can put another file under its number.
func (c *call) mayContinue() bool { return !c.stopped && !c.thread.process.crowded.Load() }
