package audit

import (
	"bytes"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// A log is named for when its session began and for its id, so that listing
// the directory orders and finds sessions without opening any.
const (
	logDir     = "log"
	nameLayout = "20060102T150405.000000Z"
	nameSuffix = ".jsonl"
)

func logPath(stateDir string, start time.Time, id string) string {
	return filepath.Join(stateDir, logDir, start.UTC().Format(nameLayout)+"_"+id+nameSuffix)
}

var errDeleted = errors.New("the file was deleted")

// logFile appends whole lines to a file.
type logFile struct {
	*os.File
	torn    int  // bytes of a line that a failed write left at the end
	deleted bool // the file has lost its name
}

// createLog makes a file that is locked for as long as this process lives,
// which is how a reader tells a live session from one that was killed.
func createLog(path string) (*logFile, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	// A file system without locks costs only that distinction.
	_ = unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	return &logFile{File: f}, nil
}

// hasWriter reports whether the process that made a log still has it open.
func hasWriter(f *os.File) bool {
	lock := unix.Flock_t{Type: unix.F_RDLCK}
	return unix.FcntlFlock(f.Fd(), unix.F_OFD_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}

// appendLines returns the length of the whole lines that reached the file.
func (f *logFile) appendLines(lines []byte) (int, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(int(f.Fd()), &stat); err != nil {
		return 0, err
	}
	if f.deleted = stat.Nlink == 0; f.deleted {
		return 0, errDeleted
	}
	if f.torn > 0 {
		if err := f.Truncate(max(0, stat.Size-int64(f.torn))); err != nil {
			return 0, err
		}
	}
	n, err := f.Write(lines)
	whole := bytes.LastIndexByte(lines[:n], '\n') + 1
	f.torn = n - whole
	return whole, err
}

// restored returns a copy of a deleted file, under its old name.
func (f *logFile) restored() (*logFile, error) {
	fresh, err := createLog(f.Name())
	if err != nil {
		return nil, err
	}
	if _, err := io.Copy(fresh.File, io.NewSectionReader(f, 0, math.MaxInt64)); err != nil {
		return nil, errors.Join(err, fresh.Close(), os.Remove(f.Name()))
	}
	fresh.torn = f.torn
	return fresh, nil
}

// syncData makes what was written durable. It is safe beside a write or Close.
func (f *logFile) syncData() error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var synced error
	err = raw.Control(func(fd uintptr) { synced = unix.Fdatasync(int(fd)) })
	return errors.Join(err, synced)
}

// syncName makes the file's name durable, and that of the log directory, which
// may be as new.
func (f *logFile) syncName() error {
	dir := filepath.Dir(f.Name())
	for _, path := range []string{dir, filepath.Dir(dir)} {
		d, err := os.Open(path)
		if err != nil {
			return err
		}
		// Some network and FUSE file systems cannot sync a directory.
		if err := errors.Join(d.Sync(), d.Close()); err != nil && !errors.Is(err, unix.EINVAL) {
			return err
		}
	}
	return nil
}
