package gate

import (
	"os"

	"golang.org/x/sys/unix"

	"guard/policy"
	"guard/supervisor/resolve"
)

const debugLimits = "debug-limits"

var (
	debugOutside = denial(debugLimits, "only processes of the tree can be debugged")
	debugAgent   = denial(debugLimits, "the agent cannot be debugged, since that would lend out its rights")
	debugPrivate = denial(debugLimits, "that process has asked not to be debugged")
	debugNested  = denial(debugLimits, "guard cannot tell which process a number means in a nested pid namespace")
	debugSwapped = denial(debugLimits, "another thread could swap the descriptor that names the process")
	debugSystem  = denial(debugLimits, "counters for a whole CPU or cgroup would watch processes outside the tree")
	noHandover   = denial(debugLimits, "on the ptrace backend a debugger would replace the gate; use --backend seccomp")
)

// decideDebug judges reaching into thread tid, which could rewrite a call of its
// even at the exec stop.
func (c *call) decideDebug(tid int) act {
	debug := act{op: policy.Debug, target: describe(tid)}
	if c.config.Resolver.IsGuard(tid) {
		debug.verdict = guardSelf
		return debug
	}
	var target *thread
	if c.tree.holds(tid) {
		target = c.tree.caller(tid)
	}
	switch {
	case target == nil:
		debug.verdict = debugOutside
	case c.tree.isAgent(target.process.pid), target.process.program.Load().Agent && !c.actor.Agent:
		debug.verdict = debugAgent // a fork of it has its rights, and after vfork its memory
	case target.process.private.Load():
		debug.verdict = debugPrivate
	default:
		debug.verdict = c.policy.Load().Decide(policy.Action{Op: policy.Debug, Program: c.actor.Program})
	}
	return debug
}

func (c *call) permitDebug(tid int, path string) error {
	if unix.Kill(tid, 0) == unix.ESRCH {
		return unix.ESRCH
	}
	debug := c.decideDebug(tid)
	debug.path = path
	return c.permit(debug)
}

func (c *call) denyDebug(tid int, verdict policy.Verdict) error {
	return c.permit(act{op: policy.Debug, target: describe(tid), verdict: verdict})
}

// reachInto takes the thread that the call reads or writes.
func reachInto(c *call) (reply, error) {
	tid := c.int(0)
	switch {
	case tid <= 0:
		return continued, nil
	case c.nested():
		status, _ := resolve.ReadStatus(c.thread.tid)
		if own := status.Numbers("NStgid", 10); len(own) > 0 && int(own[len(own)-1]) == tid {
			return continued, nil
		}
		return reply{}, c.denyDebug(c.caller.PID, debugNested)
	case c.caller.Owns(tid):
		return continued, nil
	}
	return continued, c.permitDebug(tid, "")
}

// perfEventOpen takes (thread, flags). A sample can hold the thread's stack.
func perfEventOpen(c *call) (reply, error) {
	if c.int(0) < 0 || c.args[1]&unix.PERF_FLAG_PID_CGROUP != 0 {
		return reply{}, c.denyDebug(c.caller.PID, debugSystem)
	}
	return reachInto(c)
}

// reachByPidfd takes the pidfd of the process that the call reaches into.
func reachByPidfd(c *call) (reply, error) {
	pid, err := c.pidfdTarget(c.int(0))
	if err == nil && !c.caller.Owns(pid) {
		err = c.permitDebug(pid, "")
	}
	if err == nil && !c.mayContinue() {
		err = c.denyDebug(pid, debugSwapped)
	}
	return continued, err
}

// permitHandover judges letting a debugger trace thread tid in guard's place.
func (c *call) permitHandover(tid int) error {
	debug := c.decideDebug(tid)
	if !c.config.Handover && debug.verdict.Decision != policy.Deny {
		debug.verdict = noHandover
	}
	return c.permit(debug)
}

// attach takes the thread that the caller is to trace.
func attach(c *call) (reply, error) {
	tid := c.int(0)
	switch {
	case c.nested():
		return reply{}, c.denyDebug(c.caller.PID, debugNested)
	case tid <= 0 || unix.Kill(tid, 0) == unix.ESRCH:
		return reply{}, unix.ESRCH
	case c.caller.Owns(tid):
		return reply{}, unix.EPERM
	}
	if err := c.permitHandover(tid); err != nil {
		return reply{}, err
	}
	return continued, c.release(tid)
}

// traceMe offers the caller to its parent.
func traceMe(c *call) (reply, error) {
	if stat, _ := readStat(c.caller.PID); stat.PPID == os.Getpid() && !c.tree.isAgent(c.caller.PID) {
		return reply{}, c.denyDebug(stat.PPID, guardSelf)
	}
	if err := c.permitHandover(c.thread.tid); err != nil || c.thread.untraced {
		return continued, err
	}
	return reply{kind: ended}, c.release(c.thread.tid)
}

// cloneUntraced starts a task that guard will not trace, as LeakSanitizer does
// to stop its own threads. It has the caller's memory.
func cloneUntraced(c *call) (reply, error) {
	err := c.permitHandover(c.thread.tid)
	if err == nil {
		c.thread.process.crowded.Store(true)
		c.tree.loosen(c.thread.process)
	}
	return continued, err
}

func (c *call) release(tid int) error {
	t := c.tree.find(tid)
	if t == nil {
		return nil
	}
	return c.backend.Release(tid, func() {
		c.tree.loosen(t.process)
		c.tree.remove(tid)
	})
}
