package snapshot

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"guard/audit"
)

// Snapshot is one that is being taken. It is safe for concurrent use.
type Snapshot struct {
	store *Store
	name  atomic.Pointer[string]
	// All below is under the store's mu.
	info Info
	dir  File
	// journal is locked while the snapshot is open, and nil afterwards.
	journal *os.File
	written int64
	blobs   int64
	known   map[identity]level
	touched touched
	trees   []string
	// formers is for a rollback, whose goroutine alone uses it.
	formers map[identity]identity
	// durable: a call that keeps content waits until that is on disk.
	durable bool
}

// level says how much of an inode a snapshot has no more need to keep.
type level uint8

const (
	metadata level = iota + 1
	content
	fresh // the command made it
)

// ErrClosed is returned for a change that came after its snapshot was closed.
var ErrClosed = errors.New("the snapshot is closed")

// Begin starts a snapshot. Its session is live until the store is closed.
func (st *Store) Begin(meta Meta) (*Snapshot, error) { return st.begin(Info{Meta: meta}) }

func (st *Store) begin(info Info) (*Snapshot, error) {
	st.mu.Lock()
	defer st.mu.Unlock()
	info.Format, info.Status, info.Start = format, Running, time.Unix(0, st.tick()).UTC()
	s := &Snapshot{store: st, info: info, known: map[identity]level{}}
	if err := s.create(); err != nil {
		return nil, fmt.Errorf("start a snapshot: %w", err)
	}
	st.open[s] = struct{}{}
	return s, nil
}

func (s *Snapshot) create() (err error) {
	if err := s.store.join(s.info.Session); err != nil {
		return err
	}
	for err = fs.ErrExist; errors.Is(err, fs.ErrExist); {
		var id [idLength / 2]byte
		_, _ = rand.Read(id[:])
		s.info.ID = hex.EncodeToString(id[:])
		s.dir.Path = s.store.path(s.info.ID)
		err = makeDir(s.dir.Path)
	}
	if err != nil {
		return err
	}
	if s.dir.FD, err = unix.Open(s.dir.Path, unix.O_PATH|unix.O_CLOEXEC, 0); err == nil {
		if s.journal, err = lockFile(s.dir.Path+"/"+journalFile, unix.LOCK_EX); err == nil {
			dir, _ := s.dir.stat()
			s.info.Owner = [2]uint32{dir.uid, dir.gid}
			err = s.store.writeInfo(&s.info)
		}
		if err != nil {
			s.release()
		}
	}
	if err != nil {
		_ = os.RemoveAll(s.dir.Path)
	}
	return err
}

// ID returns the snapshot's id.
func (s *Snapshot) ID() string { return s.info.ID }

// Name gives the command a better name, and never waits.
func (s *Snapshot) Name(command string) { s.name.Store(&command) }

// maxMissed bounds the list of paths that were not kept.
const maxMissed = 100

// Miss notes that a path is changed although its earlier state could not be kept.
func (s *Snapshot) Miss(path string) {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	if s.journal != nil && len(s.info.Missed) < maxMissed && !slices.Contains(s.info.Missed, audit.Text(path)) {
		s.info.Missed = append(s.info.Missed, audit.Text(path))
		_ = s.store.writeInfo(&s.info) // the disk may be full; Close tries again
	}
}

// Close notes what the command left, by which a rollback knows later changes.
// Closing again does nothing.
func (s *Snapshot) Close() error { return s.closeAs(Complete) }

func (s *Snapshot) closeAs(status Status) error {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	return s.finish(status)
}

func (s *Snapshot) finish(status Status) error {
	st := s.store
	if s.journal == nil {
		return nil
	}
	if name := s.name.Load(); name != nil {
		s.info.Command = audit.Text(*name)
	}
	defer s.release()
	st.settle(false)
	now := st.tick()
	err := s.seal(now)
	if err == nil {
		s.info.Status, s.info.End = status, time.Unix(0, now).UTC()
		s.info.Bytes, s.info.Journal = s.info.Bytes+s.written, s.written
		err = st.writeInfo(&s.info)
	}
	if err != nil {
		return fmt.Errorf("close snapshot %s: %w", s.info.ID, err)
	}
	return nil
}

// Discard removes the snapshot.
func (s *Snapshot) Discard() error {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	if s.journal != nil {
		defer s.release()
	}
	return s.store.remove(s.info.ID)
}

func (s *Snapshot) release() {
	delete(s.store.open, s)
	s.dir.close()
	if s.journal != nil {
		_ = unix.Flock(int(s.journal.Fd()), unix.LOCK_UN) // a child that has not yet exec'd shares the lock
		s.journal.Close()
	}
	s.journal, s.known, s.touched = nil, nil, touched{}
}

// write adds to the journal, whole or not at all.
func (s *Snapshot) write(data []byte) error {
	if _, err := s.journal.WriteAt(data, s.written); err != nil {
		_ = s.journal.Truncate(s.written)
		return err
	}
	s.written += int64(len(data))
	return nil
}

var syncfs = unix.Syncfs

// sync puts the journal, the blobs and their names on disk, in one wait.
func (s *Snapshot) sync() error { return syncfs(int(s.journal.Fd())) }
