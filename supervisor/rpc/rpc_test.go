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

var (
	shout = Method[string, string]("shout")
	wait  = Method[None, None]("wait")
)

func serve(conn io.ReadWriter, waiting func(context.Context)) {
	s := NewServer(conn)
	shout.Handle(s, func(_ context.Context, text string) (string, error) {
		if _, _ = io.WriteString(s.Output(Stderr), "\xff"+text); text == "" {
			return "", &Error{Status: 3, Text: "nothing to shout"}
		}
		return strings.ToUpper(text), nil
	})
	wait.Handle(s, func(ctx context.Context, _ None) (None, error) {
		waiting(ctx)
		return None{}, nil
	})
	s.Serve()
}

func TestCalls(t *testing.T) {
	near, far := net.Pipe()
	client, left := NewClient(near), make(chan struct{})
	go serve(far, func(ctx context.Context) {
		_ = client.Close()
		<-ctx.Done()
		close(left)
	})
	var said bytes.Buffer
	client.Outputs = map[Stream]io.Writer{Stderr: &said}
	if got, err := shout.Call(client, "hi"); got != "HI" || err != nil || said.String() != "\xffhi" {
		t.Errorf("%q, %v, %q", got, err, said.String())
	}
	_, err := shout.Call(client, "")
	if known, ok := errors.AsType[*Error](err); !ok || known.Status != 3 {
		t.Error(err)
	}
	if _, err := shout.Call(client, strings.Repeat("a", MaxMessage)); err == nil {
		t.Error("a call past the limit was made")
	}
	if _, err := wait.Call(client, None{}); !errors.Is(err, ErrBroken) {
		t.Error(err)
	}
	<-left
}

// FuzzServe: whatever a client sends, the server ends with it.
func FuzzServe(f *testing.F) {
	f.Add(`{"method":"shout","value":"a"}` + "\n" + `{"method":"wait","value":{}}` + "\n" + `{"method":"x"}`)
	f.Fuzz(func(_ *testing.T, sent string) {
		serve(struct {
			io.Reader
			io.Writer
		}{strings.NewReader(sent), io.Discard}, func(ctx context.Context) { <-ctx.Done() })
	})
}
