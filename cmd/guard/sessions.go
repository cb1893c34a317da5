package main

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"guard/audit"
	"guard/supervisor/config"
)

func init() {
	var asJSON, all, live bool
	var from sourceFlags
	cmd := &cobra.Command{
		Use:               "sessions",
		Short:             "List who ran what, where and when, oldest first",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(*cobra.Command, []string) error { return listSessions(&from, all, live, asJSON) },
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object for each session")
	cmd.Flags().BoolVarP(&all, "all", "a", false, "also the sessions that hold your own approvals and rollbacks")
	cmd.Flags().BoolVar(&live, "live", false, "only the sessions that are running")
	from.add(cmd, "")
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

func listSessions(from *sourceFlags, all, live, asJSON bool) error {
	source, err := from.open()
	if err != nil {
		return err
	}
	out := newPage()
	var sessions []*audit.Info
	for info, err := range source.Sessions(from.session) {
		switch {
		case err != nil:
			out.problem(err)
		case info.Kind == audit.Desk && !all && from.session == "", live && info.Status != audit.Running:
		case asJSON:
			_ = out.json.Info(info)
		default:
			sessions = append(sessions, info)
		}
	}
	switch {
	case len(sessions) > 0:
		out.sessions(sessions)
	case out.problems > 0 || asJSON:
	case live:
		say("no session is running")
	default:
		say(audit.NoSessions(source.String()).Error())
	}
	return out.finish()
}

func (p *page) sessions(sessions []*audit.Info) {
	manyHosts := slices.ContainsFunc(sessions, func(info *audit.Info) bool { return info.Hostname != sessions[0].Hostname })
	rows := [][]string{{"SESSION", "STARTED", "TOOK", "STATUS", "COMMANDS", "CHANGED", "REFUSALS", "USER", "WORKSPACE", "COMMAND"}}
	for _, info := range sessions {
		user, command := info.User, p.command(audit.Quote(info.Argv))
		if manyHosts {
			user += "@" + info.Hostname
		}
		if info.Kind != "" {
			command = strings.TrimSpace("[" + string(info.Kind) + "] " + command)
		}
		rows = append(rows, []string{
			shortID(info.ID), info.Start.Local().Format(time.DateTime), durationText(info.Duration), sessionStatus(info),
			strconv.Itoa(info.Commands), strconv.Itoa(info.FilesChanged), strconv.Itoa(info.Refusals),
			user, info.Workspace, command,
		})
	}
	p.table(rows)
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
func completeSession(cmd *cobra.Command, _ []string, typed string) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
	var from sourceFlags
	from.log, _ = cmd.Flags().GetString("log") // not every command has it
	stateDir, err := from.dir()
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
