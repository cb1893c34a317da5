package main

import (
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"guard/audit"
	"guard/supervisor/install"
)

func init() {
	cmd := &cobra.Command{
		Use:   "install [flags]",
		Short: "Set up the hook, the MCP server and the ops sub-agent in Claude Code",
		Long: `Set up guard's hook, its MCP server and the ops sub-agent in Claude Code, for this
project or for the user. Other settings stay as they are, and the diff is shown.

The policy's flags are passed on to the hook and the server.`,
		Example: "  guard install --profile ops\n  guard install --user --dry-run\n  guard install --uninstall",
		Args:    cobra.NoArgs,
	}
	var options install.Options
	policy := policyFlags(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&options.User, "user", false, "for all the user's projects, and not in this one's files")
	flags.BoolVar(&options.Uninstall, "uninstall", false, "remove what was set up")
	flags.StringVar(&options.Program, "program", "", "name guard by this `PATH` (default: guard for a project, its full path for the user)")
	dryRun := flags.Bool("dry-run", false, "show the diff and write nothing")
	cmd.RunE = func(*cobra.Command, []string) error {
		options.Policy = *policy
		return setUp(options, *dryRun)
	}
	root.AddCommand(cmd)
}

func setUp(options install.Options, dryRun bool) error {
	if !options.Uninstall { // a hook with a bad policy would refuse every tool call
		if _, err := loadPolicy(options.Policy); err != nil {
			return err
		}
	}
	plan, err := install.Prepare(options)
	if err != nil {
		return err
	}
	out := newPage()
	for line := range strings.Lines(plan.Diff()) {
		// The lines around a change may hold the user's tokens.
		_ = out.patchLine(audit.MaskText(strings.TrimRight(line, "\r\n")), true)
	}
	if err := out.finish(); err != nil {
		return err
	}
	for _, note := range plan.Notes {
		say(note)
	}
	if dryRun {
		say(count(plan.Files(), "file") + " would change")
		return nil
	}
	signal.Ignore(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP) // not between two files
	if err := plan.Apply(); err != nil {
		return err
	}
	if plan.Files() == 0 {
		say("nothing to change")
	} else {
		say(count(plan.Files(), "file") + " changed; restart Claude Code to load that")
	}
	return nil
}
