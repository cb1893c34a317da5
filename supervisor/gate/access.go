package gate

import (
	"os"
	"path"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"guard/policy"
	"guard/supervisor/resolve"
)

// permitOpen judges the access that an open gives.
func (c *call) permitOpen(o *opening, file *resolve.File) error {
	acts, err := c.access(o, file, make([]act, 0, 2))
	if err != nil {
		return err
	}
	return c.permit(acts...)
}

// access appends the acts of an open.
func (c *call) access(o *opening, file *resolve.File, acts []act) ([]act, error) {
	var verdict *policy.Verdict
	if file.Process != 0 || file.Unnamed || file.Link.TID != 0 || file.Is(unix.S_IFCHR) {
		var err error
		if verdict, err = c.special(o, file); err != nil {
			return nil, err
		}
	}
	add := func(op policy.Op) {
		if verdict != nil {
			acts = append(acts, act{op: op, path: file.Path, verdict: *verdict})
		} else {
			acts = append(acts, c.decide(policy.Action{Op: op}, file))
		}
	}
	if o.writes() {
		add(policy.Write)
	}
	if o.reads() && !o.has(unix.O_TMPFILE) {
		add(policy.Read)
	}
	return acts, nil
}

// publicEntries are what ps and top read of every process.
var publicEntries = []string{"stat", "statm", "status", "cmdline", "comm", "cgroup", "task", "wchan", "ctty"}

// mapEntries are what a parent writes to set up its child's user namespace.
var mapEntries = []string{"uid_map", "gid_map", "setgroups", "oom_score_adj"}

// special returns the verdict on a file that its path says too little about, or
// nil to leave it to the policy.
func (c *call) special(o *opening, file *resolve.File) (*policy.Verdict, error) {
	name, other := path.Base(file.Path), file.Process != 0 && !c.caller.Owns(file.Process)
	switch {
	case other && c.caller.IsGuard(file.Process):
		// Guard could open these whatever their mode, so none is handed out. To a
		// listing of processes it is simply not there, as under hidepid.
		if name == strconv.Itoa(file.Process) || slices.Contains(publicEntries, name) {
			return nil, unix.ENOENT
		}
		verdict := guardSelf
		verdict.Quiet = name == "environ"
		return &verdict, nil
	case other && name == "mem":
		return &ownTree, c.permitDebug(file.Process, file.Path)
	case other && slices.Contains(mapEntries, name) && c.tree.holds(file.Process):
		return &ownTree, nil
	case c.isUsersTerminal(file):
		return &usersTerminal, nil
	case c.ownsTerminal(file):
		return &ownTerminal, nil
	case c.holds(o, file):
		return &heldOpen, nil
	case !file.Unnamed || file.Link.TID == 0:
		return nil, nil
	case !o.writes() && isNamespace(file):
		return &heldOpen, nil // it is good only for setns, which is closed
	case !c.caller.Owns(file.Link.TID) && !file.Is(unix.S_IFDIR):
		return &ownTree, c.permitDebug(file.Link.TID, file.Path) // another's pipe or memory
	case !o.writes() && file.Link.FD < 0 && file.Is(unix.S_IFREG):
		return &heldOpen, nil // its own program, run from memory
	}
	return nil, nil
}

// holds reports whether the caller reopens, by /dev/stderr or the like, a file
// that it has open with at least that access. O_PATH gives none.
func (c *call) holds(o *opening, file *resolve.File) bool {
	if file.Link.TID == 0 || file.Link.FD < 0 || o.has(unix.O_TMPFILE) {
		return false
	}
	gives := func(link resolve.Link) bool {
		flags, held := file.FlagsAt(link)
		has := opening{flags: flags}
		return held && !has.has(unix.O_PATH) && (file.Unnamed || (has.reads() || !o.reads()) && (has.writes() || !o.writes()))
	}
	if c.caller.Owns(file.Link.TID) && gives(file.Link) {
		return true
	}
	// It may have the file under another number, as with /proc/$$/fd/2 in a script.
	entries, _ := os.ReadDir("/proc/" + strconv.Itoa(c.thread.tid) + "/fd")
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool {
		fd, _ := strconv.Atoi(e.Name())
		return gives(resolve.Link{TID: c.thread.tid, FD: fd})
	})
}

func isNamespace(file *resolve.File) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(file.FD, &fs) == nil && fs.Type == unix.NSFS_MAGIC
}
