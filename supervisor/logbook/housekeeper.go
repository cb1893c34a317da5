package logbook

import (
	"sync/atomic"
	"time"

	"guard/audit"
)

// TidyArgs are the arguments that make this program tidy the log. Left empty,
// as in a test's binary, nothing is tidied.
var TidyArgs []string

// housekeeper has logs compressed and pruned when that is due. A process of its
// own does the work, so no command waits for it, and the shortest gets it done.
type housekeeper struct {
	stateDir string
	storage  audit.Storage
	stop     chan struct{}
	running  atomic.Bool
}

func newHousekeeper(stateDir string, storage audit.Storage) *housekeeper {
	h := &housekeeper{stateDir: stateDir, storage: storage, stop: make(chan struct{})}
	if storage.Compress {
		h.storage.Rotated = h.start
	}
	go func() {
		for tick := time.Tick(max(time.Second, storage.TidyEvery())); ; {
			select {
			case <-tick:
				h.startIfDue()
			case <-h.stop:
				return
			}
		}
	}()
	return h
}

func (h *housekeeper) finish() {
	select {
	case <-h.stop:
	default:
		close(h.stop)
		h.startIfDue()
	}
}

func (h *housekeeper) startIfDue() {
	if h.storage.TidyDue(h.stateDir) {
		h.start()
	}
}

func (h *housekeeper) start() {
	if h.running.Swap(true) {
		return
	}
	ended := detach(h.stateDir, TidyArgs)
	go func() {
		<-ended
		h.running.Store(false)
	}()
}
