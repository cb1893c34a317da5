package raw

import (
	"runtime"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Child is a forked copy of guard that makes a list of calls and exits. It
// runs no Go beyond that loop, so it costs no start-up, and it has one thread,
// which joining a user namespace demands.
type Child struct {
	PID   int
	calls []Call
	page  []byte // shared with the child, which leaves its results there
}

// progress is what a child has done so far.
type progress struct {
	done    atomic.Int64 // calls that succeeded
	errno   atomic.Int64 // of the last call made
	results [256]atomic.Int64
}

// Only returns c as a fallback, made only if the call before fails with errno.
func (c Call) Only(errno unix.Errno) Call {
	c.after = errno
	return c
}

// Fork starts a child that makes calls in order until one fails. It starts
// with every signal blocked and with the credentials of this thread. flags are
// those of clone(2); with CLONE_FILES, what it opens is guard's.
func Fork(flags uintptr, calls ...Call) (*Child, error) {
	page, err := unix.Mmap(-1, 0, int(unsafe.Sizeof(progress{})), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, err
	}
	child := &Child{calls: calls, page: page}
	runtime.AddCleanup(child, func(page []byte) { _ = unix.Munmap(page) }, page)
	_ = child.progress().results[:len(calls)] // the child cannot panic

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer SetMask(SetMask(All))
	pid, errno := fork(flags, child.calls, child.progress())
	if errno != 0 {
		return nil, errno
	}
	child.PID = int(pid)
	return child, nil
}

func (c *Child) progress() *progress { return (*progress)(unsafe.Pointer(&c.page[0])) }

// Result returns what call i returned, or the error that kept the child from it.
// Precondition: the child is past that call, or has exited.
func (c *Child) Result(i int) (int, error) {
	defer runtime.KeepAlive(c)
	if p := c.progress(); p.done.Load() > int64(i) {
		return int(p.results[i].Load()), nil
	}
	return -1, c.Err()
}

// Err returns the error of the last call that the child made.
func (c *Child) Err() error {
	defer runtime.KeepAlive(c)
	if errno := c.progress().errno.Load(); errno != 0 {
		return unix.Errno(errno)
	}
	return nil
}

// fork must not grow the stack or enter the scheduler in the child, where the
// runtime's other threads are gone.
//
//go:nosplit
//go:norace
//go:nocheckptr
func fork(flags uintptr, calls []Call, p *progress) (pid uintptr, errno syscall.Errno) {
	pid, _, errno = syscall.RawSyscall6(unix.SYS_CLONE, flags, 0, 0, 0, 0, 0)
	if pid != 0 || errno != 0 {
		return pid, errno
	}
	for i := 0; i < len(calls) && calls[i].after == errno; i++ {
		a := &calls[i].args
		var result uintptr
		result, _, errno = syscall.RawSyscall6(calls[i].nr,
			a[0].word+uintptr(a[0].pointer), a[1].word+uintptr(a[1].pointer), a[2].word+uintptr(a[2].pointer),
			a[3].word+uintptr(a[3].pointer), a[4].word+uintptr(a[4].pointer), a[5].word+uintptr(a[5].pointer))
		p.results[i].Store(int64(result))
		p.errno.Store(int64(errno))
		if errno == 0 {
			p.done.Store(int64(i) + 1)
		}
	}
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 0, 0, 0, 0, 0, 0)
	}
}
