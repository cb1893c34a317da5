package rpc

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
)

// head returns so many of the attached bytes, and leaves the rest.
const head = Method[int64, string]("head")

func serveHead(conn io.ReadWriter) {
	s := NewServer(conn)
	s.MaxCall = 1 << 10
	head.Handle(s, func(_ context.Context, n int64) (string, error) {
		data, err := io.ReadAll(io.LimitReader(s.Attached(), n))
		return string(data), err
	})
	s.Serve()
}

func TestAttachedBytesAndLimits(t *testing.T) {
	near, far := net.Pipe()
	go func() {
		serveHead(far)
		_ = far.Close()
	}()
	c := NewClient(near)
	attached := strings.Repeat("a line\n", 10_000)
	for _, n := range []int{len(attached), 0, 3} {
		if got, err := head.CallWith(c, int64(n), []byte(attached)); err != nil || got != attached[:n] {
			t.Fatalf("want %d bytes, got %d and %v", n, len(got), err)
		}
	}
	if _, err := Method[None, None]("unknown").CallWith(c, None{}, []byte(attached)); err == nil || errors.Is(err, ErrBroken) {
		t.Fatalf("an unknown call: %v", err)
	}
	if got, err := head.Call(c, 5); err != nil || got != "" {
		t.Fatalf("with nothing attached: %q, %v", got, err)
	}
	if _, err := Method[string, None]("head").Call(c, attached); !errors.Is(err, ErrBroken) {
		t.Fatalf("too large a call: %v", err)
	}
}

// FuzzAttached requires that the server returns, whatever it is sent.
func FuzzAttached(f *testing.F) {
	f.Add([]byte(`{"method":"head","value":2,"attached":3}` + "\nabc" + `{"method":"head","value":9,"attached":99}` + "\nab"))
	f.Add([]byte(`{"method":"head","attached":-1}` + "\n"))
	f.Fuzz(func(t *testing.T, sent []byte) {
		var replies bytes.Buffer
		serveHead(struct {
			io.Reader
			io.Writer
		}{bytes.NewReader(sent), &replies})
		if bytes.Count(replies.Bytes(), []byte("\n")) > bytes.Count(sent, []byte("\n")) {
			t.Errorf("more replies than calls: %s", &replies)
		}
	})
}
