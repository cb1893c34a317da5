package logbook

import (
	"context"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"guard/audit"
	"guard/audit/ship"
	"guard/supervisor/config"
	"guard/supervisor/daemon/link"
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
	daemon := link.Host.InUse(settings.Daemon)
	return slices.DeleteFunc(ship.Targets(settings.Ship), func(d config.Ship) bool { return d.Admin && daemon }), nil
}

// ShipInBackground is the process that sessions start.
func ShipInBackground(ctx context.Context, stateDir string) error {
	const nice = 10
	_ = unix.Setpriority(unix.PRIO_PGRP, os.Getpid(), nice) // all its threads, if it leads a group
	// It must not keep open a pipe or a lock that guard's caller is waiting on.
	open, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > 2 && err == nil && flags&unix.FD_CLOEXEC == 0 {
			unix.Close(fd)
		}
	}
	return ship.Background(ctx, stateDir, OwnDestinations)
}
