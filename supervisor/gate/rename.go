package gate

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"guard/policy"
	"guard/supervisor/raw"
	"guard/supervisor/resolve"
)

// renameat2 takes (dir, path, new dir, new path, flags).
func renameat2(c *call) (reply, error) {
	flags := uint32(c.args[4])
	if flags != 0 {
		if err := dryRun(raw.New(unix.SYS_RENAMEAT2, raw.Int(-1), raw.String(""), raw.Int(-1), raw.String(""), raw.Int(flags))); err != nil {
			return reply{}, err
		}
	}
	defer c.names.own(c.umask())()
	from, err := c.entryAt(0)
	if err != nil {
		return reply{}, err
	}
	defer from.Close()
	to, err := c.entryAt(2)
	if err != nil {
		return reply{}, err
	}
	defer to.Close()

	rename := raw.New(unix.SYS_RENAMEAT2, raw.Int(from.Dir.FD), raw.String(from.Name), raw.Int(to.Dir.FD), raw.String(to.Name), raw.Int(flags))
	exchange := flags&unix.RENAME_EXCHANGE != 0
	switch {
	case from.Dir.Mount != to.Dir.Mount:
		return reply{}, unix.EXDEV
	case from.Dotted() || to.Dotted():
		return performed(c.caller.Do(rename)) // for the kernel's choice of error
	case !from.Exists(), exchange && !to.Exists():
		return reply{}, unix.ENOENT
	case flags&unix.RENAME_NOREPLACE != 0 && to.Exists():
		return reply{}, unix.EEXIST
	}
	acts, err := c.move(&from.File, &to.File)
	if err == nil && exchange {
		var back []act
		back, err = c.move(&to.File, &from.File)
		acts = append(acts, back...)
	}
	if err != nil {
		return reply{}, err
	}
	return c.change(rename, acts...)
}

// move returns the acts of moving a file to another's place. For a directory
// they include the first refused act beneath it, if there is one.
func (c *call) move(from, to *resolve.File) ([]act, error) {
	acts := c.relocate(from, to, c.replacement(from, to))
	if !from.Is(unix.S_IFDIR) || refusedAmong(acts[:]) != nil {
		return acts[:], nil
	}
	var refused *act
	err := fs.WalkDir(os.DirFS(from.Handle()), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		inside := resolve.File{Path: from.Path + "/" + name}
		if entry.IsDir() {
			inside.Mode = unix.S_IFDIR
		} else if entry.Type() == fs.ModeSymlink {
			inside.Mode = unix.S_IFLNK
		}
		beneath := c.relocate(&inside, &resolve.File{Path: to.Path + "/" + name}, nil)
		if refused = refusedAmong(beneath[:]); refused != nil {
			return fs.SkipAll
		}
		return nil
	})
	switch {
	case refused != nil:
		return append(acts[:], *refused), nil
	case errors.Is(err, fs.ErrNotExist):
		err = nil // removed from outside the tree meanwhile
	case err != nil:
		err = fmt.Errorf("list what would move with the directory: %w", err)
	}
	return acts[:], err
}

func (c *call) relocate(from, to *resolve.File, change *policy.Change) [3]act {
	place := resolve.File{Path: to.Path, Unnamed: to.Unnamed, Process: to.Process}
	acts := [...]act{
		c.decide(policy.Action{Op: policy.Read}, from),
		c.decide(policy.Action{Op: policy.Delete}, from),
		c.decide(policy.Action{Op: policy.Write, Directory: from.Is(unix.S_IFDIR), Beneath: from.Is(unix.S_IFLNK), Change: change}, &place),
	}
	acts[0].target, acts[1].target, acts[2].target = to.Path, to.Path, from.Path
	return acts
}

func refusedAmong(acts []act) *act {
	for i := range acts {
		if acts[i].verdict.Decision != policy.Allow {
			return &acts[i]
		}
	}
	return nil
}

// maxInspected is the largest file that is judged by its content.
const maxInspected = 16 << 20

// replacement returns what renaming from onto to does to the content there, if
// the policy cares and nothing can still change it.
// Precondition: names is held alone, so that no one is opening it to write.
func (c *call) replacement(from, to *resolve.File) *policy.Change {
	if !from.Is(unix.S_IFREG) || from.Links != 1 || !c.policy.Load().Inspects(to.Path) {
		return nil
	}
	c.awaitCopies()
	var change policy.Change
	var err error
	if change.New, err = c.content(from, true); err == nil && to.FD > 0 {
		change.Old, err = c.content(to, false)
	}
	if err != nil {
		return nil
	}
	return &change
}

// awaitCopies waits until guard has closed its copies of files opened for writing.
func (g *Gate) awaitCopies() {
	g.writing.Lock()
	defer g.writing.Unlock()
}

func (c *call) content(f *resolve.File, final bool) ([]byte, error) {
	if !f.Is(unix.S_IFREG) || f.Size > maxInspected {
		return nil, unix.EINVAL
	}
	file, err := c.caller.Read(f)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if final {
		// The kernel grants a read lease only on a file that no one has open to write.
		if _, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK); err == unix.EAGAIN {
			return nil, err
		}
	}
	return io.ReadAll(io.LimitReader(file, maxInspected))
}
