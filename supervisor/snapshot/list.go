package snapshot

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Filter chooses snapshots. An empty field chooses all.
type Filter struct{ Session, Workspace string }

// List returns snapshots, oldest first. With an error for those that cannot be
// read, it still returns the others.
func (st *Store) List(f Filter) ([]Info, error) {
	all, err := st.infos(nil)
	relate(all)
	return slices.DeleteFunc(all, func(i Info) bool {
		return f.Session != "" && i.Session != f.Session || f.Workspace != "" && string(i.Workspace) != f.Workspace
	}), err
}

// Find returns the snapshot with an id, or a unique prefix of one.
func (st *Store) Find(prefix string) (Info, error) {
	all, _ := st.List(Filter{})
	return st.find(all, prefix)
}

// find also tells if the snapshot that is meant cannot be read.
func (st *Store) find(all []Info, prefix string) (Info, error) {
	info, err := Among(all, prefix)
	if err == nil || prefix == "" {
		return info, err
	}
	ids, _ := st.ids()
	for _, id := range ids {
		if !strings.HasPrefix(id, prefix) {
			continue
		}
		if _, problem := st.readInfo(id); problem != nil {
			return info, problem
		}
	}
	return info, err
}

// Among is Find for snapshots that have been listed.
func Among(all []Info, prefix string) (Info, error) {
	var found []*Info
	for i, lower := 0, strings.ToLower(prefix); i < len(all) && prefix != ""; i++ {
		if strings.HasPrefix(all[i].ID, lower) {
			found = append(found, &all[i])
		}
	}
	switch len(found) {
	case 0:
		return Info{}, fmt.Errorf("no snapshot %q; list them with: guard snapshots", prefix)
	case 1:
		return *found[0], nil
	}
	return Info{}, fmt.Errorf("%d snapshots begin with %q, such as %s and %s; give more of the id", len(found), prefix, found[0].ID, found[1].ID)
}

// maxOverlaps bounds the list of a server that ran through a whole session.
const maxOverlaps = 1000

// relate fills in what follows from the other snapshots.
func relate(all []Info) {
	undone := map[string]bool{}
	for i := len(all) - 1; i >= 0; i-- {
		a := &all[i]
		for j := i + 1; j < len(all) && len(a.Overlaps) < maxOverlaps && (a.Status == Running || all[j].Start.Before(a.End)); j++ {
			if b := &all[j]; a.Workspace == b.Workspace && !a.Empty() && !b.Empty() && !a.Checkpoint && !b.Checkpoint {
				a.Overlaps, b.Overlaps = append(a.Overlaps, b.ID), append(b.Overlaps, a.ID)
			}
		}
		if undone[a.ID] && !a.Checkpoint && a.Status != Running {
			a.Status = RolledBack
		} else if a.Status == Complete && a.Paths == nil && !a.Unfinished {
			for _, id := range a.Undoes {
				undone[id] = true
			}
		}
	}
}

// ErrNoneHere is for a directory that has no snapshots.
var ErrNoneHere = errors.New("no snapshots of this workspace; list those of others with: guard snapshots --all")

// WorkspaceHere returns the innermost of the snapshots' workspaces that holds the
// current directory. So one that --workspace named, or whose .git is gone, is found too.
func WorkspaceHere(infos []Info) (workspace string, err error) {
	cwd, err := unix.Getwd()
	if err != nil {
		cwd = os.Getenv("PWD") // the command to be undone may have removed it
	}
	for _, info := range infos {
		if dir := string(info.Workspace); len(dir) > len(workspace) && strings.HasPrefix(cwd+"/", strings.TrimSuffix(dir, "/")+"/") {
			workspace = dir
		}
	}
	if workspace == "" {
		return "", ErrNoneHere
	}
	return workspace, nil
}
