// Package snapshot keeps the earlier state of what a command changes, and puts
// it back. Of guard it imports only audit, for its text, and raw.
//
// A snapshot is a directory: info.json, a journal, and one numbered blob for each
// content that was kept. The journal has the earlier state before each call, and
// what the call left right after it or, for a file that it opened, once that is
// closed (writers.go). A rollback reads journals backwards onto a picture of the tree
// (plan.go), and then makes the disk match the picture (restore.go), keeping a journal
// of its own. One that was cut short is therefore just one more snapshot for the next
// to read.
//
// Lock order: the store's lock file, Store.mu, then the ledger's file.
package snapshot

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// Limits says how much is kept. Zero is no limit.
type Limits struct {
	Keep   int
	MaxAge time.Duration
	Quota  int64
}

// Store is the snapshots of one state directory. It is safe for concurrent use,
// also by several processes.
type Store struct {
	// OnPrune, if set, is told of all that is removed.
	OnPrune func(Pruned)

	dir    string
	limits Limits
	// closed holds the Info of each snapshot that has ended, since a command lists several times.
	closed     sync.Map
	surveyed   atomic.Pointer[survey]
	background sync.WaitGroup

	// mu is held from looking at a file until the change to it is made, but for nothing slow.
	mu       sync.Mutex
	clock    int64
	open     map[*Snapshot]struct{}
	sessions map[string]*os.File
	large    map[identity]string // the last copy of each large file
	moved    inodeSet
	leased   map[inode]bool

	watcher watcher
	sweepAt int
	timer   *time.Timer
	busy    bool

	space space
	// begun counts the snapshots that the ledger has yet to be told of.
	begun     int64
	relieving bool

	unsummed       []sumJob
	summing, hurry chan struct{}
}

// Open returns the store of a state directory, and touches nothing yet.
func Open(stateDir string, limits Limits) *Store {
	return &Store{
		dir: filepath.Join(stateDir, "snapshots"), limits: limits, open: map[*Snapshot]struct{}{},
		sessions: map[string]*os.File{}, large: map[identity]string{}, sweepAt: minSweep,
	}
}

// Close ends the snapshots that were begun, and their sessions. If there were any,
// it prunes first.
func (st *Store) Close() (err error) {
	st.mu.Lock()
	if len(st.sessions) == 0 {
		st.mu.Unlock()
		return nil
	}
	for s := range st.open {
		err = errors.Join(err, s.finish(Complete))
	}
	st.stopWatching()
	st.checkDisk()
	grown := st.space.used-st.space.free-st.space.eased >= largeFile
	ledger := st.balance(nil)
	st.mu.Unlock()
	st.awaitSums()
	st.background.Wait()
	err = errors.Join(err, st.tidy(ledger))
	st.relieve(grown, true)

	st.mu.Lock()
	defer st.mu.Unlock()
	for name, lock := range st.sessions {
		_ = os.Remove(lock.Name())
		lock.Close()
		delete(st.sessions, name)
	}
	return err
}

// stopWatching is for when the commands are gone. What is still open was passed to an outsider.
func (st *Store) stopWatching() {
	st.settle(func(*watched) bool { return true })
	for _, f := range st.watcher.files {
		if f.writers != nil {
			if f.watch != 0 || f.inUse(unix.F_RDLCK) == yes {
				f.share(outsider)
			}
			st.abandon(f, func(*writer) bool { return true })
		}
	}
	st.watcher.close()
	if st.timer != nil {
		st.timer.Stop()
	}
	st.timer, st.busy = nil, false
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
		st.balance(nil)
		st.checkDisk()
		st.reserve()
		st.space.eased = st.space.used - st.space.free
		st.wake()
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
	f, err := os.OpenFile(path, os.O_RDWR, 0) // NFS gives an exclusive lock only to a writer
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
