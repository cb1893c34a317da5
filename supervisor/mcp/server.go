// Package mcp serves guard's tools to an agent over the Model Context Protocol.
// It decides nothing: each tool is a call of service, or one of guard's own
// commands run as a child. It may import the rest of supervisor but its root.
package mcp

import (
	"context"
	"os"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"guard/policy"
	"guard/supervisor/config"
	"guard/supervisor/service"
)

// Options say how to serve.
type Options struct {
	// Config is the policy that Policy chose. It is nil inside a session, whose own holds.
	Config  *config.Config
	Policy  config.Options
	Version string
	// Say shows a line to the user.
	Say func(string)
}

// authority is what answers for the policy: the session's guard, or this process.
// A dir is absolute, or empty for the server's own.
type authority interface {
	check(ctx context.Context, dir string, q policy.Query) (service.Explanation, error)
	// request returns how an order stands, or else a question for the client to put.
	request(ctx context.Context, call *sdk.CallToolRequest, dir string, o service.Order) (service.Receipt, *sdk.CallToolResult, error)
	close()
}

type server struct {
	authority
	guard *guard
	// local is the authority outside a session, and nil inside.
	local *local
}

// maxMessage leaves room for the longest line that a shell takes, escaped.
const maxMessage = 4 << 20

// Serve answers on standard input and output until the client leaves or ctx ends.
func Serve(ctx context.Context, o Options) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &server{guard: &guard{path: self}}
	if o.Config == nil {
		s.authority = &session{guard: s.guard}
	} else {
		// Or else the agent would choose the workspace, by its cwd.
		o.Policy.Workspace = o.Config.Workspace
		s.guard.policy = o.Policy.Anchored().Flags()
		s.local = newLocal(ctx, &o)
		s.authority = s.local
	}
	defer s.close()

	options := &sdk.ServerOptions{Instructions: instructions, Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}}}
	protocol := sdk.NewServer(&sdk.Implementation{Name: "guard", Version: o.Version}, options)
	protocol.AddReceivingMiddleware(discovering(options), until(ctx))
	s.addTools(protocol)
	if err := protocol.Run(ctx, &sdk.StdioTransport{MaxLineLength: maxMessage}); ctx.Err() == nil {
		return err
	}
	return nil
}

// discovering answers server/discover. The SDK would take that for the start of the
// session, and refuse the initialize of a client that then falls back to it.
func discovering(o *sdk.ServerOptions) sdk.Middleware {
	return func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
			if method != "server/discover" {
				return next(ctx, method, request)
			}
			return &sdk.DiscoverResult{
				SupportedVersions: sdk.SupportedProtocolVersions(), Capabilities: o.Capabilities, Instructions: o.Instructions,
				Cacheable: sdk.Cacheable{CacheScope: "public"},
			}, nil
		}
	}
}

// until ends the calls when the server ends. The SDK would wait for them.
func until(serving context.Context) sdk.Middleware {
	return func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(serving, cancel)()
			return next(ctx, method, request)
		}
	}
}
