package gate

import (
	"net/netip"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"guard/policy"
	"guard/policy/shell"
	"guard/supervisor/claude"
	"guard/supervisor/program"
	"guard/supervisor/resolve"
)

// Reception sets Claude Code up for the run. That happens at its exec stop, so it
// does not matter what starts it, and no other program pays for it. It is
// called on the tracer's thread.
type Reception interface {
	// Prepare may change the launch's Args and Env.
	Prepare(*claude.Launch)
	// MoveStack gives a stopped thread another stack pointer.
	MoveStack(tid int, stack uint64) error
}

// SetReception must come before the tree runs.
func (g *Gate) SetReception(r Reception) { g.labels.reception = r }

// Adopt makes a listening socket of guard's count as the tree's own, and reports
// whether prog may then connect to it unasked.
func (g *Gate) Adopt(inode uint64, at netip.AddrPort, prog *policy.Program) bool {
	g.sockets.add(inode)
	connect := policy.Action{Op: policy.Connect, Program: prog, Address: at.Addr(), Port: at.Port(), Own: true, Trial: true}
	return g.policy.Load().Decide(connect).Decision == policy.Allow
}

// clientLayer returns the layer of a program that is Claude Code, and not a script
// that only leads to it, or nil.
func clientLayer(e *pendingExec) *policy.Program {
	if e.interpreter != "" || shell.IsShell(path.Base(e.program.Path)) {
		return nil
	}
	for layer := e.program; layer != nil; layer = layer.Inner {
		if claude.Is(layer) {
			return layer
		}
	}
	return nil
}

// arrive notes what a loaded program is to the client, and takes from it what it
// must not have.
func (g *Gate) arrive(tid int, e *pendingExec, stack uint64) error {
	if layer := clientLayer(e); layer != nil {
		if e.program.Client = true; e.program.Agent {
			// A later agent of the session gets no more servers than the first had.
			g.labels.once.Do(func() { g.labels.servers = claude.NewServers(launchOf(e.program, layer)) })
			e.program.Servers = g.labels.servers
			e.program.KeyHelpers = launchOf(e.program, layer).KeyHelpers()
		}
	}
	return g.scrub(tid, e.program, stack)
}

func launchOf(prog, layer *policy.Program) *claude.Launch {
	return &claude.Launch{Program: prog, Args: slices.Clone(layer.Argv[1:]), Env: slices.Clone(prog.Env)}
}

// receive gives the agent, if it is Claude Code, the arguments and variables of
// this run. The log has those that it was started with.
func (g *Gate) receive(caller *resolve.Caller, e *pendingExec, stack uint64) {
	prog, reception := e.program, g.labels.reception
	if !prog.Client || !prog.Agent || reception == nil {
		return
	}
	launch := launchOf(prog, clientLayer(e))
	before := prog.Argv[:len(prog.Argv)-len(launch.Args)]
	launch.Private = g.policy.Load().AgentOnly(prog, program.RealPath)
	launch.Read = func(name string) ([]byte, error) { return g.readAs(caller, prog, name) }
	reception.Prepare(launch)

	v := newVectors(caller.TID)
	defer v.close()
	moved, err := v.replace(stack, &program.Exec{Argv: prog.Argv, Env: prog.Env}, &program.Exec{Argv: slices.Concat(before, launch.Args), Env: launch.Env})
	if err == nil {
		err = reception.MoveStack(caller.TID, moved)
	}
	if err != nil {
		g.Tell("Claude Code runs without guard's settings for the run, since they do not fit on its stack: " + err.Error())
	}
}

// readAs reads a file that prog could read unasked.
func (g *Gate) readAs(caller *resolve.Caller, prog *policy.Program, name string) ([]byte, error) {
	file, err := caller.Find(resolve.Path{Dir: unix.AT_FDCWD, Name: name}, true)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	read := policy.Action{Op: policy.Read, Program: prog, Path: file.Path, Trial: true}
	if file.Unnamed || file.Process != 0 || g.policy.Load().Decide(read).Decision != policy.Allow {
		return nil, unix.EACCES
	}
	return (&call{caller: *caller}).content(&file)
}
