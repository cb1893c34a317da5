package tracer

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

var legacyImpatient []int

const (
	svc           = 0xd4000001 // svc #0
	syscallLength = 4
)

var syscallCode = [syscallLength]byte(binary.LittleEndian.AppendUint32(nil, svc))

// registers has the call's number in x8, and in x0 first its first argument and
// then its result.
//
// At the entry and exit stops of a call, x7 reads as a marker and writes to it
// are dropped. The program's value survives because registers read at such a
// stop are only ever written back at another.
type registers struct {
	unix.PtraceRegs
	// call is the kernel's own copy of the number, which is the one that counts.
	call int32
}

func (r *registers) get(tid int) error {
	r.call = noCall
	return registerSet(unix.PTRACE_GETREGSET, tid, unix.NT_PRSTATUS, &r.PtraceRegs)
}

func (r *registers) set(tid int) error {
	if err := setCall(tid, r.call); err != nil {
		return err
	}
	return registerSet(unix.PTRACE_SETREGSET, tid, unix.NT_PRSTATUS, &r.PtraceRegs)
}

func setCall(tid int, nr int32) error {
	return registerSet(unix.PTRACE_SETREGSET, tid, unix.NT_ARM_SYSTEM_CALL, &nr)
}

func (r *registers) stack() uint64 { return r.Sp }
func (r *registers) result() int64 { return int64(r.Regs[0]) }

// cloneFlags needs no case for fork or vfork: this architecture has neither.
func (r *registers) cloneFlags() uint64 { return r.Regs[0] }

func (r *registers) syscall() Syscall {
	return Syscall{Nr: int(int32(r.Regs[8])), Args: [6]uint64(r.Regs[:6]), stack: r.Sp}
}

// interrupted returns the call that a thread stopped for a signal is to restart.
// The kernel has already forgotten it, put x0 back and rewound pc. So the result
// is unknown, and a thread that has only just reached the call looks the same.
func (r *registers) interrupted(tid int) (Syscall, unix.Errno) {
	if !isCall(tid, r.Pc) {
		return Syscall{Nr: noCall}, 0
	}
	return r.syscall(), RestartSys
}

func isCall(tid int, address uint64) bool {
	var code [syscallLength]byte
	_, err := unix.PtracePeekText(tid, uintptr(address), code[:])
	return err == nil && binary.LittleEndian.Uint32(code[:]) == svc
}

// settle makes the registers those of a thread just after the call instruction.
func (r *registers) settle(entering bool) {
	if !entering {
		r.Pc += syscallLength
	}
}

// replace turns the call that is being entered into another.
func (r *registers) replace(nr int, args []uint64) {
	r.call = int32(nr)
	copy(r.Regs[:6], args)
}

// repeat sends the thread back to the call instruction, to make another call.
func (r *registers) repeat(nr int, args []uint64) {
	r.replace(noCall, args)
	r.Regs[8] = uint64(nr)
	r.Pc -= syscallLength
}

// finish skips or ends the call, with result.
func (r *registers) finish(result int64) { r.restart(noCall, result) }

// restart leaves call nr as interrupted, with one of the kernel's own results.
// Precondition: at the exit stop of a call that was entered with the same x0,
// which the kernel keeps for the restart where ptrace cannot write it.
func (r *registers) restart(nr int, result int64) {
	r.call, r.Regs[0] = int32(nr), uint64(result)
}

// abort returns code that writes length bytes at text and exits with status.
func (r *registers) abort(text uint64, length, status int) (code []byte) {
	r.Regs[1], r.Regs[2] = text, uint64(length)
	mov := func(register, value int) uint32 { return 0xd2800000 | uint32(value)<<5 | uint32(register) }
	for _, instruction := range []uint32{
		mov(0, unix.Stderr), mov(8, unix.SYS_WRITE), svc, // the exec's result will overwrite x0
		mov(0, status), mov(8, unix.SYS_EXIT_GROUP), svc,
		0, // udf
	} {
		code = binary.LittleEndian.AppendUint32(code, instruction)
	}
	return code
}
