package audit

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"os"
	"time"
)

// DamageError names a line that cannot be read. The lines after it still can.
type DamageError struct {
	Path string
	Line int
	Err  error
}

func (e *DamageError) Error() string { return fmt.Sprintf("%s:%d: %v", e.Path, e.Line, e.Err) }
func (e *DamageError) Unwrap() error { return e.Err }

// Entries returns the joined view of what the log holds now. It goes on after
// a DamageError, and ends with any other.
func (l Log) Entries() iter.Seq2[*Entry, error] {
	return newReader(l, func(*Entry) bool { return true }).entries()
}

// reader joins the records of one log. It holds the programs, but no other
// records, and between reads no descriptor.
type reader struct {
	log  Log
	want func(*Entry) bool

	offset    int64 // of the first line that has not been read
	place     place // of the last that has
	finished  bool  // no more can come
	session   *Session
	start     time.Time
	processes map[ProgramID]*Process
	lives     map[ProgramID]*life

	// Reused, as most lines of a search are not wanted.
	line  diskLine
	entry Entry
}

// life is what it takes to give a program the exit of its process.
type life struct {
	pid      int
	start    time.Time
	replaced *life // the program that this one's exec took the place of
	result   *Result
}

func newReader(l Log, want func(*Entry) bool) *reader {
	return &reader{
		log: l, want: want, place: place{began: l.Start}, session: &Session{ID: l.ID}, start: l.Start,
		processes: map[ProgramID]*Process{}, lives: map[ProgramID]*life{},
	}
}

// entries returns what has been written since the last call.
func (r *reader) entries() iter.Seq2[*Entry, error] {
	return func(yield func(*Entry, error) bool) {
		if err := r.read(yield); err != nil {
			r.finished = true
			yield(nil, err)
		}
	}
}

func (r *reader) read(yield func(*Entry, error) bool) error {
	f, err := openLog(r.log.Path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	// Asked before reading, or the last lines could come in between. An empty
	// file may be one whose writer is about to lock it.
	r.finished = !isEmpty(f) && !hasWriter(f)

	// An exec is shown with its exit, which comes later: so there are two passes.
	size, err := r.readLives(f)
	if err != nil {
		return err
	}
	lines := wholeLines(f, r.offset, size)
	for lines.Scan() {
		r.offset += int64(len(lines.Bytes())) + 1
		r.place.line++
		entry, err := r.join(lines.Bytes())
		if (entry != nil || err != nil) && !yield(entry, err) {
			return nil
		}
	}
	if r.finished {
		r.processes, r.lives = nil, nil // a search holds its readers to its end
	}
	return readError(f, lines.Err())
}

// readLives matches exits with execs, and returns how much it has read. Damage
// is left for the second pass to report.
func (r *reader) readLives(f *os.File) (size int64, err error) {
	lines := wholeLines(f, r.offset, math.MaxInt64-r.offset)
	for d := &r.line; lines.Scan(); {
		line := lines.Bytes()
		if r.offset+size == 0 {
			if err := checkFormat(f.Name(), line); err != nil {
				return 0, err
			}
		}
		size += int64(len(line)) + 1
		if !mayBeExecOrExit(line) || d.decode(line) != nil {
			continue
		}
		switch d.Event {
		case Exec:
			r.begin(d)
		case Exit:
			r.end(d)
		default:
		}
	}
	return size, readError(f, lines.Err())
}

func mayBeExecOrExit(line []byte) bool {
	return bytes.Contains(line, []byte(`xec"`)) || bytes.Contains(line, []byte(`xit"`))
}

func (r *reader) begin(d *diskLine) {
	l := &life{pid: d.PID, start: d.time}
	if parent := r.lives[d.Parent]; parent != nil && parent.pid == d.PID {
		l.replaced = parent
	}
	if d.Program != 0 {
		r.lives[d.Program] = l
	}
}

func (r *reader) end(d *diskLine) {
	// The programs of one process, last first. One that has a result already
	// was of an earlier process with the same pid.
	var ran []*life
	for l := r.lives[d.Program]; l != nil && l.result == nil; l = l.replaced {
		ran = append(ran, l)
	}
	for _, l := range ran {
		took := time.Duration(d.DurationMS)*time.Millisecond - l.start.Sub(ran[len(ran)-1].start)
		l.result = &Result{d.ExitCode, max(0, took), d.StdoutHash}
	}
}

// join returns the entry for a line, or nil if it has none or is not wanted.
func (r *reader) join(line []byte) (*Entry, error) {
	d, e := &r.line, &r.entry
	err := d.decode(line)
	if first := r.place.line == 1; err == nil && first != (d.Event == SessionStart) {
		err = errors.New("a log has one session-start, on its first line")
	}
	if err != nil {
		return nil, &DamageError{r.log.Path, r.place.line, err}
	}
	if d.time.After(r.place.time) {
		r.place.time = d.time
	}
	*e = Entry{Record: d.record(), Time: d.time, Session: r.session, Process: r.processes[d.Actor], place: r.place}
	switch {
	case d.Event == Exit:
		return nil, nil
	case d.Event == SessionStart:
		*r.session, r.start = d.session(r.log.ID), d.time
	case d.Event == SessionEnd:
		e.Result, e.Summary = &Result{ExitCode: d.ExitCode, Duration: d.time.Sub(r.start)}, d.summary()
	case d.definesProgram():
		r.define(e, d)
	}
	if e.PolicyVersion == "" && e.PolicySHA256 == "" {
		e.PolicyVersion, e.PolicySHA256 = r.session.PolicyVersion, r.session.PolicySHA256
	}
	if !r.want(e) {
		return nil, nil
	}
	return new(*e), nil
}

func (r *reader) define(e *Entry, d *diskLine) {
	e.Process = &Process{Program: d.program(), PID: d.PID, Caller: r.processes[d.Parent]}
	e.Program = &e.Process.Program
	if d.Event != Exec || d.Program == 0 {
		return
	}
	r.processes[d.Program] = e.Process
	if l := r.lives[d.Program]; l != nil {
		e.Result = l.result
	}
}

// checkFormat refuses a log by its first line, of which it assumes little.
func checkFormat(path string, line []byte) error {
	var header struct {
		Format int `json:"format"`
	}
	if json.Unmarshal(line, &header) == nil && header.Format > format {
		return fmt.Errorf("read %s: it has format %d and this guard reads up to %d; upgrade guard", path, header.Format, format)
	}
	return nil
}

// wholeLines scans part of a file. A last line with no newline is still being
// written or was cut short by a crash, and is left out.
func wholeLines(f *os.File, offset, size int64) *bufio.Scanner {
	// The kernel allows 6 MB of arguments, and escapes make a byte at most six.
	const longestLine = 128 << 20
	lines := bufio.NewScanner(io.NewSectionReader(f, offset, size))
	lines.Buffer(make([]byte, 32<<10), longestLine)
	lines.Split(func(data []byte, _ bool) (int, []byte, error) {
		if end := bytes.IndexByte(data, '\n'); end >= 0 {
			return end + 1, data[:end], nil
		}
		return 0, nil, nil
	})
	return lines
}

func openLog(path string) (*os.File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read a log: %w", err)
	}
	return f, nil
}

func isEmpty(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Size() == 0
}

func readError(f *os.File, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("read %s: %w", f.Name(), err)
}
