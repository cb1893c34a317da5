package network

import (
	"net/netip"
	"slices"
	"sync"
)

// Names returns the names by which the tree may know addr, best first: the program's own look-ups, the latest first,
// then those of others, then the hosts file.
func (n *Network) Names(addr netip.Addr, program uint64) []string {
	addr = plain(addr)
	var names []string
	add := func(name string) {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	lookups := n.learned.lookups(addr)
	for _, l := range lookups {
		if l.program == program {
			add(l.name)
		}
	}
	for _, l := range lookups {
		add(l.name)
	}
	for _, name := range n.hosts.get()[addr] {
		add(name)
	}
	return names
}

// A lookup is a name and the program that asked for it.
type lookup struct {
	name    string
	program uint64
}

// learned holds the look-ups that gave each address. Programs cache addresses for as long as they like, so nothing
// expires by time: an address is forgotten once it has gone unused while a whole generation filled.
type learned struct {
	mu         sync.Mutex
	young, old map[netip.Addr][]lookup // the latest first; a slice is never changed in place
	size       int                     // of young
}

func (l *learned) add(addr netip.Addr, latest lookup) {
	l.mu.Lock()
	defer l.mu.Unlock()
	lookups := []lookup{latest}
	for _, earlier := range l.find(addr) {
		if earlier != latest {
			lookups = append(lookups, earlier)
		}
	}
	if len(lookups) > maxNamesPerAddress {
		i := leastUseful(lookups)
		lookups = slices.Delete(lookups, i, i+1)
	}
	l.keep(addr, lookups)
}

// leastUseful picks the oldest look-up whose name a later one repeats, so that many short programs asking for one
// name do not push out another; failing that, the oldest.
func leastUseful(lookups []lookup) int {
	for i, l := range slices.Backward(lookups) {
		if slices.ContainsFunc(lookups[:i], func(later lookup) bool { return later.name == l.name }) {
			return i
		}
	}
	return len(lookups) - 1
}

func (l *learned) lookups(addr netip.Addr) []lookup {
	l.mu.Lock()
	defer l.mu.Unlock()
	lookups := l.find(addr)
	if lookups != nil {
		l.keep(addr, lookups)
	}
	return lookups
}

func (l *learned) find(addr netip.Addr) []lookup {
	if lookups, ok := l.young[addr]; ok {
		return lookups
	}
	return l.old[addr]
}

func (l *learned) keep(addr netip.Addr, lookups []lookup) {
	if l.young == nil || l.size >= maxLearned {
		l.young, l.old, l.size = map[netip.Addr][]lookup{}, l.young, 0
	}
	l.size += len(lookups) - len(l.young[addr])
	l.young[addr] = lookups
}
