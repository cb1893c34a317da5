package logbook

import (
	"sync/atomic"
	"time"

	"guard/audit"
	"guard/audit/ship"
	"guard/supervisor/config"
	"guard/supervisor/daemon/link"
)

// TidyArgs are the arguments that make this program tidy the log. Left empty,
// as in a test's binary, nothing is tidied.
var TidyArgs []string

// Tidy compresses and prunes the user's logs. It keeps those that a server or the
// daemon has yet to get.
func Tidy() (audit.Tidied, error) {
	stateDir, err := config.StateDir()
	if err != nil {
		return audit.Tidied{}, err
	}
	settings, err := config.LoadSettings()
	if err != nil {
		return audit.Tidied{}, err
	}
	var owed map[string]bool
	if link.Host.InUse(settings.Daemon) {
		owed = link.Owed(stateDir)
	}
	storage, unshipped := settings.Log.Storage(), ship.Awaited(stateDir, ownDestinations(&settings))
	storage.Awaited = func(l audit.Log) bool { return owed[l.Name()] || unshipped(l) }
	return storage.Tidy(stateDir)
}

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
