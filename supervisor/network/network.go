// Package network knows what lies behind an address: the names that the tree knows it by, the socket that listens
// there, and, for a name server or an HTTP proxy, the destination that is really asked for.
//
// Traffic for those two is redirected by the caller to a service on loopback, which has each question judged before
// it passes it on:
//
//	tree ── via ──▶ service ── Client.Permit ──▶ the name server or proxy that the tree chose
//
// The package decides nothing itself and imports nothing else of guard. It holds no lock while it calls a Client.
package network

import (
	"context"
	"net/netip"
	"os"
	"sync"
)

// A Request is a destination that a program asks for, by Host or by Address.
type Request struct {
	Host    string // lower case, no trailing dot
	Address netip.Addr
	Port    uint16 // zero in a look-up
	Lookup  bool
}

// A Client is the program behind an admitted socket. Its methods are called concurrently.
type Client interface {
	// Program identifies the asking program.
	Program() uint64
	// Allows is a trial: nothing is recorded.
	Allows(Request) bool
	// Permit judges, records, and unless quiet tells the process. The error's text is the refusal line.
	Permit(r Request, quiet bool) error
}

// A Transport is a protocol that has ports.
type Transport int

// The transports.
const (
	TCP Transport = iota
	UDP
)

func (t Transport) String() string {
	if t == UDP {
		return "udp"
	}
	return "tcp"
}

// A Network serves one session. It is safe for concurrent use.
type Network struct {
	ctx    context.Context // ends with Close
	cancel context.CancelFunc

	dnsPort  uint16
	hostname func() (string, error)
	proxies  []proxy
	resolver watched[resolverConfig]
	hosts    watched[hostsTable]

	services    services
	queries     quota
	connections quota
	verdicts    verdicts
	learned     learned
	sockets     sockets
}

// New returns the network of a session whose proxies are named in environ. It does no I/O and starts no goroutine:
// everything starts on first use.
func New(environ []string) *Network {
	ctx, cancel := context.WithCancel(context.Background())
	return &Network{
		ctx:         ctx,
		cancel:      cancel,
		dnsPort:     53,
		hostname:    sync.OnceValues(os.Hostname),
		proxies:     parseProxies(environ),
		resolver:    watched[resolverConfig]{path: "/etc/resolv.conf", parse: parseResolverConfig},
		hosts:       watched[hostsTable]{path: "/etc/hosts", parse: parseHosts},
		queries:     quota{each: maxProgramQueries, all: maxQueries},
		connections: quota{each: maxProgramConnections, all: maxConnections},
	}
}

// Close ends the services and their connections. It does not wait for a Permit in progress, which may be waiting for
// a human; nothing is passed on when that returns.
func (n *Network) Close() {
	n.cancel()
	n.sockets.close()
}

// Intercepts reports whether traffic for to, which is unmapped, has to be redirected with Admit. It makes no system
// call unless the port is that of DNS or of a proxy.
func (n *Network) Intercepts(t Transport, to netip.AddrPort) bool {
	_, ok := n.nameServer(to)
	return ok || t == TCP && n.isProxy(to)
}
