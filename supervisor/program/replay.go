package program

import (
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/claude"
)

// Replay turns the entries of one recorded session back into actions. The log
// has no environments and no file contents, and programs are identified as they
// are installed now.
type Replay struct {
	id       *Identifier
	policy   *policy.Policy
	programs map[*audit.Process]*policy.Program
	// made holds the directories that the session made, which may be gone.
	made map[string]bool
	// agent is the agent's process, and recognised says that it is a known one.
	agent      int
	recognised bool
}

// Replay returns a Replay for a policy.
func (id *Identifier) Replay(p *policy.Policy) *Replay {
	return &Replay{id: id, policy: p, programs: map[*audit.Process]*policy.Program{}, made: map[string]bool{}}
}

var replayedOps = map[audit.Event]policy.Op{
	audit.Exec: policy.Exec, audit.Read: policy.Read, audit.Write: policy.Write, audit.Delete: policy.Delete,
	audit.Connect: policy.Connect, audit.Listen: policy.Listen, audit.Signal: policy.Signal, audit.Debug: policy.Debug,
}

// Action returns the action of an entry, if it was the policy that decided it.
// Preconditions: the session's entries come in order.
func (r *Replay) Action(e *audit.Entry) (policy.Action, bool) {
	op, isOp := replayedOps[e.Event]
	if !isOp || e.Process == nil {
		return policy.Action{}, false
	}
	a := policy.Action{Op: op, Program: r.program(e.Process)}
	switch op {
	case policy.Exec:
	case policy.Connect, policy.Listen:
		describePeer(&a, e)
	default:
		r.describeFile(&a, e)
	}
	return a, !slices.Contains(gateRules, e.Rule) && (e.Rule != "guard-self" || e.Path != "" && !policy.Within(e.Path, "/proc"))
}

// gateRules name the verdicts that the gate gives under every policy.
var gateRules = []string{
	"already-open", "own-terminal", "own-tree", "job-control", "no-path", "audit-log", "guard-error", "no-new-privs",
	"execute-only", "chain-limit", "closed-door", "debug-limits", "name-server", "still-closed", "no-snapshot", "outside-tree",
	"just-made",
}

func (r *Replay) program(recorded *audit.Process) *policy.Program {
	if prog := r.programs[recorded]; prog != nil {
		return prog
	}
	argv := recorded.Argv
	if len(argv) == 0 {
		argv = []string{recorded.Exe}
	}
	e, _ := r.id.find(argv, nil, recorded.Cwd)
	if e.Path != recorded.Exe {
		e.Path, e.Called = recorded.Exe, recorded.Exe
	}
	e.Parent = r.programs[recorded.Caller]
	prog := r.id.Identify(r.policy, e)
	if known := !r.recognised && claude.Is(prog); known || r.agent == 0 {
		r.agent, r.recognised = recorded.PID, known
	}
	prog.Agent = recorded.PID == r.agent
	prog.Command = !prog.Agent && e.Parent != nil && e.Parent.Agent
	r.programs[recorded] = prog
	return prog
}

// describeFile recovers from the system call what the gate saw of the file.
func (r *Replay) describeFile(a *policy.Action, e *audit.Entry) {
	called := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(e.Syscall, name) })
	}
	a.Path = e.Path
	if own := "/proc/" + strconv.Itoa(e.PID); policy.Within(a.Path, own) {
		a.Path = filepath.Join("/proc/self", a.Path[len(own):])
	}
	if called("mkdir") {
		r.made[a.Path] = true
	}
	a.Directory = r.made[a.Path] || called("rmdir") || isDirectory(a.Path)
	a.Beneath = called("symlink")
	a.Metadata = called("chmod", "chown", "utime", "xattr", "attr", "ioctl")
	// What was allowed is taken to have added no setting.
	a.Empty = a.Op == policy.Write && called("open") && e.Decision == audit.Allow && r.policy.Inspects(a.Path)
	if called("rename", "link") && e.Decision == audit.Allow {
		a.Change = &policy.Change{}
	}
	// The log lacks the environment that assigns a file, but none is assigned to the model's lines.
	a.Assigned = a.Op == policy.Write && e.Decision == audit.Allow && r.recognised && !inModelsLine(a.Program)
}

func inModelsLine(prog *policy.Program) bool {
	for prog != nil && !prog.Command {
		prog = prog.Parent
	}
	return prog != nil && claude.Line(prog.Argv) != ""
}

// describePeer recovers what the gate saw of a connect or listen.
func describePeer(a *policy.Action, e *audit.Entry) {
	a.Path, a.Host, a.Port = e.Path, e.Host, uint16(e.Port)
	a.Address, _ = netip.ParseAddr(e.Address)
	a.Lookup = a.Op == policy.Connect && a.Path == "" && a.Port == 0
	a.Own = e.Rule == policy.OwnServerRule
}

// Decide is the gate's choice between the policy's two ways to decide.
func (r *Replay) Decide(a policy.Action) policy.Verdict {
	if a.Op == policy.Exec && a.Program.Parent == nil {
		return r.policy.DecideLaunch(a.Program)
	}
	return r.policy.Decide(a)
}
