package gate

import (
	"fmt"
	"hash/maphash"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/approval"
	"guard/supervisor/resolve"
)

// The gate's own verdicts, which hold under every policy.
var (
	heldOpen    = policy.Verdict{Rule: "already-open"}
	ownTerminal = policy.Verdict{Rule: "own-terminal"}
	ownTree     = policy.Verdict{Rule: "own-tree"}
	jobControl  = policy.Verdict{Rule: "job-control"}
	stillClosed = policy.Verdict{Rule: "still-closed"}
	guardSelf   = denial(policy.SelfRule, "guard's own process is out of the tree's reach")
	unnamed     = denial("no-path", "no path leads to this file here, so no rule can judge it")
)

func denial(rule, reason string) policy.Verdict {
	return policy.Verdict{Decision: policy.Deny, Rule: rule, Reason: reason}
}

func quietly(v policy.Verdict) policy.Verdict {
	v.Quiet = true
	return v
}

// act is one thing that a call does, with the verdict on it.
type act struct {
	op           policy.Op
	path, target string
	host         string
	peer         netip.AddrPort
	// foldable: like a read, it is recorded once a second however often it repeats.
	foldable bool
	verdict  policy.Verdict
	// snapshot names the snapshot that can undo it.
	snapshot string
	// action is what the policy was asked. grant is the yes that made an ask an allow.
	action policy.Action
	grant  *approval.Grant
	// made is set for the removal of what the command has made.
	made mark
}

// decide puts an action on a file to the policy, and an ask to the grants.
func (c *call) decide(a policy.Action, f *resolve.File) act {
	judged := c.consult(a, f)
	c.asker().settle(&judged)
	return judged
}

// consult is the first half of decide, which uses no grant up.
func (c *call) consult(a policy.Action, f *resolve.File) act {
	judged := act{op: a.Op, path: f.Path}
	a.Program, a.Path = c.actor.Program, f.Path
	a.Directory = a.Directory || f.Is(unix.S_IFDIR)
	a.Assigned = a.Op == policy.Write && c.assigned.holds(a.Program, a.Path)
	switch {
	case f.Unnamed:
		judged.verdict = unnamed
		return judged
	case f.Process == 0:
	case c.caller.IsGuard(f.Process):
		judged.verdict = guardSelf
		return judged
	case c.caller.Owns(f.Process):
		a.Path = "/proc/self" + strings.TrimPrefix(f.Path, "/proc/"+strconv.Itoa(f.Process))
	}
	if c.labels.any.Load() {
		c.labelOf(c.thread.process, f.Path) // a tool call of the agent's own may begin here
	}
	judged.action = a // which outlives the descriptor
	a.FD = f.FD
	judged.verdict = c.policy.Load().Decide(a)
	return judged
}

// permit records acts if all are allowed. Otherwise it returns the refusal of
// the strictest, and none of them happens.
func (c *call) permit(acts ...act) error {
	if err := c.admit(acts...); err != nil {
		return err
	}
	return c.enter(acts...)
}

// admit is the first half of permit: it returns the refusal, if there is one.
func (c *call) admit(acts ...act) error {
	if !c.backend.Valid() {
		return unix.ESRCH
	}
	worst := &acts[0]
	for i := range acts {
		if c.asker().settle(&acts[i]); acts[i].verdict.Decision > worst.verdict.Decision {
			worst = &acts[i]
		}
	}
	if worst.verdict.Decision == policy.Allow {
		return nil
	}
	return c.asker().refusal(worst, acts, c.entry.name)
}

// refusal copies the acts, so that those of a call that is allowed stay on the stack.
func (w asker) refusal(worst *act, acts []act, syscall string) *refusal {
	if worst.verdict.Decision == policy.Ask && w.isReread(worst) {
		worst.verdict.Quiet = true
	}
	r := &refusal{record: w.record(worst, syscall), errno: unix.EACCES}
	if worst.verdict.Decision == policy.Ask && !worst.verdict.Quiet {
		r.question = w.ask(new(*worst), slices.Clone(acts))
	}
	return r
}

// enter is the second half: it records acts that have been admitted.
func (c *call) enter(acts ...act) error {
	for i := range acts {
		if a := &acts[i]; (a.op == policy.Read || a.foldable) && c.thread.reads.repeated(c.actor.id, a) {
			continue
		}
		record := c.record(&acts[i])
		if err := c.config.Log.Append(&record, audit.Batched); err != nil {
			c.thread.reads = reads{}
			return c.unlogged(record, err)
		}
	}
	return nil
}

func (c *call) record(a *act) audit.Record { return c.asker().record(a, c.entry.name) }

func (w asker) record(a *act, syscall string) audit.Record {
	record := verdictRecord(audit.Event(a.op.String()), &a.verdict, w.process)
	if a.grant != nil {
		approved(&record, a.grant)
	}
	label := w.labelOf(w.process, a.path)
	record.Tool, record.ToolCallID = label.tool, label.call
	record.Actor, record.Path, record.Target, record.Syscall = w.actor.id, a.path, a.target, syscall
	record.SnapshotID = a.snapshot
	if record.Host, record.Port = a.host, int(a.peer.Port()); a.peer.Addr().IsValid() {
		record.Address = a.peer.Addr().String()
	}
	return record
}

func verdictRecord(event audit.Event, v *policy.Verdict, p *process) audit.Record {
	record := VerdictRecord(event, v)
	record.PID, record.PPID = p.pid, p.ppid
	return record
}

// VerdictRecord returns the record of a verdict. That of an ask says refused.
func VerdictRecord(event audit.Event, v *policy.Verdict) audit.Record {
	record := audit.Record{
		Event: event, Decision: audit.Decision(v.Decision.String()),
		Rule: v.Rule, Tier: v.Tier, PolicyVersion: v.Version, PolicySHA256: v.SHA256,
	}
	if v.Decision != policy.Allow {
		record.Reason, record.Quiet = v.Reason, v.Quiet
		if v.Part != "" {
			record.Reason = strings.TrimSuffix("the line runs `"+audit.MaskLine(v.Part)+"`: "+v.Reason, ": ")
		}
	}
	if v.Decision == policy.Ask {
		record.Outcome = audit.Refused
	}
	return record
}

// unlogged refuses an allowed act because it could not be recorded.
func (g *Gate) unlogged(record audit.Record, err error) *refusal {
	record.Decision, record.Outcome, record.Rule = audit.Deny, "", "audit-log"
	record.Reason = fmt.Sprintf("nothing happens off the record, and the log cannot be written: %v", err)
	return &refusal{record: record, errno: unix.EACCES}
}

// trouble refuses a call that guard could not judge.
func (c *call) trouble(err error) *refusal {
	verdict := denial("guard-error", "guard cannot judge this: "+err.Error())
	record := c.record(&act{path: c.firstText, verdict: verdict})
	record.Event = audit.Syscall
	return &refusal{record: record, errno: unix.EACCES}
}

// foldWindow is how long repeats of a record stay folded into it.
const foldWindow = time.Second

// reads remembers a thread's latest reads, so that polling a file does not fill
// the disk.
type reads struct {
	since  time.Time
	hashes [8]uint64
}

var seed = maphash.MakeSeed()

func (r *reads) repeated(id audit.ProgramID, a *act) bool {
	hash := maphash.String(seed, a.path) ^ maphash.Comparable(seed, a.peer) ^ uint64(id)
	slot := &r.hashes[hash%uint64(len(r.hashes))]
	if *slot != hash {
		*slot = hash
		return false
	}
	if time.Since(r.since) < foldWindow {
		return true
	}
	*r = reads{since: time.Now()}
	*slot = hash
	return false
}
