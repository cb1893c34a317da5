package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"guard/audit"
	"guard/policy"
	"guard/policy/shell"
	"guard/supervisor/approval"
	"guard/supervisor/gate"
	"guard/supervisor/program"
	"guard/supervisor/rpc"
)

// Order is a change order: a shell line, what to keep before it runs, and what a
// human needs to know to approve it.
type Order struct {
	Line audit.Text
	approval.Order
	Files    []audit.Text
	Commands []StateCommand
	// TTL is how long a grant for it should last. Zero means the default.
	TTL time.Duration
	// ByAgent marks an order that an agent gives outside a session.
	ByAgent bool
	// Undoes names the snapshot whose rollback command this is.
	Undoes string
}

// plan says what is kept before the order runs.
func (o *Order) plan() string {
	plan := []string{string(o.SnapshotPlan)}
	for _, file := range o.Files {
		plan = append(plan, "keep "+string(file))
	}
	for _, state := range o.Commands {
		plan = append(plan, "keep the output of "+audit.MaskLine(string(state.Line)))
	}
	return strings.TrimPrefix(strings.Join(plan, "; "), "; ")
}

// StateCommand is a line whose output a snapshot keeps.
type StateCommand struct {
	Name string
	Line audit.Text
}

// Receipt says how a request stands.
type Receipt struct {
	Decision    audit.Decision `json:"decision"`
	Outcome     audit.Outcome  `json:"outcome,omitempty"`
	MatchedRule string         `json:"matched_rule"`
	Tier        string         `json:"tier"`
	RequestID   string         `json:"request_id,omitempty"`
	GrantID     string         `json:"grant_id,omitempty"`
	// Pending says that a human can still approve it.
	Pending bool `json:"pending,omitempty"`
	// Message says the same in words, and what to do next.
	Message string `json:"message"`
}

// Passes reports whether the order may run now.
func (r *Receipt) Passes() bool { return r.Decision == audit.Allow || r.Outcome == audit.Approved }

// maxTTL is the longest that an agent can ask for.
const maxTTL = 24 * time.Hour

// Request puts an order before a human. It runs nothing, and grants nothing by itself.
func (c *Counter) Request(ctx context.Context, o Order) (Receipt, error) {
	o.TTL = min(cmp.Or(max(o.TTL, 0), approval.DefaultTTL), maxTTL)
	j, err := c.judge(&o)
	if err == nil {
		err = c.obtain(ctx, j, &o)
	}
	if err != nil {
		return Receipt{}, err
	}
	r := Receipt{
		Decision: j.record.Decision, Outcome: j.record.Outcome, MatchedRule: j.record.Rule, Tier: j.record.Tier,
		RequestID: j.record.RequestID, GrantID: j.record.GrantID, Message: j.refusal(),
	}
	switch g := j.answer.Grant; {
	case r.Decision == audit.Allow:
		r.Message = "the policy allows this, so it needs no approval"
	case g != nil:
		r.Message = "approved by " + g.Approver + " as grant " + g.ID + ", " + g.Limits()
	case r.Passes():
		r.Message = "each command in the line is approved"
	case r.Decision == audit.Deny:
		_ = c.Record(j.record) // the log keeps a refusal until it can write
	default:
		r.Pending = j.answer.Request != nil && j.answer.Request.DeniedBy == ""
	}
	return r, nil
}

// judged is a line that guard has been asked about.
type judged struct {
	line    string
	program *policy.Program
	record  audit.Record
	// request and answer are set if it asks.
	request *approval.Request
	answer  approval.Answer
}

func (j *judged) refusal() string {
	advice := ""
	if j.request != nil && j.record.Refused() {
		advice = j.answer.Advice()
	}
	return gate.RefusalLine(&j.record, audit.MaskLine(j.line), advice)
}

// Shell is the program and the options that run an order's line.
var Shell = []string{"bash", "-c"}

