package gate

import (
	"hash/maphash"
	"strings"

	"golang.org/x/sys/unix"

	"guard/policy"
	"guard/supervisor/raw"
	"guard/supervisor/resolve"
)

// A command may remove what it has made, whatever the policy says of deletes there.
// A program that is refused one step cleans up after the others, and a lock file that
// it could not remove would stop the user's own programs too.

var justMade = policy.Verdict{Rule: "just-made"}

// fresh holds a mark for each entry that a command has made and might be refused
// the removal of.
type fresh struct {
	// A lock is made first and removed last, so other files must not crowd it out.
	locks, others generations
}

func (f *fresh) of(path string) *generations {
	if strings.HasSuffix(path, "lock") {
		return &f.locks
	}
	return &f.others
}

// A mark is the hash of a command, a path and the file there, or zero for none.
// The file keeps it from passing to a user's file that is moved to that path, and
// the path from passing to a user's name that the file is moved over.
type mark uint64

// markOf returns the caller's mark for the file that is name in dir, or dir itself
// for "".
func (c *call) markOf(path string, dir int, name string) mark {
	key := struct {
		command      int
		path, handle string
		resolve.ID
		born unix.StatxTimestamp
	}{path: path, command: -c.thread.process.pid} // the agent's spell ends whenever it starts a child
	if command := c.thread.process.command.Load(); command != nil {
		key.command = command.number
	}
	var x unix.Statx_t
	if unix.Statx(dir, name, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW, unix.STATX_INO|unix.STATX_BTIME, &x) != nil {
		return 0
	}
	// An inode's number is reused at once. Its handle is not, nor its time of birth.
	key.ID = resolve.ID{Dev: unix.Mkdev(x.Dev_major, x.Dev_minor), Ino: x.Ino}
	if handle, _, err := unix.NameToHandleAt(dir, name, unix.AT_EMPTY_PATH); err == nil {
		key.handle = string(handle.Bytes())
	} else if key.born = x.Btime; x.Mask&unix.STATX_BTIME == 0 {
		return 0
	}
	return mark(maphash.Comparable(seed, key))
}

// noteMade marks an entry that the call has made. fd is the file, or zero if it is
// not open. Where anyone may delete it, that costs no system call.
func (c *call) noteMade(e *resolve.Entry, fd int, kind policy.Action) {
	if kind.Path = e.File.Path; c.policy.Load().AlwaysDeletes(kind) {
		return
	}
	name := ""
	if fd == 0 {
		fd, name = e.Dir.FD, strings.TrimRight(e.Name, "/")
	}
	if m := c.markOf(kind.Path, fd, name); m != 0 {
		c.fresh.of(kind.Path).add(uint64(m))
	}
}

// madeMark returns the mark of a file that the caller's command has made, or zero.
func (c *call) madeMark(f *resolve.File) (m mark) {
	if f.FD > 0 {
		m = c.markOf(f.Path, f.FD, "")
	} else { // it moves with its directory
		m, _ = raw.At(f.Path, func(dir int, name string) (mark, error) { return c.markOf(f.Path, dir, name), nil })
	}
	if !c.fresh.of(f.Path).has(uint64(m)) {
		return 0
	}
	return m
}

// decideRemoval is decide for taking a file from its path.
func (c *call) decideRemoval(f *resolve.File, directory bool) act {
	place := resolve.File{Path: f.Path, Unnamed: f.Unnamed, Process: f.Process}
	judged := c.consult(policy.Action{Op: policy.Delete, Directory: directory, Beneath: f.Is(unix.S_IFLNK)}, &place)
	if judged.verdict.Decision != policy.Allow && !f.Unnamed && judged.verdict.Rule != policy.SelfRule {
		if judged.made = c.madeMark(f); judged.made != 0 {
			judged.verdict = justMade
		}
	}
	c.asker().settle(&judged)
	return judged
}

// forgetMade drops the mark of a file that has left its path.
func (c *call) forgetMade(removal *act) {
	if removal.made != 0 {
		c.fresh.of(removal.path).remove(uint64(removal.made))
	}
}

// kindOf describes a file as an action that makes it would.
func kindOf(f *resolve.File) policy.Action {
	return policy.Action{Directory: f.Is(unix.S_IFDIR), Beneath: f.Is(unix.S_IFLNK)}
}
