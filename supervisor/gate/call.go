package gate

import (
	"bytes"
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

func (c *call) read(address uint64, buffer []byte) error {
	return whole(len(buffer))(raw.Read(c.thread.tid, address, buffer))
}

func (c *call) write(address uint64, data []byte) error {
	if !c.backend.Valid() {
		return unix.ESRCH
	}
	return whole(len(data))(raw.Write(c.thread.tid, address, data))
}

func whole(size int) func(int, error) error {
	return func(n int, err error) error {
		switch {
		case errors.Is(err, unix.EPERM):
			return fmt.Errorf("reach the caller's memory: %w", err)
		case err == nil && n < size:
			return unix.EFAULT
		}
		return err
	}
}

// decode reads a structure.
func decode[T any](c *call, address uint64) (value T, err error) {
	data := make([]byte, binary.Size(value))
	if err = c.read(address, data); err == nil {
		_, err = binary.Decode(data, binary.NativeEndian, &value)
	}
	return value, err
}

// vectors reads the arguments and environment of an exec, a page at a time.
type vectors struct {
	*call
	pages map[uint64][]byte
	size  int
}

// maxVectors is the most that the kernel takes, whatever the stack's limit.
const maxVectors = 6 << 20

// from returns the memory from address to the end of its page.
func (v *vectors) from(address uint64) ([]byte, error) {
	start := address &^ (pageSize - 1)
	page := v.pages[start]
	if page == nil {
		if len(v.pages) >= 64 {
			clear(v.pages)
		}
		page = make([]byte, pageSize)
		if err := v.read(start, page); err != nil {
			return nil, err
		}
		v.pages[start] = page
	}
	return page[address-start:], nil
}

func (v *vectors) strings(address uint64) (list []string, err error) {
	for ; address != 0; address += 8 {
		slot, err := v.from(address)
		if err == nil && len(slot) < 8 {
			slot = make([]byte, 8)
			err = v.read(address, slot)
		}
		if err != nil {
			return nil, err
		}
		pointer := binary.NativeEndian.Uint64(slot)
		if pointer == 0 {
			break
		}
		text, err := v.text(pointer)
		if err != nil {
			return nil, err
		}
		list = append(list, text)
	}
	return list, nil
}

func (v *vectors) text(address uint64) (string, error) {
	var start []byte
	for {
		page, err := v.from(address + uint64(len(start)))
		if err != nil {
			return "", err
		}
		part, _, ended := bytes.Cut(page, []byte{0})
		if v.size += len(part) + 1; v.size > maxVectors {
			return "", unix.E2BIG
		}
		if ended {
			return string(start) + string(part), nil
		}
		start = append(start, part...)
	}
}

// take returns a copy of the caller's descriptor fd: the same open file, which
// reopening it through /proc would not give.
func (c *call) take(fd int) (int, error) {
	const pidfdThread = unix.O_EXCL
	pidfd, err := unix.PidfdOpen(c.thread.tid, pidfdThread)
	if err != nil { // before Linux 6.9, only a process has one
		pidfd, err = unix.PidfdOpen(c.caller.PID, 0)
	}
	if err == nil {
		defer unix.Close(pidfd)
		if copied, err := unix.PidfdGetfd(pidfd, fd, 0); err == nil || err == unix.EBADF {
			return copied, err
		}
	}
	return c.backend.Take(fd)
}
