package snapshot

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"guard/audit"
)

// format is the version of a snapshot's files.
const format = 1

const (
	infoFile    = "info.json"
	journalFile = "journal"
	idLength    = 8
)

// Meta says what a snapshot is of.
type Meta struct {
	Session    string     `json:"session_id,omitempty"`
	Workspace  audit.Text `json:"workspace,omitempty"`
	Cwd        audit.Text `json:"cwd,omitempty"`
	Command    audit.Text `json:"command"`
	Tool       string     `json:"tool,omitempty"`
	ToolCallID string     `json:"tool_call_id,omitempty"`
	Undo       *Undo      `json:"undo,omitempty"`
	// Approved: it is that of an order to which a human said yes.
	Approved bool `json:"approved,omitempty"`
	// Checkpoint: it exists to undo later changes, so those are no conflict.
	Checkpoint bool `json:"checkpoint,omitempty"`
}

// Undo is an order's rollback command.
type Undo struct {
	Line audit.Text `json:"line"`
	Cwd  audit.Text `json:"cwd,omitempty"`
	Key  string     `json:"key,omitempty"`
}

// Status says how far a snapshot has come.
type Status string

// The statuses.
const (
	Running     Status = "running"
	Complete    Status = "complete"
	Interrupted Status = "interrupted" // guard was killed, or a rollback failed
	RolledBack  Status = "rolled-back"
)

// Output is the kept output of a state command.
type Output struct {
	Name audit.Text `json:"name"`
	Line audit.Text `json:"line"`
	Size int64      `json:"size"`
}

// Info describes a snapshot.
type Info struct {
	ID     string `json:"id"`
	Format int    `json:"format"`
	// Owner is the user and group of its directory, as its guard saw them.
	Owner [2]uint32 `json:"owner"`
	Meta
	Status Status    `json:"status"`
	Start  time.Time `json:"start"`
	End    time.Time `json:"end,omitzero"`
	// Files counts what was changed or kept, and Bytes the room that it takes.
	Files   int      `json:"files"`
	Bytes   int64    `json:"bytes"`
	Outputs []Output `json:"outputs,omitempty"`
	// Journal is the size of its journal when it was closed.
	Journal int64 `json:"journal_bytes,omitempty"`
	// Missed holds the first paths that a human let change without being kept.
	Missed []audit.Text `json:"not_kept,omitempty"`
	// Undoes names what a rollback undid, and Resumes its earlier attempts.
	Undoes  []string `json:"undoes,omitempty"`
	Resumes []string `json:"resumes,omitempty"`
	// Overlaps names the snapshots of the workspace that were open at the same time.
	Overlaps []string `json:"overlaps,omitempty"`
	// Cut: earlier snapshots of its session have been pruned.
	Cut bool `json:"session_cut,omitempty"`
}

// Empty reports whether the command left all as it was, but for the times of
// directories. Only the rollback of a whole session has a use for it.
func (i *Info) Empty() bool {
	return i.Files == 0 && i.Outputs == nil && i.Undo == nil && i.Missed == nil
}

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

func (st *Store) ids() (ids []string, err error) {
	entries, err := os.ReadDir(st.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list the snapshots: %w", err)
	}
	for _, entry := range entries {
		if entry.IsDir() && len(entry.Name()) == idLength {
			ids = append(ids, entry.Name())
		}
	}
	return ids, nil
}

// infos reads what each snapshot says of itself. It need not for those in known.
func (st *Store) infos(known map[string]Info) (all []Info, err error) {
	ids, err := st.ids()
	for _, id := range ids {
		info, ok := known[id]
		if !ok {
			var problem error
			if info, problem = st.readInfo(id); problem == nil && info.Status == Running {
				problem = st.estimate(&info)
			}
			if errors.Is(problem, fs.ErrNotExist) {
				continue // it is being begun or removed
			} else if problem != nil {
				err = errors.Join(err, problem)
				continue
			}
		}
		all = append(all, info)
	}
	slices.SortFunc(all, func(a, b Info) int { return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(a.ID, b.ID)) })
	return all, err
}

func (st *Store) readInfo(id string) (info Info, err error) {
	if known, ok := st.closed.Load(id); ok {
		return known.(Info), nil
	}
	path := st.path(id, infoFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return info, err
	}
	if err = json.Unmarshal(data, &info); info.Format > format {
		return info, fmt.Errorf("%s has format %d, and this guard reads %d: upgrade guard", path, info.Format, format)
	} else if err != nil || info.ID != id {
		return info, fmt.Errorf("%s is damaged; remove its directory", path)
	} else if info.Status != Running {
		st.closed.Store(id, info)
	}
	return info, nil
}

func (st *Store) writeInfo(info *Info) error {
	data, err := json.Marshal(info)
	if err != nil {
		return err
	}
	st.closed.Delete(info.ID)
	return replaceFile(st.path(info.ID, infoFile), data)
}

func replaceFile(path string, data []byte) error {
	f, err := createFile(path+".new", unix.O_TRUNC)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Close()); err != nil {
		return err
	}
	// A rename over a file would make ext4 write this one out at once.
	if unix.Renameat2(unix.AT_FDCWD, f.Name(), unix.AT_FDCWD, path, unix.RENAME_EXCHANGE) == nil {
		return os.Remove(f.Name())
	}
	return os.Rename(f.Name(), path)
}

// estimate fills in what a snapshot that was not closed has not said.
func (st *Store) estimate(info *Info) error {
	running := locked(st.path(info.ID, journalFile), unix.LOCK_SH)
	if now, err := st.readInfo(info.ID); err != nil || now.Status != Running {
		*info = now
		return err
	}
	records, err := st.readJournal(info.ID)
	paths := map[string]bool{}
	info.Bytes = 0
	for _, r := range records {
		if r.kind != done && (r.kind != changed || !r.is(unix.S_IFDIR)) {
			paths[r.path] = true
		}
		info.Bytes += r.cost
	}
	if info.Files = len(paths); !running {
		if info.Status, info.End = Interrupted, info.Start; len(records) > 0 {
			info.End = time.Unix(0, records[len(records)-1].time).UTC()
		}
	}
	return err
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
		} else if a.Status == Complete {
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
