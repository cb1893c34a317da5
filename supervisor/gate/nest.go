package gate

import (
	"slices"
	"strings"

	"guard/policy"
	"guard/supervisor/claude"
)

// LandlockPass is the unused fourth argument that lets guard's own landlock_create_ruleset
// through the filter. It need not be secret: the call is absent only so that no program
// counts on a ruleset that guard's opens would pass by.
const LandlockPass = 0x67756172

// startedByLogin reports whether a program is the first beneath one that holds the agent's log-in.
func startedByLogin(prog *policy.Program) bool {
	if prog.Agent || prog.Parent == nil {
		return false
	}
	return prog.Parent.Client || prog.Command && slices.ContainsFunc(prog.Parent.Env, func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		return value != "" && claude.IsLogin(name)
	})
}
