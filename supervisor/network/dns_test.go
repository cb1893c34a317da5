package network

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

func record(owner string, body dnsmessage.ResourceBody) dnsmessage.Resource {
	return dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: dnsmessage.MustNewName(owner), Class: dnsmessage.ClassINET}, Body: body}
}

func address(owner string, last byte) dnsmessage.Resource {
	return record(owner, &dnsmessage.AResource{A: numbered(last).As4()})
}

func alias(owner, target string) dnsmessage.Resource {
	return record(owner, &dnsmessage.CNAMEResource{CNAME: dnsmessage.MustNewName(target)})
}

func numbered(last byte) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, last}) }

func question(name string, kind dnsmessage.Type) dnsmessage.Message {
	return dnsmessage.Message{
		Header:    dnsmessage.Header{ID: 0x1234, RecursionDesired: true},
		Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET}},
	}
}

func withEDNS(m dnsmessage.Message, options ...dnsmessage.Option) dnsmessage.Message {
	opt := dnsmessage.Resource{Body: &dnsmessage.OPTResource{Options: options}}
	_ = opt.Header.SetEDNS0(4096, 0, true)
	m.Additionals = append(m.Additionals, opt)
	return m
}

// zone returns the test server's replies to a query. The last is the true one.
func zone(query dnsmessage.Message, t Transport) []dnsmessage.Message {
	name := query.Questions[0].Name.String()
	reply := func(id uint16, name string, answers ...dnsmessage.Resource) dnsmessage.Message {
		m := question(name, query.Questions[0].Type)
		m.ID, m.Response, m.Answers = id, true, answers
		return m
	}
	m := reply(query.ID, name, address(name, 1))
	switch name {
	case "alias.test.":
		m.Answers = []dnsmessage.Resource{
			address("edge.test.", 2), alias("CDN.test.", "edge.test."), alias(name, "cdn.test."), alias("edge.test.", name),
			record("edge.test.", &dnsmessage.AAAAResource{AAAA: netip.MustParseAddr("2001:db8::2").As16()}),
			address("unrelated.test.", 3),
		}
	case "big.test.":
		if m.Truncated = t == UDP; !m.Truncated {
			for i := range byte(60) {
				m.Answers = append(m.Answers, address(name, 100+i))
			}
		}
	case "forged.test.":
		return []dnsmessage.Message{reply(query.ID+1, name, address(name, 66)), reply(query.ID, "forget.test.", address(name, 66)), query, m}
	}
	return []dnsmessage.Message{m}
}

// A dnsRig is a network in front of a name server that serves zone.
type dnsRig struct {
	*Network
	t          *testing.T
	server     netip.AddrPort
	asked, raw journal
}

func newDNSRig(t *testing.T, config string, environ ...string) *dnsRig {
	var tcp net.Listener
	var udp net.PacketConn
	for udp == nil { // until a port is free for both
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		t.Cleanup(func() { listener.Close() })
		tcp = listener
		udp, _ = net.ListenPacket("udp", tcp.Addr().String())
	}
	t.Cleanup(func() { udp.Close() })
	r := &dnsRig{Network: newNetwork(t, environ...), t: t, server: netip.MustParseAddrPort(tcp.Addr().String())}
	r.dnsPort = r.server.Port()
	rewrite(t, &r.resolver, "nameserver 127.0.0.1\n"+config)

	serve := func(message []byte, t Transport, send func([]byte)) {
		var query dnsmessage.Message
		if r.raw.add(string(message)); query.Unpack(message) == nil {
			r.asked.add(query.Questions[0].Name.String())
			for _, reply := range zone(query, t) {
				send(must(reply.Pack()))
			}
		}
	}
	go func() {
		buffer := make([]byte, 4096)
		for size, from, err := udp.ReadFrom(buffer); err == nil; size, from, err = udp.ReadFrom(buffer) {
			serve(buffer[:size], UDP, func(reply []byte) { _, _ = udp.WriteTo(reply, from) })
		}
	}()
	go func() {
		for conn, err := tcp.Accept(); err == nil; conn, err = tcp.Accept() {
			serve(must(readMessage(conn, TCP, 4096)), TCP, func(reply []byte) { _ = writeMessage(conn, TCP, reply) })
			conn.Close()
		}
	}()
	return r
}

