package raw

import "golang.org/x/sys/unix"

// Signals is a set of signals, laid out as the kernel has it.
type Signals uint64

// All is every signal.
const All = ^Signals(0)

const setSize = 8

// Set returns the set that holds just sig.
func Set(sig unix.Signal) Signals { return 1 << (sig - 1) }

// Has reports whether sig is in s.
func (s Signals) Has(sig unix.Signal) bool { return s&Set(sig) != 0 }

// Mask describes blocking exactly s, and saving the earlier mask in old.
func Mask(s Signals, old *Signals) Call {
	return New(unix.SYS_RT_SIGPROCMASK, Int(unix.SIG_SETMASK), Pointer(&s), Pointer(old), Int(setSize))
}

// SetMask blocks exactly s and returns the earlier mask.
// Precondition: the goroutine is locked to its thread.
func SetMask(s Signals) (old Signals) {
	_, _ = Mask(s, &old).Do() // fails only on a bad address
	return old
}

// Action is what a signal does. The zero value is its default.
type Action struct {
	Handler  uintptr
	Flags    uint64
	Restorer uintptr
	Mask     Signals
}

// Ignore is the action SIG_IGN.
var Ignore = Action{Handler: 1}

// Handle describes setting the action of sig. Either pointer may be nil.
func Handle(sig unix.Signal, action, old *Action) Call {
	return New(unix.SYS_RT_SIGACTION, Int(sig), Pointer(action), Pointer(old), Int(setSize))
}

// SetAction changes the action of sig behind the Go runtime's back, and
// returns the earlier one.
func SetAction(sig unix.Signal, action Action) (old Action) {
	_, _ = Handle(sig, &action, &old).Do() // fails only for SIGKILL and SIGSTOP
	return old
}
