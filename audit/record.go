// Package audit writes a session's log and reads it back.
//
// Each session is JSON Lines, in one file or several. An exec record defines a program
// once and later records refer to it by number, which keeps the record of an
// open small; the reader joins them again. docs/log.md gives the format.
//
// It imports nothing else of guard, and does no work at start-up.
package audit

import (
	"cmp"
	"net"
	"strconv"
)

// Event says what a record is about.
type Event string

// The operations that a policy judges.
const (
	Exec    Event = "exec"
	Read    Event = "read"
	Write   Event = "write"
	Delete  Event = "delete"
	Connect Event = "connect"
	Listen  Event = "listen"
	Signal  Event = "signal"
	Debug   Event = "debug"
)

// The other events.
const (
	SessionStart Event = "session-start"
	SessionEnd   Event = "session-end"
	Syscall      Event = "syscall" // a closed door was tried
	Check        Event = "check"
	Request      Event = "request"
	Approve      Event = "approve"
	Refuse       Event = "refuse"
	Revoke       Event = "revoke"
	ExecAbort    Event = "exec-abort"
	Snapshot     Event = "snapshot"
	Rollback     Event = "rollback"
	Prune        Event = "prune"
	Policy       Event = "policy"
	Gap          Event = "gap"  // records were left out while the log could not be written
	Exit         Event = "exit" // on disk and in a Feed: other readers fold it into the exec

	leave Event = "leave" // on disk only: a process is done with a shared session
)

// Events lists the events that a reader can be shown.
func Events() []Event {
	return []Event{
		Exec, Read, Write, Delete, Connect, Listen, Signal, Debug, SessionStart, SessionEnd, Syscall,
		Check, Request, Approve, Refuse, Revoke, ExecAbort, Snapshot, Rollback, Prune, Policy, Gap,
	}
}

// Decision is what the policy said.
type Decision string

// The decisions.
const (
	Allow Decision = "allow"
	Ask   Decision = "ask"
	Deny  Decision = "deny"
)

// Decisions lists the decisions.
func Decisions() []Decision { return []Decision{Allow, Ask, Deny} }

// Outcome is how an Ask ended.
type Outcome string

// The outcomes.
const (
	Approved Outcome = "approved"
	Refused  Outcome = "refused"
	Expired  Outcome = "expired"
)

// Kind says what a session is. That of guard run is empty.
type Kind string

// The other kinds.
const (
	Order Kind = "exec"  // guard exec
	Shell Kind = "shell" // the lines of one agent through guard shell
	Hook  Kind = "hook"  // the tool calls of one agent through guard hook
	MCP   Kind = "mcp"
	// Desk holds a day of what the user did with guard itself: approve, rollback and the like.
	Desk Kind = "desk"
)

// Session describes one guard run.
type Session struct {
	Kind                                   Kind
	ID, User, Hostname, Workspace, Backend string
	Version                                string // guard's
	PolicyVersion, PolicySHA256            string
	Cwd                                    string
	Labels                                 map[string]string
	Argv                                   []string
	// Received is when a Mirror got its first record, by its keeper's clock.
	Received string
}

// Summary is the count of what a session did.
type Summary struct{ Commands, Programs, FilesChanged, Refusals int }

// ProgramID numbers a session's execs from 1; 0 is none.
type ProgramID uint64

// Program is what an exec starts, or would have started.
type Program struct {
	ID, Parent ProgramID
	Exe        string
	Argv       []string
	Line       string // the model's own line, where this is an agent's tool call
	Cwd        string
	Unverified bool // not checked at the exec stop: a debugger holds the process
	Outside    bool // guard ran it outside the tree, for sudo, and saw nothing of what it did
}

// Record is one operation and what was decided about it.
type Record struct {
	Event     Event
	PID, PPID int
	Actor     ProgramID // the program that acts; unset for an exec
	Program   *Program  // exec only, allowed or refused

	Path, Target, Syscall string
	// Where a connect or listen goes. A Unix socket is in Path.
	Host, Address string
	Port          int

	Decision           Decision
	Outcome            Outcome
	Rule, Reason, Tier string
	// The policy that decided. Left empty, it is the session's.
	PolicyVersion, PolicySHA256 string
	// Quiet marks a refusal that printed no line: a probe or housekeeping.
	Quiet bool

	// Subject says in words what a check, request, grant or snapshot is about.
	Subject                                  string
	RequestID, GrantID, Approver, SnapshotID string
	// The agent's own name and id for the tool call. They are labels, not proof.
	Tool, ToolCallID string

	// During is the agent's command, masked. It is for alerts, and is not written.
	During string
}

// Refused reports whether the operation was kept from happening.
func (r *Record) Refused() bool {
	return r.Decision == Deny || r.Decision == Ask && r.Outcome != Approved
}

// Endpoint names the peer as people write it: example.org:443, [::1]:80, or
// example.org for a look-up. It is empty where there is no host or address.
func (r *Record) Endpoint() string {
	host := cmp.Or(r.Host, r.Address)
	if host == "" || r.Port == 0 {
		return host
	}
	return net.JoinHostPort(host, strconv.Itoa(r.Port))
}
