package supervisor

import (
	"golang.org/x/sys/unix"

	"guard/supervisor/gate"
	"guard/tracer"
)

// observer passes the tracer's events to the gate and the job.
type observer struct{ *session }

func (o observer) Spawned(parent, child int, flags uint64) { o.gate.Spawned(parent, child, flags) }

func (o observer) Execed(stop *tracer.Stop, former int) (held bool) {
	loaded := o.gate.Execed(stop.TID, former, stop.Stack())
	if !o.first.execed {
		o.first.execed = true
		letGo()
	}
	apply := func(l gate.Loaded) {
		if l.Refused {
			stop.Abort(l.Line, ExitRefused)
		} else if l.Nest && o.plan.confinement != nil {
			if err := stop.Nest(gate.LandlockPass); err != nil {
				stop.Abort("guard: cannot keep this program from the agent's key: "+err.Error()+"\n", ExitRefused)
			}
		}
	}
	if apply(loaded); loaded.Wait == nil {
		return false
	}
	go func() {
		conclude := loaded.Wait()
		o.tracer.Do(func() {
			apply(conclude())
			stop.Continue()
		})
	}()
	return true
}

func (o observer) CatchUp() { o.tracer.Do(func() {}) }

func (o observer) Pause(tid int) (resume func()) {
	if stop := o.tracer.Hold(tid, func(bool) {}); stop != nil {
		return func() { o.tracer.Do(stop.Continue) }
	}
	return func() {}
}

func (o observer) Interrupted(tid int, call tracer.Syscall) bool {
	return o.gate.Interrupted(tid, &gate.Syscall{Nr: call.Nr, Args: call.Args})
}

func (o observer) Waiter(tid int, sig unix.Signal) int { return o.gate.Waiter(tid, sig) }

func (o observer) Signalled(tid int, sig unix.Signal, sender func() int) {
	if forwarded.Has(sig) && o.gate.ProcessOf(tid) == o.first.PID {
		o.job.delivered(sig, sender())
	}
}

func (o observer) Suspended(tid int, sig unix.Signal) {
	if tid == o.first.PID {
		o.job.suspended(sig)
	}
}

func (o observer) Exited(tid int, status unix.WaitStatus) {
	code := status.ExitStatus()
	if status.Signaled() {
		code = 128 + int(status.Signal())
	}
	first := tid == o.first.PID && !o.ended
	o.gate.Exited(tid, code)
	if first {
		o.ended = true
		o.finish(code)
	}
}
