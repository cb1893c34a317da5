package gate

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"guard/policy"
	"guard/supervisor/config"
	"guard/supervisor/network"
	"guard/supervisor/resolve"
)

// route judges reaching an address from s. It returns the address to use, which
// leads to what was judged.
func (c *call) route(s socket, to address) (address, error) {
	switch {
	case s.domain == unix.AF_UNIX:
		return c.routeUnix(s, to)
	case s.domain == unix.AF_NETLINK:
		return to, nil
	case !s.internet():
		_, err := otherFamily(c) // it was inherited
		return nil, err
	}
	peer, err := to.internet()
	if err != nil {
		return nil, err
	}
	if s.domain == unix.AF_INET && to.family() == unix.AF_INET6 {
		return nil, unix.EAFNOSUPPORT
	}
	if peer.Addr().IsUnspecified() { // to a bound socket that would mean its own address
		loopback := netip.IPv6Loopback()
		if peer.Addr().Is4() {
			loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})
		}
		peer = netip.AddrPortFrom(loopback, peer.Port())
		to = internetAddress(s.domain, peer)
	}
	a := policy.Action{Op: policy.Connect, Address: peer.Addr(), Port: peer.Port()}
	if s.kind == unix.SOCK_DGRAM {
		c.sockets.add(s.inode()) // for the replies
	}
	if s.secluded() {
		a.Own = peer.Addr().IsLoopback()
		return to, c.permit(c.decidePeer(s, a))
	}
	if c.config.Network.Intercepts(s.transport(), peer) {
		return c.detour(s, peer)
	}
	// Reached directly, a service could take the caller for an earlier user of its port.
	if server, ok := c.config.Network.Origin(peer); ok && c.config.Network.Intercepts(s.transport(), server) {
		return c.detour(s, server)
	}
	inode, presence, err := c.config.Network.Listener(s.transport(), peer)
	switch {
	case err != nil:
		return nil, fmt.Errorf("find who listens at %v: %w", peer, err)
	case presence == network.Nobody && s.kind == unix.SOCK_STREAM:
		// A firewall rule could still carry the port elsewhere. At port 0 the
		// kernel refuses the connection all the same.
		return slices.Concat(to[:2], address{0, 0}, to[4:]), nil
	case presence == network.Nobody:
		return to, nil
	}
	a.Own = presence == network.Listening && c.sockets.has(uint64(inode))
	return to, c.permit(c.decidePeer(s, a))
}

// decidePeer judges an address by the names that the tree knows it by: the first
// that is allowed, unless the likeliest is denied.
func (c *call) decidePeer(s socket, a policy.Action) act {
	rules := c.policy.Load()
	a.Program = c.actor.Program
	try := func(host string, lookup bool) policy.Decision {
		trial := a
		trial.Host, trial.Lookup, trial.Trial = host, lookup, true
		return rules.Decide(trial).Decision
	}
	if names := c.config.Network.Names(a.Address, uint64(c.actor.id)); len(names) > 0 {
		if a.Host = names[0]; len(names) > 1 && try(a.Host, false) == policy.Ask {
			a.Host = names[max(0, slices.IndexFunc(names, func(name string) bool { return try(name, false) == policy.Allow }))]
		}
	}
	judged := networkAct(&a, rules.Decide(a))
	// A resolver sorts its answers by connecting a UDP socket to each, on any port.
	if judged.verdict.Decision == policy.Ask && c.Nr == unix.SYS_CONNECT && s.kind == unix.SOCK_DGRAM && a.Host != "" && try(a.Host, true) == policy.Allow {
		judged.verdict.Decision, judged.verdict.Quiet = policy.Deny, true
	}
	judged.foldable = s.kind == unix.SOCK_DGRAM
	return judged
}

func networkAct(a *policy.Action, verdict policy.Verdict) act {
	return act{op: a.Op, path: a.Path, host: a.Host, peer: netip.AddrPortFrom(a.Address, a.Port), verdict: verdict, action: policy.Action{Trial: a.Trial}}
}