func (r *dnsRig) send(c Client, t Transport, message []byte) net.Conn {
	conn := connect(r.t, r.Network, t, r.server, c)
	if err := writeMessage(conn, t, message); err != nil {
		r.t.Fatal(err)
	}
	return conn
}

func (r *dnsRig) reply(conn net.Conn, t Transport) (m dnsmessage.Message) {
	r.t.Helper()
	if err := m.Unpack(must(readMessage(conn, t, 1<<16))); err != nil || m.ID != 0x1234 || !m.Response {
		r.t.Fatalf("got %v, %v; want a reply", m, err)
	}
	return m
}

func (r *dnsRig) ask(c Client, t Transport, m dnsmessage.Message) dnsmessage.Message {
	return r.reply(r.send(c, t, must(m.Pack())), t)
}

// resolves returns those of names that get an address.
func (r *dnsRig) resolves(c Client, names ...string) (found []string) {
	r.t.Helper()
	for _, name := range names {
		if m := r.ask(c, UDP, question(name+".", dnsmessage.TypeA)); len(m.Answers) > 0 {
			found = append(found, name)
		} else if m.RCode != dnsmessage.RCodeNameError {
			r.t.Errorf("%q: got %v, want NXDOMAIN", name, m.RCode)
		}
	}
	return found
}

func TestOnlyTheQuestionGoesUpstream(t *testing.T) {
	for _, transport := range []Transport{UDP, TCP} {
		r, c := newDNSRig(t, ""), allowing("good.test")
		covert := withEDNS(question("GoOd.tEsT.", dnsmessage.TypeA), dnsmessage.Option{Code: 65001, Data: []byte("secret")})
		covert.CheckingDisabled, covert.Answers = true, []dnsmessage.Resource{address("secret.test.", 9)}
		for range 4 {
			m := r.reply(r.send(c, transport, append(must(covert.Pack()), "secret"...)), transport)
			if len(m.Answers) != 1 || m.Questions[0] != covert.Questions[0] {
				t.Errorf("%s: got %v", transport, m)
			}
		}
		bare := question("good.test.", dnsmessage.TypeA)
		ids := map[string]bool{}
		for _, sent := range r.raw.take() {
			if ids[sent[:2]] = true; sent[2:] != string(must(bare.Pack())[2:]) {
				t.Errorf("%s: upstream got %q", transport, sent)
			}
		}
		if len(ids) < 2 {
			t.Errorf("%s: upstream got the ids %v", transport, ids)
		}
		expect(t, "names", r.Names(numbered(1), 1), "good.test")
	}
}

func TestWhatIsNeverPassedOn(t *testing.T) {
	r, c := newDNSRig(t, ""), allowing("good.test")
	expect(t, "resolved", r.resolves(c, "bad.test", "a b.test", "\u212a.test", "*.test", "a\x00.test", "192.0.2.1", "0x7f.1", ""))

	chaos, two, update := question("good.test.", dnsmessage.TypeA), question("good.test.", dnsmessage.TypeA), question("good.test.", dnsmessage.TypeA)
	chaos.Questions[0].Class, two.Questions, update.OpCode = dnsmessage.ClassCHAOS, append(two.Questions, two.Questions...), 5
	for i, m := range []dnsmessage.Message{chaos, two, update, question("good.test.", 4242), question("good.test.", dnsmessage.TypeAXFR)} {
		if code := r.ask(c, UDP, m).RCode; code == dnsmessage.RCodeSuccess {
			t.Errorf("odd query %d succeeded", i)
		}
	}
	expect(t, "permits", c.permits.take(), "bad.test")
	expect(t, "upstream", r.raw.take())
}

func TestLearnsAlongAliases(t *testing.T) {
	r := newDNSRig(t, "")
	r.resolves(allowing("alias.test"), "alias.test")
	expect(t, "A", r.Names(numbered(2), 1), "alias.test")
	expect(t, "AAAA", r.Names(netip.MustParseAddr("2001:db8::2"), 1), "alias.test")
	expect(t, "unrelated record", r.Names(numbered(3), 1))
}

