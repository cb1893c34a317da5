package main

import (
	"bufio"
	"cmp"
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
	selection
	yes, force, touch, dryRun, asJSON, all, byAgent bool
}

func init() {
	var f rollbackFlags
	cmd := &cobra.Command{
		Use:               "rollback [ID | --session S] [-- PATH...]",
		Aliases:           []string{"undo"},
		Short:             "Undo a command, a whole session or some of their files; with no ID, the newest command that changed your files",
		Args:              f.parse,
		ValidArgsFunction: completeSnapshot,
	}
	session := sessionFlags(cmd, audit.Order)
	cmd.RunE = func(*cobra.Command, []string) error {
		if f.byAgent { // then the policy has a say
			return inSession(session, func(*service.Channel) error { return f.run() })
		}
		return f.run()
	}
	agentFlag(cmd, &f.byAgent)
	flags := cmd.Flags()
	flags.BoolVarP(&f.yes, "yes", "y", false, "do not ask")
	flags.BoolVar(&f.force, "force", false, "overwrite later changes, which the rollback's own snapshot keeps; a file in use still stays")
	flags.BoolVar(&f.touch, "touch", false, "give the files whose content comes back the present time, so that make rebuilds")
	flags.BoolVarP(&f.dryRun, "dry-run", "n", false, "list all that it would do, and do nothing")
	flags.BoolVar(&f.asJSON, "json", false, "print what is done as one JSON object")
	addAllFlag(cmd, &f.all)
	addSessionFlag(cmd, &f.session, "")
	root.AddCommand(cmd)
}

// chosen returns the snapshots to undo, and how.
func (f *rollbackFlags) chosen(store snapshots) (ids []string, o snapshot.RollbackOptions, _ error) {
	if err := f.find(store, true); err != nil {
		return nil, o, err
	} else if f.doubtful && f.yes && !f.dryRun {
		return nil, o, exitError{exitNo, errors.New("nothing was rolled back; if you mean that snapshot: guard rollback " + f.infos[0].ID)}
	}
	o = snapshot.RollbackOptions{Paths: f.paths, Overwrite: f.force, Touch: f.touch}
	o.Meta = snapshot.Meta{Command: audit.Text("guard rollback " + f.words()), Cwd: audit.Text(currentDir())}
	if info := &f.infos[0]; f.id+f.session == "" && info.Undoes != nil && (info.Status == snapshot.Interrupted || info.Unfinished) {
		say("resuming the rollback that was not finished")
		o.Paths, o.Meta.Command = info.Paths, info.Command
		return info.Undoes, o, nil
	}
	return f.ids(), o, nil
}

func (f *rollbackFlags) run() error {
	store, err := openSnapshots()
	if err != nil {
		return err
	}
	ids, options, err := f.chosen(store)
	if err != nil {
		return err
	}
	out := newPage()
	if !f.yes || f.dryRun {
		preview, err := store.Preview(ids, options)
		if err != nil {
			return refusedRollback(err, &preview)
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
	bar := snapshot.NewProgress(os.Stderr, term.IsTerminal(int(os.Stderr.Fd())))
	options.Progress = bar.Show
	result, err := store.Rollback(ids, options)
	bar.End()
	if f.yes && (err == nil || result.ID == "" && result.Conflict() != nil) {
		f.show(out, &result)
	}
	if err != nil {
		return refusedRollback(err, &result.Preview)
	}
	return cmp.Or(f.conclude(&result), out.finish())
}

// refusedRollback tells a rollback that could not be made from bad usage.
func refusedRollback(err error, p *snapshot.Preview) error {
	if p.Snapshots != nil {
		return exitError{exitNo, err}
	}
	return err
}

// conclude says what has come back and what has not, and runs the orders' rollback commands.
func (f *rollbackFlags) conclude(r *snapshot.Result) error {
	var whole []snapshot.Info
	if f.paths == nil {
		whole = r.Snapshots
	}
	var short []string
	for _, file := range r.Incomplete {
		short = append(short, fmt.Sprintf("%s came back without its %s", file.Path, file.Missing))
	}
	if len(short) > shownChanges {
		short = append(short[:shownChanges], fmt.Sprintf("and so did %d more", len(short)-shownChanges))
	}
	if n := len(r.Lost); n > 0 {
		short = append(short, count(n, "path")+" could not be restored")
	}
	if n := len(r.InUse); n > 0 {
		short = append(short, "left alone, as a live process has it in use: "+count(n, "file")+"; run this again once that has ended")
	}
	for _, info := range whole {
		for _, command := range info.Standing() {
			short = append(short, "the remote change stands, since a rollback reaches only this machine's files: "+string(command))
		}
		if info.Standing() != nil && info.RollbackPlan != "" {
			short = append(short, "the order's rollback plan: "+string(info.RollbackPlan))
		}
	}
	changes := slices.DeleteFunc(r.Changes, func(c snapshot.Change) bool { return c.Folded && c.Class == snapshot.Housekeeping })
	if r.ID != "" {
		say("rolled back " + count(len(changes), "change") + "; to undo this: guard rollback " + r.ID)
	} else if short == nil && !slices.ContainsFunc(whole, func(i snapshot.Info) bool { return i.Undo != nil }) {
		say("nothing to do: all is as it was")
	}
	if err := runUndos(whole); err != nil || short == nil {
		say(strings.Join(short, "\n"))
		return err
	}
	return exitError{exitNo, errors.New(strings.Join(short, "\n"))}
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
