package supervisor

import (
	"cmp"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"guard/audit"
	"guard/supervisor/daemon/link"
	"guard/supervisor/gate"
	"guard/supervisor/logbook"
)

// offerStop lets guard stop end the tree. Precondition: there is a gate.
func (s *session) offerStop() {
	var once sync.Once
	stop := func(by string) {
		once.Do(func() {
			record := logbook.StopRecord(s.log.Session.ID, by)
			_ = s.log.Append(&record, audit.Written) // a full disk must not keep the tree alive
			time.AfterFunc(grace, s.killAll)
			s.signalAll(unix.SIGTERM)
			s.signalAll(unix.SIGCONT)
			s.gate.Tell("this session was stopped by " + cmp.Or(by, "guard stop"))
		})
	}
	s.log.Offer(s.config.StateDir, link.Tree{Stop: stop, Latencies: gate.Latencies})
}
