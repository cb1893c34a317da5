// Package incident gathers what the report of a session needs beyond its log:
// which files are delicate, the snapshots' diffs, and whether the seals hold. It
// may import audit, policy and the other packages beneath supervisor.
package incident

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"guard/audit"
	"guard/audit/report"
	"guard/policy"
	"guard/supervisor/config"
	"guard/supervisor/program"
)

// Request names the session to report on.
type Request struct {
	Dir     string // its state directory, or a copy of its log
	Session string
	Key     audit.PublicKey // the one that the reviewer trusts, if any
	Version string          // guard's
}

// Report makes the report. It calls failed for each part of the log that cannot be read.
func Report(r Request, failed func(error)) (*report.Report, error) {
	l, err := audit.Find(r.Dir, r.Session)
	if err != nil {
		return nil, err
	}
	info, err := l.Info()
	if _, damaged := errors.AsType[*audit.DamageError](err); err != nil && !damaged {
		return nil, err
	}
	recorded := &config.Recorded{Workspace: info.Workspace, Labels: info.Labels}
	builtIn, home, err := config.BuiltIn(recorded)
	if err != nil {
		return nil, err
	}
	j := &judge{builtIn, home, program.NewIdentifier().Replay(builtIn)}
	in := report.Input{
		Source: audit.Dir(r.Dir), Session: &info, Judge: j.ofEntry, Secret: j.isSecret,
		Seal: seal(r.Dir, l.ID, r.Key), Version: r.Version,
	}
	addSnapshots(&in, r.Dir)
	// The user's own rules may keep more from being read, but never less.
	if own, err := config.Load(config.Options{Profile: "default", Session: recorded}); err != nil {
		in.Diffs = func(string, func(string) bool) ([]report.Diff, error) {
			return nil, fmt.Errorf("the policy, which says what is secret, cannot be read: %w", err)
		}
	} else {
		in.Secret = func(path string) bool {
			return j.isSecret(path) || own.Policy.Decide(policy.Action{Op: policy.Read, Path: path, Trial: true}).Decision != policy.Allow
		}
	}
	return report.Build(in, failed), nil
}

func seal(dir, session string, key audit.PublicKey) report.Seal {
	state, detail := verify(dir, session, key)
	return report.Seal{State: state, Detail: audit.Text(detail)}
}

func verify(dir, session string, key audit.PublicKey) (report.SealState, string) {
	v, err := audit.Verify(dir, session, key)
	if err == nil && v.Key != key {
		err = audit.ErrNoKey // it took the copy's own key, which proves nothing
	}
	if err != nil {
		return report.Unchecked, err.Error()
	}
	s := v.Sessions[0]
	switch problem := cmp.Or(s.Problem, v.Ledger); {
	case problem != nil:
		return report.Altered, fmt.Sprintf("%s (checked with the key %s)", problem, v.Key)
	case s.Verdict == audit.Intact:
		return report.Intact, strings.TrimSpace(fmt.Sprintf("%d records are as guard wrote them, by the key %s. %s", s.Records, v.Key, s.Note))
	case s.Verdict == audit.Lost:
		return report.Lost, s.Note
	case s.Verdict == audit.Torn:
		return report.Unproven, fmt.Sprintf("%d records are as guard wrote them, by the key %s; %s", s.Records, v.Key, s.Note)
	}
	return report.Unproven, string(s.Verdict) + ": " + s.Note
}
