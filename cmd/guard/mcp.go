package main

import (
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"guard/supervisor/gate"
	"guard/supervisor/mcp"
)

func init() {
	cmd := &cobra.Command{
		Use:   "mcp [flags]",
		Short: "Serve the change-order tools to an agent, over MCP on standard input and output",
		Long: `Serve the change-order tools to an agent, over MCP on standard input and output.

Inside a session, that session's policy holds and the flags have no effect.
guard install registers the server with Claude Code.`,
		Args: cobra.NoArgs,
	}
	policy := policyFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		options := mcp.Options{Policy: *policy, Version: version, Say: say}
		if !gate.InSession() {
			if options.Config, err = loadPolicy(*policy); err != nil {
				return err
			}
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		return mcp.Serve(ctx, options)
	}
	root.AddCommand(cmd)
}
