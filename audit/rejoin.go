package audit

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Fetched is a Document or a Digest as it comes back from a server.
type Fetched struct {
	diskLine
	Key       SessionKey `json:"session_key"`
	Labels    []string   `json:"labels"`
	ExitCode  *int       `json:"exit_code"`
	Command   Text       `json:"command"`
	Status    Status     `json:"status"`
	Log       Text       `json:"log"`
	Documents uint64     `json:"documents"`
	Chain     []struct {
		Program      ProgramID
		PID          int
		Exe, Command Text
	} `json:"chain"`
	Ended []struct {
		Program    ProgramID
		ExitCode   int    `json:"exit_code"`
		DurationMS int    `json:"duration_ms"`
		StdoutHash string `json:"stdout_hash"`
	} `json:"ended"`
}

// ParseDocument reads what a DocumentEncoder wrote.
func ParseDocument(data []byte) (*Fetched, error) {
	f := &Fetched{}
	err := json.Unmarshal(data, f)
	if f.Format > DocumentFormat {
		return nil, fmt.Errorf("it has format %d and this guard reads up to %d; upgrade guard", f.Format, DocumentFormat)
	}
	if err == nil {
		f.time, err = time.Parse(time.RFC3339, f.Timestamp)
	}
	if err != nil || f.Key == "" {
		return nil, fmt.Errorf("not a document of guard's: %.200s", data)
	}
	for _, label := range f.Labels {
		if f.diskLine.Labels == nil {
			f.diskLine.Labels = map[string]string{}
		}
		name, value, _ := strings.Cut(label, "=")
		f.diskLine.Labels[name] = value
	}
	f.restoreBytes()
	return f, nil
}

// Digest returns the session that a digest describes.
func (f *Fetched) Digest() *Digest {
	d := &Digest{Key: f.Key, Extent: Extent{f.Seq, f.Documents}, Info: Info{
		Session: f.session(f.SessionID), Summary: f.summary(), Path: string(f.Log), Status: f.Status,
		Start: f.time, Duration: time.Duration(f.DurationMS) * time.Millisecond,
	}}
	if f.ExitCode != nil {
		d.ExitCode = *f.ExitCode
	}
	return d
}

// ProgramKey names a program across a fleet.
type ProgramKey struct {
	Session SessionKey
	ID      ProgramID
}

// Archive has the documents that others refer to. Any of them may be missing.
type Archive interface {
	Starts([]SessionKey) ([]*Fetched, error)
	Execs([]ProgramKey) ([]*Fetched, error)
	// Exits returns those that ended the programs.
	Exits([]ProgramKey) ([]*Fetched, error)
}

// Joiner turns documents back into the entries that they were. What a document
// repeats of others is cut short, so it takes that from the originals.
type Joiner struct {
	Archive Archive

	sessions map[SessionKey]*Session
	programs map[ProgramKey]*Process
}

// mostRemembered bounds a Joiner's memory, however much of a fleet it reads.
const mostRemembered = 200_000

// Join returns an entry for each document that want selects. As in a search of
// the files, want sees no exec's Result.
func (j *Joiner) Join(page []*Fetched, want func(*Entry) bool) ([]*Entry, error) {
	if j.sessions == nil || len(j.sessions)+len(j.programs) > mostRemembered {
		j.sessions, j.programs = map[SessionKey]*Session{}, map[ProgramKey]*Process{}
	}
	if err := j.learnSessions(page); err != nil {
		return nil, err
	}
	if err := j.learnPrograms(page); err != nil {
		return nil, err
	}
	var entries []*Entry
	running := map[ProgramKey]*Entry{}
	for _, f := range page {
		e := j.entry(f)
		if !want(e) {
			continue
		}
		if entries = append(entries, e); f.ExitCode != nil {
			e.Result = &Result{*f.ExitCode, time.Duration(f.DurationMS) * time.Millisecond, f.StdoutHash}
		} else if e.Event == Exec && f.Program != 0 {
			running[ProgramKey{f.Key, f.Program}] = e
		}
	}
	exits, err := j.Archive.Exits(slices.Collect(maps.Keys(running)))
	for _, exit := range exits {
		for _, end := range exit.Ended {
			if e := running[ProgramKey{exit.Key, end.Program}]; e != nil {
				e.Result = &Result{end.ExitCode, time.Duration(end.DurationMS) * time.Millisecond, end.StdoutHash}
			}
		}
	}
	return entries, err
}

func (j *Joiner) entry(f *Fetched) *Entry {
	e := &Entry{Record: f.record(), Seq: f.Seq, Time: f.time, Session: j.sessions[f.Key], Process: j.programs[ProgramKey{f.Key, f.Actor}]}
	switch {
	case f.Event == SessionEnd:
		e.Summary = f.summary()
	case f.definesProgram():
		e.Process = &Process{Program: f.program(), PID: f.PID, Caller: j.programs[ProgramKey{f.Key, f.Parent}]}
		e.Program = &e.Process.Program
	}
	return e
}

func (j *Joiner) learnSessions(page []*Fetched) error {
	var unknown []SessionKey
	for _, f := range page {
		if j.sessions[f.Key] == nil {
			j.sessions[f.Key] = new(f.session(f.SessionID))
			if f.Event != SessionStart {
				unknown = append(unknown, f.Key)
			}
		}
	}
	starts, err := j.Archive.Starts(unknown)
	for _, f := range starts {
		j.sessions[f.Key] = new(f.session(f.SessionID))
	}
	return err
}

// learnPrograms takes each link of a chain as it stands, until its exec is found.
func (j *Joiner) learnPrograms(page []*Fetched) error {
	defined := map[ProgramKey]*Fetched{}
	for len(page) > 0 {
		var unknown []ProgramKey
		for _, f := range page {
			if f.Event == Exec && f.Program != 0 {
				defined[ProgramKey{f.Key, f.Program}] = f
			}
			var caller *Process
			for _, link := range f.Chain {
				key := ProgramKey{f.Key, link.Program}
				if link.Program == 0 {
					continue
				} else if j.programs[key] == nil {
					j.programs[key] = &Process{Program: Program{ID: key.ID, Exe: string(link.Exe)}, PID: link.PID, Caller: caller, command: string(link.Command)}
					unknown = append(unknown, key)
				}
				caller = j.programs[key]
			}
		}
		// Those may name further callers, which a long chain leaves out.
		var err error
		if page, err = j.Archive.Execs(slices.DeleteFunc(unknown, func(key ProgramKey) bool { return defined[key] != nil })); err != nil {
			return err
		}
	}
	// A new Process each, and callers first, so that no document can make a chain a circle.
	for _, key := range slices.SortedFunc(maps.Keys(defined), func(a, b ProgramKey) int { return cmp.Compare(defined[a].Seq, defined[b].Seq) }) {
		f := defined[key]
		j.programs[key] = &Process{Program: f.program(), PID: f.PID, Caller: j.programs[ProgramKey{key.Session, f.Parent}]}
	}
	return nil
}
