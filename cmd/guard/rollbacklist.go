package main

import (
	"fmt"
	"slices"
	"strings"

	"guard/audit"
	"guard/supervisor/snapshot"
)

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
			if i == shownChanges && !f.dryRun && !f.all {
				_ = out.line(fmt.Sprintf("  and %d more (--dry-run lists all)", n-i))
				return
			}
			_ = out.line(line(i))
		}
	}
	first, workspace := &r.Snapshots[0], string(r.Snapshots[0].Workspace)
	f.heading(out, r.Snapshots)
	var folded folds
	changes := slices.DeleteFunc(slices.Clone(r.Changes), func(c snapshot.Change) bool { return !f.all && folded.add(&c) })
	for i := 1; i < len(changes); i++ {
		if changes[i].Path == changes[i-1].Path { // what is there goes before the other comes back
			changes[i], changes[i-1] = changes[i-1], changes[i]
		}
	}
	list(len(changes), func(i int) string { return "  " + reversal(&changes[i], workspace) })
	for _, line := range folded.lines(workspace) {
		_ = out.line("  revert   ", line)
	}
	for i := 0; i < len(r.Snapshots) && f.paths == nil; i++ {
		if undo := r.Snapshots[i].Undo; undo != nil {
			_ = out.line("  run      ", audit.Printable(audit.MaskLine(string(undo.Line))))
		}
		for _, command := range r.Snapshots[i].Standing() {
			_ = out.line("  ", out.paint(diffRed, "stands, out of a rollback's reach: "+out.command(string(command))))
		}
	}
	warn := func(paths []audit.Text, what string) {
		list(len(paths), func(i int) string { return "  " + out.paint(diffRed, what+": "+withinWorkspace(paths[i], workspace)) })
	}
	list(len(r.InUse), func(i int) string { return "  " + out.paint(diffRed, inUse(&r.InUse[i], workspace)) })
	warn(r.Conflicts, "changed since")
	warn(r.Uncertain, "cannot tell who wrote")
	warn(r.Lost, "cannot be restored")
	if r.Outrun && !f.touch {
		_ = out.line("  these files get their old times back; add --touch if a build tool should rebuild from them")
	}
	if first.Cut && f.session != "" {
		_ = out.line("  ", out.paint(diffRed, "the session's earlier snapshots have been pruned, so this goes back only to "+first.ID))
	} else if first.Overlaps != nil && f.session == "" {
		_ = out.line("  it ran at the same time as ", strings.Join(first.Overlaps, ", "))
	}
}

func inUse(file *snapshot.InUse, workspace string) string {
	by := "another process"
	if file.PID != 0 {
		by = fmt.Sprintf("%s (pid %d)", audit.Printable(string(file.Program)), file.PID)
	}
	return "in use by " + by + ": " + withinWorkspace(file.Path, workspace)
}

// reversal says what a rollback does about a change.
func reversal(c *snapshot.Change, workspace string) string {
	name := changedName(c.Path, c, workspace)
	if c.Merged {
		return "merge    " + name + " (only these changes go; the lines changed since stay)"
	}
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
