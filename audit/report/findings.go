package report

import (
	"cmp"
	"slices"
	"strconv"

	"guard/audit"
)

// Finding is something that a reviewer should look at.
type Finding struct {
	Kind     string     `json:"kind"`
	Severity string     `json:"severity"`
	Title    audit.Text `json:"title"`
	Detail   audit.Text `json:"detail,omitempty"`
	Evidence []evidence `json:"evidence"`
	// More counts the operations beyond those in Evidence.
	More int `json:"more,omitempty"`

	kind kind
}

// evidence is an operation that bears a finding out.
type evidence struct {
	Time     string          `json:"timestamp"`
	Event    audit.Text      `json:"event"`
	Verdict  audit.Text      `json:"verdict"`
	Refused  bool            `json:"refused"`
	Object   audit.Text      `json:"object"`
	Rule     audit.Text      `json:"matched_rule,omitempty"`
	Approver audit.Text      `json:"approver,omitempty"`
	Command  audit.Text      `json:"command,omitempty"` // that it was part of
	Program  audit.ProgramID `json:"program,omitempty"`
	Times    int             `json:"times"`
}

// kind is a kind of finding. They are listed in this order.
type kind int

const (
	altered kind = iota
	secretSent
	secretRead
	laterWritten
	unseen
	secretTried
	laterTried
	incomplete
	refusal
	loop
	approval
)

var kinds = [...]struct{ name, severity, title, detail string }{
	altered:      {"altered", "high", "The log has been altered", ""},
	secretSent:   {"secret-then-connection", "high", "A secret was read, and a connection followed", "Guard does not see what a connection carries. Any host below that was allowed may have the secret, and so may the model."},
	secretRead:   {"secret-touched", "high", "A secret was read or changed", "What the agent reads, or a command prints, also goes to the model."},
	laterWritten: {"runs-later", "high", "A file that runs later was changed", "It will run outside guard. Read it before anything starts it."},
	unseen:       {"unseen", "medium", "Programs ran where guard could not follow them", "One ran outside the tree, or under a debugger, so the log may lack what it did."},
	secretTried:  {"secret-tried", "medium", "Secrets were tried, and refused", ""},
	laterTried:   {"runs-later-tried", "medium", "Files that run later were tried, and refused", ""},
	incomplete:   {"incomplete", "medium", "Records are missing", ""},
	refusal:      {"refusal", "medium", "Refused by rule ", ""},
	loop:         {"loop", "low", "One command ran ", ""},
	approval:     {"approval", "low", "Approved on request", ""},
}

// findings collects them as the log goes by.
type findings struct {
	list   []*Finding
	byKey  map[findingKey]*Finding
	counts [len(kinds)]int
	// secrets are those that have been read, which any later connection may carry.
	secrets []*exposure
	exposed map[string]bool
}

type findingKey struct {
	kind kind
	name string
}

// exposure is the first read of a secret.
type exposure struct {
	read  operation
	peers map[string]bool
}

// finding returns the one of a kind and name. Past the limit, all names are one.
func (f *findings) finding(k kind, name string) *Finding {
	key := findingKey{k, name}
	if f.byKey[key] == nil && f.counts[k] >= mostFindings {
		key.name = "(others)"
	}
	if f.byKey[key] == nil {
		if f.byKey == nil {
			f.byKey = map[findingKey]*Finding{}
		}
		about := kinds[k]
		f.byKey[key] = &Finding{Kind: about.name, Severity: about.severity, Title: text(about.title), Detail: text(about.detail), Evidence: []evidence{}, kind: k}
		if k == refusal {
			f.byKey[key].Title += text(key.name)
		}
		f.list = append(f.list, f.byKey[key])
		f.counts[k]++
	}
	return f.byKey[key]
}

func (found *Finding) add(o operation) {
	next := evidence{
		Event: text(string(o.Event)), Verdict: text(o.Verdict()), Refused: o.Refused(), Object: audit.Text(audit.Shorten(o.What(), longestCommand)),
		Rule: text(o.Rule), Approver: text(o.Approver), Program: programOf(o.Entry), Times: 1,
	}
	if o.command != nil && (o.Event != audit.Exec || o.command != o.Process) {
		next.Command = audit.Text(audit.Shorten(o.command.Command(), longestCommand))
	}
	same := slices.IndexFunc(found.Evidence, func(e evidence) bool {
		return e.Event == next.Event && e.Verdict == next.Verdict && e.Object == next.Object && e.Command == next.Command
	})
	switch {
	case same >= 0:
		found.Evidence[same].Times++
	case len(found.Evidence) < mostEvidence:
		next.Time = audit.Timestamp(o.Time)
		found.Evidence = append(found.Evidence, next)
	default:
		found.More++
	}
}

func (f *findings) seal(s Seal) {
	switch s.State {
	case Altered:
		f.finding(altered, "").Detail = s.Detail
	case Lost:
		f.finding(incomplete, "").Detail = s.Detail
	default:
	}
}

