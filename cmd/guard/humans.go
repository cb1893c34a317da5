package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"guard/supervisor/gate"
)

// forHumans lists the commands that lift, end or erase what binds an agent. The hook
// denies them to the model, and in a session they refuse to run.
var forHumans = []string{"approve", "deny", "revoke", "install", "stop", "prune", "tidy", "daemon", "policy trust", "policy sign", "policy pull"}

func init() { root.PersistentPreRunE = refuseInSession }

func commandName(cmd *cobra.Command) string { return strings.TrimPrefix(cmd.CommandPath(), "guard ") }

// isForHumans reports whether guard's arguments name such a command.
func isForHumans(args []string) bool {
	cmd, _, _ := root.Find(args)
	return slices.Contains(forHumans, commandName(cmd))
}

// refuseInSession is a courtesy: what keeps the tree out is that it cannot reach
// guard's files and sockets.
func refuseInSession(cmd *cobra.Command, _ []string) error {
	if name := commandName(cmd); slices.Contains(forHumans, name) && gate.InSession() {
		return exitError{exitNo, fmt.Errorf("`guard %s` is for a human, from a shell outside the session; ask the user", name)}
	}
	return nil
}
