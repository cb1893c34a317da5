package seccomp

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Listener is the descriptor on which a filter's notifications arrive.
type Listener int

// Notification is one trapped call: struct seccomp_notif.
type Notification struct {
	ID   uint64
	TID  uint32
	_    uint32
	Nr   int32
	Arch uint32
	IP   uint64
	Args [6]uint64
}

type response struct {
	id    uint64
	value int64
	errno int32
	flags uint32
}

type addFD struct {
	id                      uint64
	flags, fd, _, openFlags uint32
}

func (l Listener) ioctl(request uintptr, arg unsafe.Pointer) (int, error) {
	result, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l), request, uintptr(arg))
	if errno != 0 {
		return -1, errno
	}
	return int(result), nil
}

// Receive waits for a call. ENOENT means that its caller gave up meanwhile.
func (l Listener) Receive(n *Notification) error {
	*n = Notification{}
	_, err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(n))
	return err
}

// Valid reports whether the caller still waits, so that what was read under
// its thread id was its own.
func (l Listener) Valid(id uint64) bool {
	_, err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&id))
	return err == nil
}

// Return ends a call with result, which is a negated errno for a failure.
func (l Listener) Return(id uint64, result int64) error {
	_, err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response{id: id, value: result}))
	return err
}

// Continue lets the kernel make the call, reading its arguments anew.
func (l Listener) Continue(id uint64) error {
	_, err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response{id: id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}))
	return err
}

// Give copies fd into the caller and returns its number there. With last, that
// number ends the call.
//
// Precondition: this thread blocks all signals. One that interrupts the wait
// leaves the caller with result 0 and no descriptor.
func (l Listener) Give(id uint64, fd int, closeOnExec, last bool) (int, error) {
	request := addFD{id: id, fd: uint32(fd)}
	if closeOnExec {
		request.openFlags = unix.O_CLOEXEC
	}
	if last {
		request.flags = unix.SECCOMP_ADDFD_FLAG_SEND
	}
	return l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&request))
}

// SetSyncWakeUp chooses whether caller and guard wake each other on the same
// CPU, which is several times faster than waking an idle one.
func (l Listener) SetSyncWakeUp(on bool) error {
	flags := 0
	if on {
		flags = unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP
	}
	return unix.IoctlSetInt(int(l), unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, flags)
}

// Abandoned reports whether no process is left under the filter.
func (l Listener) Abandoned() bool {
	fds := []unix.PollFd{{Fd: int32(l)}}
	_, err := unix.Poll(fds, 0)
	return err == nil && fds[0].Revents != 0
}

// load puts this thread under a filter.
func load(program []unix.SockFilter, flags uintptr) (Listener, error) {
	fprog := unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&fprog)))
	if errno != 0 {
		return -1, errno
	}
	return Listener(fd), nil
}
