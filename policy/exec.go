package policy

import (
	"slices"

	"guard/policy/shell"
)

// DecideLaunch returns the verdict on the program that the user asked guard to
// run. That is the user's own yes, so of the user's layers only a rule that denies it
// counts: no ask, and no profile. A ceiling holds in full.
func (p *Policy) DecideLaunch(prog *Program) Verdict {
	v := p.decideExec(prog, true)
	// Running a file shows it to whoever chose the environment.
	readers, _ := p.firstHits(&Action{Op: Read, Program: prog, Path: prog.Path, Trial: true}, nil)
	for _, r := range readers {
		if r != nil && r.stack.isCeiling() && !r.layer.isProfile() && r.action > v.Decision {
			level := v.Tier
			v = r.verdict
			v.Tier = level
		}
	}
	if v.Decision == Allow {
		v = Verdict{Rule: "launch", Reason: "named on guard's command line", Tier: v.Tier, Version: p.version, SHA256: p.sha256}
	}
	return v
}

// decideExec judges a program and, for a shell, each command of its line, so
// that a line which would be refused is not half done.
func (p *Policy) decideExec(prog *Program, launch bool) Verdict {
	parts, culprit := p.tallyLine(prog, launch, [stacks]bool{})
	risks, whole := p.subject(prog).risks, prog.runsLine()
	if whole || culprit == nil {
		risks = p.ownRisks(prog, prog.Line)
	}
	t := p.tallyExec(prog, risks, launch, [stacks]bool{})
	// What a mere wrapper starts is refused at its own exec, and so is a part of
	// a line that a rule has looked at and allowed.
	vouched := t.strictest != nil && t.strictest.action == Allow && t.strictest.args != nil
	if vouched && !t.strictest.layer.isProfile() {
		// Such a rule speaks only for its own stack, and not for a ceiling.
		parts, culprit = p.tallyLine(prog, launch, butCeilings(t.vouches))
	} else if vouched {
		culprit = nil
	}
	if !whole || culprit == nil || !t.join(parts) {
		culprit = nil
	}
	v, finding := p.verdict(t), p.Risk(prog)
	if launch && !t.refuses() {
		v.Decision = Allow
	}
	v.Tier = finding.Tier.String()
	switch {
	case culprit != nil:
		v.WholeLine, v.Part = true, shell.Spell(culprit.Argv)
	case whole && t.refuses() && t.strictest.rated():
		v.WholeLine, v.Part = true, finding.Part
	}
	return v
}

// tallyLine joins the refusals of the commands in a line, and returns the command
// with the strictest.
func (p *Policy) tallyLine(prog *Program, launch bool, skipped [stacks]bool) (parts tally, culprit *Program) {
	for i, part := range prog.Line {
		t := p.tallyExec(part, p.ownRisks(part, prog.Line[i+1:]), launch, skipped)
		if t.refuses() && t.strictest.quiet && !t.strictest.layer.isProfile() {
			// The user's quiet refusal must not hide a ceiling's question.
			t = p.tallyExec(part, p.ownRisks(part, prog.Line[i+1:]), launch, butCeilings(skipped))
		}
		// A line can do without what is refused quietly, and would not know why it failed.
		if t.refuses() && !t.strictest.quiet && parts.join(t) {
			culprit = part
		}
	}
	return parts, culprit
}

// butCeilings adds to some stacks all that are no ceiling.
func butCeilings(some [stacks]bool) [stacks]bool {
	for s := range stacks {
		some[s] = some[s] || !s.isCeiling()
	}
	return some
}

// runsLine reports whether the program is a shell with a -c line.
func (p *Program) runsLine() bool {
	_, ok := shell.Line(p.Argv)
	return ok || p.onlyRunsInner() && p.Inner.runsLine()
}

// ownRisks returns the risks that a program must answer for itself. A shell or
// wrapper has none if the commands that it starts account for them: those are
// judged instead, so that a rule which allows `git push` allows it in a line.
func (p *Policy) ownRisks(prog *Program, following []*Program) [stacks]risk {
	s := p.subject(prog)
	risks := s.risks
	if len(following) == 0 {
		return risks
	}
	if !prog.runsLine() {
		wrapped := following[0].Argv
		if cut := len(prog.Argv) - len(wrapped); cut < 1 || !slices.Equal(prog.Argv[cut:], wrapped) {
			return risks
		}
		following = following[:1]
	}
	for i := range risks {
		if !slices.Contains(s.provenIn(stack(i).view())[0].names, prog.OwnName()) {
			continue
		}
		var started risk
		for _, part := range following {
			started.raise(p.subject(part).risks[i])
		}
		both := started
		if both.raise(risks[i]); both == started {
			risks[i] = risk{}
		}
	}
	return risks
}

func (p *Policy) tallyExec(prog *Program, risks [stacks]risk, launch bool, skipped [stacks]bool) (t tally) {
	t.decided = skipped
	s := p.subject(prog)
	var operands [][]hit
	for _, rank := range p.execs.candidates(s.suspected) {
		r := &p.rules[rank]
		waived := launch && !r.stack.isCeiling()
		if t.decided[r.stack] || waived && r.layer.isProfile() || r.under != nil && !has(s.above, rank) ||
			!risks[r.stack].meets(r.rule) || !p.names(r.rule, prog, s) {
			continue
		}
		if r.namesPaths() {
			if operands == nil {
				operands = p.lookupOperands(prog)
			}
			if !r.coversOperands(rank, operands) {
				continue
			}
		}
		switch {
		case r.timed() && !p.current(r), r.byPlace && !p.labelled(r, "", prog):
		case r.window != nil && !r.window.overFor(s.command, r.rate, p.env.Now()):
		case waived && r.action == Ask:
			t.decided[r.stack] = true
		default:
			t.add(r)
		}
	}
	return t
}

func (p *Policy) lookupOperands(prog *Program) (operands [][]hit) {
	paths := prog.Operands
	if len(paths) == 0 {
		paths = []string{prog.Cwd}
	}
	for _, path := range paths {
		operands = append(operands, p.paths.lookup(path, Exec, false, nil))
	}
	return operands
}

// coversOperands reports whether all operands meet an allow's paths, or any
// one a refusal's.
func (r *rule) coversOperands(rank int, operands [][]hit) bool {
	if r.action == Allow {
		return !slices.ContainsFunc(operands, func(hits []hit) bool { return !r.covers(rank, hits) })
	}
	return slices.ContainsFunc(operands, func(hits []hit) bool { return r.covers(rank, hits) })
}

// NeedsOperands reports whether a rule may look at a program's Operands. It
// does not count as deciding on the program.
func (p *Policy) NeedsOperands(prog *Program) bool {
	return slices.ContainsFunc(p.execs.candidates(prog.suspected()), func(rank int) bool { return p.rules[rank].namesPaths() || p.rules[rank].byPlace })
}
