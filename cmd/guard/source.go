package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"guard/audit"
	"guard/supervisor/config"
	"guard/supervisor/gate"
	"guard/supervisor/service"
)

// sourceFlags say which logs a command reads.
type sourceFlags struct {
	log, session string
	allUsers     bool
}

func (f *sourceFlags) add(cmd *cobra.Command, defaultSession string) {
	addSessionFlag(cmd, &f.session, defaultSession)
	cmd.Flags().StringVar(&f.log, "log", "", "read a copied log: a state directory, its log `directory`, or one file")
	cmd.Flags().BoolVar(&f.allUsers, "all-users", false, "for an admin: read the daemon's copy of every user's log")
	cmd.MarkFlagsMutuallyExclusive("log", "all-users")
}

// open chooses where sessions, log, tree and why get their data.
func (f *sourceFlags) open() (audit.Source, error) {
	dir, err := f.dir()
	return audit.Dir(dir), err
}

func (f *sourceFlags) dir() (string, error) {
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
