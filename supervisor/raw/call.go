// Package raw makes a system call a value, so that one description of it can
// run on this thread or in a forked child. It fences in the unsafe code of the
// supervisor, and imports nothing else of guard.
package raw

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Arg is a number, or a pointer that keeps its memory alive.
type Arg struct {
	word    uintptr
	pointer unsafe.Pointer
}

// Int passes a number.
func Int[T ~int | ~int32 | ~int64 | ~uint32 | ~uint64 | ~uintptr](n T) Arg {
	return Arg{word: uintptr(n)}
}

// String passes s with a closing NUL.
func String(s string) Arg {
	b := make([]byte, len(s)+1)
	copy(b, s)
	return Slice(b)
}

// Strings passes a NULL-terminated vector, as execve takes.
func Strings(list []string) Arg {
	vector := make([]unsafe.Pointer, len(list)+1)
	for i, s := range list {
		vector[i] = String(s).pointer
	}
	return Slice(vector)
}

// Slice passes the address of s, or NULL if it is nil.
func Slice[T any](s []T) Arg { return Pointer(unsafe.SliceData(s)) }

// Pointer passes p.
func Pointer[T any](p *T) Arg { return Arg{pointer: unsafe.Pointer(p)} }

// Call is a system call with its arguments.
type Call struct {
	nr   uintptr
	args [6]Arg
	// after, if set, makes a forked child run this call only where the one
	// before it failed with that error.
	after unix.Errno
	// optional: a forked child goes on if this call fails.
	optional bool
	// spawns is the child that this call, a clone, starts.
	spawns *Child
}

// New describes a call.
func New(nr uintptr, args ...Arg) Call {
	c := Call{nr: nr}
	copy(c.args[:], args)
	return c
}

// Do makes the call on this thread.
func (c Call) Do() (int, error) {
	a := &c.args
	result, _, errno := unix.Syscall6(c.nr,
		a[0].word+uintptr(a[0].pointer), a[1].word+uintptr(a[1].pointer), a[2].word+uintptr(a[2].pointer),
		a[3].word+uintptr(a[3].pointer), a[4].word+uintptr(a[4].pointer), a[5].word+uintptr(a[5].pointer))
	runtime.KeepAlive(a)
	if errno != 0 {
		return -1, errno
	}
	return int(result), nil
}