// suppose returns the shell that would run a line, and the verdict on it.
func suppose(id *program.Identifier, rules *policy.Policy, line string, at program.Place) (*policy.Program, policy.Verdict) {
	argv := slices.Concat(Shell, []string{line})
	prog := id.Suppose(rules, argv, at)
	if approval.Elevates(rules, prog) {
		at.Env = outsideEnv()
		prog = id.Suppose(rules, argv, at)
	}
	return prog, approval.ForOrder(rules, prog)
}

// CheckLine returns a command as guard's own commands take it.
func CheckLine(line string) (audit.Text, error) {
	if line = strings.TrimSpace(line); line == "" || len(line) >= shell.MaxLine || strings.Contains(line, "\x00") {
		return "", errors.New("a command must not be empty, hold a NUL, or reach 128 KiB")
	}
	return audit.Text(line), nil
}

// judgeLine judges a line as if the caller ran it. A state command must be
// read-only or approved, whatever else the policy allows.
func (c *Counter) judgeLine(line audit.Text, at program.Place, state bool) (*judged, error) {
	if _, err := CheckLine(string(line)); err != nil {
		return nil, err
	}
	rules := c.Policy()
	prog, v := suppose(c.Identifier(), rules, string(line), at)
	j := &judged{line: string(line), program: prog}
	if state && v.Decision == policy.Allow && v.Tier != "R0" {
		v.Decision, v.Rule, v.Reason = policy.Ask, "state-command", "a snapshot's command must be read-only or approved"
	}
	if v.Part == j.line {
		v.Part = ""
	}
	j.record = gate.VerdictRecord(audit.Exec, &v)
	j.record.Program = &audit.Program{Exe: j.program.Path, Argv: j.program.Argv, Line: j.line, Cwd: at.Cwd}
	var err error
	if v.Decision == policy.Ask {
		j.request, err = approval.ForExec(rules, j.program, v)
	}
	return j, err
}

// judge judges an order's line, and makes its request a change order.
func (c *Counter) judge(o *Order) (*judged, error) {
	j, err := c.judgeLine(o.Line, c.Place(), false)
	if err != nil || j.request == nil {
		return j, err
	}
	r := j.request
	r.Order, r.TTL = o.Order, o.TTL
	r.Order.RollbackKey = ""
	r.Rollback += "; a yes also lets the agent undo it once"
	r.Order.SnapshotPlan = audit.Text(o.plan())
	if o.RollbackCommand == "" {
		return j, nil
	}
	undo, err := c.judgeLine(o.RollbackCommand, c.Place(), false)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the rollback command: %w", err)
	case undo.record.Decision == audit.Deny:
		return nil, c.reject(j, "the order's rollback command could never run: "+undo.refusal())
	case undo.request != nil:
		r.Order.RollbackKey, r.Force, r.Admin = undo.request.Key(), r.Force || undo.request.Force, r.Admin || undo.request.Admin
	}
	if r.Order.RollbackCommand = audit.Text(audit.MaskLine(undo.line)); undo.request != nil && undo.request.Outside {
		r.Order.RollbackCommand += "  (runs OUTSIDE guard)"
	}
	return j, nil
}

// reject logs and returns the refusal of a line for a fault in its order.
func (c *Counter) reject(j *judged, why string) error {
	j.record.Outcome, j.record.Reason = audit.Refused, why
	_ = c.Record(j.record) // the log keeps a refusal until it can write
	return &rpc.Error{Status: ExitRefused, Text: why}
}

// obtain looks for a yes to a line that asks, and failing that asks for one. It
// uses nothing up. o is the order, if the line is its main one.
func (c *Counter) obtain(ctx context.Context, j *judged, o *Order) (err error) {
	if j.request == nil {
		return nil
	}
	memory := c.Memory()
	var found bool
	c.Describe(j.request)
	if j.answer, found = c.Desk.Standing(memory, j.request); !found {
		if o != nil && (!c.Human || o.ByAgent) && o.Undoes == "" {
			if err := j.request.Complete(c.Policy()); err != nil {
				return c.reject(j, err.Error())
			}
		}
		j.answer, err = c.Desk.Put(ctx, memory, j.request)
	}
	j.answer.Fill(&j.record)
	return err
}
