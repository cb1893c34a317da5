package hook

import (
	"fmt"
	"slices"

	"guard/audit"
	"guard/policy"
	"guard/policy/shell"
	"guard/supervisor/approval"
	"guard/supervisor/gate"
	"guard/supervisor/program"
	"guard/supervisor/service"
)

// No gate judges what a longer line goes on to do, so it is refused.
const (
	maxCommands = 256
	maxFiles    = 20_000
)

// line judges a shell line, and the files that it names. A line is one question,
// whatever in it asks.
func (j *judge) line(line string) (string, error) {
	// The parent is not marked as the agent, or a line could pass for the client's
	// wrapper and be judged by a part of itself.
	at := j.at
	at.By = j.client()
	prog := j.identifier.Suppose(j.rules, append(slices.Clip(service.Shell), line), at)
	v, asks := j.survey(prog, line)
	conclude := func(v policy.Verdict, r *approval.Request, g *approval.Grant) (string, error) {
		record := gate.VerdictRecord(audit.Exec, &v)
		record.Program = &audit.Program{Exe: prog.Path, Argv: prog.Argv, Line: line, Cwd: at.Cwd}
		if record.Tier = j.rules.Risk(prog).Tier.String(); g != nil {
			(&approval.Answer{Outcome: audit.Approved, Grant: g}).Fill(&record)
		}
		return j.conclude(record, r)
	}
	if v.Decision == policy.Deny || v.Quiet && v.Decision == policy.Ask || v.Decision == policy.Allow && asks == nil {
		return conclude(v, nil, nil)
	}
	pieces, err := j.pieces(prog, v, asks)
	if err != nil {
		return "", err
	}
	v, r, err := j.whole(prog, v, asks)
	if err != nil {
		return "", err
	}
	if j.desk.Peek(&j.memory, r) == nil {
		if g := j.takeAll(pieces); g != nil {
			return conclude(v, nil, g)
		}
	}
	return conclude(v, r, nil)
}

// survey returns the verdict on a line, and those of its acts on files that ask.
func (j *judge) survey(prog *policy.Program, line string) (v policy.Verdict, asks []act) {
	script, err := shell.Parse(line)
	if err != nil {
		return unreadable(err), nil
	}
	commands := j.rules.Commands(prog)
	if len(commands) > maxCommands {
		return unreadable(fmt.Errorf("it has over %d commands", maxCommands)), nil
	}
	if reason := j.selfService(line, commands); reason != "" {
		return ownRule(reason), nil
	}
	if v = approval.ForOrder(j.rules, prog); v.Decision == policy.Ask && len(script.Commands) == 1 && len(commands) == 1 && j.isOrder(commands[0].Argv) {
		v = policy.Verdict{Rule: "change-order", Version: v.Version, SHA256: v.SHA256}
	}
	if v.Decision == policy.Deny {
		return v, nil
	}
	w := walk{judge: j, shell: prog, dir: prog.Cwd}
	if w.redirects(line); !w.commands(commands) {
		return unreadable(fmt.Errorf("it names over %d files", maxFiles)), nil
	}
	for _, a := range w.acts {
		switch {
		case a.verdict.Quiet:
		case a.verdict.Decision == policy.Deny:
			return a.explained(), nil
		case a.verdict.Decision == policy.Ask:
			asks = append(asks, a)
		}
	}
	return v, asks
}

func unreadable(err error) policy.Verdict {
	return policy.Verdict{Decision: policy.Deny, Rule: "unreadable-line", Reason: "the hook cannot tell what it does: " + err.Error() + "; write it more plainly"}
}

// explained returns the act's verdict as one on its line.
func (a *act) explained() policy.Verdict {
	v := a.verdict
	v.Reason = fmt.Sprintf("it would %s %s: %s", a.Op, a.Path, v.Reason)
	return v
}

// whole returns the one request that stands for all that asks in a line.
func (j *judge) whole(prog *policy.Program, v policy.Verdict, asks []act) (policy.Verdict, *approval.Request, error) {
	if v.Decision == policy.Allow {
		v = asks[0].explained()
	} else if asks != nil {
		// Grants for its commands would not answer for the files.
		r, err := approval.ForExec(j.rules, prog, v)
		if err != nil {
			return v, nil, err
		}
		v.WholeLine, v.Force, v.Tier = false, r.Force, ""
	}
	for _, a := range asks {
		v.Force, v.Admin = v.Force || a.verdict.Force, v.Admin || a.verdict.Admin
	}
	r, err := approval.ForExec(j.rules, prog, v)
	return v, r, err
}

// pieces returns the requests that the gate would make one by one as the line
// ran, or none if the line can only be approved whole.
func (j *judge) pieces(prog *policy.Program, v policy.Verdict, asks []act) (pieces []*approval.Request, err error) {
	var approved [][]string
	if v.Decision == policy.Ask {
		if r, err := approval.ForExec(j.rules, prog, v); err != nil || !j.desk.PeekParts(&j.memory, r) {
			return nil, err
		}
		for _, part := range program.Read(j.rules, prog).Parts {
			if asked := j.rules.Decide(policy.Action{Op: policy.Exec, Program: part}); asked.Decision == policy.Ask && !asked.Quiet && !asked.WholeLine {
				r, err := approval.ForExec(j.rules, part, asked)
				if err != nil {
					return nil, err
				}
				pieces, approved = append(pieces, r), append(approved, part.Argv)
			}
		}
	}
	for _, a := range asks {
		if !a.verdict.Covered || !slices.ContainsFunc(approved, func(argv []string) bool { return slices.Equal(argv, a.Program.Argv) }) {
			pieces = append(pieces, approval.ForAct(j.rules, &a.Action, a.verdict, "", ""))
		}
	}
	return pieces, nil
}

// takeAll uses a grant for each request, if each has one, and returns the last.
func (j *judge) takeAll(requests []*approval.Request) (g *approval.Grant) {
	if slices.ContainsFunc(requests, func(r *approval.Request) bool { return j.desk.Peek(&j.memory, r) == nil }) {
		return nil
	}
	for _, r := range requests {
		if g = j.desk.Take(&j.memory, r); g == nil {
			break
		}
	}
	return g
}
