// Package resolve finds what a path means to a thread of the tree, and holds it
// as a descriptor. From there on the string is only for the policy and the log.
// Of guard it imports only raw.
//
// Precondition throughout: the goroutine is locked to its thread, whose
// credentials change for the length of a call.
package resolve

import (
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"guard/supervisor/raw"
)

// Resolver holds what all look-ups share.
type Resolver struct {
	pid    int
	proc   int // /proc
	fds    int // guard's /proc/self/fd
	mounts mounts
	deep   deep
}

// Open returns a resolver, once it has seen that /proc is guard's own.
func Open() (*Resolver, error) {
	r := &Resolver{pid: os.Getpid()}
	if link, _ := os.Readlink("/proc/self"); link != strconv.Itoa(r.pid) {
		return nil, fmt.Errorf("/proc does not show guard's own processes: mount a proc file system there")
	}
	var err error
	if r.proc, err = unix.Open("/proc", pinFlags, 0); err == nil {
		r.fds, err = unix.Openat(r.proc, "self/fd", pinFlags, 0)
	}
	if err != nil {
		return nil, fmt.Errorf("open /proc: %w", err)
	}
	probe, err := unix.Openat2(r.proc, ".", &unix.OpenHow{Flags: pinFlags})
	if err != nil {
		return nil, fmt.Errorf("openat2 is not available (guard needs Linux 5.14): %w", err)
	}
	unix.Close(probe)
	self()
	return r, nil
}

// Caller is a thread, as far as its paths go.
type Caller struct {
	*Resolver
	*Credentials
	TID, PID int
	// Rooted: its root directory or mount namespace may not be guard's.
	Rooted bool
	// Workdir is nil if its changes of directory are not followed.
	Workdir *Workdir
}

// Path is a path as a system call names it.
type Path struct {
	Dir  int // a descriptor of the caller's, or AT_FDCWD
	Name string
	// Resolve holds openat2's RESOLVE_ flags.
	Resolve uint64
	// Linked says that it is known to have a link in it, which saves an attempt.
	Linked bool
}

const pinFlags = unix.O_PATH | unix.O_CLOEXEC

// Find returns the file at p, following a final link if follow is set.
func (c *Caller) Find(p Path, follow bool) (File, error) {
	file, err := c.find(p, follow)
	// The path that is remembered may be another name of the same file.
	if err == errUnplaced || isDeep(file.Path) && file.Links > 1 && !file.Is(unix.S_IFDIR) && file.Link.TID == 0 {
		file.Close()
		return c.findDeep(p, follow)
	}
	return file, err
}

func (c *Caller) find(p Path, follow bool) (File, error) {
	if p.Name == "" {
		return File{}, unix.ENOENT
	}
	if !c.Rooted {
		if rest, own := strings.CutPrefix(p.Name, "/proc/self/"); own && p.Resolve == 0 && len(rest) < unix.PathMax/2 {
			p.Name = "/proc/" + strconv.Itoa(c.PID) + "/" + rest // spares most such paths the walk
		}
		if absolute, at := c.anchor(p); at != nil {
			file, settled, err := c.byKernel(absolute, follow)
			if settled && (err == nil || err == unix.ENOENT) && c.confirm(at) {
				return file, err
			}
			file.Close()
		}
		if file, settled, err := c.byKernel(p, follow); settled {
			return file, err
		}
	}
	entry, err := c.walk(p, follow, false)
	return entry.File, err
}

// byKernel resolves p in one call, where that means the same to guard as to
// the caller. Only links can make it differ, and only those in /proc.
func (c *Caller) byKernel(p Path, follow bool) (file File, settled bool, err error) {
	anchored := p.Name[0] == '/' && p.Resolve&unix.RESOLVE_IN_ROOT == 0
	dir := unix.AT_FDCWD
	if !anchored {
		if dir, err = c.pinDir(p.Dir); err != nil {
			return File{}, true, err
		}
		defer unix.Close(dir)
	}
	how := unix.OpenHow{Flags: pinFlags, Resolve: p.Resolve | unix.RESOLVE_NO_SYMLINKS}
	if !follow {
		how.Flags |= unix.O_NOFOLLOW
	}
	open := raw.New(unix.SYS_OPENAT2, raw.Int(dir), raw.String(p.Name), raw.Pointer(&how), raw.Int(unix.SizeofOpenHow))
	fd, err := -1, error(unix.ELOOP)
	if !p.Linked {
		fd, err = c.Do(open)
	}
	known := ""
	if err == nil && anchored && !strings.Contains(p.Name, "/..") {
		known = path.Clean(p.Name)
	}
	if err == unix.ELOOP && anchored {
		// Links that stay on the root's mount cannot lead through /proc.
		how.Resolve = p.Resolve | unix.RESOLVE_NO_XDEV
		fd, err = c.Do(open)
	}
	switch {
	case err == nil:
		file, err = c.describe(fd, known)
		return file, true, err
	case err == unix.EACCES && c.Credentials != nil:
		return File{}, false, nil // it may be the caller's own directory in /proc
	}
	return File{}, err != unix.ELOOP && err != unix.EXDEV, err
}

