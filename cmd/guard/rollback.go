package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"guard/audit"
	"guard/supervisor/service"
	"guard/supervisor/snapshot"
)

type rollbackFlags struct {
	session                                    string
	yes, force, touch, dryRun, asJSON, byAgent bool
}

func init() {
	var f rollbackFlags
	cmd := &cobra.Command{
		Use:               "rollback [ID | --session S]",
		Aliases:           []string{"undo"},
		Short:             "Undo a command or a whole session; with no ID, the newest command of this workspace",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeSnapshot,
	}
	session := sessionFlags(cmd, audit.Order)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if f.byAgent { // then the policy has a say
			return inSession(session, func(*service.Channel) error { return f.run(args) })
		}
		return f.run(args)
	}
	agentFlag(cmd, &f.byAgent)
	flags := cmd.Flags()
	flags.BoolVarP(&f.yes, "yes", "y", false, "do not ask")
	flags.BoolVar(&f.force, "force", false, "overwrite later changes, which the rollback's own snapshot keeps")
	flags.BoolVar(&f.touch, "touch", false, "give the files whose content comes back the present time, so that make rebuilds")
	flags.BoolVarP(&f.dryRun, "dry-run", "n", false, "list all that it would do, and do nothing")
	flags.BoolVar(&f.asJSON, "json", false, "print what is done as one JSON object")
	addSessionFlag(cmd, &f.session, "")
	root.AddCommand(cmd)
}

// chosen returns the snapshots to undo, and the words that name them.
func (f *rollbackFlags) chosen(store snapshots, args []string) (ids []string, words string, err error) {
	if f.session == "" {
		info, err := namedSnapshot(store, args)
		if len(args) == 0 && info.Status == snapshot.Interrupted && info.Undoes != nil {
			say("resuming the rollback that was interrupted")
			return info.Undoes, strings.TrimPrefix(string(info.Command), "guard rollback "), nil
		}
		return []string{info.ID}, info.ID, err
	} else if len(args) > 0 {
		return nil, "", errors.New("give a snapshot's id or --session, not both")
	}
	session, err := store.Session(f.session)
	if err != nil {
		return nil, "", err
	}
	infos, err := store.List(snapshot.Filter{Session: session})
	for _, info := range infos {
		if !info.Checkpoint {
			ids = append(ids, info.ID)
		}
	}
	if err == nil && ids == nil {
		err = exitError{exitNo, fmt.Errorf("session %s has no snapshots: it changed nothing that is kept, or they have been pruned", shortID(session))}
	}
	return ids, "--session " + shortID(session), err
}

func (f *rollbackFlags) run(args []string) error {
	store, err := openSnapshots()
	if err != nil {
		return err
	}
	ids, words, err := f.chosen(store, args)
	if err != nil {
		return err
	}
	out := newPage()
	if !f.yes || f.dryRun {
		preview, err := store.Preview(ids...)
		if err != nil {
			return err
		}
		f.show(out, &snapshot.Result{Preview: preview})
		if err := preview.Conflict(); err != nil && !f.force {
			return exitError{exitNo, err}
		} else if f.dryRun {
			return out.finish()
		} else if err := confirmRollback(); err != nil {
			return err
		}
	}
	cwd, _ := os.Getwd()
	bar := snapshot.NewProgress(os.Stderr, term.IsTerminal(int(os.Stderr.Fd())))
	result, err := store.Rollback(ids, snapshot.RollbackOptions{
		Overwrite: f.force, Touch: f.touch, Progress: bar.Show,
		Meta: snapshot.Meta{Command: audit.Text("guard rollback " + words), Cwd: audit.Text(cwd)},
	})
	bar.End()
	if _, conflict := errors.AsType[*snapshot.ConflictError](err); f.yes && (err == nil || conflict) {
		f.show(out, &result)
	}
	switch {
	case err != nil && result.Snapshots != nil:
		return exitError{exitNo, err}
	case err != nil:
		return err
	case result.ID == "" && slices.ContainsFunc(result.Snapshots, func(i snapshot.Info) bool { return i.Undo != nil }):
	case result.ID == "":
		say("nothing to do: all is as it was")
	default:
		say("rolled back " + count(len(result.Changes), "change") + "; to undo this: guard rollback " + result.ID)
	}
	if err := runUndos(result.Snapshots); err != nil {
		return err
	}
	if result.Lost != nil {
		return exitError{exitNo, errors.New(count(len(result.Lost), "path") + " could not be restored")}
	}
	return out.finish()
}

// shownChanges keeps the question on the screen with what it is about.
const shownChanges = 20

func (f *rollbackFlags) show(out *page, r *snapshot.Result) {
	defer out.Flush()
	if f.asJSON {
		_ = objects(out).Encode(r)
		return
	}
	list := func(n int, line func(i int) string) {
		for i := range n {
			if i == shownChanges && !f.dryRun {
				_ = out.line(fmt.Sprintf("  and %d more (--dry-run lists all)", n-i))
				return
			}
			_ = out.line(line(i))
		}
	}
	infos := slices.DeleteFunc(slices.Clone(r.Snapshots), func(i snapshot.Info) bool { return i.Empty() && len(r.Snapshots) > 1 })
	list(len(infos), func(i int) string { return out.paint(diffYellow, snapshotHeading(out, &infos[i])) })
	for _, info := range r.Snapshots {
		if info.Undo != nil {
			_ = out.line("  run      ", audit.Printable(audit.MaskLine(string(info.Undo.Line))))
		}
	}
	workspace := string(r.Snapshots[0].Workspace)
	list(len(r.Changes), func(i int) string { return "  " + reversal(&r.Changes[i], workspace) })
	warn := func(paths []audit.Text, what string) {
		list(len(paths), func(i int) string { return "  " + out.paint(diffRed, what+": "+withinWorkspace(paths[i], workspace)) })
	}
	warn(r.Conflicts, "changed since")
	warn(r.Lost, "cannot be restored")
	if r.Outrun && !f.touch {
		_ = out.line("  later commands stay: make takes what they built for current, unless you add --touch or touch these files")
	}
	if first := r.Snapshots[0]; first.Cut && f.session != "" {
		_ = out.line("  ", out.paint(diffRed, "the session's earlier snapshots have been pruned, so this goes back only to "+first.ID))
	} else if first.Overlaps != nil && f.session == "" {
		_ = out.line("  it ran at the same time as ", strings.Join(first.Overlaps, ", "))
	}
}

// reversal says what a rollback does about a change.
func reversal(c *snapshot.Change, workspace string) string {
	name := changedName(c.Path, c, workspace)
	switch c.Action {
	case snapshot.Added:
		return "remove   " + name
	case snapshot.Deleted:
		return "restore  " + name
	case snapshot.Renamed:
		return "move     " + name + " -> " + changedName(c.From, c, workspace)
	default:
		return "revert   " + name
	}
}

func confirmRollback() error {
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return errors.New("nothing was rolled back: there is no terminal to ask on, so add --yes")
	}
	fmt.Fprint(os.Stderr, "Roll back? [y/N] ")
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
	if !slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))) {
		return exitError{exitNo, errors.New("nothing was rolled back")}
	}
	return nil
}
