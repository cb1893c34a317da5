package gate

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"guard/seccomp"
	"guard/supervisor/network"
	"guard/supervisor/raw"
)

var (
	rawSocket   = shut(denial(closedDoor, "raw and packet sockets send what no address check sees"), unix.EACCES)
	otherFamily = shut(quietly(denial(closedDoor, "guard gates only Unix, TCP and UDP sockets")), unix.EAFNOSUPPORT)
	// The netlink protocols that libc, ss and udev read.
	netlinkProtocols = []int{unix.NETLINK_ROUTE, unix.NETLINK_SOCK_DIAG, unix.NETLINK_KOBJECT_UEVENT}
)

// unusualSockets traps the making of any socket but a plain Unix, TCP or UDP one,
// which a filter can only say piece by piece.
func unusualSockets() (rows []entry) {
	const domain, kind, protocol = 0, 1, 2
	for _, condition := range []seccomp.Condition{
		seccomp.Is(domain, 3), seccomp.Has(domain, 4), seccomp.Is(domain, 8), seccomp.Is(domain, 9), seccomp.Above(domain, unix.AF_INET6),
		seccomp.Has(kind, unix.SOCK_RAW), seccomp.Has(kind, 4), seccomp.Has(kind, 8),
		seccomp.Above(protocol, unix.IPPROTO_TCP),
	} {
		rows = append(rows, row(noted, "socket", unix.SYS_SOCKET, newSocket).when(condition))
	}
	return rows
}

// newSocket takes (domain, type, protocol).
func newSocket(c *call) (reply, error) {
	kind, protocol := c.int(1)&^(unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC), c.int(2)
	switch domain := c.int(0); {
	case domain == unix.AF_UNIX, domain == unix.AF_NETLINK && slices.Contains(netlinkProtocols, protocol):
		return continued, nil
	case domain == unix.AF_PACKET:
		return rawSocket(c)
	case domain != unix.AF_INET && domain != unix.AF_INET6:
		return otherFamily(c)
	case kind == unix.SOCK_RAW || kind == unix.SOCK_PACKET:
		return rawSocket(c)
	case kind == unix.SOCK_STREAM && (protocol == 0 || protocol == unix.IPPROTO_TCP),
		kind == unix.SOCK_DGRAM && slices.Contains([]int{0, unix.IPPROTO_UDP, unix.IPPROTO_ICMP, unix.IPPROTO_ICMPV6}, protocol):
		return continued, nil
	}
	return reply{}, unix.EPROTONOSUPPORT // SCTP and multipath TCP add addresses by themselves
}

// socket is guard's copy of one of the caller's.
type socket struct{ fd, domain, kind int }

// socket takes the caller's descriptor, until the call is answered.
func (c *call) socket(fd int) (s socket, err error) {
	if s.fd, err = c.borrow(fd); err == nil {
		s.domain, err = unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_DOMAIN)
	}
	if err == nil {
		s.kind, err = unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_TYPE)
	}
	return s, err
}

func (s socket) internet() bool { return s.domain == unix.AF_INET || s.domain == unix.AF_INET6 }

func (s socket) transport() network.Transport {
	if s.kind == unix.SOCK_STREAM {
		return network.TCP
	}
	return network.UDP
}

// blocks reports whether a call with these MSG_ flags waits.
func (s socket) blocks(flags int) bool {
	status, _ := unix.FcntlInt(uintptr(s.fd), unix.F_GETFL, 0)
	return status&unix.O_NONBLOCK == 0 && flags&unix.MSG_DONTWAIT == 0
}

func (s socket) inode() uint64 {
	var stat unix.Stat_t
	_ = unix.Fstat(s.fd, &stat) // guard holds it
	return stat.Ino
}

// local returns the address that an internet socket is bound to.
func (s socket) local() netip.AddrPort {
	name, size := make(address, maxAddress), uint32(maxAddress)
	_, _ = raw.New(unix.SYS_GETSOCKNAME, raw.Int(s.fd), raw.Slice(name), raw.Pointer(&size)).Do()
	local, _ := name.internet()
	return local
}

func (s socket) namespace() uint64 {
	cookie, _ := unix.GetsockoptUint64(s.fd, unix.SOL_SOCKET, unix.SO_NETNS_COOKIE)
	return cookie
}

var ownNamespace = sync.OnceValue(func() uint64 {
	fd, _ := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	defer unix.Close(fd)
	return socket{fd: fd}.namespace()
})

// secluded reports whether the socket is in another network namespace, whose
// loopback and abstract names lead only to the tree that made it.
func (s socket) secluded() bool { return s.namespace() != ownNamespace() }

// address is a struct sockaddr.
type address []byte

const maxAddress = 128

func (c *call) address(pointer uint64, length int) (address, error) {
	if length < 0 || length > maxAddress {
		return nil, unix.EINVAL
	}
	a := make(address, length)
	return a, c.read(pointer, a)
}

func (a address) family() int {
	if len(a) < 2 {
		return -1
	}
	return int(binary.NativeEndian.Uint16(a))
}

// internet returns the address unmapped. It takes AF_UNSPEC for AF_INET, as UDP does.
func (a address) internet() (netip.AddrPort, error) {
	var ip []byte
	switch family := a.family(); {
	case len(a) < unix.SizeofSockaddrInet4, family == unix.AF_INET6 && len(a) < 24:
		return netip.AddrPort{}, unix.EINVAL
	case family == unix.AF_INET6:
		ip = a[8:24]
	case family == unix.AF_INET || family == unix.AF_UNSPEC:
		ip = a[4:8]
	default:
		return netip.AddrPort{}, unix.EAFNOSUPPORT
	}
	addr, _ := netip.AddrFromSlice(ip)
	return netip.AddrPortFrom(addr.Unmap(), binary.BigEndian.Uint16(a[2:])), nil
}

// internetAddress returns to as a socket of domain takes it.
func internetAddress(domain int, to netip.AddrPort) address {
	a := binary.BigEndian.AppendUint16(binary.NativeEndian.AppendUint16(nil, uint16(domain)), to.Port())
	if domain == unix.AF_INET {
		return slices.Concat(a, to.Addr().AsSlice(), make([]byte, 8))
	}
	ip := to.Addr().As16()
	return slices.Concat(a, make([]byte, 4), ip[:], make([]byte, 4))
}

// unixName returns a socket's path, or its abstract name after an @. It is empty
// for an address that the kernel rejects, or that names nothing.
func (a address) unixName() (name string, abstract bool) {
	switch {
	case a.family() != unix.AF_UNIX || len(a) == 2 || len(a) > unix.SizeofSockaddrUnix:
		return "", false
	case a[2] == 0:
		return "@" + string(bytes.ReplaceAll(a[3:], []byte{0}, []byte{'@'})), true
	}
	path, _, _ := bytes.Cut(a[2:], []byte{0})
	return string(path), false
}

func unixAddress(path string) address {
	return append(binary.NativeEndian.AppendUint16(nil, unix.AF_UNIX), path...)
}

func (a address) call(nr uintptr, fd int) raw.Call {
	return raw.New(nr, raw.Int(fd), raw.Slice(a), raw.Int(len(a)))
}
