package network

import (
	"encoding/hex"
	"net/netip"
	"slices"
	"strings"
)

const (
	digits    = "0123456789"
	hexDigits = digits + "abcdefABCDEF"
	nameBytes = digits + "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_"
)

// hostName returns s in lower case and without a trailing dot, if it is a host name. One that ends in a number is
// not: inet_aton reads 0x7f.1 and 2130706433 as addresses, which would then pass the rules for addresses unseen.
func hostName(s string) (string, bool) {
	s = strings.TrimSuffix(s, ".")
	if len(s) > 253 {
		return "", false
	}
	for label := range strings.SplitSeq(s, ".") {
		if label == "" || len(label) > 63 || !consistsOf(label, nameBytes) {
			return "", false
		}
	}
	s = strings.ToLower(s)
	last := s[strings.LastIndexByte(s, '.')+1:]
	if number, isHex := strings.CutPrefix(last, "0x"); consistsOf(last, digits) || isHex && consistsOf(number, hexDigits) {
		return "", false
	}
	return s, true
}

func consistsOf(s, set string) bool { return strings.Trim(s, set) == "" }

// reverseAddress returns the address that a host name under in-addr.arpa or ip6.arpa stands for.
func reverseAddress(name string) (netip.Addr, bool) {
	labels := strings.Split(name, ".")
	slices.Reverse(labels)
	switch {
	case strings.HasSuffix(name, ".in-addr.arpa"):
		addr, err := netip.ParseAddr(strings.Join(labels[2:], "."))
		return addr, err == nil
	case strings.HasSuffix(name, ".ip6.arpa") && len(labels) == 2+32:
		if bytes, err := hex.DecodeString(strings.Join(labels[2:], "")); err == nil && len(bytes) == 16 {
			return netip.AddrFrom16([16]byte(bytes)).Unmap(), true
		}
	}
	return netip.Addr{}, false
}

// plain returns the form in which addresses are compared.
func plain(addr netip.Addr) netip.Addr { return addr.Unmap().WithZone("") }

func loopback(v6 bool) netip.Addr {
	if v6 {
		return netip.IPv6Loopback()
	}
	return netip.AddrFrom4([4]byte{127, 0, 0, 1})
}
