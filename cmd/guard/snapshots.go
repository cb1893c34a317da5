package main

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"guard/audit"
	"guard/supervisor/config"
	"guard/supervisor/gate"
	"guard/supervisor/logbook"
	"guard/supervisor/snapshot"
)

// snapshots is how the commands reach the store.
type snapshots interface {
	// Session returns the id of the session that a value of --session names, for a command that changes files or not.
	Session(name string, changes bool) (string, error)
	// Workspace returns the workspace of the current directory.
	Workspace() (string, error)
	List(snapshot.Filter) ([]snapshot.Info, error)
	Find(id string) (snapshot.Info, error)
	Newest(ids []string, paths []audit.Text) ([]string, error)
	Diff(ids []string, o snapshot.DiffOptions) ([]snapshot.FileDiff, error)
	Preview(ids []string, o snapshot.RollbackOptions) (snapshot.Preview, error)
	// Rollback also logs.
	Rollback(ids []string, o snapshot.RollbackOptions) (snapshot.Result, error)
}

func openSnapshots() (snapshots, error) {
	if gate.InSession() {
		return openTreeSnapshots()
	}
	store, err := openStore(nil)
	return ownSnapshots{store}, err
}

// openStore opens the user's store with the limits of the settings, or as adjusted.
func openStore(adjust func(*snapshot.Limits)) (*snapshot.Store, error) {
	stateDir, err := config.StateDir()
	if err != nil {
		return nil, err
	}
	settings, err := config.LoadSettings()
	limits := snapshot.Limits{Quota: int64(settings.Snapshots.Quota)}
	limits.Keep, limits.MaxAge = settings.Snapshots.Retention()
	if adjust != nil {
		adjust(&limits)
	}
	return snapshot.Open(stateDir, limits), err
}

// ownSnapshots is the store as its user has it, outside any session.
type ownSnapshots struct{ *snapshot.Store }

func (s ownSnapshots) Session(name string, changes bool) (string, error) {
	find := findSession
	if changes {
		find = findSessionToChange
	}
	l, err := find(name)
	if err != nil {
		// Snapshots can outlast their session's log.
		if infos, _ := s.List(snapshot.Filter{Session: name}); len(infos) > 0 {
			return name, nil
		}
	}
	return l.ID, err
}

func (s ownSnapshots) Workspace() (string, error) {
	infos, _ := s.List(snapshot.Filter{})
	return snapshot.WorkspaceHere(infos)
}

func (s ownSnapshots) Rollback(ids []string, o snapshot.RollbackOptions) (snapshot.Result, error) {
	var pruned []audit.Record
	s.OnPrune = func(p snapshot.Pruned) {
		say(p.Notice())
		pruned = append(pruned, p.Records()...)
	}
	result, err := s.Store.Rollback(ids, o)
	var records []audit.Record
	if result.ID != "" {
		if records = result.Records(err); err == nil { // otherwise the next attempt needs all that this one did
			err = s.Close()
		}
	}
	if records = append(records, pruned...); records == nil {
		return result, err
	}
	return result, errors.Join(err, logbook.Desk(records...))
}

func init() {
	var asJSON, all bool
	var session string
	cmd := &cobra.Command{
		Use:               "snapshots",
		Short:             "List what can be rolled back in this workspace, oldest first",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(*cobra.Command, []string) error { return listSnapshots(session, all, asJSON) },
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object for each snapshot")
	cmd.Flags().BoolVarP(&all, "all", "a", false, "those of every workspace")
	addSessionFlag(cmd, &session, "")
	root.AddCommand(cmd)
}

func listSnapshots(session string, all, asJSON bool) error {
	store, err := openSnapshots()
	if err != nil {
		return err
	}
	var filter snapshot.Filter
	if session != "" {
		filter.Session, err = store.Session(session, false)
	} else if !all {
		// Outside every workspace, all are listed.
		filter.Workspace, _ = store.Workspace()
	}
	if err != nil {
		return err
	}
	out := newPage()
	infos, err := store.List(filter)
	if err != nil {
		out.problem(err)
	}
	rows := [][]string{{"SNAPSHOT", "TAKEN", "SESSION", "FILES", "SIZE", "STATUS", "WORKSPACE", "COMMAND"}}
	for _, info := range infos {
		switch {
		case info.Empty():
		case asJSON:
			_ = objects(out).Encode(info)
		default:
			rows = append(rows, []string{
				info.ID, info.Start.Local().Format(time.DateTime), cmp.Or(shortID(info.Session), "-"), strconv.Itoa(info.Files),
				humanize.Bytes(uint64(info.Bytes)), snapshotStatus(&info), cmp.Or(string(info.Workspace), "-"), out.command(string(info.Command)),
			})
		}
	}
	if filter != (snapshot.Filter{}) {
		for i, row := range rows {
			rows[i] = slices.Delete(row, len(row)-2, len(row)-1)
		}
	}
	if len(rows) > 1 {
		out.table(rows)
	} else if !asJSON {
		say("no snapshots; each command that changes files under `guard run` leaves one")
	}
	return out.finish()
}

func snapshotStatus(info *snapshot.Info) string {
	words := []string{string(info.Status)}
	if info.Checkpoint {
		words[0] = "checkpoint"
	}
	if info.Missed != nil {
		words = append(words, "partial")
	}
	if info.Thinned {
		words = append(words, "thinned")
	}
	if n := len(info.Overlaps); n > 1 {
		words = append(words, "overlaps "+strconv.Itoa(n)+" others")
	} else if n == 1 {
		words = append(words, "overlaps "+info.Overlaps[0])
	}
	return strings.Join(words, ", ")
}

// completeSnapshot offers the newest snapshots first.
func completeSnapshot(_ *cobra.Command, args []string, typed string) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
	if slices.Contains(os.Args, "--") {
		return nil, cobra.ShellCompDirectiveDefault
	}
	store, err := openSnapshots()
	if err != nil || len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	infos, _ := store.List(snapshot.Filter{})
	for _, info := range slices.Backward(infos) {
		if strings.HasPrefix(info.ID, typed) && !info.Empty() {
			ids = append(ids, cobra.CompletionWithDesc(info.ID, audit.Printable(string(info.Command))))
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}
