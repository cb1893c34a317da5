package tracer

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

func ptrace(request, tid int, data uintptr) error {
	if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), 0, data, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// transfer makes a request whose data is *value.
func transfer[T any](request, tid int, address uintptr, value *T) error {
	if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), address, uintptr(unsafe.Pointer(value)), 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// registerSet reads or writes one of a thread's register sets.
func registerSet[T any](request, tid int, set uintptr, value *T) error {
	return transfer(request, tid, set, &unix.Iovec{Base: (*byte)(unsafe.Pointer(value)), Len: uint64(unsafe.Sizeof(*value))})
}

// Syscall is a system call as its caller made it.
type Syscall struct {
	Arch uint32
	Nr   int
	Args [6]uint64

	stack uint64
}

// syscallAt returns the call that a stopped thread is about to make, if any.
func syscallAt(tid int) (call Syscall, entering bool) {
	var info struct { // struct ptrace_syscall_info
		op     uint8
		arch   uint32
		ip, sp uint64
		nr     uint64
		args   [6]uint64
	}
	err := transfer(unix.PTRACE_GET_SYSCALL_INFO, tid, unsafe.Sizeof(info), &info)
	entering = err == nil && (info.op == unix.PTRACE_SYSCALL_INFO_ENTRY || info.op == unix.PTRACE_SYSCALL_INFO_SECCOMP)
	return Syscall{Arch: info.arch, Nr: int(int32(info.nr)), Args: info.args, stack: info.sp}, entering
}

// sender returns the process that sent the signal at which tid is stopped, or 0
// for the kernel.
func sender(tid int) int {
	var info struct { // siginfo_t
		signo, errno, code, _, pid int32
		_                          [108]byte
	}
	if transfer(unix.PTRACE_GETSIGINFO, tid, 0, &info) != nil || info.code > 0 {
		return 0
	}
	return int(info.pid)
}

// swapMask makes a thread block exactly the signals in mask.
func swapMask(tid int, mask uint64) (old uint64) {
	_ = transfer(unix.PTRACE_GETSIGMASK, tid, unsafe.Sizeof(old), &old)
	_ = transfer(unix.PTRACE_SETSIGMASK, tid, unsafe.Sizeof(mask), &mask)
	return old
}

// memory reads or writes a tracee's memory, as move is ProcessVMReadv or
// ProcessVMWritev.
func memory[T any](move func(int, []unix.Iovec, []unix.RemoteIovec, uint) (int, error), tid int, address uint64, value *T) error {
	size := int(unsafe.Sizeof(*value))
	local := []unix.Iovec{{Base: (*byte)(unsafe.Pointer(value)), Len: uint64(size)}}
	n, err := move(tid, local, []unix.RemoteIovec{{Base: uintptr(address), Len: size}}, 0)
	if err == nil && n < size {
		return unix.EFAULT
	}
	return err
}

// message is a struct msghdr for one descriptor, with all that it points to.
type message struct {
	_, _                   uint64 // the name and its length
	iov, iovLen            uint64
	control, controlLen    uint64
	flags                  uint64
	header                 unix.Cmsghdr
	fd                     int32
	_                      int32
	base, length, contents uint64
}

const messageSize = uint64(unsafe.Sizeof(message{}))

// newMessage returns a message that is to lie at address in a tracee.
func newMessage(address uint64, fd int, contents uint64) *message {
	m := &message{
		iovLen: 1, controlLen: uint64(unix.CmsgSpace(4)), fd: int32(fd), length: 8, contents: contents,
		header: unix.Cmsghdr{Len: uint64(unix.CmsgLen(4)), Level: unix.SOL_SOCKET, Type: unix.SCM_RIGHTS},
	}
	m.iov = address + uint64(unsafe.Offsetof(m.base))
	m.control = address + uint64(unsafe.Offsetof(m.header))
	m.base = address + uint64(unsafe.Offsetof(m.contents))
	return m
}
