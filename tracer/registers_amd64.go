package tracer

import "golang.org/x/sys/unix"

var legacyImpatient = []int{unix.SYS_EPOLL_WAIT}

const syscallLength = 2

var syscallCode = [syscallLength]byte{0x0f, 0x05}

type registers struct{ unix.PtraceRegs }

func (r *registers) get(tid int) error {
	return registerSet(unix.PTRACE_GETREGSET, tid, unix.NT_PRSTATUS, &r.PtraceRegs)
}

func (r *registers) set(tid int) error {
	return registerSet(unix.PTRACE_SETREGSET, tid, unix.NT_PRSTATUS, &r.PtraceRegs)
}

func (r *registers) stack() uint64 { return r.Rsp }
func (r *registers) result() int64 { return int64(r.Rax) }
func (r *registers) cloneFlags() uint64 {
	switch r.Orig_rax {
	case unix.SYS_CLONE:
		return r.Rdi
	case unix.SYS_VFORK:
		return unix.CLONE_VM | unix.CLONE_VFORK
	}
	return 0
}

func (r *registers) arguments() [6]*uint64 {
	return [6]*uint64{&r.Rdi, &r.Rsi, &r.Rdx, &r.R10, &r.R8, &r.R9}
}

// interrupted returns the call from which a thread stopped for a signal is
// returning, and its error.
func (r *registers) interrupted(int) (call Syscall, errno unix.Errno) {
	call.Nr = int(r.Orig_rax)
	for i, arg := range r.arguments() {
		call.Args[i] = *arg
	}
	if call.Nr >= 0 && r.result() < 0 {
		errno = unix.Errno(-r.result())
	}
	return call, errno
}

// settle makes the registers those of a thread just after the call instruction.
func (r *registers) settle(bool) {}

// replace turns the call that is being entered into another.
func (r *registers) replace(nr int, args []uint64) {
	r.Orig_rax = uint64(nr)
	for i, arg := range args {
		*r.arguments()[i] = arg
	}
}

// repeat sends the thread back to the call instruction, to make another call.
func (r *registers) repeat(nr int, args []uint64) {
	r.replace(noCall, args)
	r.Rax = uint64(nr)
	r.Rip -= syscallLength
}

// finish skips or ends the call, with result.
func (r *registers) finish(result int64) {
	r.replace(noCall, nil)
	r.Rax = uint64(result)
}

// restart leaves call nr as interrupted, with one of the kernel's own results.
func (r *registers) restart(nr int, result int64) {
	r.replace(nr, nil)
	r.Rax = uint64(result)
}

// abort returns code that writes length bytes at text and exits with status.
func (r *registers) abort(text uint64, length, status int) []byte {
	r.Rdi, r.Rsi, r.Rdx, r.Rbx = uint64(unix.Stderr), text, uint64(length), uint64(status)
	return []byte{
		0xb8, unix.SYS_WRITE, 0, 0, 0, // mov eax, write
		0x0f, 0x05, // syscall
		0x89, 0xdf, // mov edi, ebx
		0xb8, unix.SYS_EXIT_GROUP, 0, 0, 0, // mov eax, exit_group
		0x0f, 0x05, // syscall
		0x0f, 0x0b, // ud2
	}
}
