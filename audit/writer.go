package audit

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.uber.org/zap/zapcore"
)

// format is the version of the files. New fields and events do not raise it;
// a change that an older reader would misread does.
const format = 1

// Urgency says how far a record has got when Append returns.
type Urgency int

// The urgencies.
const (
	Batched Urgency = iota // in memory, for at most 100 records or 500 ms
	Written                // with the kernel: it survives guard being killed
	Synced                 // on disk: it survives a power cut
)

const (
	batchRecords = 100
	batchDelay   = 500 * time.Millisecond
	// holdLimit bounds the refusals and exits kept while writing fails.
	holdLimit = 4 << 20
	// programsPerJoin parts the program numbers of those who write one session.
	programsPerJoin = 1_000_000_000
)

// Writer appends to one session's log. It is safe for concurrent use.
type Writer struct {
	// Notify, if set before the first Append, is told of each record but a plain
	// allow, masked. It must not wait.
	Notify func(Record)
	// OnFull, if set, may make room on a full disk, and reports whether it has.
	OnFull func() bool

	programs atomic.Uint64
	session  Session
	path     string
	shared   bool

	mu       sync.Mutex
	store    *store // nil once closed
	encoder  *lineEncoder
	record   diskRecord // the record being encoded, copied so that the caller's does not escape
	pending  []byte     // whole lines that are not yet written
	batched  int        // records since the last write
	timer    *time.Timer
	timing   bool  // the timer is running
	failure  error // why the last write failed
	unsynced bool  // a sync failed, and the log is broken until one succeeds
	lost     int   // records left out since the last gap record
	lostTo   error
	closing  bool
}

// Create starts the log of a session, with the default storage.
func Create(stateDir string, s Session) (*Writer, error) { return DefaultStorage().Create(stateDir, s) }

// Create starts the log of a session that this process alone writes.
func (st Storage) Create(stateDir string, s Session) (*Writer, error) {
	return st.newWriter(stateDir, s, false, (*Writer).begin)
}

// Join opens the log of a session that several processes write, in turn or at
// once. The first to come starts it, and its s describes the session.
func (st Storage) Join(stateDir string, s Session) (*Writer, error) {
	return st.newWriter(stateDir, s, true, func(w *Writer) error {
		return w.inTurn(func() error {
			w.programs.Store(w.store.joins * programsPerJoin)
			w.store.joins++
			return w.store.save()
		})
	})
}

func (st Storage) newWriter(stateDir string, s Session, shared bool, start func(*Writer) error) (w *Writer, err error) {
	s.Argv, s.Labels = Mask(s.Argv), MaskLabels(s.Labels)
	w = &Writer{session: s, shared: shared, encoder: newSessionEncoder(s.ID)}
	if w.store, err = st.open(stateDir, s.ID, shared); err == nil {
		if err = start(w); err != nil {
			w.store.use(nil)
		}
	}
	if _, ofFile := errors.AsType[*fs.PathError](err); ofFile {
		return nil, fmt.Errorf("create the log: %w; set GUARD_STATE_DIR to a directory that you can write, and that has room", err)
	} else if err != nil {
		return nil, fmt.Errorf("create the log: %w", err)
	}
	w.path = w.store.path(1)
	return w, nil
}

func (w *Writer) begin() error {
	now, s := time.Now(), w.store
	return s.begin(now, w.encoder.appendLine(nil, now, sessionStart(&w.session, s.shared, s.key.public())))
}

func sessionStart(s *Session, shared bool, key PublicKey) fields {
	return func(o object) {
		o.text("event", string(SessionStart))
		o.number("format", format)
		o.owner(s)
		o.launch(s)
		o.policy(s.PolicyVersion, s.PolicySHA256)
		o.flag("shared", shared)
		o.text("key", string(key))
	}
}

// inTurn calls do while no other process writes the session.
func (w *Writer) inTurn(do func() error) error {
	s := w.store
	if !s.shared {
		return do()
	}
	err := s.enter(lockPatience)
	if err != nil {
		return err
	}
	defer s.head.release()
	if s.seq == 0 {
		err = w.begin()
	} else {
		err = s.resume()
	}
	if err != nil {
		return err
	}
	err = do()
	_ = s.save() // the next to come catches up without it
	return err
}

