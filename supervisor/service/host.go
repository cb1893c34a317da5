package service

import (
	"context"
	"os"

	"guard/audit"
	"guard/supervisor/approval"
	"guard/supervisor/gate"
	"guard/supervisor/program"
	"guard/supervisor/rpc"
	"guard/supervisor/snapshot"
	"guard/supervisor/terminal"
)

// Host is a session's end of the tree's channels.
type Host struct {
	Desk *approval.Desk
	// Ordered says that the session was started for one order, by guard's own program.
	Ordered   bool
	StateDir  string
	Snapshots *snapshot.Store
	// Terminal is the user's, or nil.
	Terminal *terminal.Terminal
}

// guest is one channel.
type guest struct {
	*Host
	Counter
	client *gate.Client
	server *rpc.Server
	order  *running
}

// Serve answers a program of the tree until it closes its channel.
func (h *Host) Serve(client *gate.Client, conn *os.File) {
	g := &guest{Host: h, Counter: Counter{client, h.Desk, h.Ordered && client.First()}, client: client, server: rpc.NewServer(conn)}
	checkCall.Handle(g.server, g.Check)
	requestCall.Handle(g.server, g.Request)
	sessionCall.Handle(g.server, func(context.Context, rpc.None) (Session, error) {
		return Session{h.Desk.Session, client.Policy().Profile(), audit.Text(h.Desk.Workspace), client.First()}, nil
	})
	announceCall.Handle(g.server, func(_ context.Context, call ToolCall) (rpc.None, error) {
		Announce(client.Gate, call)
		return rpc.None{}, nil
	})
	refusalCall.Handle(g.server, func(_ context.Context, id string) (string, error) { return client.Refusal(id), nil })
	relayCall.Handle(g.server, func(_ context.Context, hash string) (rpc.None, error) {
		if hash == "" {
			client.Relay()
		} else {
			client.End(hash)
		}
		return rpc.None{}, nil
	})
	openCall.Handle(g.server, g.open)
	startCall.Handle(g.server, g.start)
	keepCall.Handle(g.server, g.keep)
	finishCall.Handle(g.server, g.finish)
	listCall.Handle(g.server, g.list)
	findCall.Handle(g.server, g.find)
	diffCall.Handle(g.server, g.diff)
	newestCall.Handle(g.server, g.newest)
	previewCall.Handle(g.server, g.preview)
	rollbackCall.Handle(g.server, g.rollback)
	logCall.Handle(g.server, g.log)
	g.server.Serve()
	_, _ = g.finish(context.Background(), ending{}) // if the client left an order open
}

// Announce tells a gate of a tool call.
func Announce(g *gate.Gate, call ToolCall) {
	if call.Path != "" {
		call.Path = audit.Text(program.RealPath(string(call.Path)))
	}
	g.Announce(call.Tool, call.ID, string(call.Line), string(call.Path))
}
