package gate

import (
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"guard/policy"
	"guard/supervisor/approval"
	"guard/supervisor/claude"
)

// label is what the agent has said of a tool call that it is about to make. Any
// process can say it, so it goes into records, and into no question or grant.
type label struct {
	tool, call string
	// A call is known by its shell line or program, or by the file that the agent
	// opens for it.
	line, path string
	// top is the first directory that must be made on the way to path, or else path.
	top string
	// started: its command has been seen. claimed is when its file last was.
	started bool
	claimed time.Time
	refusal string
}

// labels holds what the gate has of the agent's own account: its latest tool
// calls, what sets it up to tell of them, and its servers.
type labels struct {
	any  atomic.Bool
	mu   sync.Mutex
	list []*label

	reception Reception
	once      sync.Once
	servers   *claude.Servers
}

const maxLabels = 64

// Announce notes a tool call that is about to be made: one that runs line, or
// one that opens the real path.
func (g *Gate) Announce(tool, call, line, path string) {
	const longest = 128
	l := &label{tool: tool[:min(len(tool), longest)], call: call[:min(len(call), longest)], line: line, path: path, top: path}
	for dir := filepath.Dir(path); len(dir) > 1 && unix.Access(dir, unix.F_OK) == unix.ENOENT; dir = filepath.Dir(dir) {
		l.top = dir
	}
	g.labels.mu.Lock()
	defer g.labels.mu.Unlock()
	if slices.ContainsFunc(g.labels.list, func(told *label) bool { return told.call == l.call && told.line == line && told.path == path }) {
		return // two hooks tell of it
	}
	g.labels.list = append(g.labels.list[max(0, len(g.labels.list)-maxLabels+1):], l)
	g.labels.any.Store(true)
}

// Refusal returns the line of the last refusal during an announced tool call.
func (g *Gate) Refusal(call string) string {
	return g.labels.find(func(l *label) bool { return l.call == call }, func(*label) {}).refusal
}

// find returns the latest label that matches, after a change to it.
func (ls *labels) find(matches func(*label) bool, change func(*label)) label {
	if !ls.any.Load() {
		return label{}
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, l := range slices.Backward(ls.list) {
		if matches(l) {
			change(l)
			return *l
		}
	}
	return label{}
}

func start(l *label) { l.started = true }
func claim(l *label) { l.claimed = time.Now() }

// labelCommand gives a new command the label of its line.
func (g *Gate) labelCommand(c *command, line string) {
	if c == nil || c.label.Load() != nil {
		return
	}
	if l := g.labels.find(func(l *label) bool { return l.line == line && line != "" && !l.started }, start); l.call != "" {
		c.label.Store(&l)
	}
}

// labelOf returns the label of an act of p on a path.
func (g *Gate) labelOf(p *process, path string) label {
	if c := p.command.Load(); c != nil {
		if l := c.label.Load(); l != nil {
			return *l
		}
		return label{}
	}
	if path == "" || !g.labels.any.Load() {
		return label{}
	}
	path = approval.Stem(path)
	l := g.labels.find(func(l *label) bool {
		// The newest may have waited for a human since it was last seen.
		return l.path != "" && policy.Within(l.path, path) && policy.Within(path, l.top) &&
			(l.claimed.IsZero() || l == g.labels.list[len(g.labels.list)-1] || time.Since(l.claimed) < spellPause)
	}, claim)
	if l.call != "" {
		g.spellOf(p, &l)
	}
	return l
}

func (g *Gate) noteRefusal(call, line string) {
	g.labels.find(func(l *label) bool { return l.call == call }, func(l *label) { l.refusal = line })
}
