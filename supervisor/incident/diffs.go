package incident

import (
	"strings"

	"guard/audit/report"
	"guard/supervisor/snapshot"
)

// addSnapshots gives the report the session's snapshots. A copied log has none.
func addSnapshots(in *report.Input, stateDir string) {
	store := snapshot.Open(stateDir, snapshot.Limits{})
	infos, _ := store.List(snapshot.Filter{Session: in.Session.ID}) // the report counts those that it misses
	empty := map[string]bool{}
	for _, info := range infos {
		// A checkpoint's diff is of all that came after it, and a rollback's undoes the session's.
		if !info.Checkpoint && info.Undoes == nil {
			in.Snapshots, empty[info.ID] = append(in.Snapshots, info.ID), info.Empty()
		}
	}
	in.Diffs = func(id string, show func(string) bool) (diffs []report.Diff, _ error) {
		if empty[id] {
			return nil, nil
		}
		files, err := store.Diff([]string{id}, snapshot.DiffOptions{Show: show})
		for _, f := range files {
			// A kept output is no file, so no rule can say whether it is secret.
			if f.Action == snapshot.Kept {
				continue
			}
			var notes []string
			if f.From != "" {
				notes = append(notes, "from "+string(f.From))
			}
			for _, note := range f.Notes {
				notes = append(notes, string(note))
			}
			diffs = append(diffs, report.Diff{Path: string(f.Path), Change: string(f.Action), Text: string(f.Patch), Note: strings.Join(notes, "; ")})
		}
		return diffs, err
	}
}
