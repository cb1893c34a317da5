package network

import (
	"io"
	"net"
	"net/netip"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// bind opens a socket, and returns its port and inode. The suffix "6" makes it IPv6 only.
func bind(t testing.TB, transport Transport, suffix string, at netip.AddrPort) (port uint16, inode uint32) {
	var socket interface {
		io.Closer
		syscall.Conn
	}
	var local net.Addr
	if transport == TCP {
		listener := must(net.ListenTCP("tcp"+suffix, net.TCPAddrFromAddrPort(at)))
		socket, local = listener, listener.Addr()
	} else {
		conn := must(net.ListenUDP("udp"+suffix, net.UDPAddrFromAddrPort(at)))
		socket, local = conn, conn.LocalAddr()
	}
	t.Cleanup(func() { socket.Close() })
	var st unix.Stat_t
	_ = must(socket.SyscallConn()).Control(func(fd uintptr) { _ = unix.Fstat(int(fd), &st) })
	return netip.MustParseAddrPort(local.String()).Port(), uint32(st.Ino)
}

func at(addr string, port uint16) netip.AddrPort {
	return netip.AddrPortFrom(netip.MustParseAddr(addr), port)
}

// ownAddresses returns the host's addresses beyond loopback.
func ownAddresses() (addrs []string) {
	for _, a := range must(net.InterfaceAddrs()) {
		if addr := netip.MustParsePrefix(a.String()).Addr(); addr.IsGlobalUnicast() {
			addrs = append(addrs, addr.String())
		}
	}
	return addrs
}

// eachMethod runs test for both transports, as the kernel allows and through /proc.
func eachMethod(t *testing.T, test func(*testing.T, *Network, Transport)) {
	for name, method := range map[string]method{"probed": untried, "proc": byProc} {
		for _, transport := range []Transport{TCP, UDP} {
			t.Run(name+"/"+transport.String(), func(t *testing.T) {
				n := newNetwork(t)
				n.sockets.method[transport] = method
				test(t, n, transport)
			})
		}
	}
}

func TestListener(t *testing.T) {
	needIPv6(t)
	eachMethod(t, func(t *testing.T, n *Network, transport Transport) {
		for _, c := range []struct {
			suffix, bound   string
			reached, missed []string
		}{
			{"4", "127.0.0.1", []string{"127.0.0.1", "0.0.0.0", "::ffff:127.0.0.1"}, append(ownAddresses(), "127.0.0.2", "::1", "::")},
			{"4", "0.0.0.0", []string{"127.0.0.1", "127.0.0.2", "0.0.0.0"}, []string{"::1"}},
			{"6", "::1", []string{"::1", "::"}, []string{"127.0.0.1"}},
			{"", "::", append(ownAddresses(), "::1", "::", "127.0.0.1", "0.0.0.0"), nil},
		} {
			port, want := bind(t, transport, c.suffix, at(c.bound, 0))
			for _, to := range c.reached {
				if inode, state, err := n.Listener(transport, at(to, port)); inode != want || state != Listening || err != nil {
					t.Errorf("bound to %s, asked for %s: got %d, %v, %v; want %d", c.bound, to, inode, state, err, want)
				}
			}
			for _, to := range c.missed {
				// Another socket may happen to have the same port at that address.
				if inode, state, err := n.Listener(transport, at(to, port)); inode == want || (inode == 0) != (state == Nobody) || err != nil {
					t.Errorf("bound to %s, asked for %s: got %d, %v, %v", c.bound, to, inode, state, err)
				}
			}
		}
	})
}

// No packet is sent: the routing table answers.
func TestListenerOfRemoteAddress(t *testing.T) {
	eachMethod(t, func(t *testing.T, n *Network, transport Transport) {
		port, _ := bind(t, transport, "", at("0.0.0.0", 0))
		for _, to := range []string{"203.0.113.7", "2001:db8::7", "224.0.0.1", "255.255.255.255", "fe80::7%1"} {
			if _, state, err := n.Listener(transport, at(to, port)); state != Remote || err != nil {
				t.Errorf("%s: got %v, %v", to, state, err)
			}
		}
	})
}

func TestListenerSeesWhatProcCannot(t *testing.T) {
	needIPv6(t)
	n := newNetwork(t)
	port, v6only := bind(t, TCP, "6", at("::", 0))
	inode, _, err := n.Listener(TCP, at("127.0.0.1", port))
	if n.sockets.method[TCP] != bySockDiag {
		t.Skip("no sock_diag")
	}
	if inode == v6only || err != nil {
		t.Errorf("an IPv6-only socket takes IPv4: %v", err)
	}
}

func TestListenerBoundToADevice(t *testing.T) {
	for _, device := range must(net.Interfaces()) {
		for _, a := range must(device.Addrs()) {
			addr := netip.MustParsePrefix(a.String()).Addr()
			if !addr.Is4() || device.Flags&net.FlagUp == 0 {
				continue
			}
			config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
				return raw.Control(func(fd uintptr) { _ = unix.BindToDevice(int(fd), device.Name) })
			}}
			listener := must(config.Listen(t.Context(), "tcp4", addr.String()+":0"))
			if _, state, err := newNetwork(t).Listener(TCP, netip.MustParseAddrPort(listener.Addr().String())); state != Listening {
				t.Errorf("%s on %s: got %v, %v", addr, device.Name, state, err)
			}
			listener.Close()
		}
	}
}

func BenchmarkListener(b *testing.B) {
	n := newNetwork(b)
	port, _ := bind(b, TCP, "4", at("127.0.0.1", 0))
	for name, addr := range map[string]string{"listening": "127.0.0.1", "nobody": "127.0.0.2", "remote": "203.0.113.7"} {
		to := at(addr, port)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, _, err := n.Listener(TCP, to); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
