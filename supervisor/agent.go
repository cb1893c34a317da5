package supervisor

import (
	"slices"

	"guard/supervisor/claude"
	"guard/supervisor/hook"
	"guard/supervisor/service"
	"guard/tracer"
)

// reception sets Claude Code up for the session, if the session ever starts it.
// It is for the tracer's thread.
type reception struct {
	*session
	hooks *hook.Server
	said  []string
}

// openReception must come before the tree runs. Call the result once that is gone.
func (s *session) openReception() (closeReception func()) {
	r := &reception{session: s}
	s.gate.SetReception(r)
	return func() {
		if r.hooks != nil {
			r.hooks.Close()
		}
	}
}

func (r *reception) Prepare(l *claude.Launch) {
	notes := l.Prepare(func() string {
		if r.hooks == nil {
			r.hooks, _ = hook.Listen(r.gate, service.NewDesk(r.config, r.log)) // with no loopback there are no labels
		}
		if r.hooks == nil || !r.gate.Adopt(r.hooks.Inode, r.hooks.At, l.Program) {
			return ""
		}
		return r.hooks.URL
	})
	for _, note := range notes {
		if !slices.Contains(r.said, note) {
			r.said = append(r.said, note)
			r.gate.Tell(note)
		}
	}
}

func (*reception) MoveStack(tid int, stack uint64) error { return tracer.MoveStack(tid, stack) }
