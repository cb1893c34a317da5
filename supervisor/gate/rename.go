package gate

import (
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"guard/policy"
	"guard/supervisor/approval"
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
	case from.Fixed() || to.Fixed():
		return performed(c.caller.Do(rename)) // for the kernel's choice of error
	case !from.Exists():
		return reply{}, from.Absent
	case !to.Exists() && (exchange || to.Absent != unix.ENOENT):
		return reply{}, to.Absent
	case flags&unix.RENAME_NOREPLACE != 0 && to.Exists():
		return reply{}, unix.EEXIST
	}
	var change *policy.Change
	if !exchange {
		change = c.replacement(&from, &to.File)
	}
	acts, err := c.move(&from.File, &to.File, change)
	if err == nil && exchange {
		var back []act
		back, err = c.move(&to.File, &from.File, nil)
		acts = append(acts, back...)
	}
	if err != nil {
		return reply{}, err
	}
	// A name that was there before does not become the command's by being replaced.
	own := !exchange && acts[1].made != 0 && (!to.Exists() || c.madeMark(&to.File) != 0)
	r, err := c.change(rename, c.renaming(&from, &to, exchange), acts...)
	if err == nil {
		c.saved(&to.File)
	}
	if err == nil && own {
		c.noteMade(&to, 0, kindOf(&from.File))
	}
	return r, err
}

// move returns the acts of moving a file to another's place. For a directory
// they include the first refused act beneath it, if there is one.
func (c *call) move(from, to *resolve.File, change *policy.Change) ([]act, error) {
	acts := c.relocate(from, to, change)
	if !from.Is(unix.S_IFDIR) || refusedAmong(acts[:]) != nil {
		return acts[:], nil
	}
	refused, err := c.refusedBeneath(from, to.Path)
	if err != nil {
		return nil, fmt.Errorf("list what would move with the directory: %w", err)
	}
	if refused != nil {
		return append(acts[:], *refused), nil
	}
	return acts[:], nil
}

func (c *call) refusedBeneath(dir *resolve.File, to string) (*act, error) {
	if unix.Faccessat(unix.AT_FDCWD, dir.Handle(), unix.R_OK|unix.X_OK, unix.AT_EACCESS) != nil {
		// Its owner could close it, move it and open it again, so guard must see inside.
		if unix.Chmod(dir.Handle(), dir.Mode|0o500) == nil {
			defer func() { _ = unix.Chmod(dir.Handle(), dir.Mode) }()
		} else if unix.Faccessat(unix.AT_FDCWD, dir.Handle(), unix.X_OK, unix.AT_EACCESS) != nil {
			return nil, nil // nor can the tree get in
		}
	}
	entries, err := os.ReadDir(dir.Handle())
	if err != nil {
		return nil, err // the entries that came with it are only some
	}
	for _, entry := range entries {
		inside, there := resolve.File{Path: dir.Path + "/" + entry.Name()}, resolve.File{Path: to + "/" + entry.Name()}
		if entry.Type() == fs.ModeSymlink {
			inside.Mode = unix.S_IFLNK
		} else if entry.IsDir() {
			if inside.FD, err = unix.Openat(dir.FD, entry.Name(), unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err != nil {
				return nil, err
			}
			if inside.Stat, err = resolve.StatAt(inside.FD, ""); err != nil {
				_ = unix.Close(inside.FD)
				return nil, err
			}
		}
		acts := c.relocate(&inside, &there, nil)
		refused := refusedAmong(acts[:])
		if refused == nil && inside.Is(unix.S_IFDIR) {
			refused, err = c.refusedBeneath(&inside, there.Path)
		}
		if inside.Close(); refused != nil || err != nil {
			return refused, err
		}
	}
	return nil, nil
}

func (c *call) relocate(from, to *resolve.File, change *policy.Change) [3]act {
	place := resolve.File{Path: to.Path, Unnamed: to.Unnamed, Process: to.Process}
	acts := [...]act{
		c.decide(policy.Action{Op: policy.Read}, from),
		c.decideRemoval(from, from.Is(unix.S_IFDIR)),
		c.decide(policy.Action{Op: policy.Write, Directory: from.Is(unix.S_IFDIR), Beneath: from.Is(unix.S_IFLNK), Change: change}, &place),
	}
	// A temporary file gives nothing away by taking its place, if that asks as much.
	placed := policy.Action{Op: policy.Read, Program: c.actor.Program, Path: to.Path, Trial: true}
	if read := &acts[0].verdict; read.Decision == policy.Ask && approval.Stem(from.Path) == to.Path && c.policy.Load().Decide(placed).Rule == read.Rule {
		*read = stillClosed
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
