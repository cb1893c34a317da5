package audit

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// Storage says how logs are kept. A size or time of zero is no limit.
type Storage struct {
	Seal        bool
	RotateSize  int64
	RotateEvery time.Duration
	Compress    bool
	Keep        time.Duration

	// Rotated, if set, is called when a file has been closed for the next, which
	// leaves work for Tidy. It must not wait.
	Rotated func()
	// Awaited, if set, reports whether a log has yet to be copied somewhere, and so outlasts Keep.
	Awaited func(Log) bool
}

// DefaultStorage is how logs are kept where no setting says otherwise.
func DefaultStorage() Storage {
	return Storage{Seal: true, RotateSize: 100e6, RotateEvery: day, Compress: true, Keep: 30 * day}
}

// noteEvery is how far the ledger may lag behind a session that is writing.
const noteEvery = time.Minute

// store numbers, seals and writes the lines of one session, a file after another.
// It is not safe for concurrent use.
type store struct {
	Storage
	dir, id string
	key     *signingKey
	shared  bool       // other processes write the session too, or will
	head    lockedFile // of a shared session, between enter and leave

	progress
	file     *logFile
	noted    time.Time // when this process last told the ledger
	notedSeq uint64
	synced   uint64 // records that this process knows to be on disk
	sealed   []byte // reused
}

// progress is how far a session has got. A shared one has it in its head.
type progress struct {
	tip
	name   string
	part   int
	opened int64 // when the part was, in Unix milliseconds

	joins  uint64
	totals Summary
	owner  string // of a mirror
}

func (st Storage) open(stateDir, id string, shared bool) (*store, error) {
	if !isID(id) {
		return nil, fmt.Errorf("%q cannot be a session's id", id)
	}
	if st.Seal {
		WarmUp()
	}
	s := &store{Storage: st, dir: filepath.Join(stateDir, logDir), id: id, shared: shared}
	dir := s.dir
	if shared {
		dir = filepath.Dir(s.headPath())
	}
	err := makeDir(dir)
	if err == nil && st.Seal {
		s.key, err = loadKey(stateDir)
	}
	return s, err
}

func (s *store) path(part int) string { return partPath(filepath.Join(s.dir, s.name), part) }

// begin writes the first line of a session.
func (s *store) begin(start time.Time, line []byte) error {
	s.progress = progress{name: logName(start, s.id), part: 1, opened: time.Now().UnixMilli(), owner: s.owner}
	s.noted, s.notedSeq, s.synced = time.Time{}, 0, 0
	file, err := s.openPart(1)
	if err != nil {
		return err
	}
	s.use(file)
	if err = s.append(line); err == nil && s.shared {
		err = s.save()
	}
	if err != nil {
		s.use(nil)
		s.progress = progress{owner: s.owner}
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}

func (s *store) openPart(part int) (*logFile, error) {
	if s.shared {
		return openLogFile(s.path(part), unix.F_RDLCK)
	}
	return openLogFile(s.path(part), unix.F_WRLCK)
}

func (s *store) use(file *logFile) {
	if s.file != nil {
		s.file.retired.Store(s.shared) // whoever went on to the next file has synced it
		_ = s.file.Close()
	}
	s.file = file
}

// append writes all of lines or none.
func (s *store) append(lines []byte) error {
	if s.file.deleted {
		file, err := s.file.restored()
		if err != nil {
			return fmt.Errorf("%w, and cannot be put back: %s", errDeleted, err.Error())
		}
		s.use(file)
	}
	// No record is signed before the ledger has the session, so verify can insist on that.
	if s.seq == 1 {
		if err := s.note(); err != nil {
			return err
		}
	}
	next := s.chain
	s.sealed = next.seal(s.sealed[:0], lines, s.key, forSession)
	now := time.Now()
	if len(lines) > 0 && s.isFull(now, len(s.sealed)) {
		s.rotate(now)
	}
	if err := s.file.appendLines(s.sealed); err != nil {
		return err
	}
	began := s.size == 0 && s.part > 1
	s.chain, s.size = next, s.size+int64(len(s.sealed))
	if cap(s.sealed) > holdLimit {
		s.sealed = nil
	}
	if s.noted.IsZero() {
		s.noted = now
	} else if began || now.Sub(s.noted) > noteEvery {
		_ = s.note() // a later note makes up for it
	}
	return nil
}

func (s *store) isFull(now time.Time, more int) bool {
	return s.size > 0 && (s.RotateSize > 0 && s.size+int64(more) > s.RotateSize ||
		s.RotateEvery > 0 && now.Truncate(s.RotateEvery).After(time.UnixMilli(s.opened)))
}

// rotate goes on to the next file. If it cannot, the present one serves.
func (s *store) rotate(now time.Time) {
	old, before := s.file, s.progress
	if old.mend() != nil || s.shared && old.sync() != nil {
		return
	}
	// A reader that sees the next file takes this one as complete. So the head
	// goes first, and the lock on this one is held until the next has its own.
	s.part, s.size, s.opened = s.part+1, 0, now.UnixMilli()
	var file *logFile
	var err error
	if s.shared {
		err = errors.Join(s.save(), s.head.Sync())
	}
	if err == nil {
		file, err = s.openPart(s.part)
	}
	if err == nil {
		if err = file.makeRoom(firstBlock); err != nil {
			_, _ = os.Remove(file.Name()), file.Close()
		}
	}
	if err != nil {
		s.progress = before
		return
	}
	s.file = file
	old.giveBack()
	retire := func() {
		if old.retire(); s.Rotated != nil {
			s.Rotated()
		}
	}
	if s.shared {
		retire() // it is synced, and the process may be about to end
	} else {
		go retire()
	}
}

// note tells the ledger how far the session has got.
func (s *store) note() error {
	if s.key == nil || s.notedSeq == s.seq {
		return nil
	}
	s.noted = time.Now()
	err := addNotes(s.dir, s.key, note{Time: s.noted, Kind: reached, Log: s.name, Records: s.seq, Reached: s.hash.String(), Synced: s.synced, Boot: bootID()})
	if err == nil {
		s.notedSeq = s.seq
	}
	return err
}
