package network

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// patience only keeps a broken test from hanging.
const patience = 20 * time.Second

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func expect[T comparable](t *testing.T, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// newNetwork returns a network that reads none of the machine's files.
func newNetwork(t testing.TB, environ ...string) *Network {
	n := New(environ)
	t.Cleanup(n.Close)
	dir := t.TempDir()
	n.resolver.path, n.hosts.path = filepath.Join(dir, "resolv.conf"), filepath.Join(dir, "hosts")
	n.hostname = func() (string, error) { return "Desk", nil }
	return n
}

// rewrite changes a watched file, and makes the next look at it due.
func rewrite[T any](t testing.TB, w *watched[T], text string) {
	t.Helper()
	if err := os.WriteFile(w.path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.checked = time.Time{}
}

// A journal is a list that several goroutines add to.
type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) add(line string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, line)
}

// take returns the lines added since the last call.
func (j *journal) take() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	lines := j.lines
	j.lines = nil
	return lines
}

// A program is a Client that may reach the listed names and addresses.
type program struct {
	id      uint64
	allowed []string
	human   func() bool // if set, asked about the rest
	permits journal
}

func allowing(allowed ...string) *program { return &program{id: 1, allowed: allowed} }

func describe(r Request) string {
	host := r.Host
	if r.Address.IsValid() {
		host = "address " + r.Address.String()
	}
	if r.Lookup {
		return host
	}
	return fmt.Sprintf("%s:%d", host, r.Port)
}

func (p *program) Program() uint64       { return p.id }
func (p *program) Allows(r Request) bool { return slices.Contains(p.allowed, describe(r)) }

func (p *program) Permit(r Request, quiet bool) error {
	if quiet {
		p.permits.add("quietly " + describe(r))
	} else {
		p.permits.add(describe(r))
	}
	if p.Allows(r) || p.human != nil && p.human() {
		return nil
	}
	return errors.New("guard: denied " + describe(r))
}

// connect does what the gate does: it binds a socket, has it admitted, and connects it to the service.
func connect(t testing.TB, n *Network, transport Transport, to netip.AddrPort, c Client) net.Conn {
	t.Helper()
	kind := map[Transport]int{TCP: unix.SOCK_STREAM, UDP: unix.SOCK_DGRAM}[transport]
	fd := must(unix.Socket(unix.AF_INET, kind|unix.SOCK_CLOEXEC, 0))
	file := os.NewFile(uintptr(fd), "client")
	defer file.Close()
	if err := unix.Bind(fd, &unix.SockaddrInet4{Addr: loopback(false).As4()}); err != nil {
		t.Fatal(err)
	}
	from := must(unix.Getsockname(fd)).(*unix.SockaddrInet4).Port
	via := must(n.Admit(transport, to, uint16(from), false, c))
	if err := unix.Connect(fd, &unix.SockaddrInet4{Addr: via.Addr().As4(), Port: int(via.Port())}); err != nil {
		t.Fatal(err)
	}
	return tidy(t, must(net.FileConn(file)))
}

func tidy(t testing.TB, conn net.Conn) net.Conn {
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	return conn
}

func expectClosed(t *testing.T, r io.Reader) {
	t.Helper()
	if rest, err := io.ReadAll(r); len(rest) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %q, %v; want the connection closed", rest, err)
	}
}

func needIPv6(t *testing.T) {
	socket, _, err := listenOnLoopback(TCP, true)
	if err != nil {
		t.Skip("no IPv6:", err)
	}
	socket.Close()
}

func TestInterceptsNameServers(t *testing.T) {
	n := newNetwork(t)
	check := func(to string, want bool) {
		t.Helper()
		for _, transport := range []Transport{TCP, UDP} {
			if got := n.Intercepts(transport, netip.MustParseAddrPort(to)); got != want {
				t.Errorf("%s over %s: got %v", to, transport, got)
			}
		}
	}
	check("127.0.0.1:53", true)
	rewrite(t, &n.resolver, "# nameserver 192.0.2.9\nnameserver 192.0.2.1 ; ours\nnameserver\nnameserver fe80::1%eth0\n")
	check("127.0.0.1:53", false)
	check("192.0.2.1:53", true)
	check("192.0.2.1:54", false)
	check("192.0.2.9:53", false)
	check("[fe80::1%2]:53", true)
}

