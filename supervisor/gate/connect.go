package gate

import (
	"net/netip"

	"golang.org/x/sys/unix"

	"guard/policy"
	"guard/supervisor/raw"
)

// connect takes (socket, address, length).
func connect(c *call) (reply, error) {
	s, err := c.socket(c.int(0))
	if err != nil {
		return reply{}, err
	}
	to, err := c.address(c.args[1], c.int(2))
	if err == nil && to.family() != unix.AF_UNSPEC { // that only disconnects
		to, err = c.route(s, to)
	}
	if err != nil {
		return reply{}, err
	}
	dial := to.call(unix.SYS_CONNECT, s.fd)
	if s.kind == unix.SOCK_DGRAM || !s.blocks(0) {
		return performed(c.caller.Do(dial))
	}
	// A local connection is made at once, and is not worth a thread to wait in.
	if err = c.withoutBlocking(s, dial); err != unix.EINPROGRESS && err != unix.EALREADY && err != unix.EAGAIN {
		return performed(0, err)
	}
	return reply{wait: func() reply {
		_, again := c.caller.Do(dial)
		if again == unix.EALREADY { // SO_SNDTIMEO has passed
			again = err
		}
		return c.outcome(performed(0, again))
	}}, nil
}

func (c *call) withoutBlocking(s socket, dial raw.Call) error {
	if err := unix.SetNonblock(s.fd, true); err != nil {
		return err
	}
	defer func() { _ = unix.SetNonblock(s.fd, false) }()
	_, err := c.caller.Do(dial)
	if err == unix.EINPROGRESS {
		if _, again := c.caller.Do(dial); again != unix.EALREADY {
			return again
		}
	}
	return err
}

// listen takes (socket, backlog).
func listen(c *call) (reply, error) {
	s, err := c.socket(c.int(0))
	if err == nil && s.internet() && s.kind == unix.SOCK_STREAM {
		err = c.permitListen(s, s.local())
	}
	if err != nil {
		return reply{}, err
	}
	if c.sockets.add(s.inode()); c.mayContinue() {
		return continued, nil // so that clients see the server's own pid
	}
	return performed(c.caller.Do(raw.New(unix.SYS_LISTEN, raw.Int(s.fd), raw.Int(c.int(1)))))
}

// permitListen judges taking in what comes from beyond this machine.
func (c *call) permitListen(s socket, at netip.AddrPort) error {
	if at.Addr().IsLoopback() || s.secluded() {
		return nil
	}
	a := policy.Action{Op: policy.Listen, Program: c.actor.Program, Address: at.Addr(), Port: at.Port()}
	return c.permit(networkAct(&a, c.policy.Load().Decide(a)))
}
