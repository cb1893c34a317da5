package main

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"guard/audit"
	"guard/supervisor/config"
)

func init() {
	var asJSON bool
	var session string
	cmd := &cobra.Command{
		Use:               "sessions",
		Short:             "List who ran what, where and when, oldest first",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(*cobra.Command, []string) error { return listSessions(session, asJSON) },
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object for each session")
	addSessionFlag(cmd, &session, "")
	root.AddCommand(cmd)
}

// findSession returns the log that a value of --session names.
func findSession(name string) (audit.Log, error) {
	stateDir, err := config.StateDir()
	if err != nil {
		return audit.Log{}, err
	}
	return audit.Find(stateDir, name)
}

func listSessions(session string, asJSON bool) error {
	stateDir, err := config.StateDir()
	if err != nil {
		return err
	}
	logs, err := audit.Select(stateDir, session)
	if err != nil {
		return err
	}
	out := newPage()
	rows := [][]string{{"SESSION", "STARTED", "TOOK", "STATUS", "COMMANDS", "CHANGED", "REFUSALS", "USER", "WORKSPACE", "COMMAND"}}
	for _, l := range logs {
		info, err := l.Info()
		if err != nil {
			out.problem(err)
			if _, readable := errors.AsType[*audit.DamageError](err); !readable {
				continue
			}
		}
		if asJSON {
			_ = out.json.Info(&info)
			continue
		}
		rows = append(rows, []string{
			shortID(info.ID), info.Start.Local().Format(time.DateTime), durationText(info.Duration), sessionStatus(&info),
			strconv.Itoa(info.Commands), strconv.Itoa(info.FilesChanged), strconv.Itoa(info.Refusals),
			info.User, info.Workspace, out.command(audit.Quote(info.Argv)),
		})
	}
	if len(rows) > 1 {
		out.table(rows)
	} else if len(logs) == 0 && !asJSON {
		say(audit.NoSessions(stateDir).Error())
	}
	return out.finish()
}

func sessionStatus(info *audit.Info) string {
	if info.Status == audit.Ended {
		return "exit " + strconv.Itoa(info.ExitCode)
	}
	return string(info.Status)
}

// addSessionFlag gives a command --session, with its completion.
func addSessionFlag(cmd *cobra.Command, session *string, byDefault string) {
	cmd.Flags().StringVarP(session, "session", "s", byDefault, "only this session: its `id`, a unique prefix of it, or last")
	_ = cmd.RegisterFlagCompletionFunc("session", completeSession)
}

// completeSession offers the newest sessions first.
func completeSession(_ *cobra.Command, _ []string, typed string) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
	stateDir, err := config.StateDir()
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	logs, err := audit.Logs(stateDir)
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	if len(logs) > 0 && strings.HasPrefix(audit.Last, typed) { //nolint:gocritic // it completes a prefix of the constant
		ids = append(ids, audit.Last)
	}
	for _, l := range slices.Backward(logs) {
		if strings.HasPrefix(l.ID, typed) {
			ids = append(ids, cobra.CompletionWithDesc(audit.Printable(l.ID), l.Start.Local().Format(time.DateTime)))
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}
