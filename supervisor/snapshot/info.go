package snapshot

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"guard/audit"
)

// format is the version of a snapshot's files.
const format = 2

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
	// Order: it is that of a change order, whose RollbackPlan tells a human how to undo it.
	Order        bool       `json:"order,omitempty"`
	RollbackPlan audit.Text `json:"rollback_plan,omitempty"`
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
	// Stands holds the commands whose effects no rollback reaches.
	Stands []audit.Text `json:"stands,omitempty"`
	// Thinned: some of its contents have been given up for space.
	Thinned bool `json:"thinned,omitempty"`
	// Paths is what a rollback was limited to, and Unfinished says that it left files alone that were in use.
	Paths      []audit.Text `json:"paths,omitempty"`
	Unfinished bool         `json:"unfinished,omitempty"`
	// Forced: the rollback overwrote what the commands had not written.
	Forced bool `json:"forced,omitempty"`
	// Undoes names what a rollback undid, and Resumes its earlier attempts.
	Undoes  []string `json:"undoes,omitempty"`
	Resumes []string `json:"resumes,omitempty"`
	// Overlaps names the snapshots of the workspace that were open at the same time.
	Overlaps []string `json:"overlaps,omitempty"`
	// Cut: earlier snapshots of its session have been pruned.
	Cut bool `json:"session_cut,omitempty"`

	// own: this process has it open.
	own bool
}

// ownBytes is the room that it takes without its blobs.
func (i *Info) ownBytes() int64 {
	bytes := i.Journal
	for _, output := range i.Outputs {
		bytes += output.Size
	}
	return bytes
}

// Empty reports whether the command left all as it was, but for the times of
// directories. Only the rollback of a whole session has a use for it.
func (i *Info) Empty() bool {
	return i.Files == 0 && i.Outputs == nil && i.Undo == nil && i.Missed == nil && i.Standing() == nil
}

// Standing returns the commands whose effects stay after a rollback. An order that changed
// no file and came with a plan for its undoing did something else.
func (i *Info) Standing() []audit.Text {
	switch {
	case i.Undo != nil:
		return nil
	case i.Stands == nil && i.RollbackPlan != "" && i.Files == 0 && i.Status != Running:
		return []audit.Text{i.Command}
	}
	return i.Stands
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

// openInfos describes the snapshots that this process has open. It needs mu.
func (st *Store) openInfos() map[string]Info {
	own := map[string]Info{}
	for s := range st.open {
		info := s.info
		info.own = true
		own[info.ID] = info
	}
	return own
}

// current is infos with nothing remembered, as another process may have changed or removed any.
func (st *Store) current() ([]Info, error) {
	st.mu.Lock()
	own := st.openInfos()
	st.mu.Unlock()
	st.closed.Clear()
	defer st.closed.Clear()
	return st.infos(own)
}

// amend changes a snapshot's description, unless another process has that open.
// Precondition: the store's lock file and mu are held.
func (st *Store) amend(info *Info, change func(*Info)) {
	change(info)
	for s := range st.open {
		if s.info.ID == info.ID {
			change(&s.info)
			_ = st.writeInfo(&s.info) // closing it tries again
			return
		}
	}
	st.closed.Delete(info.ID)
	if stored, err := st.readInfo(info.ID); err == nil && stored.Status != Running {
		change(&stored)
		_ = st.writeInfo(&stored) // a survey sets its size right
	} else if err == nil && info.Status == Interrupted {
		_ = st.writeInfo(info)
	}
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
	return st.withReserve(func() error { return replaceFile(st.path(info.ID, infoFile), data) })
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
	records, err := st.readJournal(info)
	info.Bytes = 0
	for _, r := range records {
		info.Bytes += r.cost
	}
	if info.Files = replay(records).files(); errors.As(err, new(*DamagedError)) {
		info.Files, err = 1, nil // it is listed, and says so when it is used
	}
	if !running {
		if info.Status, info.End = Interrupted, info.Start; len(records) > 0 {
			info.End = time.Unix(0, records[len(records)-1].time).UTC()
		}
	}
	return err
}
