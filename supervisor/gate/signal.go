package gate

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"guard/policy"
	"guard/supervisor/raw"
	"guard/supervisor/resolve"
)

// signalTo takes (target, signal). The target is in a register, so the verdict
// holds when the call goes on.
func signalTo(c *call) (reply, error) {
	if c.int(1) == 0 || c.int(0) <= 0 || c.nested() {
		return continued, nil
	}
	return continued, c.permitSignal(c.int(0))
}

// nested reports whether the caller is in a pid namespace of the tree's, where
// every process that it can name is in the tree.
func (c *call) nested() bool {
	if !c.tree.nestedPIDs.Load() && !c.thread.untraced {
		return false
	}
	theirs, _ := resolve.ReadStatus(c.thread.tid)
	return len(theirs.Numbers("NSpid", 10)) > 1
}

// permitSignal judges reaching thread tid.
func (c *call) permitSignal(tid int) error {
	if c.signalsFreely(tid) {
		return nil
	}
	if unix.Kill(tid, 0) == unix.ESRCH {
		return unix.ESRCH
	}
	return c.permit(c.decideSignal(tid))
}

// signalsFreely reports whether thread tid is one that the caller needs no verdict to reach.
func (c *call) signalsFreely(tid int) bool { return c.tree.holds(tid) && !c.reachesAgent(tid) }

// reachesAgent reports whether the caller is a command, and thread tid is of the agent
// or of a program that launched it. A fork of the agent is still the agent.
func (c *call) reachesAgent(tid int) bool {
	target, above := c.tree.find(tid), c.tree.find(int(c.tree.agent.Load()))
	if target == nil || above == nil || target.process == c.thread.process || c.actor == above.process.program.Load() {
		return false
	}
	// A launcher may end what it has started.
	reached := false
	for n := 0; above != nil && n < maxAncestors; n++ {
		if above.process == c.thread.process {
			return false
		}
		reached = reached || above.process == target.process
		above = c.tree.find(above.process.ppid)
	}
	return reached
}

func (c *call) decideSignal(tid int) act {
	signal := act{op: policy.Signal, target: describe(tid), verdict: guardSelf}
	if !c.config.Resolver.IsGuard(tid) && !slices.Contains(between.helpers, tid) {
		signal.verdict = c.policy.Load().Decide(policy.Action{Op: policy.Signal, Program: c.actor.Program})
	}
	// Under a rule of its own, no yes to signalling other processes covers it.
	if v := &signal.verdict; v.Decision == policy.Ask && c.reachesAgent(tid) {
		v.Rule, v.Reason, v.Covered = "signal-agent", "the process is the agent itself, or what launched it", false
	}
	return signal
}

func describe(tid int) string {
	stat, _ := readStat(tid)
	return fmt.Sprintf("process %d [%s]", tid, stat.Comm)
}

// kill takes (target, signal), where the target may be a group or everyone.
func kill(c *call) (reply, error) {
	target, sig := c.int(0), unix.Signal(c.int(1))
	if target > 0 || sig == 0 || target < 0 && c.nested() {
		return signalTo(c)
	}
	group, member := -target, -target
	if target == 0 {
		group, _ = unix.Getpgid(c.caller.PID)
		member = c.caller.PID
	}
	if target != -1 && !slices.Contains(between.helpers, group) && c.inOwnSession(member) && !c.groupHoldsAgent(group) {
		return continued, nil
	}
	// Suspending itself, a full-screen agent stops its whole job, as Ctrl-Z would.
	suspend := target == 0 && c.tree.isAgent(c.caller.PID) && (sig == unix.SIGTSTP || sig == unix.SIGSTOP)
	return c.killEach(c.members(group), sig, suspend)
}

// inOwnSession reports whether pid is in a session that the tree started. No
// outsider can join one.
func (c *call) inOwnSession(pid int) bool {
	theirs, err := unix.Getsid(pid)
	own, _ := unix.Getsid(0)
	return err == nil && theirs != own && c.tree.find(pid) != nil
}

func (c *call) groupHoldsAgent(group int) bool {
	return slices.ContainsFunc([]int{int(c.tree.agent.Load()), c.tree.first}, func(pid int) bool {
		id, _ := unix.Getpgid(pid)
		return id == group && c.reachesAgent(pid)
	})
}

// everyone is the group that kill(-1) names.
const everyone = 1

func (c *call) members(group int) (pids []int) {
	all, _ := procfs.AllProcs()
	for _, p := range all {
		if id, _ := unix.Getpgid(p.PID); group != everyone && id == group || group == everyone && p.PID != 1 && p.PID != c.caller.PID {
			pids = append(pids, p.PID)
		}
	}
	return pids
}

// killEach signals a group that may hold outsiders or the agent. The other members get the
// signal in any case, and guard never does.
func (c *call) killEach(members []int, sig unix.Signal, suspend bool) (reply, error) {
	var refused error
	result := error(unix.ESRCH)
	for _, pid := range members {
		if pid == os.Getpid() || slices.Contains(between.helpers, pid) && len(members) > 1 {
			continue
		}
		if !c.signalsFreely(pid) {
			if _, err := c.caller.Do(raw.New(unix.SYS_KILL, raw.Int(pid), raw.Int(0))); err != nil || refused != nil {
				continue
			}
			signal := c.decideSignal(pid)
			if suspend {
				signal.verdict = jobControl
			}
			if refused = c.permit(signal); refused != nil {
				continue
			}
		}
		defer func() { // once all are judged, since the caller may be among them
			_, _ = c.caller.Do(raw.New(unix.SYS_KILL, raw.Int(pid), raw.Int(sig)))
		}()
		result = nil
	}
	var r *refusal
	switch {
	case sig < 0 || sig > 64:
		return reply{}, unix.EINVAL
	case errors.As(refused, &r) && result == nil:
		r.errno = 0 // as when only some of a group may be signalled
		return reply{}, r
	case refused != nil:
		return reply{}, refused
	}
	return reply{effect: true}, result
}

// pidfdTarget returns the process that a descriptor of the caller's stands for.
func (c *call) pidfdTarget(fd int) (int, error) {
	const selfThread, selfProcess = -10000, -10001
	if fd == selfThread || fd == selfProcess {
		return c.caller.PID, nil
	}
	file, err := c.openDescriptor(fd)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	if file.Process != 0 && file.Is(unix.S_IFDIR) {
		return file.Process, nil
	}
	info, err := file.Link.Info()
	switch pids := info.Numbers("Pid", 10); {
	case err != nil || len(pids) == 0:
		return 0, unix.EBADF
	case pids[0] == 0: // -1: it has been reaped
		return 0, unix.ESRCH
	default:
		return int(pids[0]), nil
	}
}

// pidfdSendSignal takes (pidfd, signal, info, flags).
func pidfdSendSignal(c *call) (reply, error) {
	const toGroup = 4
	if c.int(1) == 0 {
		return continued, nil
	}
	pid, err := c.pidfdTarget(c.int(0))
	if err != nil {
		return reply{}, err
	}
	if c.int(3)&toGroup != 0 {
		return c.killEach(c.members(pid), unix.Signal(c.int(1)), false)
	}
	if err := c.permitSignal(pid); err != nil || c.mayContinue() {
		return continued, err
	}
	// Another thread could put a different process under the number.
	return performed(c.caller.Do(raw.New(unix.SYS_KILL, raw.Int(pid), raw.Int(c.int(1)))))
}