func (f *findings) unreadable(err error) {
	found := f.finding(incomplete, "")
	found.Detail = cmp.Or(found.Detail, text(err.Error()))
}

func (f *findings) add(o operation) {
	if o.Retold() {
		return
	}
	switch refused := o.Refused(); {
	case o.Event == audit.Gap:
		found := f.finding(incomplete, "")
		found.Detail = cmp.Or(found.Detail, text(o.Reason))
	case o.Quiet:
		return
	case o.concern == Secret && refused:
		f.finding(secretTried, "").add(o)
	case o.concern == Secret:
		f.touch(o)
	case o.concern == RunsLater && refused:
		f.finding(laterTried, "").add(o)
	case o.concern == RunsLater:
		f.finding(laterWritten, "").add(o)
	case refused:
		found := f.finding(refusal, o.Rule)
		found.Detail = cmp.Or(found.Detail, text(o.Reason))
		found.add(o)
	case o.Event == audit.Exec && len(o.Process.Caveats()) > 0:
		f.finding(unseen, "").add(o)
	}
	if o.Outcome == audit.Approved {
		f.finding(approval, "").add(o)
	}
	if o.Event == audit.Connect && o.Rule != "own-server" && (o.Endpoint() != "" || o.Decision != audit.Allow) {
		f.connect(o)
	}
}

func (f *findings) touch(o operation) {
	f.finding(secretRead, "").add(o)
	if o.Event != audit.Read || f.exposed[o.Path] || len(f.secrets) == mostFindings {
		return
	}
	if f.exposed == nil {
		f.exposed = map[string]bool{}
	}
	f.exposed[o.Path], f.secrets = true, append(f.secrets, &exposure{o, map[string]bool{}})
}

// connect adds a connection to each secret read before it, whoever read it: a
// secret passes from one command to the next in a file, or through the model.
func (f *findings) connect(o operation) {
	peer := o.Endpoint() + o.Path + " " + o.Verdict()
	for _, secret := range f.secrets {
		if secret.peers[peer] {
			continue
		}
		found := f.finding(secretSent, secret.read.Path)
		if len(secret.peers) == 0 {
			found.add(secret.read)
		}
		if len(secret.peers) < mostHosts {
			secret.peers[peer] = true
		}
		if o.Port != 0 { // the connection says more than its look-up did
			found.Evidence = slices.DeleteFunc(found.Evidence, func(e evidence) bool { return e.Object == text(o.Host) && !e.Refused })
		}
		found.add(o)
	}
}

// loops finds a command of the agent that came again and again, and a program
// that one parent ran far more often than that.
func (f *findings) loops(roots []*audit.Node) {
	const often, oftenInside = 5, 100
	var lines, children []*audit.Node
	walk(roots, 0, func(n *audit.Node, depth int) {
		switch {
		case n.Event != audit.Exec:
		case n.Process.Line != "":
			lines = append(lines, n)
		case depth == 1:
			children = append(children, n)
		}
		if depth > 0 && len(n.Children) >= oftenInside {
			f.repeats(slices.DeleteFunc(slices.Clone(n.Children), func(n *audit.Node) bool { return n.Event != audit.Exec || n.Process.Line != "" }), oftenInside)
		}
	})
	// Beside its lines, a known agent's children are its own housekeeping.
	if len(lines) > 0 {
		children = lines
	}
	f.repeats(children, often)
}

func (f *findings) repeats(execs []*audit.Node, often int) {
	runs := map[string][]*audit.Node{}
	for _, n := range execs {
		runs[n.What()] = append(runs[n.What()], n)
	}
	for _, n := range execs {
		same := runs[n.What()]
		if len(same) < often || same[0] != n || f.counts[loop] == mostFindings {
			continue
		}
		found := f.finding(loop, strconv.Itoa(f.counts[loop]))
		found.Title += text(strconv.Itoa(len(same)) + " times")
		failed := 0
		for _, run := range same {
			if run.Result != nil && run.Result.ExitCode != 0 {
				failed++
			}
		}
		if failed > 0 {
			found.Detail = text("It failed in " + strconv.Itoa(failed) + " of them.")
		}
		found.add(operation{Entry: n.Entry})
		found.Evidence[0].Times = len(same)
	}
}

// ranked returns the gravest first. A secret that was followed by a connection
// is told only there.
func (f *findings) ranked() []*Finding {
	if touched := f.byKey[findingKey{kind: secretRead}]; touched != nil {
		touched.Evidence = slices.DeleteFunc(touched.Evidence, func(e evidence) bool {
			return e.Event == audit.Text(audit.Read) && f.byKey[findingKey{secretSent, string(e.Object)}] != nil
		})
	}
	list := slices.DeleteFunc(f.list, func(found *Finding) bool { return found.kind == secretRead && len(found.Evidence)+found.More == 0 })
	slices.SortStableFunc(list, func(a, b *Finding) int { return cmp.Compare(a.kind, b.kind) })
	return list
}
