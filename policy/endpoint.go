package policy

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// Endpoint is a name or an address, and a port.
type Endpoint struct {
	Host    string
	Address netip.Addr
	Port    uint16
}

// NewEndpoint reads a host and a port.
func NewEndpoint(host, port string) (e Endpoint, err error) {
	if e.Port, err = parsePort(port); err != nil {
		return e, err
	}
	if address, err := netip.ParseAddr(host); err == nil {
		e.Address = address.Unmap().WithZone("")
		return e, nil
	}
	if e.Host = HostName(host); !isName(e.Host, "") {
		return e, fmt.Errorf("%q is neither a host's name nor an address", host)
	}
	return e, nil
}

// ParseEndpoint reads HOST:PORT, or the URL of a web server.
func ParseEndpoint(text string) (Endpoint, error) {
	host, port, err := net.SplitHostPort(text)
	if u, bad := url.Parse(text); bad == nil && u.Host != "" {
		host, port, err = u.Hostname(), cmp.Or(u.Port(), webPorts[u.Scheme]), nil
	}
	if err != nil || port == "" {
		return Endpoint{}, fmt.Errorf("%q is not a host and a port, such as example.org:443 or [::1]:80", text)
	}
	return NewEndpoint(host, port)
}

var webPorts = map[string]string{"http": "80", "https": "443"}

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("port %q is not a number from 1 to 65535", text)
	}
	return uint16(port), nil
}

// HostName returns the one spelling of a name that rules and the log use: in
// ASCII and lower case, with no trailing dot.
func HostName(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return r >= utf8.RuneSelf }) {
		if ascii, err := idna.New(idna.MapForLookup(), idna.StrictDomainName(false)).ToASCII(name); err == nil {
			name = ascii
		}
	}
	return strings.TrimSuffix(strings.ToLower(name), ".")
}

// isName reports whether a result of HostName is well formed, given some more
// characters that it may hold. One that ends in a number is a mistyped address.
func isName(name, more string) bool {
	labels := strings.Split(name, ".")
	return !slices.Contains(labels, "") && strings.Trim(labels[len(labels)-1], "0123456789") != "" &&
		strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_."+more) == ""
}

// localhost stands for its addresses too, since programs need no look-up for it.
const localhost = "localhost"

func loopbacks() [2]netip.Addr {
	return [2]netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
}

// privateSuffixes cannot be registered, so only the local network answers for them.
var privateSuffixes = []string{
	".test", ".internal", ".local", ".localhost", ".localdomain", ".lan", ".home", ".home.arpa", ".corp", ".intranet", ".private",
}

// isPublic reports whether a stranger may decide what a name resolves to.
func isPublic(name string) bool {
	return strings.Contains(name, ".") &&
		!slices.ContainsFunc(privateSuffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

// isInternal reports whether an address leads to this machine or its own network.
func isInternal(address netip.Addr) bool {
	if address = carried(address); !address.IsGlobalUnicast() || address.IsPrivate() {
		return address.IsValid()
	}
	b := address.As16()
	if address.Is4() {
		return b[12] == 0 || b[12] == 100 && b[13]&0xc0 == 64 // 0.0.0.0/8, and CGNAT's 100.64.0.0/10
	}
	return string(b[:6]) == nat64+"\x00\x01" || b[0] == 0xfe && b[1] >= 0xc0 // a site's own NAT64, and fec0::/10
}

// The first bytes of the IPv6 addresses that carry an IPv4 address.
const (
	nat64     = "\x00\x64\xff\x9b"
	sixToFour = "\x20\x02"
)

// carried returns the IPv4 address inside one of NAT64 or 6to4, else the
// address itself.
func carried(address netip.Addr) netip.Addr {
	switch b := address.As16(); {
	case string(b[:4]) == nat64 && [8]byte(b[4:]) == [8]byte{}:
		return netip.AddrFrom4([4]byte(b[12:]))
	case string(b[:2]) == sixToFour:
		return netip.AddrFrom4([4]byte(b[2:]))
	}
	return address
}

// rebound reports whether a public name has led to an internal address, which
// whoever owns the name can arrange.
func (a *Action) rebound() bool { return isInternal(a.Address) && isPublic(a.Host) }
