package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"guard/audit"
	"guard/audit/ship"
	"guard/supervisor/config"
	"guard/supervisor/gate"
	"guard/supervisor/service"
)

// sourceFlags say which logs a command reads.
type sourceFlags struct {
	log, session    string
	allUsers, fleet bool
}

func (f *sourceFlags) add(cmd *cobra.Command, defaultSession string) {
	addSessionFlag(cmd, &f.session, defaultSession)
	cmd.Flags().StringVar(&f.log, "log", "", "read a copied log: a state directory, its log `directory`, or one file")
	cmd.Flags().BoolVar(&f.allUsers, "all-users", false, "for an admin: read the daemon's copy of every user's log")
	cmd.Flags().BoolVar(&f.fleet, "fleet", false, "read every host's log from the OpenSearch or Elasticsearch server in the settings")
	cmd.MarkFlagsMutuallyExclusive("log", "all-users", "fleet")
	// The others need the files themselves, for their seals and snapshots.
	cmd.Flags().Lookup("fleet").Hidden = !slices.Contains([]string{"sessions", "log", "tree", "why"}, cmd.Name())
}

// open chooses where sessions, log, tree and why get their data, and puts an id in the place of last.
func (f *sourceFlags) open() (audit.Source, error) {
	source, err := f.source()
	if err == nil {
		err = f.resolveLast(source)
	}
	return source, err
}

func (f *sourceFlags) resolveLast(source audit.Source) (err error) {
	if f.meansWorkspace() {
		f.session, err = lastToShow(source)
	}
	return err
}

// meansWorkspace reports whether the session is last, and there is a choice to
// make. One file holds one session, and a session can read only its own log.
func (f *sourceFlags) meansWorkspace() bool {
	if stat, err := os.Stat(f.log); err == nil {
		return f.session == audit.Last && stat.IsDir()
	}
	return f.session == audit.Last && (f.fleet || f.allUsers || !gate.InSession())
}

func (f *sourceFlags) source() (audit.Source, error) {
	if f.fleet {
		settings, err := config.LoadSettings()
		if err != nil {
			return nil, err
		}
		return ship.OpenFleet(settings.Ship)
	}
	dir, err := f.dir()
	return audit.Dir(dir), err
}

func (f *sourceFlags) dir() (string, error) {
	if f.fleet {
		return "", errors.New("--fleet is for sessions, log, tree and why; this needs the log's files, so run it on the session's host")
	}
	if f.allUsers {
		return everyUsersLogs()
	}
	if f.log == "" && gate.InSession() {
		return service.OwnLog()
	}
	if f.log == "" {
		return config.StateDir()
	}
	// A mistyped name would look like a clean log.
	if _, err := os.Stat(f.log); err != nil {
		return "", fmt.Errorf("--log: %w", err)
	}
	return f.log, nil
}
