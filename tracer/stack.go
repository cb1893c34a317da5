package tracer

// MoveStack gives a thread another stack pointer.
// Precondition: it is at the stop of [Observer.Execed], and this is the tracer's thread.
func MoveStack(tid int, stack uint64) error {
	var regs registers
	if err := regs.get(tid); err != nil {
		return err
	}
	regs.setStack(stack)
	return regs.set(tid)
}
