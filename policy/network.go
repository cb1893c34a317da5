package policy

import (
	"errors"
	"slices"

	"go.yaml.in/yaml/v3"
)

var networkOps = setOf(Connect, Listen)

// peer holds a rule's conditions on the other end of a connection.
type peer struct {
	hosts    []host
	ports    []portRange
	services []service
	// own is nil if the rule holds whoever the server belongs to.
	own *bool
}

func (p *peer) readOwn(n *yaml.Node) error {
	p.own = new(bool)
	return readBool(p.own, n)
}

// namesEndpoint reports whether the rule is about IP, and so about no Unix socket.
func (p *peer) namesEndpoint() bool { return p.hosts != nil || p.ports != nil || p.services != nil }

func (p *peer) namesPeer() bool { return p.namesEndpoint() || p.own != nil }

// checkPeer refuses keys that would keep a rule from ever hitting an op.
func (m *match) checkPeer() error {
	switch {
	case m.namesPeer() && !networkOps.covers(m.ops):
		return errors.New("hosts, ports, services and own are for connect and listen; give the other ops a rule of their own")
	case m.namesEndpoint() && m.namesPaths():
		return errors.New("a connection has a host and port or a socket's path, never both; make it two rules")
	}
	return nil
}

// indexPeers enters every rule's hosts, and finds its services.
// Preconditions: the paths are indexed.
func (p *Policy) indexPeers() {
	for rank := range p.rules {
		r := &p.rules[rank]
		for _, h := range r.hosts {
			p.hosts.add(h, mark{hit: hitOf(rank, false), narrows: r.action != Allow})
		}
		for _, s := range r.services {
			r.servers = append(r.servers, p.servers(r.view, s))
		}
	}
}

// reaches reports whether a connect or listen meets what the indexes do not
// know of the rule.
func (r *entry) reaches(a *Action) bool {
	switch {
	case r.own != nil && *r.own != a.Own, a.Path == "" && r.namesPaths(), a.Path != "" && r.namesEndpoint():
		return false
	case a.Lookup && r.action != Allow:
		return r.ports == nil && r.services == nil
	}
	return (r.ports == nil || a.Lookup || slices.ContainsFunc(r.ports, func(ports portRange) bool { return ports.covers(portRange{a.Port, a.Port}) })) &&
		(r.services == nil || slices.ContainsFunc(r.servers, func(s Servers) bool { return s.serve(a) }))
}

// runsPrograms reports whether any rule knows the peer to run programs, since a
// user's own ask may decide before the profile's.
func (p *Policy) runsPrograms(a *Action, hits []hit, ranks []int) bool {
	for c := (candidates{hits, ranks}); c.more() && !a.Own; {
		rank := c.next()
		if r := &p.rules[rank]; r.runsPrograms && r.covers(rank, hits) && r.reaches(a) {
			return true
		}
	}
	return false
}

// covers reports whether p holds wherever other does.
func (p *peer) covers(other *peer) bool {
	return keyCovers(p.hosts, other.hosts, host.covers) && keyCovers(p.ports, other.ports, portRange.covers) &&
		keyCovers(p.services, other.services, equal) && (p.own == nil || other.own != nil && *p.own == *other.own)
}
