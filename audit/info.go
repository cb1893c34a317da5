package audit

import (
	"bytes"
	"errors"
	"math"
	"os"
	"strings"
	"time"
)

// Status says whether a session is over, and how.
type Status string

// The statuses.
const (
	Running Status = "running"
	Ended   Status = "ended"
	Killed  Status = "killed" // guard is gone and wrote no session-end
)

// Info is a session at a glance.
type Info struct {
	Session
	Summary
	Path     string
	Status   Status
	Start    time.Time
	Duration time.Duration // up to its last record
	ExitCode int           // if it has Ended
}

// Info reads the first and last lines of a session that has ended, and counts
// through any other. With a DamageError it still returns what it could read.
func (l Log) Info() (Info, error) {
	info := Info{Session: Session{ID: l.ID}, Path: l.Path, Start: l.Start, Status: Killed}
	edges, err := l.edges()
	if err != nil {
		return info, err
	}
	if edges.live {
		info.Status = Running
	}
	if edges.first.Event == SessionStart {
		info.Session, info.Start = edges.first.session(l.ID), edges.first.time
		if end := &edges.last; end.Event == SessionEnd {
			info.Status, info.Duration, info.ExitCode, info.Summary = Ended, end.time.Sub(info.Start), end.ExitCode, end.summary()
			return info, nil
		}
	}
	err = info.count(l)
	return info, err
}

// count stands in for the summary of a session that has none.
func (info *Info) count(l Log) (first error) {
	var agent int // its pid
	changed := map[string]bool{}
	tally := func(e *Entry) bool {
		info.Duration = e.Time.Sub(info.Start)
		switch {
		case e.Event == SessionEnd:
			info.Status, info.ExitCode = Ended, e.Result.ExitCode
		case e.Refused() && e.Quiet:
		case e.Refused():
			info.Refusals++
		case e.Event == Exec:
			info.Programs++
			if caller := e.Process.Caller; agent == 0 {
				agent = e.PID
			} else if e.Program.Line != "" || caller != nil && caller.PID == agent && e.PID != agent {
				info.Commands++
			}
		case (e.Event == Write || e.Event == Delete) && isWithin(e.Path, info.Workspace):
			changed[e.Path] = true
		}
		return false
	}
	for _, err := range newReader(l, tally).entries() {
		if _, damage := errors.AsType[*DamageError](err); first == nil || !damage {
			first = err
		}
	}
	info.FilesChanged = len(changed)
	return first
}

func isWithin(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(dir, "/"))
	return ok && dir != "" && (rest == "" || rest[0] == '/')
}

// edges is what can be told of a log without reading it through. A line that
// is missing or damaged has no Event.
type edges struct {
	first, last diskLine
	live        bool
}

func (l Log) edges() (*edges, error) {
	f, err := openLog(l.Path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	e := &edges{live: hasWriter(f)}
	if lines := wholeLines(f, 0, math.MaxInt64); lines.Scan() {
		if err := checkFormat(l.Path, lines.Bytes()); err != nil {
			return nil, err
		}
		if e.first.decode(lines.Bytes()) != nil {
			e.first = diskLine{}
		}
	}
	if e.last.decode(lastLine(f)) != nil {
		e.last = diskLine{}
	}
	return e, nil
}

// lastLine returns the last whole line, or as much of it as is near the end.
func lastLine(f *os.File) []byte {
	stat, err := f.Stat()
	if err != nil {
		return nil
	}
	tail := make([]byte, min(stat.Size(), 4096))
	n, _ := f.ReadAt(tail, stat.Size()-int64(len(tail)))
	tail = tail[:max(0, bytes.LastIndexByte(tail[:n], '\n'))]
	return tail[bytes.LastIndexByte(tail, '\n')+1:]
}

// endsBefore reports whether the log is certain to hold nothing from t on,
// now or later.
func (l Log) endsBefore(t time.Time) bool {
	e, err := l.edges()
	return err == nil && !e.live && e.last.Event != "" && e.last.time.Before(t)
}
