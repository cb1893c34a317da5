package gate

import (
	"encoding/binary"
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"guard/supervisor/raw"
)

// header is a struct msghdr in the caller's memory.
type header struct {
	Name                uint64
	NameLen             int32
	_                   int32
	Vector, VectorLen   uint64
	Control, ControlLen uint64
	Flags               int32
	_                   int32
}

const (
	maxSegments = 1024    // UIO_MAXIOV
	maxControl  = 1 << 17 // the kernel's default optmem_max
	maxDatagram = 1 << 24
	// chunk is how much of a stream guard copies at a time.
	chunk = 1 << 17
)

// message is one to be sent for the caller.
type message struct {
	to         address
	data       raw.Segments
	control    []byte
	size, sent int
}

func (c *call) segments(h *header) (raw.Segments, error) {
	if h.VectorLen > maxSegments {
		return nil, unix.EMSGSIZE
	}
	vector := make([]byte, 16*h.VectorLen)
	if err := c.read(h.Vector, vector); err != nil {
		return nil, err
	}
	return raw.ParseSegments(vector)
}

func (c *call) message(pointer uint64) (*message, error) {
	h, err := decode[header](c, pointer)
	if err != nil {
		return nil, err
	}
	if h.ControlLen > maxControl {
		return nil, unix.ENOBUFS
	}
	m := &message{control: make([]byte, h.ControlLen)}
	if h.Name != 0 {
		m.to, err = c.address(h.Name, min(int(h.NameLen), maxAddress))
	}
	if err == nil {
		m.data, err = c.segments(&h)
	}
	if err == nil {
		err = c.read(h.Control, m.control)
	}
	return m, err
}

// sendto takes (socket, data, size, flags, address, length).
func sendto(c *call) (reply, error) {
	return c.send(c.int(3), func(s socket) (reply, error) {
		to, err := c.address(c.args[4], c.int(5))
		if err != nil {
			return reply{}, err
		}
		return c.deliver(s, &message{to: to, data: raw.Segment(c.args[1], c.args[2])}, c.int(3), performed)
	})
}

// sendmsg takes (socket, header, flags).
func sendmsg(c *call) (reply, error) {
	return c.send(c.int(2), func(s socket) (reply, error) {
		m, err := c.message(c.args[1])
		if err != nil {
			return reply{}, err
		}
		return c.deliver(s, m, c.int(2), performed)
	})
}

// sendmmsg takes (socket, headers, count, flags). It may send fewer than it is
// given, so only the first message waits or reports its error.
func sendmmsg(c *call) (reply, error) {
	const entrySize, lengthAt = 64, 56
	return c.send(c.int(3), func(s socket) (reply, error) {
		var r reply
		for i, flags := 0, c.int(3); i < int(min(uint32(c.args[2]), maxSegments)); i, flags = i+1, flags|unix.MSG_DONTWAIT {
			at := c.args[1] + uint64(i)*entrySize
			m, err := c.message(at)
			next := r
			if err == nil {
				next, err = c.deliver(s, m, flags, func(n int, err error) (reply, error) {
					if err == nil {
						err = c.write(at+lengthAt, binary.NativeEndian.AppendUint32(nil, uint32(n)))
					}
					return performed(i+1, err)
				})
			}
			if err != nil && i > 0 {
				if refused, ok := errors.AsType[*refusal](err); ok {
					refused.record.Quiet = true // the line comes if the caller sends the rest again
					c.note(refused, c.thread.process)
				}
				break
			}
			if r = next; err != nil || r.wait != nil || m.sent < m.size {
				return r, err
			}
		}
		return r, nil
	})
}

// send lets a call go on if its socket ignores addresses and no other thread can
// put another socket under the number. The peer then sees the caller's own
// credentials, and nothing is copied. Otherwise guard sends for the caller.
func (c *call) send(flags int, perform func(socket) (reply, error)) (reply, error) {
	s, err := c.socket(c.int(0))
	switch {
	case err != nil:
		return reply{}, err
	case c.mayContinue() && flags&unix.MSG_FASTOPEN == 0 && (s.kind == unix.SOCK_STREAM || s.kind == unix.SOCK_SEQPACKET || s.domain == unix.AF_NETLINK):
		return continuedBlocking, nil
	case flags&unix.MSG_ZEROCOPY != 0:
		return reply{}, unix.ENOBUFS // callers then send a copy
	}
	return perform(s)
}

