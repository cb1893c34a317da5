package policy

import (
	"net/netip"
	"slices"
	"strings"
)

// A hostIndex finds the rules whose `hosts` hold a name or an address.
type hostIndex struct {
	everywhere []mark
	// names is the automaton for paths, walked from a name's last label.
	names node
	// lengths lists those of the keys of ranges, each of which costs one look.
	ranges  map[netip.Prefix][]mark
	lengths []int
}

func (x *hostIndex) add(h host, m mark) {
	switch h.name {
	case anyHost:
		x.everywhere = append(x.everywhere, m)
	case "":
		if x.ranges == nil {
			x.ranges = map[netip.Prefix][]mark{}
		}
		if x.ranges[h.prefix] = append(x.ranges[h.prefix], m); !slices.Contains(x.lengths, h.prefix.Bits()) {
			x.lengths = append(x.lengths, h.prefix.Bits())
		}
	case localhost:
		for _, address := range loopbacks() {
			x.add(Endpoint{Address: address}.host(), m)
		}
		fallthrough
	default:
		x.names.add("", h.labels(), m)
	}
}

// lookup appends, in order, the hits of an action's name and address.
func (x *hostIndex) lookup(a *Action, hits []hit) []hit {
	hits = appendHits(hits, x.everywhere, false)
	hits = x.lookupName(a.Host, a.rebound(), hits)
	hits = x.lookupAddress(a.Address, false, hits)
	// A refusal also holds for the other ways to spell its address.
	if inner := carried(a.Address); inner != a.Address {
		hits = x.lookupAddress(inner, true, hits)
	}
	if a.Op == Connect && a.Address.IsUnspecified() {
		for _, address := range loopbacks() {
			hits = x.lookupAddress(address, true, hits)
		}
	}
	slices.Sort(hits)
	return slices.Compact(hits)
}

func (x *hostIndex) lookupName(name string, onlyRefusals bool, hits []hit) []hit {
	var buffers [2][8]*node
	current, spare := append(buffers[0][:0], &x.names), buffers[1][:0]
	for name != "" && len(current) > 0 {
		dot := strings.LastIndexByte(name, '.')
		label, next := name[dot+1:], spare[:0]
		for _, at := range current {
			if hits = appendHits(hits, at.below, onlyRefusals); label != "" {
				next = at.step(label, next)
			}
		}
		name, current, spare = name[:max(dot, 0)], next, current
	}
	for _, at := range current {
		hits = appendHits(hits, at.here, onlyRefusals)
	}
	return hits
}

func (x *hostIndex) lookupAddress(address netip.Addr, onlyRefusals bool, hits []hit) []hit {
	for _, length := range x.lengths {
		if prefix := netip.PrefixFrom(address, length); prefix.IsValid() {
			hits = appendHits(hits, x.ranges[prefix.Masked()], onlyRefusals)
		}
	}
	return hits
}

func appendHits(hits []hit, marks []mark, onlyRefusals bool) []hit {
	for i := range marks {
		if marks[i].narrows || !onlyRefusals {
			hits = append(hits, marks[i].hit)
		}
	}
	return hits
}
