package network

import (
	"net/netip"
	"slices"
	"strings"
)

// A proxy is where one of the user's HTTP proxies is, by Host or by Address.
type proxy Request

// parseProxies returns the proxies in environ that speak plain HTTP. Others cannot be read.
func parseProxies(environ []string) []proxy {
	var proxies []proxy
	for _, variable := range environ {
		name, value, _ := strings.Cut(variable, "=")
		switch name {
		case "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy":
			proxies = append(proxies, parseProxy(strings.TrimSpace(value))...)
		}
	}
	return proxies
}

// parseProxy is more lenient than net/url, as clients are about what a password holds.
func parseProxy(value string) []proxy {
	if scheme, rest, ok := strings.Cut(value, "://"); ok {
		if !strings.EqualFold(scheme, "http") {
			return nil
		}
		value = rest
	}
	authority, _, _ := strings.Cut(value[strings.LastIndexByte(value, '@')+1:], "/")
	var proxies []proxy
	for _, defaultPort := range []string{"80", "1080"} { // the second is curl's
		if r, ok := parseAuthority(authority, defaultPort); ok {
			proxies = append(proxies, proxy(r))
		}
	}
	return slices.Compact(proxies)
}

func (n *Network) isProxy(to netip.AddrPort) bool {
	addr := plain(to.Addr())
	if addr.IsUnspecified() {
		addr = loopback(addr.Is6())
	}
	return slices.ContainsFunc(n.proxies, func(p proxy) bool { return p.Port == to.Port() && n.isAt(p, addr) })
}

func (n *Network) isAt(p proxy, addr netip.Addr) bool {
	isLocalhost := addr == loopback(addr.Is6())
	switch {
	case p.Address.IsValid():
		return addr == p.Address || isLocalhost && p.Address.IsUnspecified()
	case p.Host == "localhost" && isLocalhost: // curl and others need no hosts file for it
		return true
	}
	config := n.resolver.get()
	return slices.ContainsFunc(n.Names(addr, 0), func(name string) bool { return config.expands(p.Host, name) })
}
