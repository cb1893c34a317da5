package tracer

import (
	"time"

	"golang.org/x/sys/unix"
)

// nursery holds new tasks whose first stop came before their parent's report
// of them. Until that report, nothing says what program they are. A parent
// killed in mid-fork never reports, so a task that waits too long is killed.
type nursery struct {
	waiting map[int]*newborn
	ticking bool
}

type newborn struct {
	event
	// ticks counts rather than times, so that suspending guard ages no one.
	ticks int
}

const (
	tick     = time.Second
	patience = 5
)

func (n *nursery) add(t *Tracer, e event) {
	n.waiting[e.tid] = &newborn{event: e}
	n.schedule(t)
}

func (n *nursery) take(tid int) (event, bool) {
	child, found := n.waiting[tid]
	if !found {
		return event{}, false
	}
	delete(n.waiting, tid)
	return child.event, true
}

func (n *nursery) schedule(t *Tracer) {
	if n.ticking || len(n.waiting) == 0 {
		return
	}
	n.ticking = true
	time.AfterFunc(tick, func() {
		t.Do(func() {
			for tid, child := range n.waiting {
				if child.ticks++; child.ticks > patience {
					_ = unix.Kill(tid, unix.SIGKILL)
				}
			}
			n.ticking = false
			n.schedule(t)
		})
	})
}
