package gate

import (
	"errors"

	"golang.org/x/sys/unix"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/network"
	"guard/supervisor/resolve"
)

// client is a program of the tree as guard's name server and proxy see it. Its
// requests come over a socket, so no call is held while they are judged.
type client struct {
	*Gate
	process *process
	actor   *image
}

func (c *client) Program() uint64 { return uint64(c.actor.id) }

func (c *client) decide(r network.Request, trial bool) act {
	a := policy.Action{Op: policy.Connect, Program: c.actor.Program, Host: r.Host, Address: r.Address, Port: r.Port, Lookup: r.Lookup, Trial: trial}
	return networkAct(&a, c.policy.Load().Decide(a))
}

func (c *client) Allows(r network.Request) bool {
	return c.decide(r, true).verdict.Decision == policy.Allow
}

func (c *client) Permit(r network.Request, quiet bool) error {
	judged := c.decide(r, false)
	if quiet && judged.verdict.Decision != policy.Allow {
		judged.verdict.Decision, judged.verdict.Quiet = policy.Deny, true
	}
	how := "proxy"
	if r.Lookup {
		how = "look-up"
	}
	refused := &refusal{record: judged.record(c.process, c.actor, how)}
	if judged.verdict.Decision == policy.Allow {
		err := c.config.Log.Append(&refused.record, audit.Batched)
		if err == nil {
			return nil
		}
		refused = c.unlogged(refused.record, err)
	}
	// A repeat that is folded must not let the program exit before the line is out.
	c.process.telling.Lock()
	defer c.process.telling.Unlock()
	if line := c.note(refused, c.process); line != "" {
		c.show(line)
	}
	return errors.New("guard: " + refused.Error())
}

func (c *client) show(line string) {
	caller := resolve.Caller{Resolver: c.config.Resolver, TID: c.process.pid, PID: c.process.pid}
	if c.tree.find(caller.PID) == nil || !c.canShow(&caller, line) {
		return
	}
	stderr, err := copyDescriptor(&caller, unix.Stderr)
	if err != nil { // reopening loses a file's offset and fails for a socket, so it comes second
		var file resolve.File
		if file, err = caller.Descriptor(unix.Stderr); err != nil {
			return
		}
		defer file.Close()
		if flags, held := file.FlagsAt(file.Link); !held || flags&unix.O_ACCMODE == unix.O_RDONLY {
			return
		}
		if stderr, err = caller.Reopen(&file, unix.O_WRONLY|unix.O_APPEND|unix.O_NONBLOCK, 0); err != nil {
			return
		}
	}
	defer unix.Close(stderr)
	_, _ = unix.Write(stderr, []byte(line))
}
