package main

import (
	"fmt"
	"slices"
	"strings"

	"guard/audit"
	"guard/supervisor/snapshot"
)

// folds gathers the changes that a list gives one line for each class.
type folds struct {
	counts map[snapshot.Class]int
	groups map[snapshot.Class][]audit.Text
}

// add reports whether the change is folded.
func (f *folds) add(c *snapshot.Change) bool {
	if !c.Folded {
		return false
	}
	if f.counts == nil {
		f.counts, f.groups = map[snapshot.Class]int{}, map[snapshot.Class][]audit.Text{}
	}
	groups := f.groups[c.Class]
	if f.counts[c.Class]++; c.Group != "" && (groups == nil || groups[len(groups)-1] != c.Group) {
		f.groups[c.Class] = append(groups, c.Group)
	}
	return true
}

// lines has none for the agent's housekeeping.
func (f *folds) lines(workspace string) (lines []string) {
	const shown = 3
	for _, fold := range []struct {
		class snapshot.Class
		what  string
	}{{snapshot.Ignored, "ignored files"}, {snapshot.Build, "build output"}, {snapshot.Git, "git's own files"}} {
		if f.counts[fold.class] == 0 {
			continue
		}
		groups := f.groups[fold.class]
		slices.Sort(groups)
		var names []string
		for _, group := range slices.Compact(groups) {
			names = append(names, withinWorkspace(group, workspace)+"/")
		}
		line := fold.what + ": " + count(f.counts[fold.class], "change")
		if len(names) > shown {
			names = append(names[:shown], fmt.Sprintf("and %d more", len(names)-shown))
		}
		if names != nil {
			line += " (" + strings.Join(names, ", ") + ")"
		}
		lines = append(lines, line)
	}
	return lines
}
