package snapshot

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"guard/supervisor/raw"
)

// File is a name in a pinned directory or, with no Name, the pinned file itself.
type File struct {
	FD   int
	Name string
	// Path is its real path.
	Path string
}

// identity tells inodes apart, also when a number is used again.
type identity struct {
	dev, ino uint64
	born     int64
}

// state is all of a file but its content. The zero value is no file.
type state struct {
	id                        identity
	mode, uid, gid, links     uint32
	size, atime, mtime, ctime int64
	device                    uint64
	target                    string
	// attributes holds each extended attribute's name, then its value.
	attributes []string
	// room is what it takes on the disk. It is not stored.
	room int64
}

func (s *state) exists() bool        { return s.mode != 0 }
func (s *state) kind() uint32        { return s.mode & unix.S_IFMT }
func (s *state) is(kind uint32) bool { return s.kind() == kind }
func (s *state) permissions() uint32 { return s.mode &^ unix.S_IFMT }

// like reports whether nothing shows a change between two states. It leaves out
// what a rollback cannot put back, and what a directory's entries decide.
func (s *state) like(o *state) bool {
	return s.mode == o.mode && s.uid == o.uid && s.gid == o.gid && s.device == o.device && s.target == o.target &&
		(s.is(unix.S_IFDIR) || s.size == o.size && s.mtime == o.mtime)
}

// stamp changes whenever a file does, but for what a directory's entries decide.
type stamp struct {
	size, mtime, ctime    int64
	mode, uid, gid, links uint32
}

func (s *state) stamp() stamp {
	if s.is(unix.S_IFDIR) {
		return stamp{mode: s.mode, uid: s.uid, gid: s.gid}
	}
	return stamp{s.size, s.mtime, s.ctime, s.mode, s.uid, s.gid, s.links}
}

func (f File) handle() string { return path.Join("/proc/self/fd", strconv.Itoa(f.FD), f.Name) }

// in returns an entry of f, which is a pinned directory.
func (f File) in(name string) File { return File{f.FD, name, path.Join(f.Path, name)} }

// parent returns the directory of an entry.
func (f File) parent() File { return File{FD: f.FD, Path: path.Dir(f.Path)} }

// stat returns a file's state without its extended attributes.
func (f File) stat() (state, error) {
	var x unix.Statx_t
	err := unix.Statx(f.FD, f.Name, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &x)
	if err != nil {
		return state{}, unlessAbsent(err)
	}
	nanos := func(t unix.StatxTimestamp) int64 { return t.Sec*1e9 + int64(t.Nsec) }
	s := state{
		id: identity{unix.Mkdev(x.Dev_major, x.Dev_minor), x.Ino, nanos(x.Btime)}, mode: uint32(x.Mode), uid: x.Uid, gid: x.Gid,
		links: x.Nlink, size: int64(x.Size), atime: nanos(x.Atime), mtime: nanos(x.Mtime), ctime: nanos(x.Ctime),
		device: unix.Mkdev(x.Rdev_major, x.Rdev_minor), room: int64(x.Blocks) * 512,
	}
	if s.is(unix.S_IFLNK) {
		s.target, err = raw.ReadLink(f.FD, f.Name)
	}
	return s, err
}

func unlessAbsent(err error) error {
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return nil
	}
	return err
}

// attributesOf is attributes for an open file, and quicker where there are none.
func attributesOf(fd int) ([]string, error) {
	if n, _ := unix.Flistxattr(fd, nil); n <= 0 {
		return nil, nil
	}
	return File{FD: fd}.attributes()
}

// attributes returns the extended attributes of a file.
func (f File) attributes() ([]string, error) {
	list, get, handle := unix.Llistxattr, unix.Lgetxattr, f.handle()
	if f.Name == "" {
		list, get = unix.Listxattr, unix.Getxattr
	}
	if n, err := list(handle, nil); n <= 0 || err != nil {
		return nil, nil //nolint:nilerr // the file system has none
	}
	buffer := make([]byte, 1<<16)
	n, err := list(handle, buffer)
	if err != nil || n == 0 {
		return nil, err
	}
	var attributes []string
	for _, name := range slices.Sorted(strings.SplitSeq(string(buffer[:n-1]), "\x00")) {
		if n, err = get(handle, name, buffer); err != nil {
			return nil, err
		}
		attributes = append(attributes, name, string(buffer[:n]))
	}
	return attributes, nil
}

// pin returns the file itself. The caller closes its FD.
func (f File) pin() (File, error) {
	if f.Name == "" {
		fd, err := unix.FcntlInt(uintptr(f.FD), unix.F_DUPFD_CLOEXEC, 0)
		return File{FD: fd, Path: f.Path}, err
	}
	fd, err := unix.Openat(f.FD, f.Name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	return File{FD: fd, Path: f.Path}, err
}

// pinDir pins the directory at a real path, through no link.
func pinDir(dir string) (File, error) {
	fd, err := raw.At(dir, func(from int, name string) (int, error) {
		return unix.Openat2(from, name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	})
	return File{FD: fd, Path: dir}, err
}

func (f File) close() { unix.Close(f.FD) }

// at calls use with the entry at a real path.
func at(name string, use func(File) error) error {
	dir, err := pinDir(path.Dir(name))
	if err != nil {
		return err
	}
	defer dir.close()
	return use(dir.in(path.Base(name)))
}

// statPath is statAt in one call, which follows links on the way.
func statPath(name string) (state, error) {
	s, err := raw.At(name, func(dir int, name string) (state, error) { return File{FD: dir, Name: name}.stat() })
	return s, unlessAbsent(err)
}

func statAt(name string) (s state, err error) {
	err = at(name, func(f File) error {
		s, err = f.stat()
		return err
	})
	return s, unlessAbsent(err)
}

// open opens a regular file or a directory, and leaves its access time if it may.
func (f File) open(flags int) (int, error) {
	dir, name := f.FD, f.Name
	if flags |= unix.O_CLOEXEC | unix.O_NOCTTY | unix.O_NONBLOCK; name == "" {
		dir, name = unix.AT_FDCWD, f.handle()
	} else {
		flags |= unix.O_NOFOLLOW
	}
	fd, err := unix.Openat(dir, name, flags|unix.O_NOATIME, 0)
	if err == unix.EPERM {
		fd, err = unix.Openat(dir, name, flags, 0)
	}
	return fd, err
}

func (f File) entries() ([]fs.DirEntry, error) {
	fd, err := f.open(unix.O_RDONLY | unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	dir := os.NewFile(uintptr(fd), f.handle())
	defer dir.Close()
	return dir.ReadDir(-1)
}

// closedTo reports whether guard owns a file and yet lacks these of its owner's rights.
func (s *state) closedTo(rights uint32) bool {
	return s.mode&rights != rights && !s.is(unix.S_IFLNK) && s.uid != 0 && int(s.uid) == os.Geteuid()
}

// chmod follows no link.
func (f File) chmod(mode uint32) (err error) {
	if f.Name != "" {
		if f, err = f.pin(); err != nil {
			return err
		}
		defer f.close()
	}
	return unix.Chmod(f.handle(), mode&^unix.S_IFMT)
}

// foreign reports whether only another user can set a file's mode and times.
func (s *state) foreign() bool {
	user := os.Geteuid()
	return user != 0 && int(s.uid) != user
}
