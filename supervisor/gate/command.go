package gate

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/claude"
)

// command is one child of the agent with everything beneath it, or one spell of
// the agent's own work. Snapshots and answers belong to it.
type command struct {
	// first is its first program, or nil while it is only a fork of the agent.
	first atomic.Pointer[policy.Program]
	// agent is the agent's program when it began.
	agent     *policy.Program
	processes atomic.Int32
	kept      kept
}

// text returns the command as the model wrote it, masked.
func (c *command) text() string {
	p := cmp.Or(c.first.Load(), c.agent, &policy.Program{})
	return cmp.Or(audit.MaskLine(claude.Line(p.Argv)), audit.Quote(audit.Mask(p.Argv)))
}

// spellPause is how long the agent must rest for its next act to begin a new spell.
const spellPause = time.Second

// commands holds those that have not ended.
type commands struct {
	mu      sync.Mutex
	live    map[*command]struct{}
	spell   *command
	touched time.Time
}

// begin needs mu held.
func (cs *commands) begin(agent *policy.Program) *command {
	if cs.live == nil {
		cs.live = map[*command]struct{}{}
	}
	c := &command{agent: agent}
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
	cs := &g.commands
	cs.mu.Lock()
	var over *command
	if cs.spell == nil || time.Since(cs.touched) > spellPause {
		over, cs.spell = cs.spell, cs.begin(p.program.Load().Program)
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
	if c == nil {
		cs := &g.commands
		cs.mu.Lock()
		over := cs.spell
		cs.spell, c = nil, cs.begin(parent.program.Load().Program)
		cs.mu.Unlock()
		g.end(over)
	}
	c.processes.Add(1)
	child.command.Store(c)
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
