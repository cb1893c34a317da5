package network

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

// mayLookUp decides whether q goes upstream.
//
// A resolver turns one name into many queries: two types, for the name and for its expansion in each search domain,
// to each server. The program's user is to see one question or one refusal for them all.
func (n *Network) mayLookUp(c Client, q query) bool {
	if addr, ok := reverseAddress(q.host); ok && q.question.Type == dnsmessage.TypePTR {
		return c.Permit(Request{Address: addr, Lookup: true}, true) == nil
	}
	if n.needsNoPermit(q.host) {
		return true
	}
	allows := func(name string) bool { return c.Allows(Request{Host: name, Lookup: true}) }
	if allows(q.host) {
		return c.Permit(Request{Host: q.host, Lookup: true}, false) == nil
	}
	config := n.resolver.get()
	bases := config.bases(q.host)
	if slices.ContainsFunc(bases, allows) {
		return false
	}
	// An expansion of "example.org" is a mere step on the way to that name, so that is the one to ask about and to
	// show. The resolver gets there by itself.
	subject := config.meant(q.host)
	permitted := n.verdicts.once(c.Program(), subject, bases, func() bool {
		return c.Permit(Request{Host: subject, Lookup: true}, false) == nil
	})
	return permitted && subject == q.host
}

// needsNoPermit reports whether name is one that programs look up as a matter of course. The tree did not choose it,
// so it carries nothing out.
func (n *Network) needsNoPermit(name string) bool {
	config := n.resolver.get()
	own, _ := n.hostname()
	return config.expands("localhost", name) || config.expands(strings.ToLower(own), name) ||
		slices.ContainsFunc(n.proxies, func(p proxy) bool { return config.expands(p.Host, name) })
}

// bases returns the names that expand to name in some search domain.
func (c resolverConfig) bases(name string) []string {
	var bases []string
	for _, domain := range c.search {
		if base, ok := strings.CutSuffix(name, "."+domain); ok {
			bases = append(bases, base)
		}
	}
	return bases
}

// expands reports whether a look-up of base may ask for name.
func (c resolverConfig) expands(base, name string) bool {
	return name == base || slices.Contains(c.bases(name), base)
}

// meant returns the dotted name for which name is a resolver's first attempt; failing that, name itself.
func (c resolverConfig) meant(name string) string {
	if len(c.search) > 0 {
		base, expanded := strings.CutSuffix(name, "."+c.search[0])
		_, isHost := hostName(base)
		if dots := strings.Count(base, "."); expanded && isHost && 0 < dots && dots < c.ndots {
			return base
		}
	}
	return name
}

// verdicts holds the look-ups that are being judged, and those just refused.
type verdicts struct {
	mu      sync.Mutex
	open    map[lookup]func() bool
	refused map[lookup]time.Time
}

// once returns what judge says about name. It shares a judgement in progress, and refuses without one if the program
// has just been refused the name or one of its bases.
func (v *verdicts) once(program uint64, name string, bases []string, judge func() bool) bool {
	key, related := lookup{name, program}, append([]string{name}, bases...)
	v.mu.Lock()
	if v.open == nil {
		v.open, v.refused = map[lookup]func() bool{}, map[lookup]time.Time{}
	}
	if slices.ContainsFunc(related, func(name string) bool { return recent(v.refused[lookup{name, program}]) }) {
		v.mu.Unlock()
		return false
	}
	verdict := v.open[key]
	if verdict == nil {
		verdict = sync.OnceValue(func() bool {
			permitted := judge()
			v.settle(key, related, permitted)
			return permitted
		})
		v.open[key] = verdict
	}
	v.mu.Unlock()
	return verdict()
}

func (v *verdicts) settle(key lookup, related []string, permitted bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.open, key)
	if permitted {
		return
	}
	if len(v.refused) >= maxRefusals {
		maps.DeleteFunc(v.refused, func(_ lookup, at time.Time) bool { return !recent(at) })
	}
	if len(v.refused) >= maxRefusals {
		clear(v.refused) // at worst a refusal is shown twice
	}
	for _, name := range related {
		v.refused[lookup{name, key.program}] = time.Now()
	}
}

func recent(refusal time.Time) bool { return time.Since(refusal) < refusalMemory }
