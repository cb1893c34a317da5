package gate

import (
	"slices"
	"sync"

	"guard/policy"
)

// rereads holds the files that commands have lately read with a human's yes.
// After a command such as cat, Claude Code opens the file too, to note its state.
// It does as well without, and the human has been asked about it once.
type rereads struct {
	mu    sync.Mutex
	paths []string
}

func (r *rereads) add(path string) {
	const latest = 16
	r.mu.Lock()
	defer r.mu.Unlock()
	r.paths = append(r.paths[max(0, len(r.paths)-latest+1):], path)
}

// isReread reports whether the agent opens such a file with no tool call of its own.
func (w asker) isReread(a *act) bool {
	if a.op != policy.Read || !w.tree.isAgent(w.process.pid) || !w.labels.any.Load() || w.labelOf(w.process, a.path).call != "" {
		return false
	}
	w.rereads.mu.Lock()
	defer w.rereads.mu.Unlock()
	return slices.Contains(w.rereads.paths, a.path)
}
