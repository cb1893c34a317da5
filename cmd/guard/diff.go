package main

import (
	"cmp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"guard/audit"
	"guard/supervisor/snapshot"
)

func init() {
	var asJSON, brief bool
	cmd := &cobra.Command{
		Use:               "diff [ID]",
		Short:             "Show what a command changed; with no ID, the newest of this workspace",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeSnapshot,
		RunE:              func(_ *cobra.Command, args []string) error { return showDiff(args, brief, asJSON) },
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object for each file")
	cmd.Flags().BoolVar(&brief, "names", false, "list the files, without their contents")
	root.AddCommand(cmd)
}

// The colours of a diff.
const (
	diffBold   = "1"
	diffRed    = "31"
	diffGreen  = "32"
	diffYellow = "33"
	diffCyan   = "36"
)

func showDiff(args []string, brief, asJSON bool) error {
	store, err := openSnapshots()
	if err != nil {
		return err
	}
	info, err := namedSnapshot(store, args)
	if err != nil {
		return err
	}
	diffs, err := store.Diff(info.ID, snapshot.DiffOptions{Names: brief})
	if err != nil {
		return err
	}
	out := newPage()
	if !asJSON {
		_ = out.line(out.paint(diffYellow, snapshotHeading(out, &info)))
	}
	for _, diff := range diffs {
		if asJSON {
			_ = objects(out).Encode(diff)
		} else {
			printDiff(out, &diff, string(info.Workspace))
		}
	}
	_ = out.Flush()
	for _, path := range info.Missed {
		say("not kept, so not shown: " + audit.Printable(string(path)))
	}
	if info.Overlaps != nil {
		say("this may include the work of commands that ran at the same time: " + strings.Join(info.Overlaps, ", "))
	}
	return out.finish()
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
