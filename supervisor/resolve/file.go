package resolve

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"guard/supervisor/raw"
)

// File is a file held by an O_PATH descriptor, which its holder closes.
type File struct {
	FD int
	// Path is its real path as guard sees it. A deleted file keeps its last one,
	// and any proc file system appears at /proc.
	Path string
	// Unnamed: no path leads to it here, as to a pipe, a memfd or a file in
	// another mount namespace. Path is then only a description.
	Unnamed bool
	// Process is the thread in whose /proc directory it lies, or 0.
	Process int
	// Link is the link in /proc by which it was reached, if any.
	Link Link
	Stat
}

// Link is a link that leads to what a thread holds.
type Link struct {
	TID int
	FD  int // negative for exe, cwd and the like
}

// Stat is what guard needs to know of an inode.
type Stat struct {
	ID
	Mode, UID, Links uint32
	Device           uint64 // what a device node stands for
	Size             int64
	Mount            uint64
}

// ID tells inodes apart.
type ID struct{ Dev, Ino uint64 }

// Is reports whether the inode's type is kind, such as S_IFDIR.
func (s *Stat) Is(kind uint32) bool { return s.Mode&unix.S_IFMT == kind }

// StatAt describes name in dir without following it, or dir itself for "".
func StatAt(dir int, name string) (Stat, error) {
	return stat(dir, name, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW)
}

func stat(dir int, name string, flags int) (Stat, error) {
	var x unix.Statx_t
	flags |= unix.AT_NO_AUTOMOUNT | unix.AT_STATX_DONT_SYNC
	const mask = unix.STATX_TYPE | unix.STATX_MODE | unix.STATX_NLINK | unix.STATX_UID | unix.STATX_INO | unix.STATX_SIZE | unix.STATX_MNT_ID
	err := unix.Statx(dir, name, flags, mask, &x)
	return Stat{
		ID: ID{unix.Mkdev(x.Dev_major, x.Dev_minor), x.Ino}, Mode: uint32(x.Mode), UID: x.Uid, Links: x.Nlink,
		Device: unix.Mkdev(x.Rdev_major, x.Rdev_minor), Size: int64(x.Size), Mount: x.Mnt_id,
	}, err
}

// Close releases the file. The zero File holds nothing.
func (f *File) Close() {
	if f.FD > 0 {
		unix.Close(f.FD)
		f.FD = 0
	}
}

// Handle returns a path that leads guard, or its helper, to the file whatever
// has been renamed since. It leads to a link itself, not through it.
func (f *File) Handle() string { return "/proc/self/fd/" + strconv.Itoa(f.FD) }

// Read opens the file with guard's own rights.
func (r *Resolver) Read(f *File) (*os.File, error) {
	fd, err := unix.Openat(r.fds, strconv.Itoa(f.FD), unix.O_RDONLY|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), f.Path), nil
}

// Info returns the fdinfo of the descriptor.
func (l Link) Info() (Status, error) {
	return readAll(unix.AT_FDCWD, fmt.Sprintf("/proc/%d/fdinfo/%d", l.TID, l.FD))
}

// FlagsAt returns the open flags of a thread's descriptor, if that holds f.
func (f *File) FlagsAt(link Link) (flags int, held bool) {
	fields, err := link.Info()
	held = err == nil && fields.Number("mnt_id", 10) == f.Mount && fields.Number("ino", 10) == f.Ino
	return int(fields.Number("flags", 8)), held
}

// describe takes over fd. name is its real path, if the caller knows it.
func (r *Resolver) describe(fd int, name string) (File, error) {
	f := File{FD: fd, Path: name}
	var err error
	if f.Stat, err = StatAt(fd, ""); err == nil && name == "" {
		f.Path, err = r.name(&f)
	}
	if err == nil && len(f.Path) > maxPath {
		err = errTooDeep
	}
	if err != nil {
		f.Close()
		return File{}, err
	}
	if isDeep(f.Path) {
		r.deep.remember(f.ID, f.Path)
	}
	mount := r.mounts.of(&f)
	f.Unnamed = !mount.named
	if mount.proc {
		f.Path = "/proc" + strings.TrimPrefix(f.Path, mount.point)
		number, _, _ := strings.Cut(strings.TrimPrefix(f.Path, "/proc/"), "/")
		f.Process, _ = strconv.Atoi(number)
	}
	return f, nil
}

// deleted is what the kernel adds to the path of a file that has lost it.
const deleted = " (deleted)"

func (r *Resolver) name(f *File) (string, error) {
	name, err := raw.ReadLink(r.fds, strconv.Itoa(f.FD))
	if err == unix.ENAMETOOLONG {
		return r.deepName(f)
	}
	if last, marked := strings.CutSuffix(name, deleted); marked && !f.isAt(name) {
		return last, err
	}
	return name, err
}

func (f *File) isAt(name string) bool {
	there, err := raw.At(name, StatAt)
	return err == nil && there.ID == f.ID
}
