package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"guard/supervisor/hook"
)

func init() {
	cmd := &cobra.Command{
		Use:   "hook [flags]",
		Short: "Judge one of Claude Code's tool calls, as its PreToolUse hook",
		Long: "Judge the tool call that standard input describes, as Claude Code's PreToolUse hook.\n" +
			"The exit status is 0 to let it run, and 2 for a refusal and for every failure.\n" +
			"Inside a session the gate judges, and the hook only labels the call.",
		Example: `  echo '{"tool_name":"Bash","tool_input":{"command":"git push"}}' | guard hook`,
		Args:    cobra.NoArgs,
	}
	options := policyFlags(cmd)
	// Go's runtime exits 2 on a panic too, so that is a refusal like any error.
	cmd.RunE = func(*cobra.Command, []string) error {
		if term.IsTerminal(int(os.Stdin.Fd())) {
			return errors.New("the hook reads a tool call as JSON from Claude Code; `guard install` registers it")
		}
		return hook.Run(os.Stdin, hook.Options{Policy: *options, Version: version, ForHumans: isForHumans})
	}
	root.AddCommand(cmd)
}