// Plain is a path that is its own real path unless there is a link in it.
type Plain struct {
	Name string
	from *sighting
}

// Plain returns the plain form of p, if it has one.
func (c *Caller) Plain(p Path) (Plain, bool) {
	p, at := c.anchor(p)
	return Plain{p.Name, at}, !c.Rooted && p.Resolve == 0 && path.IsAbs(p.Name) && path.Clean(p.Name) == p.Name
}

// OpenPlain opens a plain path for real. ENOENT is the caller's own result, and
// ELOOP says that there is a link in it.
func (c *Caller) OpenPlain(p Plain, flags int) (File, error) {
	how := unix.OpenHow{Flags: uint64(flags | unix.O_NOCTTY | unix.O_CLOEXEC), Resolve: unix.RESOLVE_NO_SYMLINKS}
	var file File
	fd, err := c.Do(raw.New(unix.SYS_OPENAT2, raw.Int(unix.AT_FDCWD), raw.String(p.Name), raw.Pointer(&how), raw.Int(unix.SizeofOpenHow)))
	if err == nil {
		file, err = c.describe(fd, p.Name)
	}
	if p.from != nil && !c.confirm(p.from) {
		file.Close()
		return File{}, unix.ESTALE
	}
	return file, err
}

// Descriptor returns the file of one of the caller's descriptors, or its
// working directory for AT_FDCWD.
func (c *Caller) Descriptor(fd int) (File, error) {
	pin, err := c.pinDir(fd)
	if err != nil {
		return File{}, err
	}
	file, err := c.describe(pin, "")
	file.Link = Link{TID: c.TID, FD: fd}
	return file, err
}

// pinDir opens with guard's own rights: the caller needs none to use what it holds.
func (c *Caller) pinDir(fd int) (int, error) {
	if fd == unix.AT_FDCWD {
		return c.pinProc("cwd")
	}
	pin, err := c.pinProc("fd/" + strconv.Itoa(fd))
	if err == unix.ENOENT {
		err = unix.EBADF
	}
	return pin, err
}

func (c *Caller) pinProc(name string) (int, error) {
	return unix.Openat(c.proc, strconv.Itoa(c.TID)+"/"+name, pinFlags, 0)
}

// Program returns the executable that the caller runs.
func (c *Caller) Program() (File, error) {
	pin, err := c.pinProc("exe")
	if err != nil {
		return File{}, err
	}
	return c.describe(pin, "")
}

// Peek describes what a link in the caller's /proc directory leads to.
func (c *Caller) Peek(link string) (Stat, error) {
	return stat(c.proc, strconv.Itoa(c.TID)+"/"+link, 0)
}

// OnlyPins reports whether the caller's descriptor of f is an O_PATH one.
func (c *Caller) OnlyPins(f *File) bool {
	// The link's mode shows any access at a fraction of the cost of fdinfo.
	if link, err := StatAt(c.proc, strconv.Itoa(c.TID)+"/fd/"+strconv.Itoa(f.Link.FD)); err == nil && link.Mode&(unix.S_IRUSR|unix.S_IWUSR) != 0 {
		return false
	}
	flags, _ := f.FlagsAt(f.Link)
	return flags&unix.O_PATH != 0
}

// Reopen opens a pinned file for real, with the caller's rights.
func (c *Caller) Reopen(f *File, flags int, mode uint32) (int, error) {
	dir, name := c.fds, strconv.Itoa(f.FD)
	if c.Nested() {
		dir, name = unix.AT_FDCWD, f.Handle() // a helper may not enter guard's directory
	}
	open := raw.New(unix.SYS_OPENAT, raw.Int(dir), raw.String(name), raw.Int(flags&^unix.O_NOFOLLOW|unix.O_NOCTTY|unix.O_CLOEXEC), raw.Int(mode))
	switch {
	case f.Process == 0:
		return c.Do(open)
	case c.Nested():
		return c.DoInside(open) // such files remember their opener's namespace
	case flags&unix.O_ACCMODE == unix.O_RDONLY && c.Owns(f.Process) && !strings.Contains(f.Path, "/net/"):
		return c.with(ownProc, open)
	}
	return c.Do(open)
}

// ownProc stands in for a process's right to look into its own /proc directory.
const ownProc = 1<<unix.CAP_SYS_PTRACE | 1<<unix.CAP_DAC_READ_SEARCH

// Owns reports whether tid is a thread of the caller's process.
func (c *Caller) Owns(tid int) bool { return tid == c.PID || tid == c.TID || inProcess(c.PID, tid) }

// IsGuard reports whether tid is one of guard's threads.
func (r *Resolver) IsGuard(tid int) bool { return tid == r.pid || inProcess(r.pid, tid) }

func inProcess(pid, tid int) bool {
	err := unix.Tgkill(pid, tid, 0)
	return err == nil || err == unix.EPERM
}

// Cwd returns the path of the caller's working directory, if it has one.
func (c *Caller) Cwd() string {
	cwd, err := raw.ReadLink(c.proc, strconv.Itoa(c.TID)+"/cwd")
	if err == unix.ENAMETOOLONG {
		dir, _ := c.Descriptor(unix.AT_FDCWD)
		defer dir.Close()
		return dir.Path
	}
	return cwd
}
