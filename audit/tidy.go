package audit

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"
)

// tidiedFile is locked while Tidy runs, and dated when one was last called for.
const tidiedFile = "tidied"

// TidyEvery is how often Tidy has work to do.
func (st Storage) TidyEvery() time.Duration {
	every := time.Hour
	for _, limit := range []time.Duration{st.Keep, st.RotateEvery} {
		if limit > 0 {
			every = min(every, limit/2)
		}
	}
	return every
}

// TidyDue reports whether it is time for Tidy, at the cost of one stat. After
// a yes it says no for a while, so the caller must see to it.
func (st Storage) TidyDue(stateDir string) bool {
	path := filepath.Join(stateDir, tidiedFile)
	stat, err := os.Stat(path)
	if err != nil {
		if f, err := openPrivate(path, 0); err == nil {
			_ = f.Close()
		}
		return false
	}
	now := time.Now()
	return now.Sub(stat.ModTime()).Abs() > st.TidyEvery() && os.Chtimes(path, now, now) == nil
}

// Tidied counts what Tidy did.
type Tidied struct {
	Compressed, Pruned int
	Overdue            int // sessions past keeping that are still awaited
}

// Tidy removes the sessions that are past keeping and compresses closed files.
// It leaves alone every file that has a writer, and the logs of a guard that
// had no retention. It can be killed at any point, and waits for another Tidy.
func (st Storage) Tidy(stateDir string) (Tidied, error) {
	t := &tidier{Storage: st, dir: filepath.Join(stateDir, logDir), now: time.Now()}
	if _, err := os.Stat(t.dir); errors.Is(err, fs.ErrNotExist) {
		return t.Tidied, nil
	}
	lock, err := openLocked(filepath.Join(stateDir, tidiedFile), time.Minute)
	if err != nil {
		return t.Tidied, err
	}
	defer lock.release()
	if t.key, err = readKey(stateDir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return t.Tidied, err
	}
	logs, err := Logs(t.dir)
	if err == nil && t.key != nil {
		t.ledger, err = loadLedger(t.dir, t.key.public())
	}
	if err != nil {
		return t.Tidied, err
	}
	if t.ledger != nil {
		logs = t.ledger.complete(logs)
	}
	drafts, _ := fs.Glob(os.DirFS(t.dir), draftOf("*"+packedSuffix)) // the pattern is valid
	for _, name := range drafts {
		_ = os.Remove(filepath.Join(t.dir, name))
	}
	// The oldest come first, so pruning makes room for compressing.
	var errs []error
	for _, l := range logs {
		errs = append(errs, t.session(l))
	}
	return t.Tidied, errors.Join(append(errs, t.shortenLedger())...)
}

type tidier struct {
	Storage
	Tidied
	dir     string
	now     time.Time
	key     *signingKey // nil if nothing was ever sealed
	ledger  *ledger
	encoder *zstd.Encoder
}

func (t *tidier) expired(when time.Time) bool { return t.Keep > 0 && t.now.Sub(when) > t.Keep }

// survey is the state of a session's files.
type survey struct {
	files    int
	closed   []int // the parts that are not compressed, and have no writer
	live     bool
	modified time.Time
}

func (l Log) survey() (s survey, err error) {
	for n := 1; n <= l.parts || l.has(n); n++ {
		p, err := l.open(n)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return s, err
		}
		if s.files++; p.live() {
			s.live = true
		} else if !p.packed && p.size > 0 {
			s.closed = append(s.closed, n)
		}
		if p.modified.After(s.modified) {
			s.modified = p.modified
		}
		_ = p.Close()
	}
	return s, nil
}

func (t *tidier) session(l Log) error {
	var last note
	if t.ledger != nil {
		last = t.ledger.sessions[l.Name()]
	}
	// The ledger's date is signed, so dating a file back does not get it pruned.
	awaited := sync.OnceValue(func() bool {
		if t.Awaited == nil || !t.Awaited(l) {
			return false
		}
		t.Overdue++
		return true
	})
	due := func(s survey) bool {
		return !s.live && (last.Kind == pruned || t.expired(last.Time) && t.expired(s.modified) && !awaited())
	}
	s, err := l.survey()
	if err != nil || s.files == 0 && last.Kind == pruned || !due(s) && len(s.closed) == 0 {
		return err
	}
	first, err := l.firstLine()
	if errors.Is(err, fs.ErrNotExist) {
		first = &diskLine{}
	} else if err != nil {
		return err
	}
	if first.Event != "" && first.Seq == 0 && last.Kind == "" {
		return nil // an earlier guard wrote it, which kept logs for good
	}

	writable := l.lastPart() + 1 // the first part that a process may yet join
	head, err := t.enter(l, first)
	switch {
	case errors.Is(err, ErrBusy):
		writable, s.live = writable-1, true
	case err != nil:
		return err
	case head != nil:
		if s, err = l.survey(); err == nil && due(s) {
			defer head.head.release()
			return errors.Join(os.Remove(head.headPath()), t.prune(l, last))
		} else if err == nil && !s.live && t.Compress {
			err = head.closeIdlePart(t.now.Sub(s.modified))
		}
		if head.head.release(); err != nil {
			return err
		}
		writable = head.part
	}
	if due(s) {
		return t.prune(l, last)
	}
	if last.Kind == reached && !s.live {
		if err := t.noteEnd(l, last); err != nil {
			return err
		}
	}
	for _, n := range s.closed {
		if t.Compress && n < writable {
			if err := t.compress(partPath(l.base, n)); err != nil {
				return err
			}
		}
	}
	return nil
}

