package network

import (
	"fmt"
	"net/netip"
	"testing"
)

func TestNamesBestFirst(t *testing.T) {
	n := newNetwork(t)
	addr := netip.MustParseAddr("192.0.2.1")
	rewrite(t, &n.hosts, "192.0.2.1 File.test a.test # not.test\n192.0.2.2 other.test\n")
	for _, l := range []lookup{{"a.test", 1}, {"b.test", 1}, {"c.test", 2}, {"a.test", 1}} {
		n.learned.add(addr, l)
	}
	expect(t, "program 1", n.Names(addr, 1), "a.test", "b.test", "c.test", "file.test")
	expect(t, "program 2", n.Names(addr, 2), "c.test", "a.test", "b.test", "file.test")
	rewrite(t, &n.hosts, "::ffff:192.0.2.1 new.test\n")
	expect(t, "after a change", n.Names(addr, 3), "a.test", "c.test", "b.test", "new.test")
}

func TestRepeatsDoNotPushOutAName(t *testing.T) {
	n := newNetwork(t)
	addr := netip.MustParseAddr("192.0.2.1")
	n.learned.add(addr, lookup{"api.test", 0})
	for program := range uint64(1000) {
		n.learned.add(addr, lookup{"cdn.test", program + 1})
	}
	expect(t, "names", n.Names(addr, 0), "api.test", "cdn.test")
}

func TestLearningIsBounded(t *testing.T) {
	n := newNetwork(t)
	used, unused := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")
	for i := range 100 {
		n.learned.add(used, lookup{fmt.Sprint("n", i), 1})
	}
	n.learned.add(unused, lookup{"unused.test", 1})
	addr := netip.MustParseAddr("2001:db8::")
	for i := range 3 * maxLearned {
		addr = addr.Next()
		n.learned.add(addr, lookup{"flood.test", 2})
		if i%1000 == 0 && len(n.Names(used, 1)) != maxNamesPerAddress {
			t.Fatalf("an address in use has %v", n.Names(used, 1))
		}
	}
	expect(t, "unused address", n.Names(unused, 1))
	if size := len(n.learned.young) + len(n.learned.old); size > 2*maxLearned {
		t.Errorf("%d addresses are held", size)
	}
}
