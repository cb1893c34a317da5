package logbook

import (
	"context"
	"slices"
	"time"

	"guard/audit"
	"guard/audit/ship"
	"guard/supervisor/config"
	"guard/supervisor/daemon/link"
	"guard/supervisor/raw"
)

// ShipArgs are the arguments that make this program call [ShipInBackground].
// Left empty, as in a test's binary, nothing is shipped.
var ShipArgs []string

// shipWait is the most that a session's end waits for the last of its log. It
// is for a job whose container ends with it.
const shipWait = time.Second

// shipping keeps a shipper running while the log is open. That is a process of
// its own, so it shares no heap or thread with the gate, and outlives a hook.
func shipping(l *Log, stateDir string, settings *config.Settings) (stop func() error) {
	if ShipArgs == nil || len(ship.Targets(settings.Ship)) == 0 {
		return func() error { return nil }
	}
	call := func(call ship.Call) {
		if !ship.Wake(stateDir, call) {
			detach(stateDir, ShipArgs)
		}
	}
	written := l.Bookmark().Log
	closed, stopCalling := context.WithCancel(context.Background())
	go func() {
		for tick := time.Tick(time.Second); ; {
			select {
			case <-tick:
				call(ship.Stay)
			case <-closed.Done():
				return
			}
		}
	}()
	return func() error {
		if stopCalling(); l.Session.Kind != "" && l.Session.Kind != audit.Order {
			call(ship.Stay)
			return nil
		}
		call(ship.Hurry)
		ctx, cancel := context.WithTimeout(context.Background(), shipWait)
		defer cancel()
		return ship.Await(ctx, stateDir, settings.Ship, written)
	}
}

// OwnDestinations returns where the user's log is shipped: to all in the settings,
// less the admin's on a host whose daemon sees to those.
func OwnDestinations() ([]config.Ship, error) {
	settings, err := config.LoadSettings()
	if err != nil {
		return nil, err
	}
	return ownDestinations(&settings), nil
}

func ownDestinations(settings *config.Settings) []config.Ship {
	daemon := link.Host.InUse(settings.Daemon)
	return slices.DeleteFunc(ship.Targets(settings.Ship), func(d config.Ship) bool { return d.Admin && daemon })
}

// ShipInBackground is the process that sessions start.
func ShipInBackground(ctx context.Context, stateDir string) error {
	raw.CloseInherited()
	return ship.Background(ctx, stateDir, OwnDestinations)
}