// NextProgram returns the number for an exec.
func (w *Writer) NextProgram() ProgramID { return ProgramID(w.programs.Add(1)) }

// Path returns the name of the log's first file.
func (w *Writer) Path() string { return w.path }

// Append logs r, with the secrets in its program masked.
//
// On an error the caller must refuse the operation. A record that says it was
// allowed would then be untrue, so it is left out and counted in a gap record;
// a refusal is kept for when writing works again.
func (w *Writer) Append(r *Record, u Urgency) error {
	record := diskRecord{*r}
	record.Path, record.Target, record.Reason = MaskPath(r.Path), MaskPath(r.Target), MaskText(r.Reason)
	if r.Subject != "" {
		record.Subject = MaskLine(r.Subject)
	}
	if r.Program != nil {
		program := *r.Program
		program.Argv, program.Line = Mask(program.Argv), MaskLine(program.Line)
		record.Program = &program
	}
	switch own := &w.session; {
	case w.shared && r.PolicySHA256 == "" && r.PolicyVersion == "":
		// The session-start may be that of a process with another policy.
		record.PolicyVersion, record.PolicySHA256 = own.PolicyVersion, own.PolicySHA256
	case !w.shared && r.PolicySHA256 == own.PolicySHA256 && r.PolicyVersion == own.PolicyVersion:
		record.PolicyVersion, record.PolicySHA256 = "", ""
	}

	w.mu.Lock()
	w.record = record
	err := w.add(&w.record, u, r.Refused())
	var file *logFile
	var seq uint64
	if err == nil {
		file, seq = w.store.file, w.store.seq
	}
	w.mu.Unlock()
	if w.Notify != nil && (r.Decision != Allow || r.GrantID != "") {
		w.Notify(record.Record)
	}

	if err != nil || u != Synced {
		return err
	}
	// Without the lock, so that a slow disk holds up only its caller.
	err = w.explain(file.sync())
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil {
		w.failure, w.unsynced = err, true
	} else if w.store != nil {
		w.store.synced = max(w.store.synced, seq)
		_ = w.store.note() // a later note makes up for it
	}
	return err
}

// Exit logs, batched, the end of the process whose last program was id. took
// runs from its first exec.
func (w *Writer) Exit(id ProgramID, pid, code int, took time.Duration, stdoutSHA256 string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.add(fields(func(o object) {
		o.text("event", string(Exit))
		o.number("pid", pid)
		o.id("program", id)
		o.AddInt("exit_code", code)
		o.AddInt64("duration_ms", took.Milliseconds())
		o.text("stdout_hash", stdoutSHA256)
	}), Batched, true)
}

// Close logs the end of the session and writes all that is held. A shared
// session has no end: s is added to its totals.
func (w *Writer) Close(exitCode int, s Summary) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.store == nil {
		return w.explain(fs.ErrClosed)
	}
	if w.timer != nil {
		w.timer.Stop()
	}
	// A gap record goes first, so that the end is the last line.
	if w.closing = true; w.lost > 0 || w.failure != nil {
		_ = w.flush()
	}
	err := w.inTurn(func() error {
		event, totals := SessionEnd, &w.store.totals
		if w.shared {
			event = leave
		}
		*totals = Summary{totals.Commands + s.Commands, totals.Programs + s.Programs, totals.FilesChanged + s.FilesChanged, totals.Refusals + s.Refusals}
		w.encode(fields(func(o object) {
			o.text("event", string(event))
			o.AddInt("exit_code", exitCode)
			o.summary(*totals)
		}))
		err := w.store.append(w.pending)
		if errors.Is(err, errDeleted) {
			err = w.store.append(w.pending) // which puts the file back
		}
		return err
	})
	if file := w.store.file; file != nil {
		if !w.shared {
			file.giveBack()
		}
		err = cmp.Or(err, file.Close())
	}
	_ = w.store.note() // failing that, Tidy makes the note
	w.store = nil
	if w.unsynced {
		return w.failure
	}
	return w.explain(err)
}

