package gate

import (
	"path/filepath"
	"strings"
	"sync"

	"guard/policy"
	"guard/supervisor/claude"
	"guard/supervisor/program"
)

// assignments holds the files that the agent has started a command to fill, by real
// path. The agent sources them later, and its other sessions keep theirs alongside, so
// the policy can open each to that command and the agent alone.
type assignments struct{ commands sync.Map }

// note must see each program before its first instruction.
func (as *assignments) note(prog *policy.Program) {
	if !prog.Command || prog.Parent == nil || !prog.Parent.Client {
		return
	}
	if file := claude.Assigned(prog); file != "" {
		as.commands.Store(program.RealPlace(file), prog)
	}
}

// holds reports whether a path is assigned to a program's command, or by that program.
func (as *assignments) holds(prog *policy.Program, path string) bool {
	value, found := as.commands.Load(path)
	if !found {
		value, found = as.commands.Load(strings.TrimSuffix(path, filepath.Ext(path))) // a draft beside it
	}
	if !found {
		return false
	}
	owner := value.(*policy.Program)
	for p := prog; p != nil; p = p.Parent {
		if p == owner {
			return true
		}
	}
	return prog == owner.Parent
}
