package gate

import (
	"context"
	"fmt"

	"golang.org/x/sys/unix"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/approval"
	"guard/supervisor/claude"
)

// An ask holds no lock and no file while the human thinks. The handler returns
// its refusal; the answer goes into the command's memory; and after a yes the
// call is made again from its start, where settle finds it.

// asker is who makes a call, or a request over a socket.
type asker struct {
	*Gate
	process *process
	actor   *image
}

func (c *call) asker() asker { return asker{c.Gate, c.thread.process, c.actor} }

// settle turns an ask into an allow if a human has said yes to it.
func (w asker) settle(a *act) {
	if a.verdict.Decision == policy.Ask && !a.verdict.Quiet {
		if a.grant = w.grantFor(*a); a.grant != nil {
			if a.verdict.Decision = policy.Allow; a.op == policy.Read {
				w.rereads.add(a.path)
			}
		}
	}
}

func (w asker) grantFor(a act) *approval.Grant {
	command, desk := w.commandOf(w.process), w.config.Desk
	switch {
	case w.actor.cover.Act(a.path, a.verdict):
		return w.actor.cover.Grant
	case a.action.Trial:
		return desk.Peek(&command.memory, w.request(&a, command))
	}
	return desk.Take(&command.memory, w.request(&a, command))
}

func (w asker) request(a *act, command *command) *approval.Request {
	a.action.Op, a.action.Program, a.action.Host = a.op, w.actor.Program, a.host
	if a.action.Address, a.action.Port = a.peer.Addr(), a.peer.Port(); a.op != policy.Debug {
		a.action.Path = a.path
	}
	r := approval.ForAct(w.policy.Load(), &a.action, a.verdict, a.target, w.during(command))
	if a.verdict.Rule == approval.NoSnapshotRule {
		r.Ops, r.Like.Dir, r.Like.Deep, r.Once = []audit.Event{audit.Write, audit.Delete}, "/", true, true
	}
	return r
}

// during returns the command that a question shows and a grant is scoped to. A known
// agent's own acts have none: its edits are not like one another.
func (w asker) during(command *command) string {
	if w.tree.recognised.Load() && w.tree.isAgent(w.process.pid) {
		return ""
	}
	return command.line()
}

// ask returns the question for the strictest of a call's acts.
func (w asker) ask(worst *act, acts []act) *question {
	command := w.commandOf(w.process)
	r := w.request(worst, command)
	for i := range acts {
		if acts[i].verdict.Decision == policy.Ask {
			r.Join(w.request(&acts[i], command))
		}
	}
	r.Elaborate(&worst.action)
	switch {
	case worst.op == policy.Read:
		r.Rollback = "does not cover a read: what is read is known"
	case worst.op != policy.Write && worst.op != policy.Delete:
		r.Rollback = "does not cover this"
	case worst.verdict.Rule == approval.NoSnapshotRule || !w.keeps(worst.path):
		r.Rollback = "does not cover this: the earlier state is not kept"
	default:
		r.Rollback = "covers this: the earlier state is kept"
	}
	return w.question(r, command, worst.path)
}

// question is a request on its way to the desk.
type question struct {
	*approval.Request
	desk   *approval.Desk
	memory *approval.Memory
}

func (w asker) question(r *approval.Request, command *command, path string) *question {
	label := w.labelOf(w.process, path)
	r.During, r.Tool, r.ToolCallID = audit.Text(w.during(command)), label.tool, label.call
	return &question{r, w.config.Desk, &command.memory}
}

func (q *question) holds() bool { return q.desk.Holds(q.memory, q.Request) }

// put asks for the refusal to be lifted, and reports whether it was. If not, the
// refusal says what to do next.
func (r *refusal) put(ctx context.Context) (approved bool) {
	q := r.question
	answer, err := q.desk.Put(ctx, q.memory, q.Request)
	if err == nil && answer.Outcome != audit.Approved {
		answer.Fill(&r.record)
		r.advice = answer.Advice()
	}
	return answer.Outcome == audit.Approved
}

// permit records an act for which no call is held, or returns its refusal. It is
// judged anew after each yes that put brings.
func (w asker) permit(how string, decide func() act, put func(*refusal) bool) *refusal {
	for {
		judged := decide()
		if judged.verdict.Decision == policy.Allow {
			record := w.record(&judged, how)
			if err := w.config.Log.Append(&record, audit.Batched); err != nil {
				return w.unlogged(record, err)
			}
			return nil
		}
		if refused := w.refusal(&judged, nil, how); refused.question == nil || !put(refused) {
			return refused
		}
	}
}

// again is the reply to a call that must be judged anew.
var again = reply{kind: judgedAnew}

// ask ends a call whose refusal a human could lift.
func (c *call) ask(r *refusal) reply {
	if !r.question.holds() || r.errno == 0 { // with no error, a part of the call has been made
		if r.question.memory = r.question.memory.Unless(r.errno == 0); r.put(context.Background()) && r.errno != 0 {
			return again
		}
		return c.refuse(r)
	}
	c.patient = true
	return reply{wait: func() reply {
		switch {
		case r.put(c.interrupted):
			return again
		case c.interrupted.Err() != nil:
			return failure(unix.EINTR)
		}
		if refused := c.refuse(r); refused.wait != nil {
			return refused.wait()
		}
		return failure(r.errno)
	}}
}

// settleExec is settle for an exec. With use, it counts one against the grant.
// It returns the question that is left, if any. It may read many files.
func (w asker) settleExec(e *pendingExec, use bool) *question {
	rules, desk, command := w.policy.Load(), w.config.Desk, w.commandOf(w.process)
	r, err := approval.ForExec(rules, e.program, e.verdict)
	if err != nil {
		e.verdict = denial(e.verdict.Rule, fmt.Sprintf("it needs approval, but %v", err))
		return nil
	}
	find := desk.Peek
	if use {
		find = desk.Take
	}
	if e.grant = find(&command.memory, r); e.grant != nil {
		e.cover = approval.NewCover(rules, e.program, e.grant)
	} else if e.deferred = desk.PeekParts(&command.memory, r); !e.deferred {
		if command.first.Load() == nil && w.process.command.Load() != nil {
			command.first.Store(e.program) // for the question's text
			w.labelCommand(command, claude.Line(e.program.Argv))
			defer command.first.Store(nil)
		}
		return w.question(r, command, "")
	}
	return nil
}

// asks reports whether the exec still needs a human's yes.
func (e *pendingExec) asks() bool {
	return e.verdict.Decision == policy.Ask && !e.verdict.Quiet && e.grant == nil && !e.deferred
}

func (e *pendingExec) passes() bool {
	return e.verdict.Decision == policy.Allow || e.verdict.Decision == policy.Ask && (e.grant != nil || e.deferred)
}

func approved(record *audit.Record, g *approval.Grant) {
	record.Decision = audit.Ask
	(&approval.Answer{Outcome: audit.Approved, Grant: g}).Fill(record)
}
