package gate

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/claude"
	"guard/supervisor/program"
	"guard/supervisor/resolve"
)

// Loaded is the verdict on a program that has been loaded and has not run.
type Loaded struct {
	Refused bool
	// Line is for its standard error.
	Line string
	// Nest says that it must not see into the processes above it, where guard does not judge its reads.
	Nest bool
	// Wait is set if a human must answer first. Call it on a thread of its own,
	// and its result on the tracer's, while the program stays stopped.
	Wait func() func() Loaded
}

// Execed checks the program that thread former has loaded as pid, and records it.
// Precondition: the goroutine is locked to its thread.
func (g *Gate) Execed(pid, former int, stack uint64) Loaded {
	old := g.tree.remove(former)
	g.tree.remove(pid)
	t, p := old.successor(pid), old.process
	t.stale.Store(t.stale.Load() || t.touched.Load())
	p.crowded.Store(false)
	p.private.Store(false)
	g.tree.add(t)

	err := t.refresh()
	caller := t.caller(g.config.Resolver)
	pending := old.exec.Load()
	if err == nil {
		pending, err = g.verify(&caller, p, pending, stack)
	}
	if err == nil {
		g.assigned.note(pending.program)
		err = g.arrive(pid, pending, stack)
	}
	if err != nil {
		if pending == nil {
			pending = &pendingExec{program: &policy.Program{}}
		}
		pending.verdict = unreadable
		if !errors.Is(err, os.ErrPermission) {
			pending.verdict = denial("guard-error", fmt.Sprintf("guard cannot tell what was loaded: %v", err))
		}
	}
	admit := func() *refusal {
		refused := g.commit(p, pending, false)
		if refused == nil {
			g.receive(&caller, pending, stack)
		}
		return refused
	}
	if !pending.asks() {
		return g.conclude(t, &caller, admit())
	}
	return Loaded{Wait: func() func() Loaded {
		refused := asker{g, p, p.program.Load()}.awaitExec(t, pending)
		return func() Loaded {
			if refused == nil {
				refused = admit()
			}
			return g.conclude(t, &caller, refused)
		}
	}}
}

// awaitExec asks until there is an answer. A yes counts only if the files that
// the command names are still the ones that the human was asked about.
func (w asker) awaitExec(t *thread, e *pendingExec) *refusal {
	ctx, cancel := untilSignalled(t)
	defer cancel()
	for {
		q := w.settleExec(e, true)
		if q == nil {
			return nil
		}
		r := &refusal{record: w.execRecord(w.process, e, "execve"), question: q}
		if !r.put(ctx) {
			r.record.Quiet = ctx.Err() != nil // the signal speaks for itself
			return r
		}
	}
}

func (g *Gate) conclude(t *thread, caller *resolve.Caller, r *refusal) Loaded {
	if r == nil {
		g.watchOutput(caller, t.process)
		return Loaded{Nest: startedByLogin(t.process.program.Load().Program)}
	}
	line := g.note(r, t.process)
	if line != "" && !g.canShow(caller, line) {
		line = ""
	}
	return Loaded{Refused: true, Line: line}
}

// verify returns judged if that is what the kernel has loaded, and otherwise
// judges what it has. No other thread is left to change either.
func (g *Gate) verify(caller *resolve.Caller, p *process, judged *pendingExec, stack uint64) (*pendingExec, error) {
	loaded, err := caller.Peek("exe")
	if err != nil {
		return judged, err
	}
	var exec program.Exec
	v := newVectors(caller.TID)
	defer v.close()
	if err := v.loaded(&exec, stack); err != nil {
		return judged, err
	}
	if judged != nil && judged.loaded == loaded.ID && slices.Equal(judged.argv, exec.Argv) &&
		slices.Equal(judged.program.Env, exec.Env) && judged.program.Cwd == caller.Cwd() {
		return judged, nil
	}
	file, err := caller.Program()
	if err != nil {
		return judged, err
	}
	defer file.Close()
	exec.Called = file.Path
	return g.judgeExec(caller, p, &file, exec), nil
}

func (g *Gate) execRecord(p *process, e *pendingExec, syscall string) audit.Record {
	record := verdictRecord(audit.Exec, &e.verdict, p)
	record.Syscall, record.Target = syscall, e.interpreter
	record.Program = &audit.Program{
		ID: g.config.Log.NextProgram(), Parent: p.program.Load().id,
		Exe: e.program.Path, Argv: e.program.Argv, Cwd: e.program.Cwd,
	}
	if e.program.Command && g.tree.recognised.Load() {
		record.Program.Line = claude.Line(e.program.Argv)
		g.labelCommand(p.command.Load(), cmp.Or(record.Program.Line, e.program.OwnName()))
	}
	label := g.labelOf(p, "")
	if record.Tool, record.ToolCallID = label.tool, label.call; e.passes() && e.verdict.Decision == policy.Ask {
		approved(&record, e.grant)
	}
	return record
}

// commit records an allowed exec and makes it the process's program.
func (g *Gate) commit(p *process, e *pendingExec, unverified bool) *refusal {
	record := g.execRecord(p, e, "execve")
	record.Program.Unverified = unverified
	if !e.passes() {
		return &refusal{record: record, errno: unix.EACCES}
	}
	if err := g.config.Log.Append(&record, audit.Written); err != nil {
		return g.unlogged(record, err)
	}
	if e.known && !unverified && g.tree.recognised.CompareAndSwap(false, true) {
		g.tree.agent.Store(int64(p.pid))
		g.leave(p)
	}
	if command := p.command.Load(); command != nil {
		command.first.CompareAndSwap(nil, e.program)
	}
	p.program.Store(&image{Program: e.program, id: record.Program.ID, depth: p.program.Load().depth + 1, cover: e.cover})
	if !unverified && p.started.IsZero() {
		p.started = time.Now()
	}
	g.tally.ran(e.program)
	asker{g, p, p.program.Load()}.noteRemote()
	return nil
}
