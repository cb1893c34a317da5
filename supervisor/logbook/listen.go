package logbook

import (
	"fmt"
	"os"
	"strings"

	"guard/audit"
	"guard/audit/alert"
	"guard/supervisor/config"
)

// listen starts what follows a log as it is written.
func listen(l *Log, _ string, settings *config.Settings) (stop func()) {
	if len(settings.Alerts) == 0 {
		return func() {}
	}
	sender := alert.New(settings.Alerts)
	l.Notify = func(r audit.Record) { sender.Send(&l.Session, &r) }
	return func() {
		// Only now, when no program has the terminal.
		if err := sender.Close(); err != nil {
			for line := range strings.SplitSeq(err.Error(), "\n") {
				fmt.Fprintln(os.Stderr, "guard:", audit.Printable(line))
			}
		}
	}
}