func TestForgedRepliesAreIgnored(t *testing.T) {
	r := newDNSRig(t, "")
	r.resolves(allowing("forged.test"), "forged.test")
	expect(t, "true address", r.Names(numbered(1), 1), "forged.test")
	expect(t, "forged address", r.Names(numbered(66), 1))
}

func TestLargeReplies(t *testing.T) {
	r, c, big := newDNSRig(t, ""), allowing("big.test"), question("big.test.", dnsmessage.TypeA)
	if m := r.ask(c, UDP, big); !m.Truncated {
		t.Errorf("without EDNS: got %v", m)
	}
	expect(t, "answers", []int{len(r.ask(c, UDP, withEDNS(big)).Answers), len(r.ask(c, TCP, big).Answers)}, 61, 61)
}

func TestSearchDomains(t *testing.T) {
	walk := func(name string) []string { return []string{name + ".ns.svc.test", name + ".svc.test", name} }
	r, c := newDNSRig(t, "search ns.svc.test svc.test\noptions ndots:5\n"), allowing("good.org", "db.svc.test")

	expect(t, "allowed name", r.resolves(c, walk("good.org")...), "good.org")
	expect(t, "permits", c.permits.take(), "good.org")
	expect(t, "upstream", r.asked.take(), "good.org.")

	expect(t, "refused name", r.resolves(c, append(walk("bad.org"), walk("bad.org")...)...))
	expect(t, "refused label", r.resolves(c, walk("cache")...))
	expect(t, "permits", c.permits.take(), "bad.org", "cache.ns.svc.test")
	expect(t, "upstream", r.asked.take())

	expect(t, "allowed expansion", r.resolves(c, walk("db")...), "db.svc.test")

	other := &program{id: 2}
	r.resolves(other, "bad.org")
	expect(t, "another program's permits", other.permits.take(), "bad.org")
}

func TestNamesThatNeedNoPermit(t *testing.T) {
	r, c := newDNSRig(t, "domain corp.test\n", "https_proxy=proxy:3128"), allowing()
	proxy := netip.AddrPortFrom(numbered(1), 3128)
	before := r.Intercepts(TCP, proxy)
	free := []string{"localhost", "desk", "desk.corp.test", "proxy.corp.test"}
	expect(t, "resolved", r.resolves(c, append(free, "secret.localhost")...), free...)
	expect(t, "permits", c.permits.take(), "secret.localhost")
	expect(t, "proxy intercepted before and after", []bool{before, r.Intercepts(TCP, proxy)}, false, true)
}

func TestReverseLookups(t *testing.T) {
	r, c := newDNSRig(t, ""), allowing("address 192.0.2.1")
	v6 := "1." + strings.Repeat("0.", 23) + "8.b.d.0.1.0.0.2.ip6.arpa."
	for _, name := range []string{"1.2.0.192.in-addr.arpa.", "2.2.0.192.in-addr.arpa.", v6, "x.1.2.0.192.in-addr.arpa."} {
		r.ask(c, UDP, question(name, dnsmessage.TypePTR))
	}
	expect(t, "permits", c.permits.take(),
		"quietly address 192.0.2.1", "quietly address 192.0.2.2", "quietly address 2001:db8::1", "x.1.2.0.192.in-addr.arpa")
	expect(t, "upstream", r.asked.take(), "1.2.0.192.in-addr.arpa.")
}

func TestAnOpenQuestionStallsNobody(t *testing.T) {
	r, asking, decision := newDNSRig(t, ""), make(chan bool, 2), make(chan bool)
	c := allowing("good.test")
	c.human = func() bool { asking <- true; return <-decision }
	a, aaaa := question("new.test.", dnsmessage.TypeA), question("new.test.", dnsmessage.TypeAAAA)
	waiting := []net.Conn{r.send(c, UDP, must(a.Pack())), r.send(c, UDP, must(aaaa.Pack()))}
	<-asking
	expect(t, "meanwhile", r.resolves(c, "good.test"), "good.test")
	close(decision)
	for _, conn := range waiting {
		if code := r.reply(conn, UDP).RCode; code != dnsmessage.RCodeNameError {
			t.Errorf("got %v, want NXDOMAIN", code)
		}
	}
	expect(t, "permits", c.permits.take(), "new.test", "good.test")
	expect(t, "upstream", r.asked.take(), "good.test.")

	c = allowing()
	c.human = func() bool { return true }
	expect(t, "approved", r.resolves(c, "approved.test"), "approved.test")
}

