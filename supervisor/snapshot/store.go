// Package snapshot keeps the earlier state of what a command changes, and puts
// it back. Of guard it imports only audit, for its text, and raw.
//
// A snapshot is a directory: info.json, a journal, and one numbered blob for each
// content that was kept. The journal is written before each effect. A rollback
// reads journals backwards onto a picture of the tree (plan.go), and then makes
// the disk match the picture (restore.go), keeping a journal of its own. One that
// was cut short is therefore just one more snapshot for the next to read.
//
// Lock order: the store's lock file, Store.mu, then moved.mu.
package snapshot

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Limits says how much is kept. Zero is no limit.
type Limits struct {
	Keep  int
	Quota int64
}

// Store is the snapshots of one state directory. It is safe for concurrent use,
// also by several processes.
type Store struct {
	dir    string
	limits Limits
	moved  moved
	// closed holds the Info of each snapshot that has ended, since a command lists several times.
	closed sync.Map

	// mu is held from looking at a file until the change to it is made.
	mu        sync.Mutex
	clock     int64
	open      map[*Snapshot]struct{}
	sessions  map[string]*os.File
	lingering map[identity][]lingerer
	large     map[identity]string // the last blob of each large file
	usage     usage
	pruned    Pruned
}

// Open returns the store of a state directory, and touches nothing yet.
func Open(stateDir string, limits Limits) *Store {
	return &Store{
		dir: filepath.Join(stateDir, "snapshots"), limits: limits, open: map[*Snapshot]struct{}{},
		sessions: map[string]*os.File{}, lingering: map[identity][]lingerer{}, large: map[identity]string{},
	}
}

// Close ends the snapshots that were begun, and their sessions. If there were any,
// it prunes first, and returns all that has been pruned to make room.
func (st *Store) Close() (Pruned, error) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if len(st.sessions) == 0 {
		return Pruned{}, nil
	}
	var err error
	for s := range st.open {
		err = errors.Join(err, s.finish(Complete))
	}
	st.settle(true)
	err = errors.Join(err, st.makeRoom(0))
	for name, lock := range st.sessions {
		_ = os.Remove(lock.Name())
		lock.Close()
		delete(st.sessions, name)
	}
	pruned := st.pruned
	st.pruned = Pruned{}
	return pruned, err
}

// tick returns the time, which orders the records of all snapshots.
func (st *Store) tick() int64 {
	st.clock = max(st.clock+1, time.Now().UnixNano())
	return st.clock
}

func (st *Store) path(id string, name ...string) string {
	return filepath.Join(st.dir, id, filepath.Join(name...))
}

func (st *Store) sessionLock(session string) string {
	return st.path(fmt.Sprintf("live-%x", session))
}

// join marks a session as live until the store is closed, or guard dies.
func (st *Store) join(session string) error {
	if st.sessions[session] != nil {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(st.dir), 0o700); err != nil {
		return err
	}
	if err := makeDir(st.dir); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	lock, err := lockFile(st.sessionLock(session), unix.LOCK_SH)
	if err == nil {
		st.sessions[session] = lock
	}
	return err
}

// lock keeps rollbacks and pruning apart.
func (st *Store) lock(flags int) (*os.File, error) {
	return lockFile(st.path("lock"), unix.LOCK_EX|flags)
}

func lockFile(path string, how int) (*os.File, error) {
	f, err := createFile(path, 0)
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; err == unix.EINTR; {
		err = unix.Flock(int(f.Fd()), how)
	}
	if err != nil {
		f.Close()
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return f, nil
}

// locked reports whether a process holds a lock that conflicts with how.
func locked(path string, how int) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	return unix.Flock(int(f.Fd()), how|unix.LOCK_NB) == unix.EWOULDBLOCK
}

// makeDir and createFile set the mode apart, since the umask is the caller's.
func makeDir(path string) error {
	if err := os.Mkdir(path, 0o700); err != nil {
		return err
	}
	return os.Chmod(path, 0o700)
}

func createFile(path string, flags int) (*os.File, error) {
	f, err := openAt(unix.AT_FDCWD, path, unix.O_RDWR|unix.O_CREAT|flags)
	if err == nil {
		if err = f.Chmod(0o600); err != nil {
			f.Close()
		}
	}
	return f, err
}

func openAt(dir int, name string, flags int) (*os.File, error) {
	fd, err := unix.Openat(dir, name, flags|unix.O_CLOEXEC|unix.O_NOCTTY, 0o600)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(fd), name), nil
}
