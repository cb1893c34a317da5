package gate

import (
	"cmp"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"guard/policy"
	"guard/supervisor/network"
	"guard/supervisor/resolve"
)

// client is a program of the tree as guard's name server and proxy see it. Its
// requests come over a socket, so no call is held while they are judged.
type client struct {
	asker
	thread *thread
}

func (c *client) Program() uint64 { return uint64(c.actor.id) }

func (c *client) decide(r network.Request, trial bool) act {
	a := policy.Action{Op: policy.Connect, Program: c.actor.Program, Host: r.Host, Address: r.Address, Port: r.Port, Lookup: r.Lookup, Trial: trial}
	judged := networkAct(&a, c.policy.Load().Decide(a))
	c.settle(&judged)
	return judged
}

func (c *client) Allows(r network.Request) bool {
	return c.decide(r, true).verdict.Decision == policy.Allow
}

func (c *client) Permit(r network.Request, quiet bool) error {
	how := "proxy"
	if r.Lookup {
		how = "look-up"
	}
	refused := c.permit(how, func() act {
		judged := c.decide(r, false)
		if quiet && judged.verdict.Decision != policy.Allow {
			judged.verdict.Decision, judged.verdict.Quiet = policy.Deny, true
		}
		return judged
	}, func(refused *refusal) bool { return c.put(refused, r.Lookup) })
	if refused == nil {
		return nil
	}
	// A repeat that is folded must not let the program exit before the line is out.
	c.process.telling.Lock()
	defer c.process.telling.Unlock()
	if line := c.note(refused, c.process); line != "" {
		c.show(line)
	}
	return errors.New("guard: " + refused.Error())
}

// put asks.
func (c *client) put(r *refusal, lookup bool) bool {
	ctx, cancel := untilSignalled(cmp.Or(c.tree.find(c.process.pid), c.thread))
	defer cancel()
	if lookup && r.question.holds() && c.process.paused.CompareAndSwap(false, true) {
		go c.stall(ctx.Done())
	}
	return r.put(ctx)
}

// stall stops a resolver's thread until a question is over, since it would give
// up within seconds. It must be waiting by then, and later find the reply there.
func (c *client) stall(over <-chan struct{}) {
	const settling, upstream = 100 * time.Millisecond, 300 * time.Millisecond
	defer c.process.paused.Store(false)
	select {
	case <-over:
	case <-time.After(settling):
		defer c.config.Tracer.Pause(c.thread.tid)()
		<-over
		time.Sleep(upstream)
	}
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
