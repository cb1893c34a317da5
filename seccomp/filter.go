// Package seccomp compiles the system call filter and carries its
// notifications. It knows nothing of what a call means, and imports nothing
// else of guard.
package seccomp

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"

	libseccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"
)

// Condition tests one argument of a call.
type Condition struct {
	arg         int
	mask, value uint64
	op          libseccomp.ScmpCompareOp
}

// Is holds when the low 32 bits of an argument equal value. The kernel drops
// the rest of an int, so a test of all 64 could be dodged.
func Is(arg int, value uint32) Condition {
	return Masked(arg, 1<<32-1, uint64(value))
}

// IsNot holds when an argument differs from value in any of its 64 bits.
func IsNot(arg int, value uint64) Condition {
	return Condition{arg: arg, value: value, op: libseccomp.CompareNotEqual}
}

// Above holds when all 64 bits of an argument are greater than value.
func Above(arg int, value uint64) Condition {
	return Condition{arg: arg, value: value, op: libseccomp.CompareGreater}
}

// Masked holds when the bits of an argument in mask equal value.
func Masked(arg int, mask, value uint64) Condition {
	return Condition{arg: arg, mask: mask, value: value, op: libseccomp.CompareMaskedEqual}
}

// Has holds when an argument has all of bits set.
func Has(arg int, bits uint64) Condition { return Masked(arg, bits, bits) }

// Lacks holds when an argument has none of bits set.
func Lacks(arg int, bits uint64) Condition { return Masked(arg, bits, 0) }

func (c Condition) holds(arg uint64) bool {
	switch c.op {
	case libseccomp.CompareNotEqual:
		return arg != c.value
	case libseccomp.CompareGreater:
		return arg > c.value
	}
	return arg&c.mask == c.value
}

// Rule selects calls to trap or, if Errno is set, to fail at once.
type Rule struct {
	Nr    int
	When  []Condition
	Errno unix.Errno
}

// Matches reports whether the filter selects a call of r.Nr by this rule.
func (r *Rule) Matches(args *[6]uint64) bool {
	for _, c := range r.When {
		if !c.holds(args[c.arg]) {
			return false
		}
	}
	return true
}

// Example returns arguments on the edge of what r selects.
func (r *Rule) Example() (args [6]uint64) {
	for _, c := range r.When {
		args[c.arg] = c.value
	}
	return args
}

// Transport is how a trapped call reaches guard.
type Transport int

const (
	// Notify sends it to the filter's listener.
	Notify Transport = iota
	// Trace stops the caller for its tracer.
	Trace
	// None lets it pass, for a tracer that stops at every call anyway.
	None
)

// Newest is the last system call that has been reviewed for the rules. A later
// one may be a new route to a file, so it fails as on an older kernel.
const Newest = unix.SYS_MSEAL

// Compile returns the filter for rules. Calls by a foreign entry (i386, x32,
// 32-bit Arm) are trapped as well.
func Compile(rules []Rule, transport Transport) ([]unix.SockFilter, error) {
	program, err := compile(rules, transport)
	if err != nil {
		return nil, fmt.Errorf("compile the seccomp filter: %w", err)
	}
	// libseccomp has no ranges of calls, so this test goes before its program.
	const nr, arch = 0, 4 // offsets in seccomp_data
	return append([]unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: arch},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: nativeArch, Jf: 4},
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: nr},
		{Code: unix.BPF_JMP | unix.BPF_JGT | unix.BPF_K, K: Newest, Jf: 2},
		{Code: unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K, K: x32Bit, Jt: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
	}, program...), nil
}

const x32Bit = 1 << 30

// Native reports whether a call came by this architecture's own entry.
func Native(arch uint32, nr int) bool { return arch == nativeArch && (nr < 0 || nr&x32Bit == 0) }

func compile(rules []Rule, transport Transport) ([]unix.SockFilter, error) {
	filter, err := libseccomp.NewFilter(libseccomp.ActAllow)
	if err != nil {
		return nil, err
	}
	defer filter.Release()
	trap := [...]libseccomp.ScmpAction{Notify: libseccomp.ActNotify, Trace: libseccomp.ActTrace, None: fail(unix.ENOSYS)}[transport]
	if err := filter.SetBadArchAction(trap); err != nil {
		return nil, err
	}
	for _, rule := range rules {
		action := trap
		if rule.Errno != 0 {
			action = fail(rule.Errno)
		} else if transport == None {
			continue
		}
		if err := filter.AddRuleConditionalExact(libseccomp.ScmpSyscall(rule.Nr), action, conditions(rule.When)); err != nil {
			return nil, fmt.Errorf("system call %d: %w", rule.Nr, err)
		}
	}
	return export(filter)
}

func fail(errno unix.Errno) libseccomp.ScmpAction {
	return libseccomp.ActErrno.SetReturnCode(int16(errno))
}

func conditions(when []Condition) (list []libseccomp.ScmpCondition) {
	for _, c := range when {
		condition := libseccomp.ScmpCondition{Argument: uint(c.arg), Op: c.op, Operand1: c.value}
		if c.op == libseccomp.CompareMaskedEqual {
			condition.Operand1, condition.Operand2 = c.mask, c.value
		}
		list = append(list, condition)
	}
	return list
}

// export returns the BPF, because libseccomp 2.5 cannot load it with the flags
// that guard needs. A pipe holds the longest program that the kernel takes.
func export(filter *libseccomp.ScmpFilter) ([]unix.SockFilter, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	r, w := os.NewFile(uintptr(ends[0]), "filter"), os.NewFile(uintptr(ends[1]), "filter")
	defer r.Close()
	err := filter.ExportBPF(w)
	w.Close()
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	program := make([]unix.SockFilter, len(data)/unix.SizeofSockFilter)
	_, err = binary.Decode(data, binary.NativeEndian, program)
	return program, err
}