// detour leads s to guard's own name server or proxy, which judges each request.
func (c *call) detour(s socket, to netip.AddrPort) (address, error) {
	if !c.backend.Valid() {
		return nil, unix.ESRCH
	}
	anywhere := netip.IPv4Unspecified()
	v6only := 0
	if s.domain == unix.AF_INET6 {
		anywhere = netip.IPv6Unspecified()
		v6only, _ = unix.GetsockoptInt(s.fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY)
	}
	if s.local().Port() == 0 { // the service knows its clients by their ports
		_, _ = internetAddress(s.domain, netip.AddrPortFrom(anywhere, 0)).call(unix.SYS_BIND, s.fd).Do()
	}
	who := &client{c.asker(), c.thread}
	via, err := c.config.Network.Admit(s.transport(), to, s.local().Port(), v6only != 0, who)
	if err != nil {
		return nil, unix.ENETUNREACH // not even loopback is up
	}
	if s.kind == unix.SOCK_DGRAM {
		c.thread.process.detours.Store(c.int(0), s.inode())
	}
	return internetAddress(s.domain, via), nil
}

// resolvers would look names up where guard cannot see. Without them, libc asks
// the name server itself.
var resolvers = []string{"/run/nscd/socket", "/run/systemd/resolve/io.systemd.Resolve", "/run/avahi-daemon/socket"}

func (c *call) routeUnix(s socket, to address) (address, error) {
	name, abstract := to.unixName()
	a := policy.Action{Op: policy.Connect, Program: c.actor.Program, Path: name}
	var err error
	switch {
	case name == "":
		return nil, unix.EINVAL
	case abstract:
		a.Own, err = c.ownsAbstract(s, name)
	default:
		var file resolve.File
		if file, err = c.caller.Find(resolve.Path{Dir: unix.AT_FDCWD, Name: name}, true); err != nil {
			return nil, err
		}
		c.borrowed = append(c.borrowed, file.FD)
		a.Path, a.Own, to = file.Path, c.ownsSocket(&file), unixAddress(file.Handle())
		switch {
		case slices.Contains(resolvers, strings.TrimPrefix(file.Path, "/var")):
			err = unix.ENOENT
		case !file.Is(unix.S_IFSOCK), !a.Own && abandoned(to):
			err = unix.ECONNREFUSED
		case file.Unnamed:
			return nil, c.permit(networkAct(&a, unnamed))
		case !a.Own && isControlSocket(&file):
			a.Path = config.DaemonSocket
		}
	}
	if err != nil {
		return nil, err
	}
	judged := networkAct(&a, c.policy.Load().Decide(a))
	judged.foldable = s.kind == unix.SOCK_DGRAM
	return to, c.permit(judged)
}

// isControlSocket reports whether a file is the daemon's socket, under any name.
func isControlSocket(f *resolve.File) bool {
	control, err := resolve.StatAt(unix.AT_FDCWD, config.DaemonSocket)
	return err == nil && control.ID == f.ID
}

// abandoned reports whether a socket's file has no socket behind it. Connecting a
// datagram socket tells that, and no server notices.
func abandoned(to address) bool {
	probe, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(probe)
	_, err = to.call(unix.SYS_CONNECT, probe).Do()
	return err == unix.ECONNREFUSED
}

// ownsAbstract reports whether every socket that could answer to an abstract name
// is the tree's. It fails if there is none.
func (c *call) ownsAbstract(s socket, name string) (bool, error) {
	if s.secluded() {
		return true, nil
	}
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return false, err
	}
	table, err := fs.NetUNIX()
	if err != nil || strings.ContainsAny(name, " \t\n") { // the table cannot show it
		return false, nil //nolint:nilerr // then it is judged as an outsider's
	}
	const listening = 1 << 16
	found, own := false, true
	for _, row := range table.Rows {
		if row.Path == name && int(row.Type) == s.kind && (s.kind == unix.SOCK_DGRAM || row.Flags&listening != 0) {
			found, own = true, own && c.sockets.has(row.Inode)
		}
	}
	if !found {
		return false, unix.ECONNREFUSED
	}
	return own, nil
}
