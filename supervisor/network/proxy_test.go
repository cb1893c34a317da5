package network

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"time"
)

// A proxyRig is a network in front of a proxy that echoes bodies and tunnels, and wants credentials for CONNECT.
type proxyRig struct {
	*Network
	t      *testing.T
	server *httptest.Server
	client *program
	seen   journal
}

func newProxyRig(t *testing.T) *proxyRig {
	r := &proxyRig{t: t, client: allowing("good.test:80", "good.test:443", "address 2001:db8::1:443")}
	r.server = httptest.NewServer(r)
	t.Cleanup(r.server.Close)
	r.Network = newNetwork(t, "HTTPS_PROXY="+r.server.URL)
	return r
}

func (r *proxyRig) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	r.seen.add(req.Method + " " + req.RequestURI)
	switch {
	case req.URL.Path == "/header":
		fmt.Fprint(w, req.Proto, " ", req.Header)
	case req.Method != http.MethodConnect:
		body, _ := io.ReadAll(req.Body)
		fmt.Fprintf(w, "got %s", body)
		w.(http.Flusher).Flush()
	case req.Header.Get("Proxy-Authorization") != "Basic bWU6cHc=":
		http.Error(w, "who?", http.StatusProxyAuthRequired)
	default:
		conn, buffered, _ := w.(http.Hijacker).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\nhello ")
		all, _ := io.ReadAll(buffered)
		_, _ = conn.Write(all)
	}
}

// A conversation is a client's connection.
type conversation struct {
	*bufio.Reader
	t    *testing.T
	conn *net.TCPConn
}

func (r *proxyRig) open(c Client) conversation {
	conn := connect(r.t, r.Network, TCP, netip.MustParseAddrPort(r.server.Listener.Addr().String()), c)
	return conversation{bufio.NewReader(conn), r.t, conn.(*net.TCPConn)}
}

func (r *proxyRig) say(text string) conversation { return r.open(r.client).say(text) }

func (c conversation) say(text string) conversation {
	must(io.WriteString(c.conn, strings.ReplaceAll(text, "\n", "\r\n")))
	return c
}

// hear expects an answer with the status, and a body that starts as given.
func (c conversation) hear(status int, start string) conversation {
	c.t.Helper()
	resp := must(http.ReadResponse(c.Reader, nil))
	if body := must(io.ReadAll(resp.Body)); resp.StatusCode != status || !bytes.HasPrefix(body, []byte(start)) {
		c.t.Errorf("got %d %q, want %d %q", resp.StatusCode, body, status, start)
	}
	return c
}

const (
	connectGood = "CONNECT good.test:443 HTTP/1.1\nProxy-Authorization: Basic bWU6cHc=\n\n"
	getGood     = "GET http://good.test/ HTTP/1.1\nHost: good.test\n\n"
	getBad      = "GET http://bad.test/ HTTP/1.1\nHost: good.test\n\n"
)

func TestTunnel(t *testing.T) {
	r, bulk := newProxyRig(t), strings.Repeat("x", 4<<20)
	c := r.say("CONNECT good.test:443 HTTP/1.1\n\n").hear(407, "who?").say(connectGood + "early ").say(bulk)
	_ = c.conn.CloseWrite()
	if got := string(must(io.ReadAll(c))); got != "HTTP/1.1 200 OK\r\n\r\nhello early "+bulk {
		t.Errorf("got %d bytes: %.60q", len(got), got)
	}
	expect(t, "permits", r.client.permits.take(), "good.test:443", "good.test:443")
}

func TestNoTunnelWithoutSuccess(t *testing.T) {
	r := newProxyRig(t)
	c := r.say("CONNECT [2001:db8::1]:443 HTTP/1.1\n\n" + strings.Replace(connectGood, "good", "BAD", 1))
	expectClosed(t, c.hear(407, "who?").hear(403, "guard: denied bad.test:443\n"))
	expect(t, "proxy", r.seen.take(), "CONNECT [2001:db8::1]:443")
}

func TestEveryRequestIsJudged(t *testing.T) {
	r := newProxyRig(t)
	c := r.say(getGood).hear(200, "got ").say(getGood + getBad + getGood)
	expectClosed(t, c.hear(200, "got ").hear(403, "guard: denied bad.test:80\n"))
	expect(t, "proxy", r.seen.take(), "GET http://good.test/", "GET http://good.test/")
}

func TestBodies(t *testing.T) {
	r := newProxyRig(t)
	const post = "POST http://good.test/ HTTP/1.1\n"
	expectClosed(t, r.say(post+"Content-Length: 2\n\nhi"+getBad).hear(200, "got hi"))
	expectClosed(t, r.say(post+"Content-Length: 1\nTransfer-Encoding: chunked\n\n2\nhi\n0\n\n"+getBad).hear(200, "got hi"))
	r.say(post+"Content-Length: 2\nExpect: 100-continue\n\n").hear(100, "").say("hi").hear(200, "got hi")
	r.say(post+"Transfer-Encoding : chunked\n\n"+getBad).hear(200, "got ").hear(403, "guard: denied bad.test:80")
	for _, request := range r.seen.take() {
		if request != "POST http://good.test/" {
			t.Errorf("the proxy got %q", request)
		}
	}
}

