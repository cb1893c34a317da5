package gate

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/approval"
	"guard/supervisor/program"
	"guard/supervisor/resolve"
	"guard/supervisor/snapshot"
)

// The tree reaches its guard by a prctl that no kernel has. It needs no path and
// no inherited descriptor, and the gate knows exactly who calls.
const (
	sessionOption = 0x67756172 // "guar"
	wantsChannel  = 1
	maxChannels   = 256
)

// InSession reports whether this process is itself under a gate.
func InSession() bool { return unix.Prctl(sessionOption, 0, 0, 0, 0) == nil }

// Dial returns a channel to the guard of this process's session.
func Dial() (*os.File, error) {
	fd, err := unix.PrctlRetInt(sessionOption, wantsChannel, 0, 0, 0)
	if err != nil {
		return nil, fmt.Errorf("reach this session's guard: %w", err)
	}
	return os.NewFile(uintptr(fd), "the session's channel"), nil
}

var otherRights = denial("own-tree", "guard would act for this process with more rights than it has")

// openChannel takes (option, what).
func openChannel(c *call) (reply, error) {
	switch {
	case c.args[1] != wantsChannel:
		return reply{}, nil
	case c.caller.Credentials != nil || c.caller.Rooted:
		return shut(otherRights, unix.EACCES)(c)
	case c.channels.Load() >= maxChannels:
		return reply{}, unix.EAGAIN
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return reply{}, err
	}
	_ = unix.SetNonblock(ends[0], true)
	client, own := &Client{asker: c.asker()}, os.NewFile(uintptr(ends[0]), "a channel")
	c.channels.Add(1)
	go func() {
		defer c.channels.Add(-1)
		defer own.Close()
		defer client.End("")
		c.config.Serve(client, own)
	}()
	return reply{kind: descriptor, value: int64(ends[1]), gift: Gift{CloseOnExec: true}}, nil
}

// Client is a program of the tree that has opened a channel. Its methods are for
// one goroutine.
type Client struct {
	asker
	// former is its command while it runs an order.
	former   *command
	ordering bool
	relay    *relay
}

// Policy returns the policy in force.
func (g *Gate) Policy() *policy.Policy { return g.policy.Load() }

// Identifier returns what identifies the tree's programs.
func (g *Gate) Identifier() *program.Identifier { return g.identifier }

// Place returns where the client is, and who.
func (c *Client) Place() program.Place {
	caller := resolve.Caller{Resolver: c.config.Resolver, TID: c.process.pid}
	return program.Place{Cwd: caller.Cwd(), Env: c.actor.Env, By: c.actor.Program}
}

// First reports whether the client is the program that guard was told to run.
func (c *Client) First() bool { return c.process.pid == c.tree.first && c.actor.depth == 1 }

// Memory returns what the client's command has been told.
func (c *Client) Memory() *approval.Memory { return &c.commandOf(c.process).memory }

// Describe adds the client's command to a request.
func (c *Client) Describe(r *approval.Request) { c.question(r, c.commandOf(c.process), "") }

// Record logs something that the client has asked for. A refusal counts as one.
func (c *Client) Record(record audit.Record) error {
	record.PID, record.PPID, record.Actor = c.process.pid, c.process.ppid, c.actor.id
	label := c.labelOf(c.process, "")
	record.Tool, record.ToolCallID = label.tool, label.call
	if p := record.Program; p != nil {
		if record.Actor, p.Parent = 0, c.actor.id; p.ID == 0 {
			p.ID = c.config.Log.NextProgram()
		}
	}
	urgency := audit.Written
	if record.Refused() && record.Event != audit.Check {
		c.tally.refused()
		urgency = audit.Synced
	}
	return c.config.Log.Append(&record, urgency)
}

// Begin makes the client, and what it starts until End, a command of its own.
func (c *Client) Begin() error {
	if c.ordering || c.tree.find(c.process.pid) == nil {
		return errors.New("one order at a time, by the process that opened the channel")
	}
	c.commands.mu.Lock()
	order := c.commands.begin(c.actor.Program)
	c.commands.mu.Unlock()
	order.processes.Add(1)
	if c.former, c.ordering = c.process.command.Swap(order), true; c.former != nil {
		order.label.Store(c.former.label.Load())
		order.memory.Heed(&c.former.memory)
	}
	return nil
}

// Adopt has that command's changes kept in s, which is closed when it ends.
func (c *Client) Adopt(s *snapshot.Snapshot) { c.commandOf(c.process).adopt(s) }

// ToolCall returns the agent's name and id for the client's command, if it has told them.
func (c *Client) ToolCall() (tool, id string) { return c.commandOf(c.process).toolCall() }

// Permit judges and logs an action on a path that guard takes for the client. It
// may ask. how stands for the system call.
func (c *Client) Permit(ctx context.Context, a policy.Action, how string) error {
	a.Program = c.actor.Program
	refused := c.permit(how, func() act {
		judged := act{op: a.Op, path: a.Path, action: a, verdict: c.Policy().Decide(a)}
		if policy.Within(a.Path, "/proc") { // where self would be guard
			judged.verdict = guardSelf
		}
		c.settle(&judged)
		return judged
	}, func(r *refusal) bool { return r.put(ctx) })
	if refused == nil {
		return nil
	}
	c.note(refused, c.process)
	return refused
}

// Relay says that the client passes on the output of the next program that it
// starts, and will give its hash to End.
func (c *Client) Relay() {
	if c.relay == nil && isOwnProgram(c.actor.Program) && len(c.Policy().Tampered(c.actor.Program)) == 0 {
		c.relay = &relay{done: make(chan struct{})}
		c.process.relay.Store(c.relay)
	}
}

// End undoes Begin and Relay.
func (c *Client) End(hash string) {
	if c.relay != nil {
		c.process.relay.Store(nil)
		c.relay.hash = hash
		close(c.relay.done)
		c.relay = nil
	}
	if c.ordering {
		if order := c.process.command.Load(); order != nil && c.former != nil {
			c.former.memory.Heed(&order.memory)
		}
		c.ordering = false
		c.rejoin(c.process, c.former)
	}
}

// Settle closes the snapshots of all commands that a program of the tree could
// know to have ended.
func (g *Gate) Settle() {
	g.config.Tracer.CatchUp()
	g.config.Tracer.Outlast(WritableCopies)
	g.closeEnded()
}

// Tracer is what the gate can ask of the tracer, from any thread but its own.
type Tracer interface {
	// Pause stops a thread until resume is called.
	Pause(tid int) (resume func())
	// CatchUp returns once the gate has been told of each event that has taken effect.
	CatchUp()
	// Outlast is as for a Backend.
	Outlast(Copies)
}

// Exclusively runs change while no call of the tree can change a name.
func (g *Gate) Exclusively(change func()) {
	defer g.names.own(0o022)()
	change()
}