// deliver judges and sends a message, and has done make the reply.
func (c *call) deliver(s socket, m *message, flags int, done func(int, error) (reply, error)) (reply, error) {
	opening := flags&unix.MSG_FASTOPEN != 0 && s.kind == unix.SOCK_STREAM
	var err error
	switch m.size = m.data.Size(); {
	case m.size > maxDatagram && s.kind != unix.SOCK_STREAM:
		err = unix.EMSGSIZE
	case s.internet() && s.kind == unix.SOCK_STREAM && !opening, s.domain == unix.AF_INET6 && m.to.family() == unix.AF_UNSPEC:
		m.to = nil // the kernel would ignore it
	case len(m.to) > 0 && (s.kind == unix.SOCK_DGRAM || s.domain != unix.AF_UNIX):
		m.to, err = c.route(s, m.to)
	}
	if err == nil {
		err = c.translate(m.control)
	}
	if err != nil {
		return reply{}, err
	}
	finish := func(err error) (reply, error) {
		if m.sent > 0 {
			err = nil
		} else if err == unix.EPIPE && s.kind == unix.SOCK_STREAM && flags&unix.MSG_NOSIGNAL == 0 {
			_ = unix.Tgkill(c.caller.PID, c.caller.TID, unix.SIGPIPE)
		}
		return done(m.sent, err)
	}
	if !opening || !s.blocks(flags) {
		err := c.transmit(s, m, flags|unix.MSG_DONTWAIT)
		if err == nil && m.sent == m.size || err != nil && err != unix.EAGAIN || !s.blocks(flags) {
			return finish(err)
		}
	}
	// A caller that a signal took away would never learn how much had been sent.
	if c.config.Interruptible && s.kind == unix.SOCK_STREAM && !c.backend.Pin() {
		return finish(unix.EINTR)
	}
	return reply{wait: func() reply { return c.outcome(finish(c.transmit(s, m, flags))) }}, nil
}

// transmit sends what is left of a message, for as long as the socket takes it all.
func (c *call) transmit(s socket, m *message, flags int) error {
	size := m.size
	if s.kind == unix.SOCK_STREAM {
		size = min(size, chunk)
	}
	for buffer := make([]byte, size); ; {
		data := buffer[:min(size, m.size-m.sent)]
		if n, err := m.data.Read(c.thread.tid, m.sent, data); whole(n == len(data), err) != nil || !c.backend.Valid() {
			return unix.EFAULT
		}
		if m.sent > 0 {
			m.to, m.control, flags = nil, nil, flags&^unix.MSG_FASTOPEN
		}
		n, err := c.caller.Do(raw.New(unix.SYS_SENDMSG, raw.Int(s.fd), raw.Pointer(raw.Message(m.to, data, m.control)), raw.Int(flags|unix.MSG_NOSIGNAL)))
		if err != nil {
			return err
		}
		if m.sent += n; m.sent == m.size || n < len(data) {
			return nil
		}
	}
}

var sourceRoute = shut(denial(closedDoor, sourceRoutes), unix.EACCES)

// translate makes control messages mean from guard what they meant from the caller.
func (c *call) translate(control []byte) error {
	for len(control) >= unix.SizeofCmsghdr {
		h, data, rest, err := unix.ParseOneSocketControlMessage(control)
		if err != nil {
			return unix.EINVAL
		}
		switch kind := [2]int32{h.Level, h.Type}; kind {
		case [2]int32{unix.SOL_SOCKET, unix.SCM_RIGHTS}:
			const maxRights = 253
			if len(data)/4 > maxRights {
				return unix.EINVAL
			}
			for ; len(data) >= 4; data = data[4:] {
				fd, err := c.borrow(int(int32(binary.NativeEndian.Uint32(data))))
				if err != nil {
					return err
				}
				binary.NativeEndian.PutUint32(data, uint32(fd))
			}
		case [2]int32{unix.SOL_SOCKET, unix.SCM_CREDENTIALS}:
			if len(data) >= 4 && int(binary.NativeEndian.Uint32(data)) == c.caller.PID {
				binary.NativeEndian.PutUint32(data, uint32(os.Getpid()))
			}
		case [2]int32{unix.SOL_IP, unix.IP_RETOPTS}, [2]int32{unix.SOL_IPV6, unix.IPV6_RTHDR}, [2]int32{unix.SOL_IPV6, unix.IPV6_2292RTHDR}:
			_, err := sourceRoute(c)
			return err
		}
		control = rest
	}
	return nil
}
