package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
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
	want func(*Entry) bool // it sees no exec's Result

	sieve *sieve // rules out lines and files that want would; nil for none
	after uint64 // the records up to this one are not wanted
	also  Event  // an event to give that is otherwise on disk only

	scan     scanner
	place    place // of the last line that was decoded
	finished bool  // no more can come
	session  *Session
	start    time.Time
	programs map[ProgramID]*definition
	opening  []byte // how the lines begin, between the timestamp and the event

	// An exec is shown with its exit, which comes later. So a second scanner goes
	// ahead, once there is an exec to show.
	ahead    scanner
	aheadNow bool // it has been to the end during this read
	lives    map[ProgramID]*life

	// Reused, as most lines of a search are not wanted.
	line  diskLine
	entry Entry
}

// definition is the exec record of a program, which is decoded only if needed.
type definition struct {
	line    []byte
	parent  *definition
	process *Process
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
		scan: scanner{log: l}, ahead: scanner{log: l}, opening: []byte(`","session_id":"` + l.ID + `","event":"`),
		programs: map[ProgramID]*definition{}, lives: map[ProgramID]*life{},
	}
}

// entries returns what has been written since the last call.
func (r *reader) entries() iter.Seq2[*Entry, error] {
	return func(yield func(*Entry, error) bool) {
		if r.finished || r.scan.seq == 0 && r.hasNothing() {
			return
		}
		r.aheadNow = false
		for line, err := range r.scan.lines() {
			var entry *Entry
			if err == nil && !r.passOver(line) {
				entry, err = r.join(line)
			}
			if (entry != nil || err != nil) && !yield(entry, err) {
				return
			}
		}
		if r.finished = r.scan.finished; r.finished {
			r.programs, r.lives = nil, nil // a search holds its readers to its end
		}
	}
}

// hasNothing reports whether the log's last line or its indexes show that no
// record is wanted.
func (r *reader) hasNothing() bool {
	excluded := r.sieve.excludes(r.log)
	if !excluded && r.after == 0 {
		return false
	}
	e, err := r.log.edges()
	if err != nil || e.live && excluded || !excluded && (e.last.Seq == 0 || e.last.Seq > r.after) {
		return false
	}
	r.finished = e.over()
	return true
}

// skipBefore passes over all that the log holds now, if all of it is before t.
func (r *reader) skipBefore(t time.Time) bool {
	e, err := r.log.edges()
	if err != nil || e.live || e.last.Event == "" || !e.last.time.Before(t) {
		return false
	}
	r.after, r.finished = e.last.Seq, e.over()
	return true
}

// eventOf reads the event of a line that is spelled as the writer spells it.
func (r *reader) eventOf(line []byte) (event []byte, ok bool) {
	const stamp = len(`{"timestamp":"`) + len(timeLayout)
	if len(line) < stamp || line[len(line)-1] != '}' {
		return nil, false
	}
	rest, ok := bytes.CutPrefix(line[stamp:], r.opening)
	end := bytes.IndexByte(rest, '"')
	return rest[:max(0, end)], ok && end > 0
}

// passOver reports whether a line is not wanted and needs no decoding.
func (r *reader) passOver(line []byte) bool {
	if r.scan.seq == 1 || r.scan.seq > r.after && r.sieve.passes(line) {
		return false
	}
	event, ok := r.eventOf(line)
	if !ok || Event(event) != Exec {
		return ok
	}
	// No string can hold these bytes unescaped. An exec with no parent is rare, and is decoded.
	_, rest, _ := bytes.Cut(line, []byte(`gram":`))
	id, rest := leadingID(rest)
	parent, _ := leadingID(bytes.TrimPrefix(rest, []byte(`,"parent":`)))
	if id == 0 || parent == 0 {
		return false
	}
	r.programs[id] = &definition{line: bytes.Clone(line), parent: r.programs[parent]}
	return true
}

func leadingID(text []byte) (id ProgramID, rest []byte) {
	for ; len(text) > 0 && text[0]-'0' < 10; text = text[1:] {
		id = id*10 + ProgramID(text[0]-'0')
	}
	return id, text
}

