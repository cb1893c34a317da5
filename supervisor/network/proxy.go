package network

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"syscall"
	"time"
)

// A relay joins a client's connection to one to the user's proxy. One goroutine judges and writes requests, one at a
// time. Another passes the proxy's bytes back as they are, and reads them only to learn how each answer ends.
type relay struct {
	client, proxy *stream
	asked         chan *http.Request // sent before the request is written
	answered      chan outcome       // closed when no more answers will come
}

// An outcome is what becomes of a connection after an answer.
type outcome int

const (
	hangUp outcome = iota
	nextRequest
	tunnel
)

// serveProxy stands between conn and the proxy at to, which hears nothing until a request is permitted.
func (n *Network) serveProxy(conn *net.TCPConn, c Client, to netip.AddrPort) {
	client := newStream(conn, io.Discard)
	defer client.linger()
	req := client.permittedRequest(c)
	if req == nil {
		return
	}
	upstream, release, err := n.dial(TCP, to)
	if err != nil {
		client.refuse(http.StatusBadGateway, fmt.Errorf("guard: cannot reach the proxy: %w", err))
		return
	}
	defer release()
	r := relay{client, newStream(upstream.(*net.TCPConn), client), make(chan *http.Request, 1), make(chan outcome, 1)}
	r.asked <- req
	go r.passAnswers()
	for {
		switch r.pass(req) {
		case hangUp:
			return
		case tunnel:
			r.splice()
			return
		case nextRequest:
			if req = client.permittedRequest(c); req == nil {
				return
			}
			r.asked <- req
		}
	}
}

// pass writes req to the proxy and waits for the end of the answer.
func (r *relay) pass(req *http.Request) outcome {
	err := writeRequest(r.proxy, req)
	if err != nil {
		_ = r.proxy.conn.CloseWrite() // it may have answered early, or be waiting for the rest
	}
	result := <-r.answered
	if err != nil || req.Close {
		return hangUp
	}
	return result
}

func (r *relay) passAnswers() {
	defer close(r.answered)
	for {
		result := r.passAnswer()
		if result == hangUp {
			// At once, as without guard, or the client would send its next request into a dead connection.
			_ = r.client.conn.CloseWrite()
			return
		}
		r.answered <- result
		if result == tunnel {
			return
		}
	}
}

func (r *relay) passAnswer() outcome {
	if _, err := r.proxy.Peek(1); err != nil {
		return hangUp
	}
	var req *http.Request
	select {
	case req = <-r.asked:
	default:
		return hangUp // an answer to nothing must not be taken for the next one
	}
	for {
		r.proxy.source.left = maxHeaderSize
		resp, err := http.ReadResponse(r.proxy.Reader, req)
		r.proxy.source.left = math.MaxInt64
		switch {
		case err != nil || resp.StatusCode == http.StatusSwitchingProtocols:
			return hangUp
		case resp.StatusCode/100 == 1:
			continue
		case resp.StatusCode/100 == 2 && req.Method == http.MethodConnect:
			return tunnel
		}
		if _, err := io.Copy(io.Discard, resp.Body); err != nil || resp.Close || r.proxy.Buffered() > 0 {
			return hangUp
		}
		return nextRequest
	}
}

// splice copies both ways until both have ended. Between bare TCP connections, io.Copy stays in the kernel.
func (r *relay) splice() {
	client, proxy := r.client.conn, r.proxy.conn
	early, _ := r.client.Peek(r.client.Buffered())
	_ = client.SetDeadline(time.Time{})
	_ = proxy.SetDeadline(time.Time{})
	done := make(chan struct{})
	go func() {
		defer close(done)
		pour(client, proxy)
	}()
	_, _ = proxy.Write(early) // pour meets the same error
	pour(proxy, client)
	<-done
}

// pour copies src to dst and passes on how it ended, so that a reset is not mistaken for the end of the data.
func pour(dst, src *net.TCPConn) {
	_, err := io.Copy(dst, src)
	if errors.Is(err, syscall.ECONNRESET) {
		_ = dst.SetLinger(0)
		dst.Close()
		src.Close()
		return
	}
	_ = dst.CloseWrite()
}

// permittedRequest returns the client's next request. If there is none, or it has been refused, it returns nil.
func (s *stream) permittedRequest(c Client) *http.Request {
	s.source.left, s.source.until = maxHeaderSize, time.Now().Add(requestTimeout)
	if _, err := s.Peek(1); err != nil {
		return nil
	}
	req, err := http.ReadRequest(s.Reader)
	s.source.left, s.source.until = math.MaxInt64, time.Time{}
	if err != nil {
		s.refuse(http.StatusBadRequest, fmt.Errorf("guard: cannot read the request to the proxy: %w", err))
		return nil
	}
	r, err := destination(req)
	if err != nil {
		err = fmt.Errorf("guard: denied connect %w", err)
	} else {
		err = c.Permit(r, false)
	}
	if err != nil {
		s.refuse(http.StatusForbidden, err)
		return nil
	}
	return req
}

// refuse gives the last answer of a connection.
func (s *stream) refuse(status int, reason error) {
	line := strings.TrimSuffix(reason.Error(), "\n") + "\n"
	resp := http.Response{
		StatusCode: status, ProtoMajor: 1, ProtoMinor: 1, Close: true,
		Header: http.Header{"Content-Type": {"text/plain; charset=utf-8"}},
		Body:   io.NopCloser(strings.NewReader(line)), ContentLength: int64(len(line)),
	}
	w := bufio.NewWriter(s)
	_ = resp.Write(w) // the client may have gone
	_ = w.Flush()
}
