package gate

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"

	"guard/policy"
	"guard/supervisor/resolve"
)

// bind takes (socket, address, length). Binding to a path makes a file. Guard
// binds every socket, since another thread could turn any address into a path.
func bind(c *call) (reply, error) {
	s, err := c.socket(c.int(0))
	if err != nil {
		return reply{}, err
	}
	at, err := c.address(c.args[1], c.int(2))
	if err != nil {
		return reply{}, err
	}
	if !c.backend.Valid() {
		return reply{}, unix.ESRCH
	}
	if name, abstract := at.unixName(); s.domain == unix.AF_UNIX && name != "" && !abstract {
		return c.bindPath(s.fd, name)
	}
	if s.domain == unix.AF_NETLINK && c.bindAsCaller(s.fd, at) {
		return reply{effect: true}, nil
	}
	if local, err := at.internet(); s.internet() && err == nil {
		if err := c.permitBind(s, local); err != nil {
			return reply{}, err
		}
	}
	if s.kind == unix.SOCK_DGRAM {
		c.sockets.add(s.inode())
	}
	return performed(c.caller.Do(at.call(unix.SYS_BIND, s.fd)))
}

var nameServer = denial("name-server", "a server there could answer guard's own look-ups, and so forge host names")

func (c *call) permitBind(s socket, at netip.AddrPort) error {
	const dns = 53
	if at.Port() == dns && !s.secluded() && (at.Addr().IsUnspecified() || c.config.Network.Intercepts(s.transport(), at)) {
		return c.permit(act{op: policy.Listen, peer: at, verdict: nameServer})
	}
	// A UDP server never calls listen. It binds its port, where a client binds port 0.
	if s.kind == unix.SOCK_DGRAM && at.Port() != 0 {
		return c.permitListen(s, at)
	}
	return nil
}

// bindAsCaller gives a netlink socket the port that the kernel tries first,
// which is the pid of whoever binds. Some programs count on that.
func (c *call) bindAsCaller(socket int, at address) bool {
	const port = 4
	if len(at) < unix.SizeofSockaddrNetlink || binary.NativeEndian.Uint32(at[port:]) != 0 {
		return false
	}
	at = bytes.Clone(at)
	binary.NativeEndian.PutUint32(at[port:], uint32(c.caller.PID))
	_, err := c.caller.Do(at.call(unix.SYS_BIND, socket))
	return err == nil
}

// bindPath has no *at call to use, so it changes guard's working directory.
// Holding names alone keeps the tree from changing what the path means meanwhile.
func (c *call) bindPath(socket int, name string) (reply, error) {
	defer c.names.own(c.umask())()
	entry, err := c.caller.Entry(resolve.Path{Dir: unix.AT_FDCWD, Name: name})
	if err != nil {
		return reply{}, err
	}
	defer entry.Close()
	if entry.Exists() || entry.Dotted() {
		return reply{}, unix.EADDRINUSE
	}
	cwd, err := c.caller.Descriptor(unix.AT_FDCWD)
	if err != nil {
		return reply{}, err
	}
	defer cwd.Close()

	// A socket keeps the name it was given, so use the caller's if it leads guard
	// to the same directory.
	dir := cwd.FD
	if !leadsTo(dir, name[:len(name)-len(entry.Name)]+".", &entry.Dir) {
		dir, name = entry.Dir.FD, entry.Name
	}
	if name[0] != '/' {
		if err := unix.Fchdir(dir); err != nil {
			return reply{}, fmt.Errorf("enter the socket's directory: %w", err)
		}
		defer func() { _ = unix.Chdir("/") }()
	}
	r, err := c.change(unixAddress(name).call(unix.SYS_BIND, socket), c.creating(&entry), c.decide(policy.Action{Op: policy.Write}, &entry.File))
	if err == nil {
		if pin, err := unix.Openat(entry.Dir.FD, entry.Name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err == nil {
			c.made.add(pin)
		}
	}
	return r, err
}

// ownsSocket reports whether the tree made a socket file. The file shows before
// bindPath has noted it, so one that seems to be a stranger's waits for that.
func (g *Gate) ownsSocket(f *resolve.File) bool {
	if g.made.has(f) {
		return true
	}
	g.names.mu.RLock()
	defer g.names.mu.RUnlock()
	return g.made.has(f)
}

func leadsTo(dir int, path string, want *resolve.File) bool {
	fd, err := unix.Openat2(dir, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_MAGICLINKS})
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	got, err := resolve.StatAt(fd, "")
	return err == nil && got.ID == want.ID && got.Mount == want.Mount
}
