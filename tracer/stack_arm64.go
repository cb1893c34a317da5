package tracer

func (r *registers) setStack(stack uint64) { r.Sp = stack }
