package tracer

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"

	"golang.org/x/sys/unix"
)

// Channel is the socket over which descriptors pass between guard and a
// tracee, by calls injected there. The ptrace backend has no other way.
type Channel struct {
	Guard  int // guard's end
	Tracee int // the other end's number in the tracee
}

// channel is a Channel that fork has copied into several tables.
type channel struct {
	Channel
	tables int
}

func (c *channel) drop() {
	if c.tables--; c.tables == 0 {
		unix.Close(c.Guard)
	}
}

// table is a descriptor table, as far as its channel goes. It is nil on the
// notify backend.
type table struct {
	channel *channel
	private bool // no other program has the channel
	tasks   int
}

// inherit returns the table of a new task, which shares t or has a copy.
func (t *table) inherit(shared bool) *table {
	switch {
	case t == nil:
		return nil
	case shared:
		t.tasks++
		return t
	}
	t.channel.tables++
	return &table{channel: t.channel, private: t.private, tasks: 1}
}

// exec returns the table of the program that replaces t's.
func (t *table) exec() *table {
	next := t.inherit(false)
	if next != nil {
		next.private = false
	}
	t.drop()
	return next
}

func (t *table) drop() {
	if t != nil {
		if t.tasks--; t.tasks == 0 {
			t.channel.drop()
		}
	}
}

// redZone is the space below the stack pointer that a function may be using.
// arm64's ABI has none, but Go keeps a frame pointer there.
const redZone = 128

// scratch returns an address below the thread's stack, where a signal's frame
// would go.
func (s *Stop) scratch() (uint64, error) {
	if err := s.save(); err != nil {
		return 0, err
	}
	return (s.saved.stack() - redZone - messageSize) &^ 15, nil
}

// Give copies fd into the thread, and returns its number there.
//
// What is sent down an inherited channel could be received by any program that
// kept a copy of it, and that program may have fewer rights. So each new
// program first gets a channel of its own.
func (s *Stop) Give(fd int, closeOnExec bool) (int, error) {
	files := s.task.files
	if files.private {
		return s.receive(files.channel.Channel, fd, closeOnExec)
	}
	fresh, err := s.newChannel()
	if err != nil {
		return -1, err
	}
	defer func() { _, _ = s.Inject(unix.SYS_CLOSE, uint64(fresh.Tracee)) }()
	number := files.channel.Tracee
	if _, err := s.Inject(unix.SYS_DUP3, uint64(fresh.Tracee), uint64(number), 0); err != nil {
		// The program's limit is below that number. It pays for a channel each time.
		defer unix.Close(fresh.Guard)
	} else {
		files.channel.drop()
		files.channel, files.private = &channel{Channel{Guard: fresh.Guard, Tracee: number}, 1}, true
	}
	return s.receive(fresh, fd, closeOnExec)
}

// newChannel has the thread make a socket pair and give up the lower end, whose
// number is then free for the descriptor that it is to get.
func (s *Stop) newChannel() (Channel, error) {
	address, err := s.scratch()
	if err != nil {
		return Channel{}, err
	}
	if _, err := s.Inject(unix.SYS_SOCKETPAIR, unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0, address); err != nil {
		return Channel{}, err
	}
	var ends [2]int32
	if err := memory(unix.ProcessVMReadv, s.TID, address, &ends); err != nil {
		return Channel{}, err
	}
	guard, err := s.Take(int(ends[0]))
	_, _ = s.Inject(unix.SYS_CLOSE, uint64(ends[0]))
	if err != nil {
		_, _ = s.Inject(unix.SYS_CLOSE, uint64(ends[1]))
	}
	return Channel{Guard: guard, Tracee: int(ends[1])}, err
}

func (s *Stop) receive(c Channel, fd int, closeOnExec bool) (int, error) {
	address, err := s.scratch()
	if err != nil {
		return -1, err
	}
	m := newMessage(address, -1, 0)
	if err := memory(unix.ProcessVMWritev, s.TID, address, m); err != nil {
		return -1, err
	}
	if err := unix.Sendmsg(c.Guard, []byte{0}, unix.UnixRights(fd), nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL); err != nil {
		return -1, err
	}
	flags := uint64(unix.MSG_DONTWAIT)
	if closeOnExec {
		flags |= unix.MSG_CMSG_CLOEXEC
	}
	if _, err := s.Inject(unix.SYS_RECVMSG, uint64(c.Tracee), address, flags); err != nil {
		s.task.files.private = false // the next call must not find this descriptor
		return -1, err
	}
	if err := memory(unix.ProcessVMReadv, s.TID, address, m); err != nil {
		return -1, err
	}
	if m.flags&unix.MSG_CTRUNC != 0 {
		return -1, unix.EMFILE
	}
	return int(m.fd), nil
}

// Take returns a copy of the thread's descriptor fd, by the tree's channel.
func (s *Stop) Take(fd int) (int, error) { return s.TakeBy(s.task.files.channel.Channel, fd) }

// TakeBy returns a copy of the thread's descriptor fd, by c.
func (s *Stop) TakeBy(c Channel, fd int) (int, error) {
	address, err := s.scratch()
	if err != nil {
		return -1, err
	}
	// Other programs can write to the channel too, but cannot guess this.
	token := rand.Uint64()
	if err := memory(unix.ProcessVMWritev, s.TID, address, newMessage(address, fd, token)); err != nil {
		return -1, err
	}
	// Should another thread swap in a UDP socket, this flag keeps it from sending.
	const probeOnly = 0x10
	if _, err := s.Inject(unix.SYS_SENDMSG, uint64(c.Tracee), address, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL|probeOnly); err != nil {
		return -1, err
	}
	for {
		var contents [8]byte
		control := make([]byte, unix.CmsgLen(4))
		size, n, _, _, err := unix.Recvmsg(c.Guard, contents[:], control, unix.MSG_DONTWAIT|unix.MSG_CMSG_CLOEXEC)
		if err == nil && size+n == 0 {
			err = unix.EPIPE
		}
		if err != nil {
			return -1, err
		}
		got := int(int32(binary.NativeEndian.Uint32(control[unix.CmsgLen(0):])))
		switch ours := binary.NativeEndian.Uint64(contents[:]) == token; {
		case n < len(control) && ours:
			return -1, errors.New("guard is out of descriptors")
		case ours:
			return got, nil
		case n == len(control):
			unix.Close(got)
		}
	}
}
