package main

import (
	"cmp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"guard/audit"
	"guard/supervisor/snapshot"
)

type diffFlags struct {
	selection
	asJSON, brief, all bool
}

func init() {
	var f diffFlags
	cmd := &cobra.Command{
		Use:               "diff [ID | --session S] [-- PATH...]",
		Short:             "Show what a command or a whole session changed; with no ID, the newest command that changed your files",
		Args:              f.parse,
		ValidArgsFunction: completeSnapshot,
		RunE:              func(*cobra.Command, []string) error { return f.run() },
	}
	cmd.Flags().BoolVar(&f.asJSON, "json", false, "print one JSON object for each file")
	cmd.Flags().BoolVar(&f.brief, "names", false, "list the files, without their contents")
	addAllFlag(cmd, &f.all)
	addSessionFlag(cmd, &f.session, "")
	root.AddCommand(cmd)
}

func addAllFlag(cmd *cobra.Command, all *bool) {
	cmd.Flags().BoolVarP(all, "all", "a", false, "also list each of git's files, the build output and the agent's housekeeping")
}

// The colours of a diff.
const (
	diffBold   = "1"
	diffRed    = "31"
	diffGreen  = "32"
	diffYellow = "33"
	diffCyan   = "36"
)

func (f *diffFlags) run() error {
	store, err := openSnapshots()
	if err == nil {
		err = f.find(store, false)
	}
	if err != nil {
		return err
	}
	diffs, err := store.Diff(f.ids(), snapshot.DiffOptions{Paths: f.paths, Names: f.brief, Folded: !f.all && !f.asJSON})
	if err != nil {
		return err
	}
	out, first := newPage(), &f.infos[0]
	if !f.asJSON {
		f.heading(out, f.infos)
	}
	var folded folds
	for _, diff := range diffs {
		switch {
		case f.asJSON && (f.all || !diff.Folded || diff.Class != snapshot.Housekeeping):
			_ = objects(out).Encode(diff)
		case !f.asJSON && (f.all || !folded.add(&diff.Change)):
			printDiff(out, &diff, string(first.Workspace))
		}
	}
	for _, line := range folded.lines(string(first.Workspace)) {
		_ = out.line(out.paint(diffBold, "also     "+line))
	}
	_ = out.Flush()
	f.sayWhatIsMissing(len(diffs))
	return out.finish()
}

func (f *diffFlags) sayWhatIsMissing(shown int) {
	for _, info := range f.infos {
		for _, path := range info.Missed {
			say("not kept, so not shown: " + string(path))
		}
	}
	switch first := &f.infos[0]; {
	case shown == 0 && f.paths != nil:
		say("no change at " + string(f.paths[0]))
	case f.session != "" && first.Cut:
		say("the session's earlier snapshots have been pruned, so this goes back only to " + first.ID)
	case f.session == "" && first.Overlaps != nil:
		say("this may include the work of commands that ran at the same time: " + strings.Join(first.Overlaps, ", "))
	}
}

// heading names a few snapshots each, and more by their session.
func (s *selection) heading(out *page, infos []snapshot.Info) {
	const few = 5
	if s.session != "" || len(infos) > few {
		_ = out.line(out.paint(diffYellow, sessionHeading(infos)))
		return
	}
	for i := range infos {
		_ = out.line(out.paint(diffYellow, snapshotHeading(out, &infos[i])))
	}
}

func sessionHeading(infos []snapshot.Info) string {
	first, commands := &infos[0], 0
	for i := range infos {
		if !infos[i].Empty() {
			commands++
		}
	}
	heading := "session " + shortID(first.Session) + "  " + first.Start.Local().Format(time.DateTime) + "  " + count(commands, "snapshot")
	if first.Workspace != "" {
		heading += " in " + audit.Printable(string(first.Workspace))
	}
	return heading
}

func snapshotHeading(out *page, info *snapshot.Info) string {
	return "snapshot " + info.ID + "  " + info.Start.Local().Format(time.DateTime) + "  " + out.command(string(info.Command))
}

// withinWorkspace names a path as briefly as is clear.
func withinWorkspace(path audit.Text, workspace string) string {
	if workspace == "" {
		return audit.Printable(string(path))
	}
	return audit.Printable(strings.TrimPrefix(string(path), workspace+"/"))
}

func changedName(path audit.Text, c *snapshot.Change, workspace string) string {
	if c.Dir {
		return withinWorkspace(path, workspace) + "/"
	}
	return withinWorkspace(path, workspace)
}

func printDiff(out *page, diff *snapshot.FileDiff, workspace string) {
	name := changedName(diff.Path, &diff.Change, workspace)
	if diff.From != "" {
		name = changedName(diff.From, &diff.Change, workspace) + " -> " + name
	}
	_ = out.line(out.paint(diffBold, padded(audit.Printable(string(diff.Action)), len("modified "))+name))
	for _, note := range diff.Notes {
		_ = out.line("  ", audit.Printable(string(note)))
	}
	if diff.Action != snapshot.Kept && diff.Patch != "" {
		before, after := withinWorkspace(cmp.Or(diff.From, diff.Path), workspace), withinWorkspace(diff.Path, workspace)
		if diff.Action == snapshot.Added {
			before = "/dev/null"
		}
		if diff.Action == snapshot.Deleted {
			after = "/dev/null"
		}
		_ = out.line(out.paint(diffBold, "--- "+before), "\n", out.paint(diffBold, "+++ "+after))
	}
	for line := range strings.Lines(string(diff.Patch)) {
		_ = out.patchLine(strings.TrimSuffix(line, "\n"), diff.Action != snapshot.Kept)
	}
}

// patchLine prints a line of a file or, with marked, of a unified diff.
func (p *page) patchLine(line string, marked bool) error {
	// A tab only moves right, and code is unreadable without it.
	cells := strings.Split(line, "\t")
	for i, cell := range cells {
		cells[i] = audit.Printable(cell)
	}
	text := strings.Join(cells, "\t")
	if marked && strings.IndexAny(line, "+-@") == 0 {
		text = p.paint(map[byte]string{'+': diffGreen, '-': diffRed, '@': diffCyan}[line[0]], text)
	}
	return p.line(text)
}