// process returns a program, with all its callers decoded.
func (r *reader) process(id ProgramID) *Process {
	def := r.programs[id]
	if def == nil {
		return nil
	}
	var undecoded []*definition
	for d := def; d != nil && d.process == nil; d = d.parent {
		undecoded = append(undecoded, d)
	}
	for _, def := range slices.Backward(undecoded) {
		var d diskLine
		_ = d.decode(def.line) // a damaged one has what could be read
		def.process = &Process{Program: d.program(), PID: d.PID}
		if def.parent != nil {
			def.process.Caller = def.parent.process
		}
		def.line = nil
	}
	return def.process
}

// result returns how a program ended, as far as the log has it now.
func (r *reader) result(id ProgramID) *Result {
	if !r.aheadNow || r.ahead.seq < r.scan.seq {
		r.aheadNow = true
		r.readLives()
	}
	if l := r.lives[id]; l != nil {
		return l.result
	}
	return nil
}

// readLives matches exits with execs. Errors are left for the other scanner to report.
func (r *reader) readLives() {
	var d diskLine
	for line, err := range r.ahead.lines() {
		if event, ok := r.eventOf(line); ok && Event(event) != Exec && Event(event) != Exit || err != nil || d.decode(line) != nil {
			continue
		}
		switch d.Event {
		case Exec:
			r.begin(&d)
		case Exit:
			r.end(&d)
		default:
		}
	}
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
	if first := r.scan.seq == 1 && r.scan.part == 1; err == nil && first != (d.Event == SessionStart) {
		err = errors.New("a log has one session-start, on its first line")
	}
	if err != nil && r.scan.seq <= r.after {
		return nil, nil
	} else if err != nil {
		return nil, &DamageError{r.scan.path, r.scan.line, err}
	}
	r.place.line = int(r.scan.seq)
	if d.time.After(r.place.time) {
		r.place.time = d.time
	}
	*e = Entry{Record: d.record(), Seq: r.scan.seq, Time: d.time, Session: r.session, Process: r.process(d.Actor), place: r.place}
	switch {
	case (d.Event == Exit || d.Event == leave) && d.Event != r.also:
		return nil, nil
	case d.Event == Exit:
		e.Process, e.Result = r.process(d.Program), &Result{d.ExitCode, time.Duration(d.DurationMS) * time.Millisecond, d.StdoutHash}
	case d.Event == SessionStart:
		*r.session, r.start = d.session(r.log.ID), d.time
	case d.Event == SessionEnd || d.Event == leave:
		e.Result, e.Summary = &Result{ExitCode: d.ExitCode, Duration: d.time.Sub(r.start)}, d.summary()
	case d.definesProgram():
		r.define(e, d)
	}
	if e.PolicyVersion == "" && e.PolicySHA256 == "" {
		e.PolicyVersion, e.PolicySHA256 = r.session.PolicyVersion, r.session.PolicySHA256
	}
	if e.Seq <= r.after || !r.want(e) {
		return nil, nil
	}
	if e.Event == Exec && d.Program != 0 {
		e.Result = r.result(d.Program)
	}
	return new(*e), nil
}

func (r *reader) define(e *Entry, d *diskLine) {
	e.Process = &Process{Program: d.program(), PID: d.PID, Caller: r.process(d.Parent)}
	e.Program = &e.Process.Program
	if d.Event != Exec || d.Program == 0 {
		return
	}
	r.programs[d.Program] = &definition{process: e.Process}
}

// checkFormat refuses a log by its first line, of which it assumes little.
func checkFormat(path string, line []byte) error {
	if bytes.HasPrefix(line, []byte(`{"format":1,`)) || bytes.Contains(line, []byte(`"event":"session-start","format":1,`)) {
		return nil // as on the way of every launch and search
	}
	var header struct {
		Format int `json:"format"`
	}
	if json.Unmarshal(line, &header) == nil && header.Format > format {
		return fmt.Errorf("read %s: it has format %d and this guard reads up to %d; upgrade guard", path, header.Format, format)
	}
	return nil
}

func readError(path string, err error) error { return fmt.Errorf("read %s: %w", path, err) }
