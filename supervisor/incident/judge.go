package incident

import (
	"strings"

	"guard/audit"
	"guard/audit/report"
	"guard/policy"
	"guard/supervisor/program"
)

// judge knows delicate files by the default profile, whichever one a session had.
type judge struct {
	builtIn *policy.Policy
	home    string
	replay  *program.Replay
}

// concernOf goes by the names that the built-in profiles give their rules.
func concernOf(rule string) report.Concern {
	switch {
	case strings.HasPrefix(rule, "secrets"):
		return report.Secret
	case strings.HasPrefix(rule, "runs-later"):
		return report.RunsLater
	}
	return report.None
}

// ofPath returns what an unknown program would meet at a path, and how this
// machine would spell the path.
func (j *judge) ofPath(op policy.Op, path string) (report.Concern, string) {
	for _, spelling := range [...]string{path, j.inOwnHome(path)} {
		if v := j.builtIn.Decide(policy.Action{Op: op, Path: spelling, Trial: true}); v.Decision != policy.Allow && concernOf(v.Rule) != report.None {
			return concernOf(v.Rule), spelling
		}
	}
	return report.None, path
}

// inOwnHome moves a path from anyone's home to the reviewer's, since a log may
// be another user's and does not say where their home was.
func (j *judge) inOwnHome(path string) string {
	rest, ok := strings.CutPrefix(path, "/root/")
	for _, homes := range [...]string{"/home/", "/var/home/"} {
		if inside, found := strings.CutPrefix(path, homes); found {
			_, rest, ok = strings.Cut(inside, "/")
		}
	}
	if !ok {
		return path
	}
	return j.home + "/" + rest
}

func (j *judge) isSecret(path string) bool {
	concern, _ := j.ofPath(policy.Read, path)
	return concern == report.Secret
}

func (j *judge) ofEntry(e *audit.Entry) report.Concern {
	if recorded := concernOf(e.Rule); recorded != report.None {
		return recorded
	}
	op := policy.Read
	switch e.Event {
	case audit.Write:
		op = policy.Write
	case audit.Delete:
		op = policy.Delete
	default:
	}
	concern, path := j.ofPath(op, e.Path)
	if concern == report.None || e.Process == nil {
		return concern
	}
	// Who acts, and how, may make it routine: the agent reads its own log-in, and
	// git saves its configuration. That costs more to ask, so it is asked last.
	for _, p := range e.Process.Chain() {
		j.replay.Action(&audit.Entry{Record: audit.Record{Event: audit.Exec}, Process: p})
	}
	here := *e
	here.Path = path
	action, _ := j.replay.Action(&here)
	if v := j.builtIn.Decide(action); v.Decision != policy.Allow && !v.Quiet && (op != policy.Read || !action.Directory) {
		return concernOf(v.Rule)
	}
	return report.None
}
