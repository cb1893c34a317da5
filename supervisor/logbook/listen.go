package logbook

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"guard/audit"
	"guard/audit/alert"
	"guard/supervisor/config"
)

// listen starts what follows a log as it is written.
func listen(l *Log, stateDir string, settings *config.Settings) (stop func()) {
	stopAlerting, stopShipping := alerting(l, settings), shipping(l, stateDir, settings)
	return func() {
		// Only now, when no program has the terminal.
		if err := errors.Join(stopAlerting(), stopShipping()); err != nil {
			for line := range strings.SplitSeq(err.Error(), "\n") {
				fmt.Fprintln(os.Stderr, "guard:", audit.Printable(line))
			}
		}
	}
}

func alerting(l *Log, settings *config.Settings) (stop func() error) {
	if len(settings.Alerts) == 0 {
		return func() error { return nil }
	}
	sender := alert.New(settings.Alerts)
	l.Notify = func(r audit.Record) { sender.Send(&l.Session, &r) }
	return sender.Close
}
