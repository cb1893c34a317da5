package network

import (
	"errors"
	"io/fs"
	"net/netip"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// findInProc ranks the sockets of /proc/net as the kernel does: the exact address before a wildcard, and then IPv4
// before IPv6. The tables do not show IPV6_V6ONLY, so an IPv6 wildcard is taken to serve both.
func findInProc(t Transport, to netip.AddrPort) (uint32, Presence, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, Remote, err
	}
	table, err := socketTable(proc, t)
	if err != nil {
		return 0, Remote, err
	}
	waiting := uint64(unix.BPF_TCP_LISTEN)
	if t == UDP {
		waiting = unix.BPF_TCP_CLOSE // not connected
	}
	candidates := []netip.Addr{plain(to.Addr()), netip.IPv4Unspecified(), netip.IPv6Unspecified()}
	if to.Addr().Is6() {
		candidates = []netip.Addr{plain(to.Addr()), netip.IPv6Unspecified()}
	}
	for _, candidate := range candidates {
		for _, socket := range table {
			addr, _ := netip.AddrFromSlice(socket.LocalAddr)
			if socket.LocalPort == uint64(to.Port()) && socket.St == waiting && addr.Unmap() == candidate {
				return uint32(socket.Inode), Listening, nil
			}
		}
	}
	return 0, Nobody, nil
}

// socketTable returns the IPv4 sockets and then, if the kernel has any, those of IPv6.
func socketTable(proc procfs.FS, t Transport) (procfs.NetIPSocket, error) {
	if t == UDP {
		return bothFamilies(proc.NetUDP, proc.NetUDP6)
	}
	return bothFamilies(proc.NetTCP, proc.NetTCP6) //nolint:staticcheck // its replacement is the netlink that is missing
}

func bothFamilies[T procfs.NetTCP | procfs.NetUDP](read4, read6 func() (T, error)) (procfs.NetIPSocket, error) {
	v4, err := read4()
	if err != nil {
		return nil, err
	}
	v6, err := read6()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return append(procfs.NetIPSocket(v4), v6...), nil
}
