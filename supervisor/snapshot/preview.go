package snapshot

import (
	"fmt"
	"slices"
	"strings"

	"guard/audit"
)

// Preview is what a rollback would do.
type Preview struct {
	// Snapshots are those that were named, oldest first.
	Snapshots []Info `json:"snapshots"`
	// Changes are what it takes back.
	Changes []Change `json:"changes"`
	Obstacles
	// Lost are the paths that cannot be restored: they were not kept, what was kept is
	// damaged, or the command left their content alone and something else has destroyed it.
	Lost []audit.Text `json:"lost,omitempty"`
	// Outrun says that later commands stay, and may have built on the content that goes.
	Outrun bool `json:"later_commands,omitempty"`
}

// Obstacles are what a rollback goes past only with Overwrite.
type Obstacles struct {
	// Conflicts are the paths that have been changed since, and Uncertain those that another
	// program may have written too. Overwrite reverts both.
	Conflicts []audit.Text `json:"conflicts,omitempty"`
	Uncertain []audit.Text `json:"uncertain,omitempty"`
	// InUse and GivenUp, whose earlier states went for space, stay as they are even then.
	InUse   []InUse      `json:"in_use,omitempty"`
	GivenUp []audit.Text `json:"given_up,omitempty"`
	// Running are the snapshots whose commands have not ended, and Torn those that were
	// open when the machine went down.
	Running []string `json:"running,omitempty"`
	Torn    []string `json:"torn,omitempty"`
}

// ConflictError says that a rollback met obstacles. It did nothing.
type ConflictError struct{ Obstacles }

func (e *ConflictError) Error() string {
	some := func(first audit.Text, n int) string {
		name := audit.Printable(string(first))
		if n > 1 {
			return fmt.Sprintf("%s and %d more", name, n-1)
		}
		return name
	}
	has := func(n int, one, many string) string { return map[bool]string{true: one, false: many}[n == 1] }
	const nothing, overwrites = ", so nothing was rolled back; ", "--force overwrites later changes, and keeps them in a snapshot"
	switch {
	case e.InUse != nil:
		return some(e.InUse[0].Path, len(e.InUse)) + has(len(e.InUse), " is", " are") + " in use by a live process" + nothing + "end it, or add --force to roll back the other files"
	case e.Conflicts != nil:
		return some(e.Conflicts[0], len(e.Conflicts)) + has(len(e.Conflicts), " has", " have") + " changed since" + nothing + overwrites
	case e.Uncertain != nil:
		return "guard cannot tell who wrote to " + some(e.Uncertain[0], len(e.Uncertain)) + nothing + overwrites
	case e.GivenUp != nil:
		return "the earlier state of " + some(e.GivenUp[0], len(e.GivenUp)) + " was given up for space" + nothing + "--force rolls back the other files"
	case e.Torn != nil:
		return fmt.Sprintf("the machine went down during snapshot %s, which may lack its last changes; --force undoes those that it has", strings.Join(e.Torn, ", "))
	}
	return fmt.Sprintf("the command of snapshot %s is still running; end it, or add --force", strings.Join(e.Running, ", "))
}

// Conflict returns the error with which a rollback without Overwrite would end.
func (p *Preview) Conflict() error {
	if len(p.Conflicts)+len(p.Uncertain)+len(p.InUse)+len(p.GivenUp)+len(p.Running)+len(p.Torn) == 0 {
		return nil
	}
	return &ConflictError{p.Obstacles}
}

// Paths returns every real path that is written or removed. What lies beneath a
// renamed directory moves with it, and is not listed.
func (p *Preview) Paths() (paths []string) {
	for _, c := range p.Changes {
		if paths = append(paths, string(c.Path)); c.From != "" {
			paths = append(paths, string(c.From))
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// Result is what a rollback did.
type Result struct {
	// ID names the rollback's own snapshot. It is empty if there was nothing to do.
	ID string `json:"id,omitempty"`
	Preview
	Incomplete []Incomplete `json:"incomplete,omitempty"`
}

// Incomplete is a file that came back without some of its metadata.
type Incomplete struct {
	Path    audit.Text `json:"path"`
	Missing audit.Text `json:"missing"`
}

// Records returns the log's records of a rollback that ended with err: its own
// snapshot, and each one that it undid.
func (r *Result) Records(err error) []audit.Record {
	records := []audit.Record{{Event: audit.Snapshot, SnapshotID: r.ID, Subject: "the state before a rollback"}}
	for _, info := range r.Snapshots {
		record := audit.Record{Event: audit.Rollback, SnapshotID: info.ID, Subject: string(info.Command), Target: r.ID}
		if err != nil {
			record.Reason = err.Error()
		} else if n := len(r.Conflicts) + len(r.Uncertain); n > 0 {
			record.Reason = fmt.Sprintf("overwrote later changes to %d paths", n)
		}
		records = append(records, record)
	}
	return records
}
