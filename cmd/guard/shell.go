package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"guard/audit"
	"guard/supervisor"
	"guard/supervisor/config"
	"guard/supervisor/gate"
	"guard/supervisor/service"
)

func init() {
	cmd := &cobra.Command{
		Use:   "shell [flags] -c LINE",
		Short: "Stand in for bash, for an agent that guard cannot launch",
		Long: `Stand in for bash, for an agent that guard cannot launch.

Each line is judged, then run under the full gate; a refusal exits 126. All lines
of one agent are logged as one session. The agent's own process is not gated.`,
		Example:            "  SHELL=$(guard shell --link) claude\n  guard shell --profile ops -c 'kubectl get pods'",
		DisableFlagParsing: true,
	}
	session := sessionFlags(cmd, audit.Shell)
	askFlags(cmd, session)
	link := cmd.Flags().Bool("link", false, "print a path to give as SHELL: a link to guard, named bash")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		own := ownFlags(cmd, args)
		if err := cmd.Flags().Parse(args[:own]); err != nil {
			return failed(cmd, err)
		}
		switch help, _ := cmd.Flags().GetBool("help"); {
		case help:
			return cmd.Help()
		case *link:
			path, err := config.ShellLink()
			if err == nil {
				fmt.Println(path)
			}
			return err
		}
		if session.ForAgent = true; !gate.InSession() {
			if status, done, err := supervisor.StandBack(session); done {
				return exitError{status, err}
			}
		}
		return inSession(session, func(channel *service.Channel) error {
			status, err := channel.Run(exec.Command(service.Shell[0], args[own:]...))
			if err != nil {
				status = service.Status(err)
			}
			return exitError{status, err}
		})
	}
	root.AddCommand(cmd)

	// As SHELL, guard is given a shell's arguments and nothing else.
	if filepath.Base(os.Args[0]) == config.ShellName || len(os.Args) > 1 && slices.Contains([]string{"-c", "-l", "-lc", "-i", "-ic"}, os.Args[1]) {
		os.Args = slices.Insert(os.Args, 1, "shell", "--")
	}
}

// ownFlags counts the leading arguments that are guard's, and not bash's.
func ownFlags(cmd *cobra.Command, args []string) (n int) {
	for ; n < len(args) && strings.HasPrefix(args[n], "--"); n++ {
		name, _, joined := strings.Cut(args[n][2:], "=")
		switch flag := cmd.Flags().Lookup(name); {
		case name == "":
			return n + 1
		case flag == nil:
			return n
		case !joined && flag.NoOptDefVal == "":
			n++
		}
	}
	return min(n, len(args))
}
