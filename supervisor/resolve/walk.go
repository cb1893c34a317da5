package resolve

import (
	"fmt"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"guard/supervisor/raw"
)

// maxLinks is the kernel's MAXSYMLINKS.
const maxLinks = 40

// walker resolves a path one name at a time, as the kernel would for the
// caller: /proc/self is the caller's, and so is the root.
type walker struct {
	*Caller
	resolve uint64
	root    node
	at      node
	link    Link // by which at was reached
	links   int
}

type node struct {
	fd int
	Stat
}

// walk returns the file at p. With creating, it returns the entry too, and the
// file need not exist.
func (c *Caller) walk(p Path, follow, creating bool) (Entry, error) {
	w := walker{Caller: c, resolve: p.Resolve}
	defer func() { w.root.close(); w.at.close() }()
	if err := w.start(p); err != nil {
		return Entry{}, err
	}
	for rest := strings.TrimLeft(p.Name, "/"); rest != ""; {
		name, _, slash := strings.Cut(rest, "/")
		tail := rest[len(name):]
		rest = strings.TrimLeft(tail, "/")
		last := rest == ""
		if last && creating {
			if stat, err := StatAt(w.at.fd, name); err != nil || slash || !stat.Is(unix.S_IFLNK) {
				return w.entry(name + tail)
			}
		}
		text, err := w.descend(name, follow || slash, last)
		switch {
		case err != nil:
			return Entry{}, err
		case text != "":
			rest = strings.TrimLeft(text+tail, "/")
		case slash && !w.at.Is(unix.S_IFDIR):
			return Entry{}, unix.ENOTDIR
		}
	}
	file, err := w.file()
	return Entry{File: file}, err
}

func (w *walker) scoped() bool { return w.resolve&(unix.RESOLVE_BENEATH|unix.RESOLVE_IN_ROOT) != 0 }

func (w *walker) start(p Path) (err error) {
	if path.IsAbs(p.Name) && w.resolve&unix.RESOLVE_BENEATH != 0 {
		return unix.EXDEV
	}
	if w.scoped() {
		w.root, err = newNode(w.pinDir(p.Dir))
	} else {
		w.root, err = newNode(w.pinProc("root"))
	}
	switch {
	case err != nil:
		return err
	case path.IsAbs(p.Name):
		return w.jumpToRoot()
	}
	w.at, err = newNode(w.pinDir(p.Dir))
	return err
}

func (w *walker) jumpToRoot() error {
	if w.resolve&unix.RESOLVE_BENEATH != 0 {
		return unix.EXDEV
	}
	root, err := newNode(unix.FcntlInt(uintptr(w.root.fd), unix.F_DUPFD_CLOEXEC, 0))
	if err != nil {
		return err
	}
	return w.move(root)
}

// move takes over next.
func (w *walker) move(next node) error {
	crossed := w.at.fd > 0 && next.Mount != w.at.Mount
	w.at.close()
	w.at, w.link = next, Link{}
	if crossed && w.resolve&unix.RESOLVE_NO_XDEV != 0 {
		return unix.EXDEV
	}
	return nil
}

// descend moves to name, or returns the text of the link there, which is then
// to be walked from where the walker stands.
func (w *walker) descend(name string, follow, last bool) (text string, err error) {
	if name == ".." && w.at.ID == w.root.ID && w.at.Mount == w.root.Mount {
		if w.resolve&unix.RESOLVE_BENEATH != 0 {
			return "", unix.EXDEV
		}
		name = "."
	}
	fd, err := w.step(w.at.fd, name, unix.O_NOFOLLOW, false)
	if err == unix.EACCES && w.Credentials != nil && w.Owns(w.place().Process) {
		fd, err = w.step(w.at.fd, name, unix.O_NOFOLLOW, true)
	}
	next, err := newNode(fd, err)
	if err != nil {
		return "", err
	}
	if !next.Is(unix.S_IFLNK) || !follow {
		return "", w.move(next)
	}
	defer next.close()
	var fs unix.Statfs_t
	if err := unix.Fstatfs(next.fd, &fs); err != nil {
		return "", err
	}
	const noSymFollow = 0x2000
	switch w.links++; {
	case w.links > maxLinks, w.resolve&unix.RESOLVE_NO_SYMLINKS != 0, fs.Flags&noSymFollow != 0:
		return "", unix.ELOOP
	case last && w.Planted(&w.at.Stat, &next.Stat):
		return "", unix.EACCES
	case fs.Type == unix.PROC_SUPER_MAGIC:
		if text, handled, err := w.procLink(name); handled {
			return text, err
		}
	}
	if text, err = raw.ReadLink(next.fd, ""); err == nil && path.IsAbs(text) {
		err = w.jumpToRoot()
	}
	return text, err
}

// procLink follows the links of /proc that are no plain text.
func (w *walker) procLink(name string) (text string, handled bool, err error) {
	place := w.place()
	switch {
	case place.Unnamed, place.Process != 0 && w.IsGuard(place.Process):
		return "", true, unix.EACCES
	case place.Path == "/proc" && name == "self":
		return strconv.Itoa(w.PID), true, nil
	case place.Path == "/proc" && name == "thread-self":
		return fmt.Sprintf("%d/task/%d", w.PID, w.TID), true, nil
	case place.Process == 0:
		return "", false, nil
	case w.resolve&unix.RESOLVE_NO_MAGICLINKS != 0:
		return "", true, unix.ELOOP
	case w.scoped():
		return "", true, unix.EXDEV
	}
	next, err := newNode(w.step(w.at.fd, name, 0, w.Owns(place.Process)))
	if err != nil {
		return "", true, err
	}
	err = w.move(next)
	w.link = Link{TID: place.Process, FD: -1}
	if path.Base(place.Path) == "fd" {
		w.link.FD, _ = strconv.Atoi(name)
	}
	return "", true, err
}

// place describes where the walker stands, without a descriptor of its own.
func (w *walker) place() File {
	fd, err := unix.FcntlInt(uintptr(w.at.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return File{Unnamed: true}
	}
	file, err := w.describe(fd, "")
	file.Close()
	file.Unnamed = file.Unnamed || err != nil
	return file
}

// file ends the walk where it stands.
func (w *walker) file() (File, error) {
	file, err := w.describe(w.at.fd, "")
	file.Link, w.at.fd = w.link, 0
	return file, err
}

func (w *walker) entry(name string) (Entry, error) {
	dir, err := w.file()
	if err != nil {
		return Entry{}, err
	}
	return w.enter(dir, name)
}

func newNode(fd int, err error) (node, error) {
	if err != nil {
		return node{}, err
	}
	stat, err := StatAt(fd, "")
	if err != nil {
		unix.Close(fd)
		return node{}, err
	}
	return node{fd, stat}, nil
}

func (n *node) close() {
	if n.fd > 0 {
		unix.Close(n.fd)
	}
}
