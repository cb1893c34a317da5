package audit

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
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
)

// Writer appends to one session's log. It is safe for concurrent use.
type Writer struct {
	// Notify, if set before the first Append, is told of each record but a plain
	// allow, masked. It must not wait.
	Notify func(Record)

	programs  atomic.Uint64
	session   Session
	path      string
	nameSaved atomic.Pointer[logFile] // the file whose name has been synced

	mu       sync.Mutex
	file     *logFile // nil once closed
	encoder  *lineEncoder
	record   diskRecord // the record being encoded, copied so that the caller's does not escape
	pending  []byte     // whole lines that are not yet written
	batched  int        // records since the last write
	timer    *time.Timer
	timing   bool  // the timer is running
	failure  error // why the last write failed
	unsynced bool  // a sync failed, and the log is broken until one succeeds
	lost     int   // records left out since the last gap record
}

// Create starts the log of a session.
func Create(stateDir string, s Session) (*Writer, error) {
	if s.ID == "" || strings.Contains(s.ID, "/") {
		return nil, fmt.Errorf("create the log: %q cannot be a session's id", s.ID)
	}
	s.Argv = Mask(s.Argv)
	w := &Writer{session: s, path: logPath(stateDir, time.Now(), s.ID), encoder: newLineEncoder()}
	err := os.MkdirAll(filepath.Dir(w.path), 0o700)
	if err == nil {
		w.file, err = createLog(w.path)
	}
	if err != nil {
		return nil, fmt.Errorf("create the log: %w; set GUARD_STATE_DIR to a directory that you can write", err)
	}
	w.encoder.json.AddString("session_id", toUnicode(s.ID))
	w.encode(fields(func(o object) {
		o.text("event", string(SessionStart))
		o.number("format", format)
		o.owner(&s)
		o.launch(&s)
		o.policy(s.PolicyVersion, s.PolicySHA256)
	}))
	if err := w.flush(); err != nil {
		return nil, errors.Join(err, w.file.Close(), os.Remove(w.path))
	}
	return w, nil
}

// NextProgram returns the number for an exec.
func (w *Writer) NextProgram() ProgramID { return ProgramID(w.programs.Add(1)) }

// Path returns the name of the log's file.
func (w *Writer) Path() string { return w.path }

// Append logs r, with the secrets in its program masked.
//
// On an error the caller must refuse the operation. A record that says it was
// allowed would then be untrue, so it is left out and counted in a gap record;
// a refusal is kept for when writing works again.
func (w *Writer) Append(r *Record, u Urgency) error {
	record := diskRecord{*r}
	if r.Subject != "" {
		record.Subject = MaskLine(r.Subject)
	}
	if r.Program != nil {
		program := *r.Program
		program.Argv, program.Line = Mask(program.Argv), MaskLine(program.Line)
		record.Program = &program
	}
	if r.PolicySHA256 == w.session.PolicySHA256 && r.PolicyVersion == w.session.PolicyVersion {
		record.PolicyVersion, record.PolicySHA256 = "", ""
	}

	w.mu.Lock()
	w.record = record
	err := w.add(&w.record, u, r.Refused())
	file := w.file
	w.mu.Unlock()
	if w.Notify != nil && (r.Decision != Allow || r.GrantID != "") {
		w.Notify(record.Record)
	}

	if err != nil || u != Synced {
		return err
	}
	if err = w.explain(w.sync(file)); err != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.failure, w.unsynced = err, true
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

// Close logs the end of the session and writes all that is held.
func (w *Writer) Close(exitCode int, s Summary) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.file == nil {
		return w.explain(fs.ErrClosed)
	}
	if w.timer != nil {
		w.timer.Stop()
	}
	// What is held goes first, so that the end is the last line. There is no
	// later chance to restore a file that only this write finds deleted.
	if w.flush() != nil {
		_ = w.flush()
	}
	w.encode(fields(func(o object) {
		o.text("event", string(SessionEnd))
		o.AddInt("exit_code", exitCode)
		o.summary(s)
	}))
	err := cmp.Or(w.flush(), w.explain(w.file.Close()))
	w.file = nil
	return err
}

// add queues a line and writes the queue if it is due. keep says that the line
// is still true if add fails.
//
// Preconditions: w.mu is held, here and in encode and flush.
func (w *Writer) add(body zapcore.ObjectMarshaler, u Urgency, keep bool) error {
	if w.file == nil {
		return w.explain(fs.ErrClosed)
	}
	if w.failure != nil {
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
			w.lost++
		}
		w.flushSoon()
	}
	return err
}

// encode queues a line and returns its length.
func (w *Writer) encode(body zapcore.ObjectMarshaler) int {
	line := w.encoder.encode(time.Now(), body)
	size := line.Len()
	w.pending = append(w.pending, line.Bytes()...)
	line.Free()
	return size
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
	if w.file != nil && w.flush() != nil {
		w.flushSoon()
	}
}

// flush writes the queue, and after it a gap record if any record was lost.
func (w *Writer) flush() error {
	w.batched = 0
	err := w.write()
	if err == nil && w.unsynced {
		err = w.sync(w.file)
		w.unsynced = err != nil
	}
	if err == nil && w.lost > 0 {
		reason := fmt.Sprintf("%d records are missing, and no operation was allowed without its record: %v", w.lost, w.failure)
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
	if w.file.deleted {
		file, err := w.file.restored()
		if err != nil {
			return fmt.Errorf("%w, and cannot be put back: %s", errDeleted, err.Error())
		}
		_ = w.file.Close() // all that it held is in the copy
		w.file = file
	}
	n, err := w.file.appendLines(w.pending)
	w.pending = w.pending[:copy(w.pending, w.pending[n:])]
	return err
}

// sync runs without the lock, so that a slow disk holds up only its caller.
func (w *Writer) sync(file *logFile) error {
	err := file.syncData()
	if err == nil && w.nameSaved.Load() != file {
		if err = file.syncName(); err == nil {
			w.nameSaved.Store(file)
		}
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