// add queues a line and writes the queue if it is due. keep says that the line
// is still true if add fails.
//
// Preconditions: w.mu is held, here and in encode and flush.
func (w *Writer) add(body zapcore.ObjectMarshaler, u Urgency, keep bool) error {
	if w.store == nil {
		return w.explain(fs.ErrClosed)
	}
	// On a full disk, what space is held goes to the records that must be kept.
	// The queue counts twice, for its seals.
	if file := w.store.file; !keep && file != nil {
		if err := w.explain(file.makeRoom(w.store.size + 2*int64(len(w.pending)))); err != nil {
			w.lost, w.lostTo = w.lost+1, err
			return err
		}
	}
	if w.failure != nil || w.lost > 0 {
		_ = w.flush() // a gap record belongs before this one; the next flush reports
	}
	size := w.encode(body)
	w.batched++
	if u == Batched && w.batched < batchRecords && w.failure == nil {
		w.flushSoon()
		return nil
	}
	err := w.failure
	if err == nil {
		err = w.flush()
	}
	if err != nil {
		if !keep || len(w.pending) > holdLimit {
			w.pending = w.pending[:len(w.pending)-size]
			w.lost, w.lostTo = w.lost+1, err
		}
		w.flushSoon()
	}
	return err
}

// encode queues a line and returns its length.
func (w *Writer) encode(body zapcore.ObjectMarshaler) int {
	before := len(w.pending)
	w.pending = w.encoder.appendLine(w.pending, time.Now(), body)
	return len(w.pending) - before
}

func (w *Writer) flushSoon() {
	switch {
	case w.timing:
	case w.timer == nil:
		w.timer = time.AfterFunc(batchDelay, w.flushLate)
	default:
		w.timer.Reset(batchDelay)
	}
	w.timing = true
}

func (w *Writer) flushLate() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timing = false
	if w.store != nil && w.flush() != nil {
		w.flushSoon()
	}
}

// flush writes the queue, and after it a gap record if any record was lost. On a
// full disk that waits, to leave the room to refusals.
func (w *Writer) flush() error {
	w.batched = 0
	err := w.write()
	if err == nil && w.unsynced {
		err = w.store.file.sync()
		w.unsynced = err != nil
	}
	if err == nil && w.lost > 0 && (w.closing || !w.store.file.cramped()) {
		reason := fmt.Sprintf("%d records are missing, and no operation was allowed without its record: %v", w.lost, w.lostTo)
		w.encode(&diskRecord{Record{Event: Gap, Reason: reason}})
		if err = w.write(); err == nil {
			w.lost = 0
		} else {
			w.pending = w.pending[:0] // it is made again, with the count by then
		}
	}
	w.failure = w.explain(err)
	return w.failure
}

func (w *Writer) write() error {
	if len(w.pending) == 0 && w.shared && w.failure == nil {
		return nil
	}
	write := func() error { return w.store.append(w.pending) }
	err := w.inTurn(write)
	if errors.Is(err, syscall.ENOSPC) && w.OnFull != nil && w.OnFull() {
		err = w.inTurn(write)
	}
	if err == nil {
		w.pending = w.pending[:0]
	}
	return err
}

// explain says what failed and what to do about it. It passes nil through.
func (w *Writer) explain(err error) error {
	if err == nil {
		return nil
	}
	if named, ok := errors.AsType[*fs.PathError](err); ok {
		err = named.Err
	}
	return fmt.Errorf("write the log %s: %w; its directory must exist and have room", w.path, err)
}

// diskRecord is a record as it is written.
type diskRecord struct{ Record }

func (r *diskRecord) MarshalLogObject(out zapcore.ObjectEncoder) error {
	o := object{out}
	o.text("event", string(r.Event))
	o.operation(&r.Record)
	o.id("actor", r.Actor)
	o.policy(r.PolicyVersion, r.PolicySHA256)
	if p := r.Program; p != nil {
		o.AddUint64("program", uint64(p.ID))
		o.id("parent", p.Parent)
		o.program(p)
		o.text("line", p.Line)
	}
	return nil
}
