// Package rpc makes calls over a stream, one at a time, as lines of JSON. Both
// ends are the same guard, but the server does not trust its client. It imports
// nothing else of guard.
package rpc

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"
)

// MaxMessage is the size of the largest call, in bytes of JSON.
const MaxMessage = 4 << 20

// Method names a call, and fixes its types.
type Method[In, Out any] string

// None is the type of a call's argument or result where it has none.
type None struct{}

// Error is a failure with the exit status that it deserves.
type Error struct {
	Status int    `json:"status"`
	Text   string `json:"text"`
}

func (e *Error) Error() string { return e.Text }

type message struct {
	Method string          `json:"method,omitempty"`
	Value  json.RawMessage `json:"value,omitempty"`
	Error  *Error          `json:"error,omitempty"`
	// Attached is how many raw bytes follow a call's line.
	Attached int64 `json:"attached,omitempty"`
	// A call may send any amount of output before its result.
	Stream Stream `json:"stream,omitempty"`
	Output []byte `json:"output,omitempty"`
}

// Stream names one of the client's outputs.
type Stream int

// The streams.
const (
	Stdout Stream = 1 + iota
	Stderr
)

// Client makes calls. It is safe for concurrent use.
type Client struct {
	// Outputs takes what calls send to each stream. The rest is dropped.
	Outputs map[Stream]io.Writer
	// MaxCall is the server's.
	MaxCall int

	mu      sync.Mutex
	conn    io.ReadWriteCloser
	replies *json.Decoder
}

// NewClient takes over a connection.
func NewClient(conn io.ReadWriteCloser) *Client {
	return &Client{MaxCall: MaxMessage, conn: conn, replies: json.NewDecoder(conn)}
}

// Close ends the connection, and with it a call that waits.
func (c *Client) Close() error { return c.conn.Close() }

// ErrBroken wraps the error of a call that may or may not have been made.
var ErrBroken = errors.New("the connection to guard broke")

// Call makes the call.
func (m Method[In, Out]) Call(c *Client, in In) (Out, error) { return m.CallWith(c, in, nil) }

// CallWith makes the call with bytes attached, which travel as they are.
func (m Method[In, Out]) CallWith(c *Client, in In, attached []byte) (out Out, err error) {
	value, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	if len(value) > c.MaxCall-len(m)-64 {
		return out, fmt.Errorf("the call is larger than %d MiB", c.MaxCall>>20)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	err = json.NewEncoder(c.conn).Encode(message{Method: string(m), Value: value, Attached: int64(len(attached))})
	if err == nil && len(attached) > 0 {
		_, err = c.conn.Write(attached)
	}
	if errors.Is(err, syscall.EPIPE) {
		err = nil // the server may have said why it hung up
	}
	for err == nil {
		var reply message
		switch err = c.replies.Decode(&reply); {
		case err != nil:
		case reply.Error != nil:
			return out, reply.Error
		case reply.Stream == 0:
			return out, json.Unmarshal(reply.Value, &out)
		case c.Outputs[reply.Stream] != nil:
			_, _ = c.Outputs[reply.Stream].Write(reply.Output) // the result is still wanted
		}
	}
	return out, fmt.Errorf("%w: %w", ErrBroken, err)
}

// Server answers the calls of one connection.
type Server struct {
	// MaxCall is the size of the largest call that it takes, less what is attached.
	MaxCall int

	handlers map[string]func(context.Context, json.RawMessage) (json.RawMessage, error)
	attached io.LimitedReader

	mu   sync.Mutex
	conn io.ReadWriter
}

// NewServer returns a server with no methods.
func NewServer(conn io.ReadWriter) *Server {
	return &Server{MaxCall: MaxMessage, conn: conn, handlers: map[string]func(context.Context, json.RawMessage) (json.RawMessage, error){}}
}

// Handle adds the method to a server. The context ends when the client leaves.
func (m Method[In, Out]) Handle(s *Server, handle func(context.Context, In) (Out, error)) {
	s.handlers[string(m)] = func(ctx context.Context, value json.RawMessage) (json.RawMessage, error) {
		var in In
		if err := json.Unmarshal(value, &in); err != nil {
			return nil, err
		}
		out, err := handle(ctx, in)
		if err != nil {
			return nil, err
		}
		return json.Marshal(out)
	}
}

// Serve returns when the client has left, or has sent something that is no call.
// The caller then closes the connection.
func (s *Server) Serve() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	in := bufio.NewReader(s.conn)
	calls, consumed := make(chan message, 1), make(chan struct{}, 1)
	go func() {
		defer close(calls)
		defer cancel()
		for {
			call, ok := s.receive(in)
			if !ok {
				return
			}
			select {
			case calls <- call:
			default:
				return // it did not wait for its answer
			}
			if call.Attached > 0 {
				<-consumed
			}
		}
	}()
	defer close(consumed)
	for call := range calls {
		s.attached = io.LimitedReader{R: in, N: call.Attached}
		var reply message
		err := fmt.Errorf("the running guard has no call %q; use the same version of guard", call.Method)
		if handle := s.handlers[call.Method]; handle != nil {
			reply.Value, err = handle(ctx, call.Value)
		}
		if call.Attached > 0 {
			_, _ = io.Copy(io.Discard, &s.attached) // the next read reports an error
			consumed <- struct{}{}
		}
		if err != nil {
			reply.Error = &Error{Text: err.Error()}
			if known, ok := errors.AsType[*Error](err); ok {
				reply.Error.Status = known.Status
			}
		}
		if s.send(reply) != nil {
			return
		}
	}
}

func (s *Server) receive(in *bufio.Reader) (call message, ok bool) {
	var line []byte
	for err := bufio.ErrBufferFull; err != nil; {
		if err != bufio.ErrBufferFull || len(line) > s.MaxCall {
			return call, false
		}
		var more []byte
		more, err = in.ReadSlice('\n')
		line = append(line, more...)
	}
	return call, json.Unmarshal(line, &call) == nil && call.Attached >= 0
}

// Attached returns the bytes that came with the call that is being handled.
func (s *Server) Attached() *io.LimitedReader { return &s.attached }

// Refuse tells a client why its connection is about to be closed, and reports
// whether it was still there.
func (s *Server) Refuse(why error) bool {
	return s.send(message{Error: &Error{Text: why.Error()}}) == nil
}

func (s *Server) send(m message) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return json.NewEncoder(s.conn).Encode(m)
}

// Output returns a writer to one of the client's streams, for use during a call.
func (s *Server) Output(stream Stream) io.Writer { return output{s, stream} }

type output struct {
	server *Server
	stream Stream
}

func (o output) Write(data []byte) (int, error) {
	return len(data), o.server.send(message{Stream: o.stream, Output: data})
}
