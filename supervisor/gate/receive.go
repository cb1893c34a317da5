package gate

import (
	"encoding/binary"
	"strconv"

	"golang.org/x/sys/unix"

	"guard/supervisor/raw"
)

// Receiving is not judged. It is trapped because resolvers drop a reply that does
// not come from the name server they asked, and guard's own answers in its place.

// detoured reports whether a descriptor is a socket that was led to guard's name server.
func (c *call) detoured(fd int) bool {
	detours := &c.thread.process.detours
	inode, known := detours.Load(fd)
	if !known {
		return false
	}
	if now, _ := c.caller.Peek("fd/" + strconv.Itoa(fd)); !now.Is(unix.S_IFSOCK) || now.Ino != inode {
		detours.CompareAndDelete(fd, inode)
		return false
	}
	return true
}

// recvfrom takes (socket, data, size, flags, address, pointer to its length).
func recvfrom(c *call) (reply, error) {
	if !c.detoured(c.int(0)) {
		return continuedBlocking, nil
	}
	room, err := decode[int32](c, c.args[5])
	if err != nil {
		return reply{}, err
	}
	return c.receive(raw.Segment(c.args[1], c.args[2]), 0, c.int(3), func(from address, _ []byte, _ int32) error {
		return c.writeAddress(from, c.args[4], room, c.args[5])
	})
}

// recvmsg takes (socket, header, flags).
func recvmsg(c *call) (reply, error) {
	if !c.detoured(c.int(0)) {
		return continuedBlocking, nil
	}
	h, err := decode[header](c, c.args[1])
	if err != nil {
		return reply{}, err
	}
	data, err := c.segments(&h)
	if err != nil {
		return reply{}, err
	}
	return c.receive(data, int(min(h.ControlLen, maxControl)), c.int(2), func(from address, control []byte, flags int32) error {
		const nameLenAt, controlLenAt = 8, 40
		err := c.write(h.Control, control)
		if err == nil && h.Name != 0 {
			err = c.writeAddress(from, h.Name, h.NameLen, c.args[1]+nameLenAt)
		}
		if err != nil {
			return err
		}
		return c.write(c.args[1]+controlLenAt, binary.NativeEndian.AppendUint32(binary.NativeEndian.AppendUint64(nil, uint64(len(control))), uint32(flags)))
	})
}

func (c *call) writeAddress(a address, at uint64, room int32, lengthAt uint64) error {
	if err := c.write(at, a[:max(0, min(len(a), int(room)))]); err != nil {
		return err
	}
	return c.write(lengthAt, binary.NativeEndian.AppendUint32(nil, uint32(len(a))))
}

// receive takes a datagram for the caller, and has report store all but its data.
func (c *call) receive(into raw.Segments, controlSize, flags int, report func(from address, control []byte, flags int32) error) (reply, error) {
	s, err := c.socket(c.int(0))
	if err == nil && !s.internet() {
		err = unix.EBADF // swapped just now
	}
	if err != nil {
		return reply{}, err
	}
	attempt := func(flags int) (reply, error) {
		from, data, control := make(address, maxAddress), make([]byte, min(into.Size(), 1<<16)), make([]byte, controlSize)
		m := raw.Message(from, data, control)
		n, err := raw.New(unix.SYS_RECVMSG, raw.Int(s.fd), raw.Pointer(m), raw.Int(flags)).Do()
		if err != nil {
			return reply{}, err
		}
		from = from[:m.Namelen]
		via, _ := from.internet()
		if server, ok := c.config.Network.Origin(via); ok {
			from = internetAddress(s.domain, server)
		}
		if err = report(from, control[:m.Controllen], m.Flags); err == nil {
			_, err = into.Write(c.thread.tid, data[:min(n, len(data))])
		}
		return performed(n, err)
	}
	if r, err := attempt(flags | unix.MSG_DONTWAIT); err != unix.EAGAIN || !s.blocks(flags) {
		return r, err
	}
	return reply{wait: func() reply { return c.outcome(attempt(flags)) }}, nil
}
