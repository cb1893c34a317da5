package network

import (
	"fmt"
	"net"
	"net/netip"
	"sync"

	"golang.org/x/sys/unix"
)

// Presence says what is at an address and port.
type Presence int

// The kinds of Presence.
const (
	Remote    Presence = iota // not an address of this host
	Nobody                    // an address of this host, where no socket listens
	Listening                 // an address of this host, with a socket
)

// Listener returns the socket to which the kernel would deliver a new connection or a stranger's datagram for to.
// Of a SO_REUSEPORT group it returns one member. An unspecified address stands for loopback, as it does for a sender
// that is not bound to an address.
func (n *Network) Listener(t Transport, to netip.AddrPort) (inode uint32, state Presence, err error) {
	addr := to.Addr().Unmap()
	if addr.IsUnspecified() {
		addr = loopback(addr.Is6())
	}
	if inode, state, err = n.sockets.find(t, netip.AddrPortFrom(addr, to.Port())); err != nil {
		return 0, Remote, fmt.Errorf("find what listens on %s over %s: %w", to, t, err)
	}
	return inode, state, nil
}

// sockets asks the kernel about the sockets of guard's network namespace.
type sockets struct {
	mu           sync.Mutex
	closed       bool
	routes, diag netlink
	method       [2]method // by Transport
}

// A method is how the sockets of a transport are found.
type method int

const (
	untried method = iota
	bySockDiag
	byProc
)

const loopbackInterface = 1 // in every network namespace

func (s *sockets) find(t Transport, to netip.AddrPort) (uint32, Presence, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return 0, Remote, net.ErrClosed
	}
	device := uint32(loopbackInterface)
	if !to.Addr().IsLoopback() {
		var err error
		if device, err = s.routes.localInterface(to.Addr()); err != nil || device == 0 {
			return 0, Remote, err
		}
	}
	if s.method[t] == untried {
		s.method[t] = s.probe(t)
	}
	if s.method[t] == byProc {
		return findInProc(t, to)
	}
	inode, err := s.diag.socketAt(t, to, device)
	if err == unix.ENOENT {
		return 0, Nobody, nil
	}
	return inode, Listening, err
}

// probe looks for a socket of its own, since a kernel without the transport's sock_diag module gives the same ENOENT
// as one that found nobody.
func (s *sockets) probe(t Transport) method {
	socket, at, err := listenOnLoopback(t, false)
	if err != nil {
		return byProc
	}
	defer socket.Close()
	if _, err := s.diag.socketAt(t, at, loopbackInterface); err != nil {
		return byProc
	}
	return bySockDiag
}

func (s *sockets) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.routes.close()
	s.diag.close()
}
