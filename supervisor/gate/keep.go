package gate

import (
	"sync"
	"sync/atomic"
	"time"

	"guard/audit"
	"guard/policy"
	"guard/policy/shell"
	"guard/supervisor/approval"
	"guard/supervisor/claude"
	"guard/supervisor/config"
	"guard/supervisor/resolve"
	"guard/supervisor/snapshot"
)

// keeper is the gate's side of the snapshots.
type keeper struct {
	once   sync.Once
	places *policy.Kept

	// Snapshots are closed off the tracer's thread, but before the next one begins,
	// which would otherwise have its changes taken for theirs.
	mu      sync.Mutex
	ending  []*snapshot.Snapshot
	closing sync.Mutex
}

// kept is one command's snapshot.
type kept struct {
	// beginning is held by the one worker that begins it.
	beginning sync.Mutex
	snapshot  atomic.Pointer[snapshot.Snapshot]
	sealed    atomic.Bool
	// unnamed: it began before the command's first exec, as with a shell's redirection.
	unnamed atomic.Bool
	// order: the command is a change order.
	order atomic.Bool
	// used is when the agent last changed something, in a spell of its own.
	used atomic.Int64
}

// adopt puts the command's changes into s, which is closed when the command ends.
func (c *command) adopt(s *snapshot.Snapshot) {
	c.kept.unnamed.Store(false)
	c.kept.order.Store(true)
	if earlier := c.kept.snapshot.Swap(s); earlier != nil && earlier != s {
		_ = earlier.Close() // if this fails, it is listed as interrupted
	}
}

func (g *Gate) places() *policy.Kept {
	g.keeper.once.Do(func() { g.keeper.places = g.policy.Load().Kept(config.NewFiles()) })
	return g.keeper.places
}

// keeps reports whether the asker's change to a path would be kept for rollback.
func (w asker) keeps(path string) bool {
	return w.config.Snapshots != nil && w.places().Holds(path, w.writer())
}

func (w asker) writer() policy.Writer {
	if command := w.process.command.Load(); command != nil && command.kept.order.Load() {
		return policy.ByOrder
	}
	if p := w.actor.Program; p != nil && (p.Agent || p.Command) && claude.Is(p) {
		return policy.ByAgent
	}
	return policy.ByCommand
}

// snapshotOf returns a command's snapshot, which its first change begins.
func (w asker) snapshotOf(command *command, cwd func() string) (*snapshot.Snapshot, error) {
	k := &command.kept
	own := w.process.command.Load() == nil
	if own {
		k.used.Store(time.Now().UnixNano())
	}
	if s := k.snapshot.Load(); s != nil {
		return s, nil
	}
	k.beginning.Lock()
	defer k.beginning.Unlock()
	if s := k.snapshot.Load(); s != nil {
		return s, nil
	}
	w.closeEnded()
	k.unnamed.Store(command.first.Load() == nil)
	meta := snapshot.Meta{
		Session: w.config.Session, Workspace: audit.Text(w.config.Workspace), Cwd: audit.Text(cwd()), Command: audit.Text(command.text()),
	}
	meta.Tool, meta.ToolCallID = command.toolCall()
	s, err := w.config.Snapshots.Begin(meta)
	if err != nil {
		return nil, err
	}
	p := w.process
	record := audit.Record{Event: audit.Snapshot, PID: p.pid, PPID: p.ppid, Actor: w.actor.id, SnapshotID: s.ID(), Subject: string(meta.Command)}
	_ = w.config.Log.Append(&record, audit.Batched) // if this fails, so does the record of the change
	if k.snapshot.Store(s); own {
		w.closeAtRest(command, s)
	}
	return s, nil
}

// noteRemote has the command's snapshot say that a program changes what no snapshot reaches. A
// shell may never come to that part of its line, and what the program starts is part of its work.
func (w asker) noteRemote() {
	rules := w.policy.Load()
	remote := func(p *policy.Program) bool {
		if rules.Local(p) {
			return false
		}
		_, isShell := shell.Line(p.Argv)
		return !isShell && !isOwnProgram(p)
	}
	p := w.actor.Program
	if w.config.Snapshots == nil || !remote(p) {
		return
	}
	for above := p.Parent; above != nil; above = above.Parent {
		if remote(above) {
			return
		}
	}
	if s, err := w.snapshotOf(w.commandOf(w.process), func() string { return p.Cwd }); err == nil {
		s.Stands(approval.Brief(audit.Quote(audit.Mask(p.Argv))))
	}
}

// closeAtRest closes the snapshot of the agent's own work once it pauses. The
// spell ends only with its next act, and the user may want to roll back before.
func (g *Gate) closeAtRest(c *command, s *snapshot.Snapshot) {
	time.AfterFunc(spellPause-time.Since(time.Unix(0, c.kept.used.Load())), func() {
		if time.Since(time.Unix(0, c.kept.used.Load())) < spellPause {
			g.closeAtRest(c, s)
		} else if c.kept.snapshot.CompareAndSwap(s, nil) {
			g.enqueue(s)
			g.closeEnded()
		}
	})
}

// saved is told of each rename. That is how Claude Code ends an edit, which so gets
// a snapshot of its own however soon the next one follows.
func (c *call) saved(f *resolve.File) {
	if c.thread.process.command.Load() != nil || !c.covers(f) || !claude.Is(c.actor.Program) {
		return
	}
	command := c.command()
	if s := command.kept.snapshot.Swap(nil); s != nil {
		if tool, _ := command.toolCall(); tool == "" {
			s.Name("edit " + audit.Printable(f.Path))
		}
		c.enqueue(s)
		c.closeEnded()
	}
}

// seal ends the snapshot of a command that is over.
func (g *Gate) seal(c *command) {
	c.kept.sealed.Store(true)
	if s := c.kept.snapshot.Swap(nil); s != nil {
		g.enqueue(s)
		if c.first.Load() != nil && c.kept.unnamed.Load() {
			s.Name(c.text())
		}
		g.background.Go(g.closeEnded)
	}
}

func (g *Gate) enqueue(s *snapshot.Snapshot) {
	g.keeper.mu.Lock()
	defer g.keeper.mu.Unlock()
	g.keeper.ending = append(g.keeper.ending, s)
}

func (g *Gate) closeEnded() {
	k := &g.keeper
	k.closing.Lock()
	defer k.closing.Unlock()
	k.mu.Lock()
	ending := k.ending
	k.ending = nil
	k.mu.Unlock()
	for _, s := range ending {
		if err := s.Close(); err != nil {
			g.Tell(err.Error() + "; it can still be rolled back")
		}
	}
}
