package audit

import (
	"errors"
	"io/fs"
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
		if edges.last.Event == SessionEnd || edges.first.Shared && !edges.live {
			info.Status = Ended
		}
		if end := &edges.last; end.Event == SessionEnd || end.Event == leave {
			info.Duration, info.ExitCode, info.Summary = end.time.Sub(info.Start), end.ExitCode, end.summary()
			return info, nil
		}
	}
	err = info.count(l)
	return info, err
}

// Kind reads what the session is from its first line.
func (l Log) Kind() Kind {
	if first, err := l.firstLine(); err == nil {
		return first.Kind
	}
	return ""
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
		case e.Event == leave:
			info.Summary, info.ExitCode = e.Summary, e.Result.ExitCode
			clear(changed)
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
	r := newReader(l, tally)
	r.also = leave
	for _, err := range r.entries() {
		if _, damage := errors.AsType[*DamageError](err); first == nil || !damage {
			first = err
		}
	}
	info.FilesChanged += len(changed)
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

// over reports whether no more can come.
func (e *edges) over() bool { return !e.live && !e.first.Shared }

func (l Log) edges() (*edges, error) {
	e := &edges{}
	// Asked first, or the last lines could come in between.
	for n := l.lastPart(); n > 0; n-- {
		p, err := l.open(n)
		if errors.Is(err, fs.ErrNotExist) && l.parts > 1 {
			break
		} else if err != nil {
			return nil, err
		}
		e.live = e.live || p.live()
		line, size := p.lastLine(), p.size
		_ = p.Close()
		if !e.live && l.has(n+1) && l.parts <= n {
			l.parts = n + 1 // it was rotated meanwhile, or the next file is empty
			return l.edges()
		}
		if e.last.decode(line) != nil {
			e.last = diskLine{}
		}
		if size > 0 {
			break
		}
	}
	first, err := l.firstLine()
	if errors.Is(err, fs.ErrNotExist) && l.parts > 1 {
		return e, nil
	} else if err != nil {
		return nil, err
	}
	e.first = *first
	return e, nil
}

func (l Log) firstLine() (*diskLine, error) {
	p, err := l.open(1)
	if err != nil {
		return nil, err
	}
	defer func() { _ = p.Close() }()
	d, line := &diskLine{}, p.firstLine()
	if d.decode(line) != nil || d.Format > format {
		return &diskLine{}, checkFormat(p.Name(), line)
	}
	return d, nil
}
