package mcp

import (
	"cmp"
	"context"
	"os"
	"sync"
	"sync/atomic"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/config"
	"guard/supervisor/logbook"
	"guard/supervisor/program"
	"guard/supervisor/service"
)

// local is the authority outside a session.
type local struct {
	config  *config.Config
	version string
	policy  atomic.Pointer[policy.Policy]
	// serving ends with the server, and inquiries are the orders that wait for a human.
	serving   context.Context
	inquiries inquiries

	mu sync.Mutex
	// log and counter come with the first call, so that an agent that makes none leaves no session.
	log     *logbook.Log
	counter *service.Counter
}

func newLocal(ctx context.Context, o *Options) *local {
	l := &local{config: o.Config, version: o.Version, serving: ctx}
	l.policy.Store(o.Config.Policy)
	go o.Config.Watch(ctx, func(p *policy.Policy, err error) {
		if err != nil {
			o.Say("the last good policy stays in force: " + err.Error())
		} else {
			l.policy.Store(p)
		}
	})
	return l
}

// placed is the server as a caller in some directory, under the policy in force.
type placed struct {
	service.Caller
	policy *policy.Policy
	dir    string
}

func (p placed) Policy() *policy.Policy { return p.policy }

func (p placed) Place() program.Place {
	place := p.Caller.Place()
	place.Cwd = cmp.Or(p.dir, place.Cwd)
	return place
}

func (p placed) Record(record audit.Record) error {
	record.PolicyVersion, record.PolicySHA256 = p.policy.Version(), p.policy.SHA256() // the session's is the first
	return p.Caller.Record(record)
}

// open returns a counter, with a desk of its own, for one call.
func (l *local) open(dir string) (*service.Counter, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c, rules := l.config, l.policy.Load()
	if l.log == nil {
		log, err := logbook.Open(c.StateDir, &c.Settings, audit.Session{
			Kind: audit.MCP, User: c.User, Workspace: c.Workspace, Version: l.version, Labels: c.Labels, Argv: os.Args,
			PolicyVersion: rules.Version(), PolicySHA256: rules.SHA256(),
		})
		if err != nil {
			return nil, err
		}
		l.log, l.counter = log, service.Local(c, service.NewDesk(c, log), func(record audit.Record) error { return log.Append(&record, audit.Written) })
	}
	desk := service.NewDesk(c, l.log)
	desk.Store = l.counter.Desk.Store // which remembers what it has read
	return &service.Counter{Caller: placed{l.counter.Caller, rules, dir}, Desk: desk}, nil
}

func (l *local) check(ctx context.Context, dir string, q policy.Query) (service.Explanation, error) {
	counter, err := l.open(dir)
	if err != nil {
		return service.Explanation{}, err
	}
	return counter.Check(ctx, q)
}

func (l *local) request(ctx context.Context, call *sdk.CallToolRequest, dir string, o service.Order) (service.Receipt, *sdk.CallToolResult, error) {
	counter, err := l.open(dir)
	switch {
	case err != nil:
		return service.Receipt{}, nil, err
	case !canElicit(call):
		receipt, err := counter.Request(ctx, o)
		return receipt, nil, err
	}
	return l.inquiries.begin(l.serving, counter, o).follow(ctx, call)
}

func (l *local) close() {
	if l.log != nil {
		_ = l.log.Close(0, audit.Summary{})
	}
}
