package network

import (
	"iter"
	"net/netip"
	"strconv"
	"strings"
)

// resolverConfig is what matters here of resolv.conf.
type resolverConfig struct {
	servers []netip.Addr
	search  []string
	ndots   int // a name with fewer dots is tried in the search domains first
}

func parseResolverConfig(text string) resolverConfig {
	config := resolverConfig{ndots: 1}
	for key, values := range entries(text) {
		switch key {
		case "nameserver":
			if addr, err := netip.ParseAddr(values[0]); err == nil {
				config.servers = append(config.servers, addr.Unmap())
			}
		case "search", "domain":
			config.search = hostNames(values)
		case "options":
			for _, option := range values {
				if dots, ok := strings.CutPrefix(option, "ndots:"); ok {
					config.ndots, _ = strconv.Atoi(dots) // libc too reads nonsense as zero
				}
			}
		}
	}
	if len(config.servers) == 0 {
		config.servers = []netip.Addr{loopback(false)}
	}
	return config
}

// hostsTable is the hosts file, by address.
type hostsTable map[netip.Addr][]string

func parseHosts(text string) hostsTable {
	table := hostsTable{}
	for key, names := range entries(text) {
		if addr, err := netip.ParseAddr(key); err == nil {
			table[plain(addr)] = append(table[plain(addr)], hostNames(names)...)
		}
	}
	return table
}

// entries yields the first word and the others of each line that has several.
func entries(text string) iter.Seq2[string, []string] {
	return func(yield func(string, []string) bool) {
		for line := range strings.Lines(text) {
			if comment := strings.IndexAny(line, "#;"); comment >= 0 {
				line = line[:comment]
			}
			if words := strings.Fields(line); len(words) > 1 && !yield(words[0], words[1:]) {
				return
			}
		}
	}
}

// hostNames returns those of words that are host names.
func hostNames(words []string) []string {
	var names []string
	for _, word := range words {
		if name, ok := hostName(word); ok {
			names = append(names, name)
		}
	}
	return names
}