// enter locks a session that processes can join. For any other it returns nil.
func (t *tidier) enter(l Log, first *diskLine) (*store, error) {
	s := &store{Storage: t.Storage, dir: t.dir, id: l.ID, shared: true}
	if first.Key != "" {
		s.key = t.key
	}
	if _, err := os.Stat(s.headPath()); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err := s.enter(10 * time.Millisecond); err != nil {
		return nil, err
	}
	if s.name != l.Name() {
		s.head.release()
		return nil, nil
	}
	return s, nil
}

// closeIdlePart sends the next process that joins on to a new file.
func (s *store) closeIdlePart(idle time.Duration) error {
	stat, err := os.Stat(s.path(s.part))
	if whole := err == nil && s.size > 0 && stat.Size() == s.size; !whole || idle < s.TidyEvery() {
		return nil
	}
	s.part, s.size = s.part+1, 0
	return errors.Join(s.save(), s.head.Sync())
}

// noteEnd tells the ledger where a session ends whose guard could not.
func (t *tidier) noteEnd(l Log, last note) error {
	if e, err := l.edges(); err != nil || e.last.Seq != 0 && e.last.Seq <= last.Records {
		return err
	}
	v, err := verifyLog(l, t.key.public(), t.ledger)
	if err != nil || v.Verdict == Altered || v.Records <= last.Records {
		return err
	}
	return addNotes(t.dir, t.key, note{Time: t.now, Kind: reached, Log: l.Name(), Records: v.Records, Reached: v.proven.hash.String(), Boot: bootID()})
}

// prune notes the removal and then goes from the last file to the first, so
// that what a crash leaves still verifies.
func (t *tidier) prune(l Log, last note) error {
	n := note{Time: t.now, Kind: pruned, Log: l.Name(), Reason: "logs are kept for " + lengthOfTime(t.Keep)}
	if last.Kind == reached {
		if err := errors.Join(addNotes(t.dir, t.key, n), syncPath(t.ledger.path)); err != nil {
			return err
		}
	}
	for part := l.lastPart(); part > 0; part-- {
		for _, path := range slices.Backward(l.paths(part)) {
			if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	t.Pruned++
	return nil
}

func lengthOfTime(d time.Duration) string {
	if d%day == 0 {
		return fmt.Sprint(int64(d/day), "d")
	}
	return d.String()
}

// compress keeps every byte and the date. The plain file goes only when the
// other is on disk.
func (t *tidier) compress(path string) error {
	p, err := openPart(path)
	if err != nil {
		return err
	}
	defer func() { _ = p.Close() }()
	if t.encoder == nil {
		// A search of every session spends most of its time decoding, which these make quickest.
		t.encoder, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBetterCompression), zstd.WithWindowSize(128<<10), zstd.WithEncoderConcurrency(1))
		if err != nil {
			return err
		}
	}
	err = replaceFile(path+packedSuffix, func(f *os.File) error {
		t.encoder.Reset(f)
		x, lines := newIndexer(), scanLines(io.TeeReader(p, t.encoder), p.size)
		for lines.Scan() {
			x.add(lines.Bytes())
		}
		closed := t.encoder.Close()
		_, err := f.Write(x.frame())
		return errors.Join(lines.Err(), closed, err, os.Chtimes(f.Name(), p.modified, p.modified), f.Sync())
	})
	if err == nil {
		err = syncPath(t.dir)
	}
	if err != nil {
		return fmt.Errorf("compress %s: %w", path, err)
	}
	t.Compressed++
	return os.Remove(path)
}

// shortenLedger drops the notes that later ones repeat, and those of what is long gone.
func (t *tidier) shortenLedger() error {
	if t.ledger == nil {
		return nil
	}
	shorten := func(l *ledger) bool {
		maps.DeleteFunc(l.sessions, func(name string, n note) bool {
			log, _ := parseLog(t.dir, name+nameSuffix)
			return n.Kind == pruned && t.expired(n.Time) && !log.has(1)
		})
		failures := len(l.breaks) + len(l.gaps)
		maps.DeleteFunc(l.gaps, func(_ string, n note) bool { return t.expired(n.Time) })
		l.breaks = slices.DeleteFunc(l.breaks, func(n note) bool { return t.expired(n.Time) })
		return l.damage != nil || len(l.breaks)+len(l.gaps) < failures || l.lines > 4*(len(l.sessions)+len(l.gaps))+1000
	}
	if !shorten(t.ledger) {
		return nil
	}
	f, err := openLocked(t.ledger.path, lockPatience)
	if err != nil {
		return err
	}
	defer f.release()
	l, err := readLedger(f.File, t.key.public())
	if err != nil || !shorten(l) {
		return err
	}
	return l.rewrite(t.key, nil)
}