func TestInterceptsProxies(t *testing.T) {
	for _, c := range []struct {
		variable, to string
		want         bool
	}{
		{"HTTPS_PROXY=http://192.0.2.1:3128", "192.0.2.1:3128", true},
		{"HTTPS_PROXY=http://192.0.2.1:3128", "192.0.2.1:3129", false},
		{"HTTPS_PROXY=http://192.0.2.1:3128", "192.0.2.2:3128", false},
		{"http_proxy=192.0.2.1:3128", "192.0.2.1:3128", true},
		{"all_proxy=HTTP://me:p@s/s#@Proxy.Test:3128/", "192.0.2.7:3128", true},
		{"ALL_PROXY=me:pw@proxy.test", "192.0.2.7:80", true},
		{"ALL_PROXY=proxy.test", "192.0.2.7:1080", true},
		{"HTTP_PROXY=http://[2001:db8::1]:8080", "[2001:db8::1]:8080", true},
		{"HTTP_PROXY=localhost:8080", "[::1]:8080", true},
		{"HTTP_PROXY=0.0.0.0:8080", "127.0.0.1:8080", true},
		{"HTTP_PROXY=127.0.0.1:8080", "0.0.0.0:8080", true},
		{"HTTPS_PROXY=https://192.0.2.1:3128", "192.0.2.1:3128", false},
		{"ALL_PROXY=socks5h://192.0.2.1:1080", "192.0.2.1:1080", false},
		{"NO_PROXY=192.0.2.1:3128", "192.0.2.1:3128", false},
		{"HTTP_PROXY=", "127.0.0.1:80", false},
	} {
		n := newNetwork(t, c.variable)
		rewrite(t, &n.hosts, "192.0.2.7 proxy.test\n")
		to := netip.MustParseAddrPort(c.to)
		if n.Intercepts(TCP, to) != c.want || n.Intercepts(UDP, to) {
			t.Errorf("%s, %s: want %v over TCP, and false over UDP", c.variable, to, c.want)
		}
	}
}

func TestEachDestinationHasItsOwnVia(t *testing.T) {
	needIPv6(t)
	n := newNetwork(t)
	rewrite(t, &n.resolver, "nameserver 192.0.2.1\nnameserver 2001:db8::1\n")
	for _, server := range []string{"192.0.2.1:53", "[2001:db8::1]:53"} {
		to := netip.MustParseAddrPort(server)
		for _, r := range []route{{TCP, to, false}, {TCP, to, true}, {UDP, to, false}, {UDP, to, true}} {
			via := must(n.Admit(r.transport, to, 1, r.v6only, allowing()))
			if origin, ok := n.Origin(via); !ok || origin != to || via.Addr() != loopback(r.v6only) {
				t.Errorf("%v: via %s has origin %s", r, via, origin)
			}
		}
	}
	if len(n.services.origins) != 8 {
		t.Errorf("got %v, want 8 services", n.services.origins)
	}
	if _, err := n.Admit(TCP, netip.MustParseAddrPort("192.0.2.1:80"), 1, false, allowing()); err == nil {
		t.Error("admitted a destination that is not intercepted")
	}
}

func TestQuota(t *testing.T) {
	q := quota{each: 2, all: 3}
	hold := make(chan struct{})
	defer close(hold)
	var started []bool
	for _, program := range []uint64{1, 1, 1, 2, 3} {
		started = append(started, q.start(program, func() { <-hold }))
	}
	expect(t, "started", started, true, true, false, true, false)
}

func BenchmarkIntercepts(b *testing.B) {
	n := newNetwork(b, "HTTPS_PROXY=http://proxy.test:3128")
	for name, to := range map[string]string{"other": "127.0.0.1:8080", "dns": "127.0.0.1:53", "proxy": "192.0.2.7:3128"} {
		to := netip.MustParseAddrPort(to)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				n.Intercepts(TCP, to)
			}
		})
	}
}
