package daemon

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync/atomic"

	"go.uber.org/zap"

	"guard/supervisor/daemon/link"
	"guard/supervisor/rpc"
)

// caller is one connection.
type caller struct {
	*Daemon
	peer
	allowance *allowance
	server    *rpc.Server
	gone      chan struct{}

	// copy is that of the log which it delivers, from its first batch on.
	copy      atomic.Pointer[logCopy]
	written   atomic.Uint64
	stoppable atomic.Bool
	stopBy    atomic.Pointer[string]
}

func (d *Daemon) serve(ctx context.Context, conn *net.UnixConn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	c := &caller{Daemon: d, server: rpc.NewServer(conn), gone: make(chan struct{})}
	var err error
	if c.peer, err = d.identify(conn); err == nil {
		err = c.enter()
	}
	if err == nil {
		defer c.leave()
		err = d.prove(&c.peer, conn)
	}
	if err != nil {
		if !c.server.Refuse(err) {
			return // a process that has ended has no lock to show
		}
		d.metrics.refused.Add(1)
		d.log.Warn("refused a connection", zap.String("user", c.name), zap.Int32("pid", c.pid), zap.Error(err))
		return
	}
	c.server.MaxCall = link.MaxCall
	link.HelloCall.Handle(c.server, func(context.Context, rpc.None) (link.Welcome, error) {
		return link.Welcome{User: c.name, Admin: c.admin(), Full: c.full()}, nil
	})
	link.DeliverCall.Handle(c.server, c.deliver)
	link.StopCall.Handle(c.server, c.stop)
	c.handleApprovals()
	c.server.Serve()
}

func (c *caller) admin() bool { return c.isAdmin(c.setup.Load()) }

func (c *caller) enter() error {
	if c.named {
		c.allowance = c.allowanceOf(c.uid, c.name)
	} else {
		c.allowance = c.allowanceOf(unnamed, unnamedName)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if most := int(c.setup.Load().Daemon.Connections); c.allowance.connections >= most {
		return fmt.Errorf("guard's daemon has %d connections of %s's already; end some sessions, or have an admin raise daemon.connections", most, c.name)
	}
	c.allowance.connections++
	c.callers[c] = struct{}{}
	return nil
}

func (c *caller) leave() {
	if held := c.copy.Load(); held != nil {
		c.releaseCopy(held)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.allowance.connections--
	delete(c.callers, c)
	close(c.gone)
}

// stop has a session's guards end their trees, and waits for them. Another user's
// session is one that does not exist.
func (c *caller) stop(ctx context.Context, prefix string) (id string, err error) {
	ctx, cancel := context.WithTimeout(ctx, link.StopPatience)
	defer cancel()
	guards, err := c.guardsOf(prefix)
	if err != nil {
		return "", err
	}
	id = guards[0].copy.Load().id
	c.log.Info("stopping a session", zap.String("session", id), zap.String("user", guards[0].name), zap.String("by", c.name))
	for _, guard := range guards {
		guard.stopBy.Store(&c.name)
	}
	for _, guard := range guards {
		select {
		case <-guard.gone:
		case <-ctx.Done():
			return id, fmt.Errorf("session %s was told to stop and has not; its guard, pid %d, may be suspended: kill that, and the tree dies with it", id, guard.pid)
		}
	}
	return id, nil
}

func (c *caller) guardsOf(prefix string) (guards []*caller, err error) {
	admin := c.admin()
	c.mu.Lock()
	defer c.mu.Unlock()
	for other := range c.callers {
		held := other.copy.Load()
		if held == nil || !other.stoppable.Load() || other.uid != c.uid && !admin || prefix == "" || !strings.HasPrefix(held.id, prefix) {
			continue
		}
		if guards = append(guards, other); guards[0].copy.Load() != held {
			return nil, fmt.Errorf("several live sessions begin with %q; give more of the id", prefix)
		}
	}
	if guards == nil {
		return nil, fmt.Errorf("no live session %q that you may stop; list them with: guard sessions --live", prefix)
	}
	return guards, nil
}
