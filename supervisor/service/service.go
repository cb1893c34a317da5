// Package service is what an agent can ask of guard: to check an action, to put
// a change order before a human, to run one, and to read or roll back its own
// session. Nothing here makes a grant.
//
// Inside a session the calls go over the tree's channel, and the session's guard
// answers them under its policy. The command line, the hook and the MCP server
// are all clients. The package may import the rest of supervisor but its root.
package service

import (
	"context"
	"io"
	"os"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/approval"
	"guard/supervisor/config"
	"guard/supervisor/gate"
	"guard/supervisor/logbook"
	"guard/supervisor/program"
	"guard/supervisor/rpc"
)

// The exit statuses that are guard's and not a program's.
const (
	ExitAborted = 3 // a snapshot failed, and nothing ran
	ExitFailed  = 125
	ExitRefused = 126
)

// Adviser answers the calls that change nothing, inside a session or outside.
type Adviser interface {
	Check(context.Context, policy.Query) (Explanation, error)
	Request(context.Context, Order) (Receipt, error)
}

// Caller is whoever asks.
type Caller interface {
	Policy() *policy.Policy
	Identifier() *program.Identifier
	Place() program.Place
	Memory() *approval.Memory
	// Describe adds the caller's command to a request, and Record logs an event of its.
	Describe(*approval.Request)
	Record(audit.Record) error
}

// Counter is the Adviser of one caller.
type Counter struct {
	Caller
	Desk *approval.Desk
	// Human says that the caller is the user, whose orders need not be complete.
	Human bool
}

// Local returns a Counter for this process, which is in no session. Without a
// desk it can only check, and knows of no grant.
func Local(c *config.Config, desk *approval.Desk, record func(audit.Record) error) *Counter {
	return &Counter{Caller: &local{c, program.NewIdentifier(), record}, Desk: desk}
}

// NewDesk returns the desk of a session, in the mode Deny. Without a log it can
// only look for grants.
func NewDesk(c *config.Config, log *logbook.Log) *approval.Desk {
	desk := &approval.Desk{Store: openStore(c.StateDir, &c.Settings), Mode: approval.Deny, User: c.User, Workspace: c.Workspace}
	if log != nil {
		desk.Log, desk.Session = log.Writer, log.Session.ID
	}
	return desk
}

type local struct {
	config     *config.Config
	identifier *program.Identifier
	record     func(audit.Record) error
}

func (l *local) Policy() *policy.Policy          { return l.config.Policy }
func (l *local) Identifier() *program.Identifier { return l.identifier }
func (l *local) Place() program.Place            { return program.Here() }
func (l *local) Memory() *approval.Memory        { return &approval.Memory{} }
func (l *local) Describe(*approval.Request)      {}

func (l *local) Record(record audit.Record) error {
	record.PID, record.PPID = os.Getpid(), os.Getppid()
	return l.record(record)
}

// Channel is a connection to the guard of this process's session.
type Channel struct{ client *rpc.Client }

// Dial opens a channel. What guard runs for it writes to stdout and stderr.
// Precondition: gate.InSession.
func Dial(stdout, stderr io.Writer) (*Channel, error) {
	conn, err := gate.Dial()
	if err != nil {
		return nil, err
	}
	client := rpc.NewClient(conn)
	client.Outputs = map[rpc.Stream]io.Writer{rpc.Stdout: stdout, rpc.Stderr: stderr}
	return &Channel{client}, nil
}

// Close ends the channel, and any call that waits on it.
func (c *Channel) Close() { _ = c.client.Close() }

// Check implements Adviser.
func (c *Channel) Check(_ context.Context, q policy.Query) (Explanation, error) {
	return checkCall.Call(c.client, q)
}

// Request implements Adviser. If ctx ends first, so does the channel.
func (c *Channel) Request(ctx context.Context, o Order) (Receipt, error) {
	defer context.AfterFunc(ctx, c.Close)()
	return requestCall.Call(c.client, o)
}

// Session says which session a channel leads to.
func (c *Channel) Session() (Session, error) { return sessionCall.Call(c.client, rpc.None{}) }

// Announce tells of a tool call that the agent is about to make.
func (c *Channel) Announce(call ToolCall) error {
	_, err := announceCall.Call(c.client, call)
	return err
}

// Refusal returns the line of the last refusal during an announced call, or "".
func (c *Channel) Refusal(id string) (string, error) { return refusalCall.Call(c.client, id) }

// Session describes a session to a program in it.
type Session struct {
	ID, Profile string
	Workspace   audit.Text
	// First says that the caller is the program that the session was started for.
	First bool
}

// ToolCall is the agent's own account of a tool call: its name and id, and the
// shell line that it runs or the absolute path that it opens.
type ToolCall struct {
	Tool, ID   string
	Line, Path audit.Text
}

var (
	sessionCall  = rpc.Method[rpc.None, Session]("session")
	checkCall    = rpc.Method[policy.Query, Explanation]("check")
	requestCall  = rpc.Method[Order, Receipt]("request")
	announceCall = rpc.Method[ToolCall, rpc.None]("announce")
	refusalCall  = rpc.Method[string, string]("refusal")
)
