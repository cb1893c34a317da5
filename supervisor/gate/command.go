package gate

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/approval"
	"guard/supervisor/claude"
)

// command is one child of the agent with everything beneath it, or one spell of
// the agent's own work. Snapshots and answers belong to it.
type command struct {
	// number tells it from all others of the session.
	number int
	// first is its first program, or nil while it is only a fork of the agent.
	first atomic.Pointer[policy.Program]
	// agent is the agent's program when it began.
	agent     *policy.Program
	processes atomic.Int32
	label     atomic.Pointer[label]
	memory    approval.Memory
	kept      kept
}

// toolCall returns the agent's name and id for the tool call, if it has told them.
func (c *command) toolCall() (tool, id string) {
	if l := c.label.Load(); l != nil {
		return l.tool, l.call
	}
	return "", ""
}

func (c *command) isCall(id string) bool {
	_, own := c.toolCall()
	return own == id
}

// text names the command in records. For the agent's own work that takes its word.
func (c *command) text() string {
	if l := c.label.Load(); l != nil && l.path != "" && l.line == "" {
		return l.tool + " " + audit.Printable(l.path)
	}
	return c.line()
}

// line returns the command as guard saw it start, masked.
func (c *command) line() string {
	p := cmp.Or(c.first.Load(), c.agent, &policy.Program{})
	return cmp.Or(audit.MaskLine(claude.Line(p.Argv)), audit.Quote(audit.Mask(p.Argv)))
}

// spellPause is how long the agent must rest for its next act to begin a new spell.
const spellPause = time.Second

// commands holds those that have not ended.
type commands struct {
	mu      sync.Mutex
	live    map[*command]struct{}
	begun   int
	spell   *command
	touched time.Time
}

// begin needs mu held.
func (cs *commands) begin(agent *policy.Program) *command {
	if cs.live == nil {
		cs.live = map[*command]struct{}{}
	}
	cs.begun++
	c := &command{number: cs.begun, agent: agent}
	cs.live[c] = struct{}{}
	return c
}

func (g *Gate) end(c *command) {
	g.commands.mu.Lock()
	_, live := g.commands.live[c]
	delete(g.commands.live, c)
	g.commands.mu.Unlock()
	if live {
		g.seal(c)
	}
}

// commandOf returns the command to which an act of p belongs.
func (g *Gate) commandOf(p *process) *command {
	if c := p.command.Load(); c != nil {
		return c
	}
	return g.spellOf(p, nil)
}

// spellOf returns the agent's present spell. A new tool call begins a new one.
func (g *Gate) spellOf(p *process, l *label) *command {
	cs := &g.commands
	cs.mu.Lock()
	var over *command
	if cs.spell == nil || !cs.spell.memory.Busy() && (time.Since(cs.touched) > spellPause || l != nil && !cs.spell.isCall(l.call)) {
		over, cs.spell = cs.spell, cs.begin(p.program.Load().Program)
		cs.spell.label.Store(l)
	}
	spell := cs.spell
	cs.touched = time.Now()
	cs.mu.Unlock()
	g.end(over)
	return spell
}

// command returns the caller's command.
func (c *call) command() *command { return c.commandOf(c.thread.process) }

// enrol puts a new process in its parent's command, or in one of its own.
func (g *Gate) enrol(child, parent *process) {
	c := parent.command.Load()
	if c == nil || servesTools(parent.program.Load().Program) {
		cs := &g.commands
		cs.mu.Lock()
		var over *command
		if c = cs.begin(parent.program.Load().Program); cs.spell != nil && !cs.spell.memory.Busy() {
			over, cs.spell = cs.spell, nil
		}
		cs.mu.Unlock()
		g.end(over)
	}
	c.processes.Add(1)
	child.command.Store(c)
}

// servesTools reports whether a program is guard's MCP server, each of whose
// children is a tool call of its own.
func servesTools(p *policy.Program) bool {
	return p != nil && len(p.Argv) > 1 && p.Argv[1] == "mcp" && isOwnProgram(p)
}

func isOwnProgram(p *policy.Program) bool {
	self, err := os.Executable()
	return err == nil && p.Path == self
}

// leave takes a process out of its command, which ends with its last one.
func (g *Gate) leave(p *process) {
	if c := p.command.Swap(nil); c != nil && c.processes.Add(-1) == 0 {
		g.end(c)
	}
}

func (g *Gate) endCommands() {
	g.commands.mu.Lock()
	live := slices.Collect(maps.Keys(g.commands.live))
	g.commands.mu.Unlock()
	for _, c := range live {
		g.end(c)
	}
}

// rejoin moves a process back to a command that it never left, as far as that
// one's count goes.
func (g *Gate) rejoin(p *process, former *command) {
	g.leave(p)
	if p.command.Store(former); g.tree.find(p.pid) == nil {
		g.leave(p) // it has exited meanwhile
	}
}
