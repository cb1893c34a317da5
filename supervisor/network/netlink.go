package network

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// netlink is a socket for questions to one netlink protocol, opened on first use. It is not safe for concurrent use.
type netlink struct {
	fd       int
	buffer   []byte // nil unless fd is open
	sequence uint32
}

var errShortReply = errors.New("short netlink reply")

// socketAt returns the inode of the socket that takes what arrives on device for to, or ENOENT. Without NLM_F_DUMP
// the kernel runs the look-up that it runs for a packet, wildcards and dual-stack sockets included.
func (l *netlink) socketAt(t Transport, to netip.AddrPort, device uint32) (uint32, error) {
	const ( // offsets in struct inet_diag_req_v2 and, the last, in struct inet_diag_msg
		states, sourcePort, destinationPort, source, destination, iface, cookie, size = 4, 8, 10, 12, 28, 44, 48, 56
		inode                                                                         = 68
	)
	protocol, port, addr := byte(unix.IPPROTO_TCP), sourcePort, source
	if t == UDP { // which names the ends from the packet's side, not the socket's
		protocol, port, addr = unix.IPPROTO_UDP, destinationPort, destination
	}
	request := [size]byte{family(to.Addr()), protocol}
	binary.NativeEndian.PutUint32(request[states:], ^uint32(0))
	binary.BigEndian.PutUint16(request[port:], to.Port())
	copy(request[addr:], to.Addr().AsSlice())
	binary.NativeEndian.PutUint32(request[iface:], device)
	binary.NativeEndian.PutUint64(request[cookie:], ^uint64(0)) // INET_DIAG_NOCOOKIE

	reply, err := l.ask(unix.NETLINK_SOCK_DIAG, unix.SOCK_DIAG_BY_FAMILY, request[:], inode+4)
	if err != nil {
		return 0, err
	}
	return binary.NativeEndian.Uint32(reply[inode:]), nil
}

// localInterface returns the index of the interface that has addr, or zero if the address is not this host's. The
// routing table knows also ranges that are local without being on any interface's list, and is never out of date.
func (l *netlink) localInterface(addr netip.Addr) (uint32, error) {
	const kind, flags = 7, 8 // offsets in struct rtmsg
	request := make([]byte, unix.SizeofRtMsg, 64)
	request[0], request[1] = family(addr), byte(addr.BitLen())
	binary.NativeEndian.PutUint32(request[flags:], unix.RTM_F_FIB_MATCH) // or the interface is always loopback
	request = appendAttribute(request, unix.RTA_DST, addr.AsSlice())
	if zone, err := strconv.ParseUint(addr.Zone(), 10, 32); err == nil {
		request = appendAttribute(request, unix.RTA_OIF, binary.NativeEndian.AppendUint32(nil, uint32(zone)))
	}
	reply, err := l.ask(unix.NETLINK_ROUTE, unix.RTM_GETROUTE, request, unix.SizeofRtMsg)
	if _, noRoute := err.(unix.Errno); noRoute { //nolint:errorlint // only the kernel's answer is bare
		return 0, nil
	}
	if err != nil || reply[kind] != unix.RTN_LOCAL {
		return 0, err
	}
	attributes, err := syscall.ParseNetlinkRouteAttr(&syscall.NetlinkMessage{Header: syscall.NlMsghdr{Type: unix.RTM_NEWROUTE}, Data: reply})
	for _, a := range attributes {
		if a.Attr.Type == unix.RTA_OIF && len(a.Value) == 4 {
			return binary.NativeEndian.Uint32(a.Value), nil
		}
	}
	return loopbackInterface, err
}

// appendAttribute needs a value whose size is a multiple of four.
func appendAttribute(message []byte, kind uint16, value []byte) []byte {
	message = binary.NativeEndian.AppendUint16(message, uint16(unix.SizeofRtAttr+len(value)))
	return append(binary.NativeEndian.AppendUint16(message, kind), value...)
}

func family(addr netip.Addr) byte {
	if addr.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

// ask sends a request and returns the reply's body, of at least minSize bytes and good until the next call. An error
// that the kernel answers with is a bare errno; a failure to ask is not.
func (l *netlink) ask(protocol int, kind uint16, body []byte, minSize int) ([]byte, error) {
	const typeAt, flagsAt, sequenceAt = 4, 6, 8 // offsets in struct nlmsghdr
	if l.buffer == nil {
		// The kernel replies before the write returns, so there is never anything to wait for.
		fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, protocol)
		if err != nil {
			return nil, fmt.Errorf("open a netlink socket: %w", err)
		}
		l.fd, l.buffer = fd, make([]byte, 4<<10)
	}
	l.sequence++
	clear(l.buffer[:unix.SizeofNlMsghdr])
	request := l.buffer[:unix.SizeofNlMsghdr+copy(l.buffer[unix.SizeofNlMsghdr:], body)]
	binary.NativeEndian.PutUint32(request, uint32(len(request)))
	binary.NativeEndian.PutUint16(request[typeAt:], kind)
	binary.NativeEndian.PutUint16(request[flagsAt:], unix.NLM_F_REQUEST)
	binary.NativeEndian.PutUint32(request[sequenceAt:], l.sequence)
	if _, err := unix.Write(l.fd, request); err != nil {
		return nil, fmt.Errorf("write to netlink: %w", err)
	}
	for {
		size, err := unix.Read(l.fd, l.buffer)
		if err != nil {
			return nil, fmt.Errorf("read from netlink: %w", err)
		}
		if size < unix.SizeofNlMsghdr+4 {
			return nil, errShortReply
		}
		reply := l.buffer[unix.SizeofNlMsghdr:size]
		switch {
		case binary.NativeEndian.Uint32(l.buffer[sequenceAt:]) != l.sequence:
			continue
		case binary.NativeEndian.Uint16(l.buffer[typeAt:]) == unix.NLMSG_ERROR:
			return nil, unix.Errno(-int32(binary.NativeEndian.Uint32(reply)))
		case len(reply) < minSize:
			return nil, errShortReply
		}
		return reply, nil
	}
}

func (l *netlink) close() {
	if l.buffer != nil {
		unix.Close(l.fd)
		l.buffer = nil
	}
}