func TestStrangersAreNotServed(t *testing.T) {
	r, c := newDNSRig(t, ""), allowing("good.test", "stranger.test")
	m := question("stranger.test.", dnsmessage.TypeA)
	for _, transport := range []Transport{UDP, TCP} {
		via := must(r.Admit(transport, r.server, 1, false, c))
		conn := tidy(t, must(net.Dial(transport.String(), via.String())))
		_ = writeMessage(conn, transport, must(m.Pack()))
		if transport == TCP {
			expectClosed(t, conn)
		}
	}
	r.resolves(c, "good.test")
	expect(t, "permits", c.permits.take(), "good.test")
}

func TestQueriesGoToTheChosenServer(t *testing.T) {
	r := newDNSRig(t, "nameserver 127.0.0.2\n")
	r.server = netip.AddrPortFrom(netip.MustParseAddr("127.0.0.2"), r.server.Port())
	chosen := tidy(t, must(net.ListenUDP("udp", net.UDPAddrFromAddrPort(r.server))))
	c, m := allowing("good.test"), question("good.test.", dnsmessage.TypeA)
	r.send(c, UDP, must(m.Pack()))
	if q, _ := parseQuery(must(readMessage(chosen, UDP, maxQuerySize))); q.host != "good.test" {
		t.Errorf("the chosen server was asked for %q", q.host)
	}
	chosen.Close()
	if code := r.ask(c, UDP, m).RCode; code != dnsmessage.RCodeServerFailure {
		t.Errorf("got %v, want SERVFAIL from a server that is down", code)
	}
	expect(t, "the other server", r.asked.take())
}

func TestRefusalsAreBounded(t *testing.T) {
	var v verdicts
	for i := range 3 * maxRefusals {
		v.once(1, fmt.Sprint("n", i), nil, func() bool { return false })
	}
	if len(v.refused) > maxRefusals || len(v.open) > 0 {
		t.Errorf("%d refused and %d open", len(v.refused), len(v.open))
	}
}

func FuzzMessages(f *testing.F) {
	for _, name := range []string{"Alias.test.", "1.2.0.192.in-addr.arpa."} {
		m := withEDNS(question(name, dnsmessage.TypeA))
		f.Add(must(m.Pack()), must(zone(question(strings.ToLower(name), dnsmessage.TypeA), UDP)[0].Pack()))
	}
	f.Fuzz(func(t *testing.T, message, response []byte) {
		q, ok := parseQuery(message)
		if !ok {
			return
		}
		var m dnsmessage.Message
		if err := m.Unpack(q.emptyReply(q.fault, false)); err != nil {
			t.Fatal(err)
		}
		if q.fault != dnsmessage.RCodeSuccess {
			return
		}
		reverseAddress(q.host)
		sent := q.fresh(0x1234)
		if len(sent) != dnsHeaderSize+len(q.host)+2+4 || q.host != strings.ToLower(q.host) {
			t.Fatalf("%q goes upstream as %q", q.host, sent)
		}
		if r, ok := parseReply(response, sent); ok && !bytes.HasPrefix(q.adopt(r.message), message[:2]) {
			t.Fatal("the reply lacks the client's id")
		}
	})
}

func FuzzFiles(f *testing.F) {
	f.Add("nameserver ::1\nsearch a.test. B\noptions ndots:2\n192.0.2.1 a.test # b\n")
	f.Fuzz(func(t *testing.T, text string) {
		config := parseResolverConfig(text)
		if len(config.servers) == 0 {
			t.Fatal("no name server")
		}
		for _, names := range parseHosts(text) {
			expect(t, "names read again", hostNames(names), names...)
		}
		expect(t, "domains read again", hostNames(config.search), config.search...)
	})
}
