package audit

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

var errDeleted = errors.New("the file was deleted")

// The space that is held beyond a file's end, so that a full disk still takes
// the refusals and the end of the session. A small disk gives less.
const (
	mostSpare  = 128 << 10
	leastSpare = 8 << 10
	// A file that is within its first block needs none, which keeps a short session quick.
	firstBlock = 4096
)

// logFile appends whole writes to a file.
type logFile struct {
	*os.File
	torn    int  // bytes that a failed write left at the end
	deleted bool // the file has lost its name

	spare     int64 // 0 where the file system cannot hold space
	allocated int64
	wanted    int64 // the largest size that there was no room for

	nameSaved atomic.Bool
	retired   atomic.Bool // it is synced, and closed or about to be
}

// openPrivate opens or makes a file for its owner alone, whatever the umask.
func openPrivate(path string, flags int) (*os.File, error) {
	// Not os.OpenFile, which spends five calls on finding that a file cannot be polled.
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC|flags, 0o600)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	if stat := new(unix.Stat_t); unix.Fstat(fd, stat) == nil && stat.Mode&0o600 != 0o600 {
		_ = unix.Fchmod(fd, 0o600) // if this fails, so does the next open
	}
	return os.NewFile(uintptr(fd), path), nil
}

// makeDir makes a directory and its parents for their owner alone, whatever the umask.
func makeDir(path string) error {
	err := os.Mkdir(path, 0o700)
	if errors.Is(err, fs.ErrNotExist) && filepath.Dir(path) != path {
		if err = makeDir(filepath.Dir(path)); err == nil {
			err = os.Mkdir(path, 0o700)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return os.Chmod(path, 0o700)
}

// replaceFile gives path all that fill writes, or leaves it as it was.
//
// Preconditions: a lock keeps others from replacing the same file.
func replaceFile(path string, fill func(*os.File) error) error {
	f, err := openPrivate(draftOf(path), unix.O_TRUNC)
	if err != nil {
		return err
	}
	if err = errors.Join(fill(f), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return err
}

// draftOf is a name that no glob for logs matches.
func draftOf(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".new")
}

func sizeOf(f *os.File) int64 {
	var stat unix.Stat_t
	_ = unix.Fstat(int(f.Fd()), &stat) // what is done with the file next reports it
	return stat.Size
}

// openLogFile opens a file that is locked for as long as this process lives,
// which is how a reader tells a live session from one that was killed. With a
// write lock the file must be new; with a read lock it is shared.
func openLogFile(path string, lock int16) (*logFile, error) {
	flags := unix.O_APPEND
	if lock == unix.F_WRLCK {
		flags |= unix.O_EXCL
	}
	file, err := openPrivate(path, flags)
	if err != nil {
		return nil, err
	}
	// A file system without locks costs only that distinction.
	_ = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: lock})
	return &logFile{File: file, spare: mostSpare}, nil
}

// hasWriter reports whether a process has a file open for its log.
func hasWriter(f *os.File) bool {
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(f.Fd(), unix.F_OFD_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}

// makeRoom sees to it that the file can grow to size and still have its spare.
func (f *logFile) makeRoom(size int64) error {
	if size = max(size, f.wanted); f.spare == 0 || size < firstBlock || size+f.spare <= f.allocated {
		return nil
	}
	from, end := max(f.allocated, sizeOf(f.File)), size+2*f.spare
	switch err := unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_KEEP_SIZE, from, end-from); err {
	case nil:
		f.allocated, f.wanted = end, 0
	case unix.ENOSPC, unix.EDQUOT:
		if f.allocated == 0 && f.spare > leastSpare {
			f.spare /= 2
			return f.makeRoom(size)
		}
		f.wanted = size
		return err
	case unix.EINTR:
	default:
		f.spare = 0
	}
	return nil
}

// cramped reports whether the file is living on its spare.
func (f *logFile) cramped() bool { return f.wanted > 0 && f.makeRoom(0) != nil }

// giveBack frees the spare space.
func (f *logFile) giveBack() {
	if f.allocated > 0 {
		_ = f.Truncate(sizeOf(f.File))
	}
}

// appendLines writes all of lines or none.
func (f *logFile) appendLines(lines []byte) error {
	var stat unix.Stat_t
	if err := unix.Fstat(int(f.Fd()), &stat); err != nil {
		return err
	}
	if f.deleted = stat.Nlink == 0; f.deleted {
		return errDeleted
	}
	if err := f.mend(); err != nil {
		return err
	}
	n, err := f.Write(lines)
	if err != nil {
		f.torn = n
		_ = f.mend() // the next write tries again
	}
	return err
}

func (f *logFile) mend() error {
	if f.torn == 0 {
		return nil
	}
	size := max(0, sizeOf(f.File)-int64(f.torn))
	if err := f.Truncate(size); err != nil {
		return err
	}
	f.torn, f.allocated = 0, size
	return nil
}

// restored returns a copy of a deleted file, under its old name.
func (f *logFile) restored() (*logFile, error) {
	fresh, err := openLogFile(f.Name(), unix.F_WRLCK)
	if err != nil {
		return nil, err
	}
	if _, err := io.Copy(fresh.File, io.NewSectionReader(f, 0, math.MaxInt64)); err != nil {
		return nil, errors.Join(err, fresh.Close(), os.Remove(f.Name()))
	}
	fresh.torn = f.torn
	return fresh, nil
}

// retire closes a file that will get no more lines.
func (f *logFile) retire() {
	f.retired.Store(f.sync() == nil)
	_ = f.Close()
}

// sync makes the file and what was written durable. It is safe beside a write or Close.
func (f *logFile) sync() error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var synced error
	if err = raw.Control(func(fd uintptr) { synced = unix.Fdatasync(int(fd)) }); f.retired.Load() {
		return nil
	}
	if err = errors.Join(err, synced); err != nil || f.nameSaved.Load() {
		return err
	}
	// The log directory may be as new as the file.
	dir := filepath.Dir(f.Name())
	err = errors.Join(syncPath(dir), syncPath(filepath.Dir(dir)))
	f.nameSaved.Store(err == nil)
	return err
}

func syncPath(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	// Some network and FUSE file systems cannot sync a directory.
	if err := errors.Join(f.Sync(), f.Close()); !errors.Is(err, unix.EINVAL) {
		return err
	}
	return nil
}
