package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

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

// findSession returns the log that a value of --session names, for a command that only shows.
func findSession(name string) (audit.Log, error) { return findOwnSession(name, lastToShow) }

// findSessionToChange is findSession for a command that changes anything.
func findSessionToChange(name string) (audit.Log, error) { return findOwnSession(name, lastToChange) }

func findOwnSession(name string, last func(audit.Source) (string, error)) (audit.Log, error) {
	stateDir, err := config.StateDir()
	if err == nil && name == audit.Last {
		name, err = last(audit.Dir(stateDir))
	}
	if err != nil {
		return audit.Log{}, err
	}
	return audit.Find(stateDir, name)
}

// lastToShow returns the id that last stands for, and says so if it may not be the one that was meant.
func lastToShow(source audit.Source) (string, error) {
	last, err := source.Latest(currentDir())
	if err != nil {
		return "", err
	}
	if len(last.Unplaced) > 0 {
		say(unplaced(&last) + "; showing " + sessionPlace(&last.Session))
	}
	sayIfElsewhere(&last)
	return last.ID, nil
}

// lastToChange returns the id that last stands for, if there is no doubt of it.
func lastToChange(source audit.Source) (string, error) {
	last, err := source.Latest(currentDir())
	switch {
	case err != nil:
		return "", err
	case !last.Here:
		return "", fmt.Errorf("no session has run in this workspace; the newest is %s; give its id if you mean that one", sessionPlace(&last.Session))
	case len(last.Unplaced) > 0:
		return "", fmt.Errorf("%s; give its id, or that of %s", unplaced(&last), sessionPlace(&last.Session))
	}
	return last.ID, nil
}

func sayIfElsewhere(last *audit.Latest) {
	if !last.Here {
		say("no session has run in this workspace; showing the newest, " + sessionPlace(&last.Session))
	}
}

func unplaced(last *audit.Latest) string {
	return "the log of session " + shortID(last.Unplaced[0]) + " cannot be read, and it may be this workspace's last"
}

// sessionPlace names a session and where it ran.
func sessionPlace(s *audit.Session) string {
	text := shortID(s.ID)
	if dir := cmp.Or(s.Workspace, s.Cwd); dir != "" {
		text += " in " + audit.Printable(dir)
	}
	if host, _ := os.Hostname(); s.Hostname != "" && s.Hostname != host {
		text += " on " + audit.Printable(s.Hostname)
	}
	return text
}

// currentDir returns the real path, as a workspace is recorded by that.
func currentDir() string {
	dir, err := unix.Getwd()
	if err != nil {
		return os.Getenv("PWD") // the session may have removed it
	}
	return dir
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
	cmd.Flags().StringVarP(session, "session", "s", byDefault, "only this session: its `id`, a unique prefix of it, or last for this workspace's newest")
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
