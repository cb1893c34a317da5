package network

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"
)

// A route is what one service stands in for.
type route struct {
	transport Transport
	to        netip.AddrPort
	v6only    bool
}

// services holds the services that have started. They last until Close.
type services struct {
	mu      sync.Mutex
	byRoute map[route]*service
	origins map[netip.AddrPort]netip.AddrPort
}

// A service is a socket on loopback, with the ports that may talk to it.
type service struct {
	via netip.AddrPort

	mu      sync.Mutex
	clients map[uint16]Client
}

// Admit announces that c is about to reach for to, which Intercepts, from the local port fromPort. It returns where
// to send it instead: a port of 127.0.0.1, or of ::1 if v6only, that stands for this destination alone. Over TCP the
// admission is good for one connection; over UDP, until the port is admitted again.
func (n *Network) Admit(t Transport, to netip.AddrPort, fromPort uint16, v6only bool, c Client) (via netip.AddrPort, err error) {
	s, err := n.service(route{t, to, v6only})
	if err != nil {
		return netip.AddrPort{}, fmt.Errorf("stand in for %s over %s: %w", to, t, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clients[fromPort] = c
	return s.via, nil
}

// Origin returns the destination that Admit replaced by via.
func (n *Network) Origin(via netip.AddrPort) (to netip.AddrPort, ok bool) {
	n.services.mu.Lock()
	defer n.services.mu.Unlock()
	to, ok = n.services.origins[netip.AddrPortFrom(plain(via.Addr()), via.Port())]
	return to, ok
}

// service returns the service for r, started if need be.
func (n *Network) service(r route) (*service, error) {
	all := &n.services
	all.mu.Lock()
	defer all.mu.Unlock()
	if n.ctx.Err() != nil {
		return nil, net.ErrClosed
	}
	if s := all.byRoute[r]; s != nil {
		return s, nil
	}
	if !n.Intercepts(r.transport, r.to) {
		return nil, errors.New("it is neither a name server nor a proxy")
	}
	socket, via, err := all.listen(r)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(n.ctx, func() { socket.Close() })

	s := &service{via: via, clients: map[uint16]Client{}}
	server, isDNS := n.nameServer(r.to)
	switch {
	case r.transport == UDP:
		go n.receive(s, socket.(*net.UDPConn), server)
	case isDNS:
		go n.accept(s, socket.(*net.TCPListener), func(conn *net.TCPConn, c Client) { n.serveQueries(conn, c, server) })
	default:
		go n.accept(s, socket.(*net.TCPListener), func(conn *net.TCPConn, c Client) { n.serveProxy(conn, c, r.to) })
	}
	if all.byRoute == nil {
		all.byRoute, all.origins = map[route]*service{}, map[netip.AddrPort]netip.AddrPort{}
	}
	all.byRoute[r], all.origins[via] = s, r.to
	return s, nil
}

// listen opens a socket for r. TCP and UDP number their ports separately, but Origin knows no transport, so a number
// that the other has taken is passed over.
func (all *services) listen(r route) (io.Closer, netip.AddrPort, error) {
	for {
		socket, via, err := listenOnLoopback(r.transport, r.v6only)
		if _, taken := all.origins[via]; err != nil || !taken {
			return socket, via, err
		}
		defer socket.Close() // held until then, so that the kernel picks another
	}
}

func listenOnLoopback(t Transport, v6 bool) (io.Closer, netip.AddrPort, error) {
	anyPort := netip.AddrPortFrom(loopback(v6), 0)
	if t == UDP {
		conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(anyPort))
		if err != nil {
			return nil, netip.AddrPort{}, err
		}
		return conn, conn.LocalAddr().(*net.UDPAddr).AddrPort(), nil
	}
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(anyPort))
	if err != nil {
		return nil, netip.AddrPort{}, err
	}
	return listener, listener.Addr().(*net.TCPAddr).AddrPort(), nil
}

// client returns who was admitted from port, or nil.
func (s *service) client(t Transport, port uint16) Client {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.clients[port]
	if t == TCP {
		delete(s.clients, port)
	}
	return c
}

// accept serves the admitted connections to listener, and closes all others.
func (n *Network) accept(s *service, listener *net.TCPListener, serve func(*net.TCPConn, Client)) {
	for n.ctx.Err() == nil {
		conn, err := listener.AcceptTCP()
		if err != nil {
			n.pause()
			continue
		}
		c := s.client(TCP, conn.RemoteAddr().(*net.TCPAddr).AddrPort().Port())
		served := c != nil && n.connections.start(c.Program(), func() {
			defer n.own(conn)()
			serve(conn, c)
		})
		if !served {
			conn.Close()
		}
	}
}

// receive answers the admitted queries that reach conn, and drops all others.
func (n *Network) receive(s *service, conn *net.UDPConn, server netip.AddrPort) {
	buffer := make([]byte, maxQuerySize)
	for n.ctx.Err() == nil {
		size, from, err := conn.ReadFromUDPAddrPort(buffer)
		if err != nil {
			n.pause()
			continue
		}
		c := s.client(UDP, from.Port())
		if c == nil {
			continue
		}
		message := bytes.Clone(buffer[:size])
		n.queries.start(c.Program(), func() {
			if reply := n.answer(message, c, UDP, server); reply != nil {
				_, _ = conn.WriteToUDPAddrPort(reply, from) // a resolver expects losses
			}
		})
	}
}

// pause waits for a shortage of descriptors or memory to pass.
func (n *Network) pause() {
	select {
	case <-n.ctx.Done():
	case <-time.After(50 * time.Millisecond):
	}
}

// own makes conn end with the network, and returns the function that ends it sooner.
func (n *Network) own(conn net.Conn) (release func()) {
	stop := context.AfterFunc(n.ctx, func() { conn.Close() })
	return func() {
		stop()
		conn.Close()
	}
}

// dial connects to a name server or proxy.
func (n *Network) dial(t Transport, to netip.AddrPort) (conn net.Conn, release func(), err error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	if conn, err = dialer.DialContext(n.ctx, t.String(), to.String()); err != nil {
		return nil, nil, err
	}
	return conn, n.own(conn), nil
}
