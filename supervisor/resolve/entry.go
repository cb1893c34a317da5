package resolve

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"guard/supervisor/raw"
)

// Entry is a name in a pinned directory, with the file that it names, if any.
type Entry struct {
	Dir File
	// Name keeps its trailing slashes, so that a call made with it fails as the
	// caller's would.
	Name string
	// File has no descriptor where nothing exists yet, and always a Path.
	File File
	// Absent says why there is no file: ENOENT or ENAMETOOLONG. The kernel reports
	// it only after its other checks.
	Absent error
}

// Exists reports whether the name is taken.
func (e *Entry) Exists() bool { return e.File.FD > 0 }

// Dotted reports whether the name is ".", ".." or the root, which no call makes
// or removes.
func (e *Entry) Dotted() bool {
	name := strings.TrimRight(e.Name, "/")
	return name == "" || name == "." || name == ".."
}

// Fixed reports whether no call can remove or replace the name.
func (e *Entry) Fixed() bool { return e.Dotted() || e.Dir.Process != 0 }

// Close releases the entry.
func (e *Entry) Close() {
	e.Dir.Close()
	e.File.Close()
}

// Entry returns the last name of p in its directory, following no link there.
func (c *Caller) Entry(p Path) (Entry, error) {
	if p.Name == "" {
		return Entry{}, unix.ENOENT
	}
	cut := strings.LastIndexByte(strings.TrimRight(p.Name, "/"), '/') + 1
	name := p.Name[cut:]
	// The dot makes the kernel check that it is a directory and may be searched.
	if p.Name = p.Name[:cut] + "."; name[0] == '/' {
		p.Name = "/"
	}
	dir, err := c.find(p, true)
	if err != nil {
		return Entry{}, err
	}
	return c.enter(dir, name)
}

// enter takes over dir.
func (c *Caller) enter(dir File, name string) (Entry, error) {
	e := Entry{Dir: dir, Name: name, File: File{Path: dir.Path}}
	if e.Dotted() {
		return e, nil
	}
	name = strings.TrimRight(name, "/")
	e.File = File{Path: strings.TrimSuffix(dir.Path, "/") + "/" + name, Unnamed: dir.Unnamed, Process: dir.Process}
	if len(e.File.Path) > maxPath {
		dir.Close()
		return Entry{}, errTooDeep
	}
	fd, err := c.step(dir.FD, name, unix.O_NOFOLLOW, dir.Process != 0 && c.Owns(dir.Process))
	if err == nil {
		known := e.File.Path
		if strings.HasPrefix(known, "/proc/") {
			known = "" // that may not be where it is mounted
		}
		e.File, err = c.describe(fd, known)
	} else if (err == unix.ENOENT || err == unix.ENAMETOOLONG) && !strings.HasPrefix(e.File.Path, "/proc/") { // where nothing can be made
		e.Absent, err = err, nil
	}
	if err != nil {
		dir.Close()
		return Entry{}, err
	}
	return e, nil
}

// step pins one name in dir.
func (c *Caller) step(dir int, name string, flags int, own bool) (int, error) {
	open := raw.New(unix.SYS_OPENAT, raw.Int(dir), raw.String(name), raw.Int(pinFlags|flags))
	if own {
		return c.with(ownProc, open)
	}
	return c.Do(open)
}

// Target returns what an open with O_CREAT means by p: the file there, or the
// entry to make. With follow, a dangling link leads to the entry that it names.
func (c *Caller) Target(p Path, follow bool) (Entry, error) {
	e, err := c.Entry(p)
	if err == nil && follow && e.File.Is(unix.S_IFLNK) && !strings.HasSuffix(e.Name, "/") {
		e.Close()
		return c.walk(p, true, true)
	}
	return e, err
}

// Planted reports whether the kernel distrusts f in dir: someone else's file in
// a sticky directory that others may write, as /tmp is. Guard applies this rule
// itself because it takes a path apart before the kernel could.
func (c *Caller) Planted(dir, f *Stat) bool {
	if dir.Mode&unix.S_ISVTX == 0 || f.UID == dir.UID || f.UID == c.FileUID() {
		return false
	}
	kind, governed := map[uint32]string{unix.S_IFLNK: "symlinks", unix.S_IFREG: "regular", unix.S_IFIFO: "fifos"}[f.Mode&unix.S_IFMT]
	level, _ := os.ReadFile("/proc/sys/fs/protected_" + kind)
	switch {
	case governed && strings.HasPrefix(string(level), "0"):
		return false
	case strings.HasPrefix(string(level), "2"):
		return dir.Mode&(unix.S_IWOTH|unix.S_IWGRP) != 0
	}
	return dir.Mode&unix.S_IWOTH != 0
}
