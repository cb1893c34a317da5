package hook

import (
	"fmt"
	"strings"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/approval"
	"guard/supervisor/claude"
	"guard/supervisor/gate"
)

// foreign judges the call of a tool that guard does not know.
func (j *judge) foreign(f *claude.Foreign) (string, error) {
	if len(f.Files) > maxFiles {
		return "", fmt.Errorf("it names over %d files", maxFiles)
	}
	for i := range f.Files {
		// A server is no part of the agent, and has none of its rights.
		if refusal, err := j.file(&f.Files[i], j.tool()); refusal != "" || err != nil {
			return refusal, err
		}
	}
	if f.Code == nil {
		return "", nil
	}
	return j.code(j.tool(f.Code...))
}

// tool returns the tool as a program of its name, so that rules and grants can name it.
func (j *judge) tool(args ...string) *policy.Program {
	return &policy.Program{Path: "/" + j.event.Tool, Argv: append([]string{j.event.Tool}, args...), Cwd: j.at.Cwd, Env: j.at.Env, Parent: j.client()}
}

// code asks about what a tool would run. A profile allows programs because it judges
// the files that they touch, and here those cannot be told.
func (j *judge) code(prog *policy.Program) (refusal string, err error) {
	v := j.rules.Decide(policy.Action{Op: policy.Exec, Program: prog})
	if v.Decision == policy.Allow && v.ByProfile() && v.Rule != "observe" {
		v.Decision, v.Rule = policy.Ask, "unreadable-line"
		v.Reason = "the hook cannot tell what this tool would run; use the Bash tool if that can do it"
	}
	var r *approval.Request
	if v.Decision == policy.Ask {
		if r, err = approval.ForExec(j.rules, prog, v); err != nil {
			return "", err
		}
	}
	record := gate.VerdictRecord(audit.Exec, &v)
	record.Program = &audit.Program{Exe: j.event.Tool, Argv: prog.Argv, Line: strings.Join(prog.Argv, " "), Cwd: prog.Cwd}
	return j.conclude(record, r)
}
