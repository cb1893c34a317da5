package network

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
)

// destination returns where a proxy would take req. It fails wherever a proxy might read the request differently.
func destination(req *http.Request) (Request, error) {
	var defaultPort string
	if req.Method == http.MethodConnect {
		if req.RequestURI != req.URL.Host || req.ContentLength != 0 {
			return Request{}, fmt.Errorf("CONNECT %q: expected a host and port, and no body", req.URL.Redacted())
		}
	} else {
		defaultPort = map[string]string{"http": "80", "https": "443", "ftp": "21"}[req.URL.Scheme]
		if defaultPort == "" || strings.EqualFold(req.Method, http.MethodConnect) {
			return Request{}, fmt.Errorf("%s %q: expected an absolute http, https or ftp URL", req.Method, req.URL.Redacted())
		}
	}
	r, ok := parseAuthority(req.URL.Host, defaultPort)
	if !ok {
		return Request{}, fmt.Errorf("%q: expected a host name or an address in its usual form, and a port", req.URL.Host)
	}
	return r, nil
}

// parseAuthority reads "host:port", or "host" if there is a default port.
func parseAuthority(authority, defaultPort string) (Request, bool) {
	host, port, err := net.SplitHostPort(authority)
	if err != nil {
		host, port, err = net.SplitHostPort(authority + ":" + defaultPort)
	}
	number, portErr := strconv.ParseUint(port, 10, 16)
	if err != nil || portErr != nil || port[0] == '0' { // which might be read as octal
		return Request{}, false
	}
	bracketed := strings.HasPrefix(authority, "[")
	if addr, err := netip.ParseAddr(host); err == nil {
		return Request{Address: addr.Unmap(), Port: uint16(number)}, addr.Zone() == "" && addr.Is6() == bracketed
	}
	name, ok := hostName(host)
	return Request{Host: name, Port: uint16(number)}, ok && !bracketed
}

// writeRequest writes req anew, so that the proxy sees the request that was judged and one way to find its end.
func writeRequest(w io.Writer, req *http.Request) error {
	// A proxy that answers without reading a body would take it for the next request, so there is to be none.
	if req.Close = req.ContentLength != 0; req.Close {
		req.Header.Del("Connection")
		req.Header.Del("Proxy-Connection")
	}
	// What follows an upgrade could not be judged. WebSocket clients use CONNECT.
	req.Header.Del("Upgrade")
	if _, ok := req.Header["User-Agent"]; !ok {
		req.Header.Set("User-Agent", "") // or net/http adds its own
	}
	if !req.ProtoAtLeast(1, 1) {
		w = &http10Writer{w: w}
	}
	return req.WriteProxy(w)
}

// An http10Writer restores the version in the request line, where net/http always puts 1.1. That would invite a
// chunked answer, which the client cannot read.
type http10Writer struct {
	w    io.Writer
	done bool
}

func (h *http10Writer) Write(p []byte) (int, error) {
	if !h.done {
		p, h.done = bytes.Replace(p, []byte(" HTTP/1.1\r\n"), []byte(" HTTP/1.0\r\n"), 1), true
	}
	return h.w.Write(p)
}
