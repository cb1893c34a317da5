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
	PID      int
	calls    []Call
	progress *progress // shared with the child
}

// progress is what a child has done so far.
type progress struct {
	pid     int32        // if it was spawned
	done    atomic.Int64 // calls that succeeded
	errno   atomic.Int64 // of the last call made
	results [256]atomic.Int64
}

// Only returns c as a fallback, made only if the call before fails with errno.
func (c Call) Only(errno unix.Errno) Call {
	c.after = errno
	return c
}

// Optional returns c as a call whose failure does not stop a forked child.
func (c Call) Optional() Call {
	c.optional = true
	return c
}

// These are the numbers of no system call.
const (
	compare = ^uintptr(iota)
	repeat
)

// Repeat describes a step at which a forked child goes back by n calls.
func Repeat(n int) Call { return New(repeat, Int(n)) }

// Same describes a step at which a forked child stops unless a and b are equal.
func Same[T any](a, b *T) Call { return New(compare, Pointer(a), Pointer(b), Int(unsafe.Sizeof(*a))) }

// Fork starts a child that makes calls in order until one fails. It starts
// with every signal blocked and with the credentials of this thread. flags are
// those of clone(2); with CLONE_FILES, what it opens is guard's.
func Fork(flags uintptr, calls ...Call) (*Child, error) {
	child, err := newChild(calls)
	if err != nil {
		return nil, err
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer SetMask(SetMask(All))
	pid, errno := fork(flags, child)
	if errno != 0 {
		return nil, errno
	}
	child.PID = int(pid)
	return child, nil
}

// Spawn describes starting a child from within a forked one, as the leader of a
// new process group.
func Spawn(flags uintptr, calls ...Call) (*Child, Call, error) {
	child, err := newChild(calls)
	clone := New(unix.SYS_CLONE, Int(flags))
	clone.spawns = child
	return child, clone, err
}

// Number returns where the id of a spawned child will be, for its parent and for guard.
func (c *Child) Number() *int32 { return &c.progress.pid }

func newChild(calls []Call) (*Child, error) {
	p, err := Shared[progress]()
	if err != nil {
		return nil, err
	}
	_ = p.results[:len(calls)] // the child cannot panic
	child := &Child{calls: calls, progress: p}
	runtime.AddCleanup(child, func(page []byte) { _ = unix.Munmap(page) }, unsafe.Slice((*byte)(unsafe.Pointer(p)), unsafe.Sizeof(*p)))
	return child, nil
}

// Shared returns a zero T in memory that forked children share with guard.
// Precondition: it will hold no pointer to Go's memory.
func Shared[T any]() (*T, error) {
	var value T
	page, err := unix.Mmap(-1, 0, int(unsafe.Sizeof(value)), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS)
	return (*T)(unsafe.Pointer(unsafe.SliceData(page))), err
}

// Result returns what call i returned, or the error that kept the child from it.
// Precondition: the child is past that call, or has exited.
func (c *Child) Result(i int) (int, error) {
	defer runtime.KeepAlive(c)
	if p := c.progress; p.done.Load() > int64(i) {
		return int(p.results[i].Load()), nil
	}
	return -1, c.Err()
}

// Err returns the error of the last call that the child made.
func (c *Child) Err() error {
	defer runtime.KeepAlive(c)
	if errno := c.progress.errno.Load(); errno != 0 {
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
func fork(flags uintptr, c *Child) (pid uintptr, errno syscall.Errno) {
	pid, _, errno = syscall.RawSyscall6(unix.SYS_CLONE, flags, 0, 0, 0, 0, 0)
	if pid != 0 || errno != 0 {
		return pid, errno
	}
	for i := 0; i < len(c.calls) && c.calls[i].after == errno; i++ {
		call := &c.calls[i]
		a := &call.args
		if call.nr == repeat {
			i -= int(a[0].word) + 1
			continue
		}
		if call.nr == compare {
			for n := range a[2].word {
				if *(*byte)(unsafe.Add(a[0].pointer, n)) != *(*byte)(unsafe.Add(a[1].pointer, n)) {
					errno = unix.ECANCELED
				}
			}
			continue
		}
		var result uintptr
		result, _, errno = syscall.RawSyscall6(call.nr,
			a[0].word+uintptr(a[0].pointer), a[1].word+uintptr(a[1].pointer), a[2].word+uintptr(a[2].pointer),
			a[3].word+uintptr(a[3].pointer), a[4].word+uintptr(a[4].pointer), a[5].word+uintptr(a[5].pointer))
		if call.spawns != nil && errno == 0 {
			if result == 0 {
				c, i = call.spawns, -1
				continue
			}
			_, _, errno = syscall.RawSyscall6(unix.SYS_SETPGID, result, result, 0, 0, 0, 0)
			call.spawns.progress.pid = int32(result)
		}
		if call.optional {
			errno = 0
		}
		c.progress.results[i].Store(int64(result))
		c.progress.errno.Store(int64(errno))
		if errno == 0 {
			c.progress.done.Store(int64(i) + 1)
		}
	}
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 0, 0, 0, 0, 0, 0)
	}
}
