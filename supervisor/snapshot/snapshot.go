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
	beaten  time.Time
	// device is that of the store, from which a file can be moved into it.
	device  uint64
	known   map[identity]knowledge
	touched touched
	trees   []string
	// stages numbers the staged copies, and delays counts the tries to stage a tree.
	staged         map[identity]*staged
	stages, delays int
	// durable: a call that keeps content waits until that is on disk.
	durable bool
}

// knowledge holds while the file has the stamp that the command left.
type knowledge struct {
	level level
	stamp stamp
}

// level says how much of an inode a snapshot has no more need to keep.
type level uint8

const (
	times level = iota + 1
	metadata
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
	s := &Snapshot{store: st, info: info, known: map[identity]knowledge{}, staged: map[identity]*staged{}}
	if err := st.withReserve(s.create); err != nil {
		return nil, fmt.Errorf("start a snapshot: %w", err)
	}
	st.open[s] = struct{}{}
	st.begun++
	st.surveyed.Store(nil)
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
			s.info.Owner, s.device = [2]uint32{dir.uid, dir.gid}, dir.id.dev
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

// maxListed bounds the lists in a snapshot's description.
const maxListed = 100

// Miss notes that a path is changed although its earlier state could not be kept.
func (s *Snapshot) Miss(path string) { s.list(&s.info.Missed, path) }

// Stands notes a command whose effect no snapshot reaches, as one on another machine.
func (s *Snapshot) Stands(command string) { s.list(&s.info.Stands, command) }

func (s *Snapshot) list(list *[]audit.Text, text string) {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	if s.journal != nil && len(*list) < maxListed && !slices.Contains(*list, audit.Text(text)) {
		*list = append(*list, audit.Text(text))
		_ = s.store.writeInfo(&s.info) // the disk may be full; Close tries again
	}
}

// Close ends the snapshot. Closing again does nothing.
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
	s.leaveFiles()
	now := st.tick()
	err := s.leaveTrees(now)
	if err == nil {
		st.space.add(s.written)
		s.info.Files = s.touched.files()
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
	s.store.space.add(-s.info.Bytes)
	return s.store.remove(s.info.ID)
}

func (s *Snapshot) release() {
	delete(s.store.open, s)
	s.store.surveyed.Store(nil)
	s.dir.close()
	if s.journal != nil {
		_ = unix.Flock(int(s.journal.Fd()), unix.LOCK_UN) // a child that has not yet exec'd shares the lock
		s.journal.Close()
	}
	for id := range s.staged {
		s.unstage(id)
	}
	s.journal, s.known, s.touched = nil, nil, touched{}
}

var syncfs = unix.Syncfs

// sync puts the journal, the blobs and their names on disk, in one wait.
func (s *Snapshot) sync() error { return syncfs(int(s.journal.Fd())) }
