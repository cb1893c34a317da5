package mcp

import (
	"context"
	"io"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"guard/policy"
	"guard/supervisor/service"
)

// session is the authority inside a session. Its guard judges a call in the
// caller's own directory, so only a child can ask about another.
type session struct {
	guard *guard

	mu      sync.Mutex
	channel *service.Channel
}

func (s *session) check(ctx context.Context, dir string, q policy.Query) (_ service.Explanation, err error) {
	if dir != "" {
		args := flags{"check", "--json"}
		args.add("shell", q.Shell)
		args.add("read", q.Read)
		args.add("write", q.Write)
		args.add("connect", q.Connect)
		return answer[service.Explanation](ctx, s.guard.command(ctx, dir, args...))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.channel == nil {
		if s.channel, err = service.Dial(io.Discard, io.Discard); err != nil {
			return service.Explanation{}, err
		}
	}
	return s.channel.Check(ctx, q)
}

func (s *session) request(ctx context.Context, _ *sdk.CallToolRequest, dir string, o service.Order) (service.Receipt, *sdk.CallToolResult, error) {
	args := append(flags{"--json", "--ttl=" + o.TTL.String()}, orderArgs(&o)...)
	receipt, err := answer[service.Receipt](ctx, s.guard.acting(ctx, dir, "request", args...))
	return receipt, nil, err
}

func (s *session) close() {
	if s.channel != nil {
		s.channel.Close()
	}
}
