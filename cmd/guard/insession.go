package main

import (
	"errors"

	"github.com/spf13/cobra"

	"guard/supervisor/gate"
)

func init() {
	root.AddCommand(&cobra.Command{
		Use:   "in-session",
		Short: "Say whether this process runs under guard",
		Long: `Say whether this process runs under guard. It asks the kernel, so no variable changes the answer.

The exit status is 0 inside a session, and 1 outside.`,
		Example:           "  guard in-session || exit",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			if gate.InSession() {
				return nil
			}
			return exitError{exitNo, errors.New("this program was not started by guard; its user must start it again, as in: guard run -- claude")}
		},
	})
}
