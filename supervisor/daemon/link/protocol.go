// Package link is the client of guard's daemon, and the calls between the two.
// It may import audit, approval, config and rpc.
//
// Sessions outlive an upgrade of the daemon, so a call only ever gains fields.
// One whose meaning changes gets a new name.
package link

import (
	"time"

	"guard/audit"
	"guard/supervisor/approval"
	"guard/supervisor/rpc"
)

// Welcome is what the daemon makes of its caller.
type Welcome struct {
	User  string
	Admin bool
	// Full says why the daemon takes no more of the user's records, if so.
	Full string
}

// Batch describes the lines that are attached to it. With none, it asks how far
// the copy has got. A connection serves one log.
type Batch struct {
	Log   string // its Name
	First uint64 // the number of the first line
	// Final has the copy synced before the receipt, after which its sender owes nothing.
	Final bool `json:",omitempty"`
	// Written is how many records the session has, and Stoppable that it has a tree.
	Written   uint64 `json:",omitempty"`
	Stoppable bool   `json:",omitempty"`
	// During holds, by pid, the agent's commands that alerts name and the log does not.
	During    map[int]audit.Text `json:",omitempty"`
	Latencies []time.Duration    `json:",omitempty"`
}

// The limits of a call.
const (
	// BatchSize and BatchLines are the most that a batch of several lines holds.
	BatchSize  = 64 << 10
	BatchLines = 1024
	// MaxCall is ample for a request with its diff.
	MaxCall = 1 << 20
	// LongestLine is that of a batch of one.
	LongestLine = 16 << 20
)

// Receipt answers a Batch.
type Receipt struct {
	// Seq is how many records the copy has. If the user is over their rate, it has not moved.
	Seq  uint64
	Full string `json:",omitempty"` // as in Welcome
	// StopBy names who wants the session ended.
	StopBy string `json:",omitempty"`
}

// Scoped is an argument of a call on approvals. AsAdmin widens it from the caller's
// own to every user's, and is refused to all but admins.
type Scoped[T any] struct {
	AsAdmin bool
	Value   T
}

// Filed is the result of approval.Store.File.
type Filed struct {
	Request approval.Request
	Fresh   bool
}

// The calls.
var (
	HelloCall   = rpc.Method[rpc.None, Welcome]("hello")
	DeliverCall = rpc.Method[Batch, Receipt]("deliver")
	// StopCall takes a prefix of a session's id, and returns the id once it has ended.
	StopCall = rpc.Method[string, string]("stop")

	FileCall      = rpc.Method[approval.Request, Filed]("file")
	WithdrawCall  = rpc.Method[string, rpc.None]("withdraw")
	UseCall       = rpc.Method[string, bool]("use")
	RequestsCall  = rpc.Method[Scoped[rpc.None], []approval.Request]("requests")
	GrantsCall    = rpc.Method[Scoped[rpc.None], []approval.Grant]("grants")
	AnsweringCall = rpc.Method[approval.Request, []approval.Grant]("answering")
	DenyCall      = rpc.Method[Scoped[string], rpc.None]("deny")
	RevokeCall    = rpc.Method[Scoped[string], rpc.None]("revoke")
	AddCall       = rpc.Method[Scoped[approval.Grant], approval.Grant]("add")
	// VetCall fails as AddCall would, and adds nothing.
	VetCall = rpc.Method[Scoped[approval.Grant], approval.Grant]("vet")
)

// StopPatience is how long a session may take to end when it is told to.
const StopPatience = 15 * time.Second
