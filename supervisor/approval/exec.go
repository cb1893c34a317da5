package approval

import (
	"slices"
	"strings"

	"guard/audit"
	"guard/policy"
	"guard/policy/shell"
	"guard/policy/tier"
	"guard/supervisor/claude"
	"guard/supervisor/program"
)

// maxShown bounds a text of the tree's in a stored request. A line for a shell
// is never longer.
const maxShown = shell.MaxLine

// ForExec returns the request for running a program on which the verdict is v.
// It reads the files that the command names.
func ForExec(rules *policy.Policy, prog *policy.Program, v policy.Verdict) (*Request, error) {
	r, reading, err := forCommand(rules, prog, v)
	if err != nil || !v.WholeLine {
		return r, err
	}
	// The tier is the whole line's, but `rm -rf build && git push` asks only for the push.
	r.Force = v.Force
	line, _ := prog.PlainLine()
	separable := rules.AllowsItself(prog, reading.Parts) && len(reading.Dirs) == 1
	for _, part := range reading.Parts {
		asked := rules.Decide(policy.Action{Op: policy.Exec, Program: part})
		if asked.Decision != policy.Ask || asked.Quiet || asked.WholeLine {
			continue
		}
		r.Force = r.Force || needsForce(asked)
		r.Unseen = r.Unseen || substitutes(line) && slices.ContainsFunc(part.Argv, isVariable)
		separable = separable && !slices.ContainsFunc(part.Argv, expands)
		own, _, err := forCommand(rules, part, asked)
		if err != nil {
			return nil, err
		}
		r.parts = append(r.parts, own)
	}
	if !separable {
		r.parts = nil
	}
	r.bare = !strings.ContainsAny(line, "<|") && len(reading.Env) == len(prog.Env)
	return r, nil
}

func needsForce(v policy.Verdict) bool { return v.Force || v.Tier == tier.R3.String() }

func forCommand(rules *policy.Policy, prog *policy.Program, v policy.Verdict) (*Request, *program.Reading, error) {
	r := newRequest(audit.Exec, v, prog.Parent)
	r.Force, r.Tier, r.Cwd = needsForce(v), rules.Risk(prog).Tier.String(), audit.Text(prog.Cwd)
	prog, alias := unmasked(rules, prog)
	reading := program.Read(rules, prog)
	if line, ok := prog.PlainLine(); ok {
		r.Line, r.SHA256 = shown(alias+audit.MaskLine(strings.TrimSpace(line))), digest(alias+shell.Normal(line))
	} else {
		r.Line, r.SHA256 = shown(alias+audit.Quote(audit.Mask(prog.Argv))), digest(alias+shell.NormalArgv(prog.Argv))
	}
	r.Context = audit.Text(strings.Join(slices.Concat(contexts(&reading), variables(prog), audit.Mask(rules.Tampered(prog))), "; "))
	r.Outside = v.Rule == OutsideRule
	switch r.Rollback = "covers the files that it changes here, and nothing on other machines or devices"; {
	case r.Outside:
		r.Rollback = "covers only what the order's snapshots keep"
	case rules.Risk(prog).Why != "":
		r.Reason = strings.TrimPrefix(r.Reason+" ("+audit.MaskLine(rules.Risk(prog).Part)+": "+rules.Risk(prog).Why+")", " ")
	}
	return r, &reading, r.bindFiles(rules, prog, &reading)
}

// unmasked returns a program under its own name, and the shell's words for giving
// it the name that it had, if that was another.
func unmasked(rules *policy.Policy, prog *policy.Program) (_ *policy.Program, alias string) {
	if len(prog.Argv) == 0 || !rules.Misnamed(prog) {
		return prog, ""
	}
	own := &policy.Program{
		Path: prog.Path, Argv: append([]string{prog.Path}, prog.Argv[1:]...), Cwd: prog.Cwd, Env: prog.Env,
		Parent: prog.Parent, Fixed: prog.Fixed, Inner: prog.Inner,
	}
	return own, audit.Quote([]string{"exec", "-a", prog.Argv[0]}) + " "
}

// OutsideRule is the id under which a line that needs sudo asks.
const OutsideRule = "outside-tree"

// Elevators are the set-user-id programs that are of no use without it.
var Elevators = []string{"sudo", "sudo-rs", "su", "su-rs", "doas", "pkexec"}

// Elevates reports whether a shell's line needs one of them on this machine.
func Elevates(rules *policy.Policy, prog *policy.Program) bool {
	return slices.ContainsFunc(rules.Commands(prog), func(c tier.Command) bool { return slices.Contains(Elevators, baseName(c.Argv[0])) })
}

// ForOrder is the verdict on a line that guard is asked to run: the policy's, but
// that a line which needs sudo always asks.
func ForOrder(rules *policy.Policy, prog *policy.Program) policy.Verdict {
	v := rules.Decide(policy.Action{Op: policy.Exec, Program: prog})
	if Elevates(rules, prog) && v.Decision != policy.Deny {
		v.Decision, v.Rule, v.Quiet, v.WholeLine, v.Part = policy.Ask, OutsideRule, false, false, ""
		v.Reason = "it needs sudo, so it would run outside guard, where no rule applies"
	}
	return v
}

func newRequest(op audit.Event, v policy.Verdict, by *policy.Program) *Request {
	r := &Request{Subject: Subject{Ops: []audit.Event{op}}, MatchedRule: v.Rule, Reason: v.Reason, Force: v.Force, Admin: v.Admin, Once: v.RunsPrograms}
	const maxChain = 32
	for ; by != nil; by = by.Parent {
		if len(r.Chain) < maxChain || by.Parent == nil {
			r.Chain = append(r.Chain, audit.Text(programName(by.Path)))
		}
	}
	slices.Reverse(r.Chain)
	return r
}

// programName is what its user calls a program. Claude Code's file is named for its version.
func programName(path string) string {
	if claude.Is(&policy.Program{Path: path}) {
		return "claude"
	}
	return baseName(path)
}

func baseName(path string) string { return path[strings.LastIndexByte(path, '/')+1:] }

// shown keeps both ends of a text that is too long, and says so.
func shown(text string) audit.Text {
	if len(text) > maxShown {
		text = text[:maxShown/2] + " [… too long to show whole …] " + text[len(text)-maxShown/2:]
	}
	return audit.Text(text)
}
