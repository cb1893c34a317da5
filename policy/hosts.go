package policy

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// A host is an entry of `hosts`: a name, which may be a glob, or else a range.
type host struct {
	name   string
	prefix netip.Prefix
}

// anyHost matches every name and address.
const anyHost = "*"

func (h host) String() string {
	switch {
	case h.name != "":
		return h.name
	case h.prefix.IsSingleIP():
		return h.prefix.Addr().String()
	}
	return h.prefix.String()
}

// parseHosts reads an entry, which its braces may make several.
func parseHosts(text string) ([]host, error) {
	alternatives, err := expandBraces(text, nil)
	hosts := make([]host, len(alternatives))
	for i := 0; i < len(hosts) && err == nil; i++ {
		hosts[i], err = parseHost(alternatives[i])
	}
	return hosts, err
}

func parseHost(text string) (host, error) {
	if address, err := netip.ParseAddr(strings.Trim(text, "[]")); err == nil {
		return parseRange(netip.PrefixFrom(address, address.BitLen()))
	}
	if prefix, err := netip.ParsePrefix(text); err == nil {
		return parseRange(prefix)
	}
	if e, err := ParseEndpoint(strings.Replace(text, "*.", "", 1)); err == nil {
		return host{}, fmt.Errorf("%q is more than a host; write `hosts: %q` and `ports: %d`", text, wildcardOf(text)+e.host().String(), e.Port)
	}
	name := HostName(text)
	domain := strings.TrimPrefix(name, "*.")
	labels := strings.Split(domain, ".")
	switch {
	case name == anyHost:
	case strings.HasPrefix(name, ".") && isName(name[1:], ""):
		return host{}, fmt.Errorf(`%q starts with a dot; write "*%s" for the names beneath it`, text, name)
	case !isName(name, "*?[]") || slices.ContainsFunc(labels, isBadGlob):
		return host{}, fmt.Errorf(`%q is not a host; write a name, "*.example.com", an address, or a range such as 10.0.0.0/8`, text)
	case strings.ContainsAny(strings.Join(labels[max(0, len(labels)-2):], "."), metacharacters):
		return host{}, fmt.Errorf(`%q has a glob in its last two labels, so anyone could register a match; write "*.example.com", or a range such as 10.0.0.0/8`, text)
	}
	return host{name: name}, nil
}

func wildcardOf(text string) string {
	if strings.Contains(text, "*.") {
		return "*."
	}
	return ""
}

// isBadGlob also refuses a glob in an international label, whose ASCII form
// would not mean the same.
func isBadGlob(label string) bool {
	return !doublestar.ValidatePattern(label) || strings.Contains(label, "**") ||
		strings.HasPrefix(label, "xn--") && strings.ContainsAny(label, metacharacters)
}

func parseRange(prefix netip.Prefix) (host, error) {
	if prefix != prefix.Masked() {
		return host{}, fmt.Errorf("%s is not the start of its range; write %s, or %s alone", prefix, prefix.Masked(), prefix.Addr())
	}
	if prefix.Addr().Is4In6() {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return host{prefix: prefix}, nil
}

func (e Endpoint) host() host { return host{e.Host, netip.PrefixFrom(e.Address, e.Address.BitLen())} }

// labels returns a name's components from the top down, as those of a path. A
// leading `*.` is a `**` that needs at least one label.
func (h host) labels() shape {
	labels := strings.Split(h.name, ".")
	if labels[0] == "*" {
		labels[0] = "**"
	}
	slices.Reverse(labels)
	return labels
}

func (h host) covers(other host) bool {
	switch {
	case h.name == anyHost:
		return true
	case h.name == "" || other.name == "":
		return h.name == other.name && h.prefix.Bits() <= other.prefix.Bits() && h.prefix.Contains(other.prefix.Addr())
	}
	return len(h.labels()) <= len(other.labels()) && h.labels().covers(other.labels())
}

// A portRange includes both its ends.
type portRange struct{ first, last uint16 }

func parsePorts(text string) (portRange, error) {
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	first, err := parsePort(from)
	last, _ := parsePort(to)
	if err != nil || last < first {
		return portRange{}, fmt.Errorf("port %q is not a number from 1 to 65535, or a range such as 8000-8999", text)
	}
	return portRange{first, last}, nil
}

func (r portRange) String() string {
	text := strconv.Itoa(int(r.first))
	if r.last != r.first {
		text += "-" + strconv.Itoa(int(r.last))
	}
	return text
}

func (r portRange) covers(other portRange) bool {
	return r.first <= other.first && other.last <= r.last
}
