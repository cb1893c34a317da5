package gate

import (
	"hash/maphash"
	"slices"
	"sync"

	"guard/audit"
	"guard/policy"
)

// Summary is what a session did.
type Summary struct {
	// Its FilesChanged counts those in the workspace.
	audit.Summary
	ChangedElsewhere int
	// Withheld holds the first refusal lines that could not be shown when they
	// happened, as over a full-screen program.
	Withheld []string
}

const (
	maxWithheld = 10
	// maxDistinct bounds memory. Past it, a file changed twice counts twice.
	maxDistinct = 100_000
)

type tally struct {
	mu      sync.Mutex
	summary Summary
	changed map[uint64]struct{}
}

// Summary waits for the last records, and returns the counts.
// Precondition: the tree is gone.
func (g *Gate) Summary() Summary {
	g.endCommands()
	g.background.Wait()
	g.tally.mu.Lock()
	defer g.tally.mu.Unlock()
	return g.tally.summary
}

func (g *Gate) changed(path string) {
	t, hash := &g.tally, maphash.String(seed, path)
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, counted := t.changed[hash]; counted {
		return
	}
	if t.changed == nil {
		t.changed = map[uint64]struct{}{}
	}
	if len(t.changed) < maxDistinct {
		t.changed[hash] = struct{}{}
	}
	if g.config.Workspace != "" && policy.Within(path, g.config.Workspace) {
		t.summary.FilesChanged++
	} else {
		t.summary.ChangedElsewhere++
	}
}

func (t *tally) ran(p *policy.Program) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.summary.Programs++
	if p.Command {
		t.summary.Commands++
	}
}

func (t *tally) refused() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.summary.Refusals++
}

func (t *tally) withhold(line string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.summary.Withheld) < maxWithheld && !slices.Contains(t.summary.Withheld, line) {
		t.summary.Withheld = append(t.summary.Withheld, line)
	}
}
