// Package report makes one session into a page of HTML that needs nothing else.
//
// The page, its style and its script are fixed text. All that comes from the log
// goes in as JSON, which the script turns into text nodes and never into markup.
// It may import only audit: what it must know of policies, snapshots and seals
// is handed to it.
package report

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"guard/audit"
)

// Input is what a report is made from.
type Input struct {
	Source  audit.Source
	Session *audit.Info
	// Judge says what is delicate about a file operation, whatever was decided.
	Judge func(*audit.Entry) Concern
	// Secret reports whether a file's contents must stay out of the report.
	Secret func(path string) bool
	// Snapshots are those of the session that can be read, oldest first.
	Snapshots []string
	// Diffs returns what a snapshot can undo, with the text of the files that show admits.
	Diffs   func(snapshot string, show func(path string) bool) ([]Diff, error)
	Seal    Seal
	Version string // guard's
}

// Concern is what makes a file delicate.
type Concern int

// The concerns.
const (
	None      Concern = iota
	Secret            // it holds one
	RunsLater         // something outside guard will run it
)

// Seal is the result of verifying the log.
type Seal struct {
	State  SealState  `json:"state"`
	Detail audit.Text `json:"detail"`
}

// SealState says how far the log can be trusted.
type SealState string

// The states.
const (
	Intact    SealState = "intact"
	Unproven  SealState = "unproven" // nothing is wrong, but not all is sealed
	Lost      SealState = "lost"     // its tail is missing, as after a power cut
	Altered   SealState = "altered"
	Unchecked SealState = "unchecked"
)

// Report is all that the page shows.
type Report struct {
	Session  session    `json:"session"`
	Seal     Seal       `json:"seal"`
	Findings []*Finding `json:"findings"`
	Activity *activity  `json:"activity"`
	Nodes    []node     `json:"nodes"`
	// Aftermath is what the user did about the session from outside it.
	Aftermath []node  `json:"aftermath"`
	Files     []*file `json:"files"`
	MoreFiles int     `json:"more_files"`
	Hosts     []*host `json:"hosts"`
	MoreHosts int     `json:"more_hosts"`
	// Problems says what the report lacks, and why.
	Problems []audit.Text `json:"problems"`
	Made     time.Time    `json:"made"`
	Version  string       `json:"version"`
}

type session struct {
	ID        audit.Text   `json:"id"`
	Kind      audit.Text   `json:"kind"`
	Command   audit.Text   `json:"command"`
	User      audit.Text   `json:"user"`
	Hostname  audit.Text   `json:"hostname"`
	Workspace audit.Text   `json:"workspace"`
	Backend   audit.Text   `json:"backend"`
	Policy    audit.Text   `json:"policy"`
	PolicySum audit.Text   `json:"policy_sha256"`
	Labels    []audit.Text `json:"labels"`
	Start     int64        `json:"start"`
	Took      int64        `json:"took"`
	Status    audit.Status `json:"status"`
	ExitCode  int          `json:"exit_code"`
	Commands  int          `json:"commands"`
	Programs  int          `json:"programs"`
	Changed   int          `json:"changed"`
	Refusals  int          `json:"refusals"`
}

// The limits keep the page small enough to open and to attach. Each cut is shown.
const (
	longestLine    = 16_000 // a line of the model, a path, or the session's command
	longestCommand = 2_000
	mostFiles      = 20_000
	mostHosts      = 2_000
	mostFindings   = 100 // of each kind
	mostEvidence   = 20
	mostDiffs      = 200 // of one snapshot
	longestDiff    = 200 << 10
	allDiffs       = 8 << 20
	mostProblems   = 10
)

// Build reads the session. What it cannot read goes to failed, and into the report.
func Build(in Input, failed func(error)) *Report {
	r := &Report{Session: sessionOf(in.Session), Seal: in.Seal, Activity: newActivity(in.Session), Made: time.Now().UTC(), Version: in.Version}
	var found findings
	found.seal(in.Seal)
	unreadable := func(err error) {
		failed(err)
		found.unreadable(err)
	}
	files, hosts, ids := newFiles(in.Secret), hosts{}, map[string]bool{}
	// The log is read once, and all but the tree take what they need as it passes.
	roots := audit.Tree(func(yield func(*audit.Entry) bool) {
		commands := commands{}
		for e := range audit.Readable(in.Source.Entries(audit.Query{Session: in.Session.ID}), unreadable) {
			o := operation{Entry: e, command: commands.of(e)}
			if e.Event == audit.Read || e.Event == audit.Write || e.Event == audit.Delete {
				o.concern = in.Judge(e)
			}
			r.Activity.add(e)
			found.add(o)
			files.add(o)
			hosts.add(e)
			for _, id := range [...]string{e.RequestID, e.GrantID, e.SnapshotID} {
				if id != "" {
					ids[id] = true
				}
			}
			if !yield(e) {
				return
			}
		}
	})
	if len(ids) > 0 {
		query := audit.Sequel(slices.Collect(maps.Keys(ids)))
		query.Filter.Since = in.Session.Start
		for e := range audit.Readable(in.Source.Entries(query), r.problem) {
			if e.Session.ID != in.Session.ID {
				r.Aftermath = append(r.Aftermath, nodeOf(&audit.Node{Entry: e}))
			}
		}
	}
	found.loops(roots)
	r.Findings, r.Nodes = found.ranked(), flatten(roots)
	files.addDiffs(&in, r.problem)
	r.Files, r.MoreFiles = files.list(in.Session.Workspace)
	r.Hosts, r.MoreHosts = hosts.list()
	return r
}

func (r *Report) problem(err error) {
	if len(r.Problems) < mostProblems {
		r.Problems = append(r.Problems, text(err.Error()))
	}
}

func sessionOf(info *audit.Info) session {
	s := session{
		ID: text(info.ID), Kind: text(string(info.Kind)), Command: text(audit.Quote(info.Argv)), User: text(info.User),
		Hostname: text(info.Hostname), Workspace: text(info.Workspace), Backend: text(info.Backend),
		Policy: text(info.PolicyVersion), PolicySum: text(info.PolicySHA256),
		Start: info.Start.UnixMilli(), Took: info.Duration.Milliseconds(), Status: info.Status, ExitCode: info.ExitCode,
		Commands: info.Commands, Programs: info.Programs, Changed: info.FilesChanged, Refusals: info.Refusals,
	}
	for _, name := range slices.Sorted(maps.Keys(info.Labels)) {
		s.Labels = append(s.Labels, text(name+"="+info.Labels[name]))
	}
	return s
}

func text(s string) audit.Text { return audit.Text(audit.Shorten(s, longestLine)) }

// operation is an entry with what the report's parts all want to know of it.
type operation struct {
	*audit.Entry
	command *audit.Process // nil for the agent's own work
	concern Concern
}

// commands finds the command that a program is part of: the nearest line of the
// model above it, or else the child of the session's first process.
type commands map[audit.ProgramID]*audit.Process

func (c commands) of(e *audit.Entry) *audit.Process {
	p := e.Process
	if p == nil {
		return nil
	}
	if e.Event == audit.Exec {
		switch {
		case p.Line != "":
			c[p.ID] = p
		case p.Caller == nil:
		case p.PID == p.Caller.PID:
			c[p.ID] = c[p.Parent]
		default:
			c[p.ID] = cmp.Or(c[p.Parent], p)
		}
	}
	return c[p.ID]
}

func programOf(e *audit.Entry) audit.ProgramID {
	if e.Process == nil {
		return 0
	}
	return e.Process.ID
}
