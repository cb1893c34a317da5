package tracer

import (
	"encoding/binary"
	"errors"

	"golang.org/x/sys/unix"
)

// Nest puts the program that was just loaded in a Landlock domain of its own, within
// the one that it has. The kernel then keeps it, and all that it starts, from the
// environment and memory of every other process. pass is the fourth argument by which
// the filter lets the ruleset be made.
// Precondition: the stop is that of [Observer.Execed].
func (s *Stop) Nest(pass uint64) error {
	return s.beforeEntry(func() error {
		address, err := s.scratch()
		if err != nil {
			return err
		}
		// A ruleset must handle some right. No program of the tree has this one anyway.
		handled := binary.NativeEndian.AppendUint64(nil, unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK)
		if _, err := unix.PtracePokeData(s.TID, uintptr(address), handled); err != nil {
			return err
		}
		ruleset, err := s.Inject(unix.SYS_LANDLOCK_CREATE_RULESET, address, uint64(len(handled)), 0, pass)
		if err != nil {
			return err
		}
		_, err = s.Inject(unix.SYS_LANDLOCK_RESTRICT_SELF, uint64(ruleset), 0)
		_, closed := s.Inject(unix.SYS_CLOSE, uint64(ruleset))
		return errors.Join(err, closed)
	})
}

// beforeEntry lets inject make calls before a program's first instruction, by
// putting the call instruction in its place meanwhile.
func (s *Stop) beforeEntry(inject func() error) error {
	// The exec itself must return first, or its result would overwrite a register.
	for returned := false; !returned; {
		var err error
		if returned, err = s.step(); err != nil {
			s.gone = true
			return err
		}
	}
	var regs registers
	if err := regs.get(s.TID); err != nil {
		return err
	}
	entry := uintptr(regs.PC())
	var code [syscallLength]byte
	if _, err := unix.PtracePeekText(s.TID, entry, code[:]); err != nil {
		return err
	}
	if _, err := unix.PtracePokeText(s.TID, entry, syscallCode[:]); err != nil {
		return err
	}
	s.saved = new(regs)
	s.saved.SetPC(regs.PC() + syscallLength)
	err := inject()
	if s.lost() {
		return unix.ESRCH
	}
	if s.mask != nil {
		swapMask(s.TID, *s.mask)
	}
	if s.suspended {
		_ = ptrace(unix.PTRACE_INTERRUPT, s.TID, 0) // reports the group's stop anew
	}
	s.saved, s.mask, s.suspended = nil, nil, false
	_, restored := unix.PtracePokeText(s.TID, entry, code[:])
	return errors.Join(err, restored, regs.set(s.TID))
}
