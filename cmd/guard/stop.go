package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"guard/audit"
	"guard/supervisor/logbook"
)

func init() {
	var session string
	cmd := &cobra.Command{
		Use:   "stop SESSION...",
		Short: "End a live session and all that runs in it",
		Long: `End a live session: its id, a unique prefix of that, or last for this workspace's newest.

Its processes get SIGTERM, and SIGKILL two seconds later. On a host with the daemon an
admin can stop anyone's. The exit status is 0 once it has ended, and 1 if it was not stopped.`,
		Example:           "  guard sessions --live\n  guard stop 3f2a",
		ValidArgsFunction: completeSession,
	}
	addSessionFlag(cmd, &session, "")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		if cmd.Flags().Changed("session") {
			names = append(names, session)
		}
		if len(names) == 0 || slices.Contains(names, "") {
			return errors.New("name the session to stop; `guard sessions --live` lists them")
		}
		var failed error
		for _, name := range names {
			id, err := stopSession(name)
			if failed = errors.Join(failed, err); id != "" {
				fmt.Println("stopped session", audit.Printable(id))
			}
		}
		if failed != nil {
			return exitError{exitNo, failed}
		}
		return nil
	}
	root.AddCommand(cmd)
}

// stopSession leaves an id to logbook, as it may be another user's.
func stopSession(name string) (id string, err error) {
	if name == audit.Last {
		l, err := findSessionToChange(name)
		if err != nil {
			return "", err
		}
		name = l.ID
	}
	return logbook.Stop(name)
}
