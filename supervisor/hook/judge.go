package hook

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/approval"
	"guard/supervisor/claude"
	"guard/supervisor/config"
	"guard/supervisor/gate"
	"guard/supervisor/logbook"
	"guard/supervisor/program"
	"guard/supervisor/service"
)

// judge decides one tool call. Its methods return the refusal, or "".
type judge struct {
	rules      *policy.Policy
	identifier *program.Identifier
	event      *claude.Event
	at         program.Place
	stateDir   string
	flags      []string
	forHumans  func(args []string) bool
	desk       *approval.Desk
	memory     approval.Memory
	summary    audit.Summary
}

func newJudge(c *config.Config, e *claude.Event, o *Options, log *logbook.Log) *judge {
	return &judge{
		rules: c.Policy, identifier: program.NewIdentifier(), event: e, stateDir: c.StateDir, flags: o.Policy.Flags(), forHumans: o.ForHumans,
		at: program.Place{Cwd: program.RealPath(e.Cwd), Env: os.Environ()}, desk: service.NewDesk(c, log),
	}
}

// act is an operation on a file, and the verdict on it.
type act struct {
	policy.Action
	verdict policy.Verdict
}

// decide returns the act of a program on a path.
func (j *judge) decide(by *policy.Program, op policy.Op, path string, adjust func(*policy.Action)) act {
	a := policy.Action{Op: op, Program: by, Path: program.RealPath(path)}
	if op == policy.Delete {
		a.Path = program.RealPlace(path)
	}
	info, err := os.Lstat(a.Path)
	a.Beneath = op == policy.Delete && err == nil && info.Mode().Type() == os.ModeSymlink
	if a.Directory = err == nil && info.IsDir(); adjust != nil {
		adjust(&a)
	}
	if j.disarms(&a) {
		return act{a, ownRule("this would remove guard's hook, which is for the user to do")}
	}
	return act{a, j.rules.Decide(a)}
}

func (j *judge) client() *policy.Program {
	client := j.identifier.Suppose(j.rules, []string{"claude"}, j.at)
	project := &policy.Program{Cwd: cmp.Or(os.Getenv("CLAUDE_PROJECT_DIR"), j.at.Cwd)}
	client.KeyHelpers = (&claude.Launch{Program: project, Env: os.Environ()}).KeyHelpers()
	return client
}

// file judges a call of a file tool.
func (j *judge) file(call *claude.Call, by *policy.Program) (string, error) {
	var acts []act
	for _, op := range call.Ops {
		a := j.decide(by, op, call.Path, func(a *policy.Action) {
			if op != policy.Write || !j.rules.Inspects(a.Path) {
				return
			}
			if old, err := claude.ReadFile(a.Path); err == nil || errors.Is(err, os.ErrNotExist) {
				if changed, known := call.Apply(old); known {
					a.Change = &policy.Change{Old: old, New: changed}
				}
			}
		})
		if v, private := private(j.rules, op, a.Path); private && v.Decision > a.verdict.Decision {
			a.verdict = v
		}
		if a.verdict.Decision == policy.Deny || a.verdict.Decision == policy.Ask && a.verdict.Quiet {
			return j.conclude(a.record(), nil)
		}
		acts = append(acts, a)
	}
	// Reading and writing a file under one rule are one question.
	var request *approval.Request
	decisive := &acts[len(acts)-1]
	for i := range slices.Backward(acts) {
		switch a := &acts[i]; {
		case a.verdict.Decision != policy.Ask:
		case request == nil:
			decisive, request = a, j.request(a)
		case a.verdict.Rule == request.Rule:
			request.Join(j.request(a))
		default:
			if refusal, err := j.conclude(a.record(), j.request(a)); refusal != "" || err != nil {
				return refusal, err
			}
		}
	}
	return j.conclude(decisive.record(), request)
}

// private returns the verdict on a file that the client may open for itself,
// but not for the model.
func private(rules *policy.Policy, op policy.Op, path string) (policy.Verdict, bool) {
	v := rules.Decide(policy.Action{Op: op, Path: path, Trial: true})
	_, err := os.Lstat(path)
	return v, err == nil && v.Decision != policy.Allow && strings.HasPrefix(v.Rule, claude.LoginRule)
}

func (a *act) record() audit.Record {
	record := gate.VerdictRecord(audit.Event(a.Op.String()), &a.verdict)
	record.Path = a.Path
	return record
}

func (j *judge) request(a *act) *approval.Request {
	r := approval.ForAct(j.rules, &a.Action, a.verdict, "", "")
	r.Elaborate(&a.Action)
	r.During = audit.Text(j.event.Tool + " " + audit.Printable(a.Path))
	return r
}

// obtain uses a grant for r, or leaves r for a human.
func (j *judge) obtain(r *approval.Request) approval.Answer {
	if g := j.desk.Take(&j.memory, r); g != nil {
		return approval.Answer{Outcome: audit.Approved, Grant: g}
	}
	r.Tool, r.ToolCallID = j.event.Tool, j.event.CallID
	r.Rollback = "does not cover this: a hook keeps no earlier state"
	answer, _ := j.desk.Put(context.Background(), &j.memory, r)
	if answer.Outcome == audit.Approved { // but no use was counted
		return approval.Answer{Outcome: audit.Refused, Err: errors.New("its grants changed meanwhile, so try again")}
	}
	return answer
}

// conclude settles the request, if there is one, and records the operation.
func (j *judge) conclude(record audit.Record, r *approval.Request) (string, error) {
	var answer approval.Answer
	if r != nil {
		answer = j.obtain(r)
		answer.Fill(&record)
	}
	record.PID, record.PPID, record.Quiet = os.Getpid(), os.Getppid(), false
	record.Tool, record.ToolCallID = j.event.Tool, j.event.CallID
	subject := record.Path
	if p := record.Program; p != nil {
		p.ID, subject = j.desk.Log.NextProgram(), audit.MaskLine(p.Line)
		j.summary.Commands++
	}
	if !record.Refused() {
		return "", j.desk.Log.Append(&record, audit.Written)
	}
	j.summary.Refusals++
	record.During = subject
	advice, next := "", "No approval or change order overrides a deny, so do not try another way. If it is needed, tell the user."
	if r != nil {
		if advice, next = answer.Advice(), j.changeOrder(record.Program != nil); record.Approver != "" {
			next = ""
		}
	}
	return gate.RefusalLine(&record, subject, advice) + "\n" + next, j.desk.Log.Append(&record, audit.Synced)
}

func (j *judge) changeOrder(isLine bool) string {
	lead := "Or submit a change order for a command that does it"
	if isLine {
		lead = "Or submit it as a change order"
	}
	return lead + ": `" + audit.Quote(append([]string{"guard", "request"}, j.flags...)) +
		" 'LINE' --target … --risk … --rollback-plan … --snapshot-plan …`, or the MCP tool ops_approve. Do not split or reword it to get past the rule."
}
