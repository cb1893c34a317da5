package seccomp

import "golang.org/x/sys/unix"

// seat keeps a worker on one CPU while the tree works in parallel. Left to the
// scheduler, workers gather on one CPU, and the callers on the other then wait for
// its time slices. That pays only where there is a worker for each CPU.
type seat struct {
	all, own unix.CPUSet
	taken    bool
}

// newSeat returns the seat of the nth worker, or nil if they are better off without.
// Precondition: on the worker's thread.
func newSeat(n, workers int) *seat {
	var s seat
	if unix.SchedGetaffinity(0, &s.all) != nil || s.all.Count() > workers {
		return nil
	}
	n %= s.all.Count()
	for cpu := 0; n >= 0; cpu++ {
		if s.all.IsSet(cpu) {
			if n--; n < 0 {
				s.own.Set(cpu)
			}
		}
	}
	return &s
}

func (s *seat) take(take bool) {
	if s == nil || s.taken == take {
		return
	}
	set := &s.all
	if s.taken = take; take {
		set = &s.own
	}
	_ = unix.SchedSetaffinity(0, set)
}
