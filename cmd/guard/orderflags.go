package main

import (
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"guard/audit"
	"guard/supervisor"
	"guard/supervisor/gate"
	"guard/supervisor/service"
)

// snapshotFlags adds the flags that say what to keep.
func snapshotFlags(cmd *cobra.Command) *service.Order {
	order, flags := &service.Order{}, cmd.Flags()
	flags.Func("snapshot-file", "keep a file or directory, with its metadata: a `PATH` (repeatable)", func(path string) error {
		if order.Files = append(order.Files, audit.Text(path)); path == "" {
			return errors.New("the path is empty")
		}
		return nil
	})
	flags.Func("snapshot-cmd", "keep the output of a read-only or approved command: `NAME::LINE` (repeatable)", func(text string) error {
		name, line, _ := strings.Cut(text, "::")
		if order.Commands = append(order.Commands, service.StateCommand{Name: name, Line: audit.Text(line)}); name == "" || strings.TrimSpace(line) == "" {
			return errors.New("write it as NAME::LINE, such as 'pods::kubectl get pods'")
		}
		return nil
	})
	agentFlag(cmd, &order.ByAgent)
	return order
}

func agentFlag(cmd *cobra.Command, into *bool) {
	cmd.Flags().BoolVar(into, "agent", os.Getenv("CLAUDECODE") != "", "an agent gives this, not the user (the default under Claude Code, and always in a session)")
}

// orderFlags adds those of a whole change order.
func orderFlags(cmd *cobra.Command) *service.Order {
	order := snapshotFlags(cmd)
	text := func(into *audit.Text, name, usage string) { cmd.Flags().StringVar((*string)(into), name, "", usage) }
	text(&order.Target, "target", "for the human: what is changed")
	text(&order.Risk, "risk", "for the human: what could go wrong")
	text(&order.RollbackPlan, "rollback-plan", "for the human: how it would be undone")
	text(&order.SnapshotPlan, "snapshot-plan", "for the human: what is kept first, or why nothing is")
	text(&order.RollbackCommand, "rollback-cmd", "the `LINE` that undoes it, approved with it and run by guard rollback")
	return order
}

// sessionFlags adds the flags of a command that needs a session around it.
func sessionFlags(cmd *cobra.Command, kind audit.Kind) *supervisor.Options {
	options := &supervisor.Options{Backend: supervisor.Auto, Kind: kind, Version: version, Say: say}
	addPolicyFlags(cmd, &options.Policy)
	return options
}

// inSession runs do on a channel to this process's session. Where there is none,
// it starts one in which this same command line is given again.
func inSession(options *supervisor.Options, do func(*service.Channel) error) error {
	if !gate.InSession() {
		self, err := os.Executable()
		if err != nil {
			return exitError{supervisor.ExitFailed, err}
		}
		options.Argv = append([]string{self}, os.Args[1:]...)
		result, err := supervisor.Run(*options)
		return exitError{result.Status, err}
	}
	channel, err := service.Dial(os.Stdout, os.Stderr)
	if err != nil {
		return exitError{supervisor.ExitFailed, err}
	}
	defer channel.Close()
	if choosesPolicy(&options.Policy) {
		if session, err := channel.Session(); err == nil && !session.First {
			say("inside a session its own policy holds, with the profile " + session.Profile)
		}
	}
	return do(channel)
}
