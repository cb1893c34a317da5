package logbook

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"guard/audit"
	"guard/supervisor/config"
	"guard/supervisor/daemon/link"
	"guard/supervisor/raw"
)

// FlushArgs are the arguments that make this program deliver what sessions have
// left for the daemon. Left empty, as in a test's binary, it stays there.
var FlushArgs []string

// admit keeps a session from starting without a daemon that the admin requires.
// The user can always revoke and roll back.
func admit(settings *config.Settings, kind audit.Kind) error {
	if !settings.Daemon.Require || kind == audit.Desk {
		return nil
	}
	welcome, err := link.Host.Hello()
	if err == nil && welcome.Full != "" {
		err = errors.New(welcome.Full)
	}
	if err != nil {
		return fmt.Errorf("%s/config.yaml lets nothing start without the daemon: %w", config.AdminDir, err)
	}
	return nil
}

// listenAll is listen, and the daemon if the host has one. That then does what
// the admin's settings ask for, with credentials that users need not read.
func (l *Log) listenAll(stateDir string, settings *config.Settings) (stop func(), err error) {
	if !link.Host.InUse(settings.Daemon) {
		return listen(l, stateDir, settings), nil
	}
	if l.daemon, err = link.Host.Send(stateDir, l.Writer, func() { detach(stateDir, FlushArgs) }); err != nil {
		return nil, errors.Join(fmt.Errorf("queue the log for the daemon: %w", err), l.Writer.Close(1, audit.Summary{}))
	}
	own := *settings
	own.Alerts = slices.DeleteFunc(slices.Clone(own.Alerts), func(a config.Alert) bool { return a.Admin })
	own.Ship = ownDestinations(settings)
	stopOwn := listen(l, stateDir, &own)
	notify := l.Notify
	l.Notify = func(r audit.Record) {
		if l.daemon.Notify(&r); notify != nil {
			notify(r)
		}
	}
	return func() {
		// In the other kinds, standard error is the model's.
		if err := l.daemon.Close(); err != nil && l.Session.Kind == "" {
			fmt.Fprintln(os.Stderr, "guard: a later session will deliver the rest of this one's log:", audit.Printable(err.Error()))
		}
		stopOwn()
	}, nil
}

// Flush delivers what the user's sessions have left, and says how many logs that was.
func Flush(ctx context.Context) (int, error) {
	stateDir, err := config.StateDir()
	if err != nil {
		return 0, err
	}
	raw.CloseInherited()
	return link.Host.Flush(ctx, stateDir)
}