func TestHeadersPassUnchanged(t *testing.T) {
	r := newProxyRig(t)
	r.say("GET http://good.test/header HTTP/1.1\nProxy-Authorization: NTLM x\nUpgrade: h2c\n\n").
		hear(200, "HTTP/1.1 map[Proxy-Authorization:[NTLM x]]")
	expectClosed(t, r.say("GET http://good.test/header HTTP/1.0\nUser-Agent: old\n\n").hear(200, "HTTP/1.0 map[User-Agent:[old]]"))
}

func TestAmbiguousRequestsAreRefused(t *testing.T) {
	r := newProxyRig(t)
	r.client.human = func() bool { return true }
	for _, line := range []string{
		"CONNECT 0x7f.1:443", "CONNECT 2130706433:443", "CONNECT 0177.0.0.1:443", "CONNECT 127.1:443", "CONNECT 127.0.0.1.:443",
		"CONNECT 0x7f000001:443", "CONNECT good.test", "CONNECT good.test:0443", "CONNECT good.test:65979", "CONNECT /rpc",
		"CONNECT bad.test:443@good.test:443", "CONNECT good.test:443/x", "CONNECT [fe80::1%25lo]:443", "connect http://good.test/",
		"GET /", "GET http:///", "GET http:good.test", "GET http://0x7f.1/", "GET gopher://good.test:80/", "GET http://g\u00f6od.test/", "OPTIONS *",
	} {
		expectClosed(t, r.say(line+" HTTP/1.1\nHost: good.test\n\n").hear(403, "guard: denied connect "))
	}
	r.say("CONNECT good.test:443 HTTP/1.1\nContent-Length: 2\n\nhi").hear(403, "guard: denied connect ")
	for _, header := range []string{"Content-Length: 1\nContent-Length: 2", "Transfer-Encoding: gzip, chunked", "X: " + strings.Repeat("x", 2*maxHeaderSize)} {
		r.say("POST http://good.test/ HTTP/1.1\n"+header+"\n\n").hear(400, "guard: cannot read")
	}
	expect(t, "permits", r.client.permits.take())
	expect(t, "proxy", r.seen.take())
}

func TestProxyGoesAway(t *testing.T) {
	r := newProxyRig(t)
	c := r.say(getGood).hear(200, "got ")
	r.server.CloseClientConnections()
	expectClosed(t, c)
	r.server.Close()
	r.say(getGood).hear(502, "guard: cannot reach the proxy")
}

func TestAHoarderStallsNobody(t *testing.T) {
	r := newProxyRig(t)
	hoarder := &program{id: 2}
	for range maxProgramConnections {
		r.open(hoarder).say("GET http://good")
	}
	expectClosed(t, r.open(hoarder))
	r.say(getGood).hear(200, "got ")
}

func TestCloseEndsEverything(t *testing.T) {
	r := newProxyRig(t)
	idle, tunnel := r.say(getGood).hear(200, "got "), r.say(connectGood)
	must(tunnel.Discard(len("HTTP/1.1 200 OK\r\n\r\nhello ")))
	r.Close()
	expectClosed(t, idle)
	expectClosed(t, tunnel)
	to := netip.MustParseAddrPort(r.server.Listener.Addr().String())
	if _, err := r.Admit(TCP, to, 1, false, r.client); err == nil {
		t.Error("Admit works after Close")
	}
	if _, _, err := r.Listener(TCP, to); err == nil {
		t.Error("Listener works after Close")
	}
	stacks := make([]byte, 1<<20)
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		all := stacks[:runtime.Stack(stacks, true)]
		if !bytes.Contains(all, []byte("created by guard/supervisor/network.(*")) {
			break
		}
		if time.Since(start) > patience {
			t.Fatalf("goroutines are left:\n%s", all)
		}
	}
}

// FuzzRequest checks that what the proxy gets is one request, for the destination that was judged.
func FuzzRequest(f *testing.F) {
	for _, text := range []string{connectGood, getBad, "PUT http://a@[::1]:8/x?y HTTP/1.1\nTransfer-Encoding: chunked\n\n1\nx\n0\n\n"} {
		f.Add(strings.ReplaceAll(text, "\n", "\r\n"))
	}
	f.Fuzz(func(t *testing.T, text string) {
		req, err := http.ReadRequest(bufio.NewReader(strings.NewReader(text)))
		if err != nil {
			return
		}
		var sent bytes.Buffer
		judged, err := destination(req)
		if err != nil || writeRequest(&sent, req) != nil {
			return
		}
		wire := bufio.NewReader(bytes.NewReader(sent.Bytes()))
		if req, err = http.ReadRequest(wire); err != nil {
			t.Fatalf("%q: %v", &sent, err)
		}
		_, _ = io.Copy(io.Discard, req.Body)
		if got, err := destination(req); got != judged || err != nil || wire.Buffered() > 0 {
			t.Fatalf("judged %v, but sent %q", judged, &sent)
		}
	})
}

func FuzzProxyVariable(f *testing.F) {
	f.Add("http://me:pw@[::1]:3128/")
	f.Add("proxy.test")
	f.Fuzz(func(t *testing.T, value string) {
		for _, p := range parseProxy(value) {
			if p.Port == 0 || p.Address.IsValid() == (p.Host != "") {
				t.Fatalf("got %+v", p)
			}
		}
	})
}
