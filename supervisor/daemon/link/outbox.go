package link

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"guard/audit"
)

// The outbox has an empty file, NAME+RANDOM, for each process that may owe the
// daemon records of the log NAME. Whoever is delivering them has it locked.
func outbox(stateDir string) string { return filepath.Join(stateDir, "outbox") }

// debt is a locked file of the outbox.
type debt struct{ *os.File }

func owe(stateDir string, l audit.Log) (debt, error) {
	dir := outbox(stateDir)
	if os.Mkdir(dir, 0o700) == nil {
		_ = os.Chmod(dir, 0o700) // the open reports a failure
	}
	for {
		// Another guard may take the file before it is locked.
		if d, ok, err := takeDebt(filepath.Join(dir, l.Name()+"+"+rand.Text()[:10]), unix.O_CREAT); ok || err != nil {
			return d, err
		}
	}
}

func takeDebt(path string, flags int) (_ debt, ok bool, err error) {
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC|flags, 0o600)
	if err != nil {
		return debt{}, false, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	var stat unix.Stat_t
	if unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) == unix.EWOULDBLOCK || unix.Fstat(fd, &stat) == nil && stat.Nlink == 0 {
		return debt{}, false, unix.Close(fd)
	}
	if stat.Mode&0o600 != 0o600 {
		_ = unix.Fchmod(fd, 0o600) // whatever the umask
	}
	return debt{os.NewFile(uintptr(fd), path)}, true, nil
}

// release lets go of the debt, which stays unless it is paid.
func (d debt) release(paid bool) {
	if paid {
		_ = os.Remove(d.Name()) // to deliver again does no harm
	}
	_ = unix.Flock(int(d.Fd()), unix.LOCK_UN) // a child that has forked shares the descriptor
	_ = d.Close()
}

// debts takes, oldest first, each one that nobody is working on.
func debts(stateDir string) iter.Seq2[debt, audit.Log] {
	return func(yield func(debt, audit.Log) bool) {
		for path, l := range listDebts(stateDir) {
			if d, ok, _ := takeDebt(path, 0); ok && !yield(d, l) {
				return
			}
		}
	}
}

func listDebts(stateDir string) iter.Seq2[string, audit.Log] {
	return func(yield func(string, audit.Log) bool) {
		files, _ := os.ReadDir(outbox(stateDir))
		for _, file := range files {
			name, _, _ := strings.Cut(file.Name(), "+")
			if l, ok := audit.NamedLog(stateDir, name); ok && !yield(filepath.Join(outbox(stateDir), file.Name()), l) {
				return
			}
		}
	}
}

// Owed returns the names of the logs that the daemon may lack records of.
func Owed(stateDir string) map[string]bool {
	names := map[string]bool{}
	for _, l := range listDebts(stateDir) {
		names[l.Name()] = true
	}
	return names
}

func inArrears(stateDir string) bool {
	for d := range debts(stateDir) {
		d.release(false)
		return true
	}
	return false
}

// Flush delivers what earlier sessions could not, and says how many they were.
func (s Socket) Flush(ctx context.Context, stateDir string) (delivered int, err error) {
	for d, l := range debts(stateDir) {
		t := &transfer{start: audit.Bookmark{Log: l}}
		failure := t.connect(ctx, s)
		if failure == nil {
			failure = t.drain(true)
			t.hangUp()
		}
		// A log that was pruned or deleted has nothing to deliver.
		gone := errors.Is(failure, fs.ErrNotExist) && !errors.Is(failure, ErrUnreachable)
		if d.release(failure == nil || gone); failure == nil {
			delivered++
		} else if !gone {
			err = errors.Join(err, failure)
		}
		if errors.Is(failure, ErrUnreachable) || errors.Is(failure, errFull) {
			break
		}
	}
	return delivered, err
}
