package hook

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"guard/audit"
	"guard/policy"
	"guard/policy/tier"
	"guard/supervisor/claude"
	"guard/supervisor/program"
)

// With no gate, the agent has all the user's rights over guard itself. This file
// refuses the plain ways of using them.

func ownRule(reason string) policy.Verdict {
	return policy.Verdict{Decision: policy.Deny, Rule: "guard-self", Reason: reason}
}

var policyFlags = []string{"--profile", "--policy", "--workspace", "--label"}

// selfService says why a line would have the agent lift its own limits, or "".
func (j *judge) selfService(line string, commands []tier.Command) string {
	if strings.Contains(line, j.stateDir+"/") {
		return "guard's log, grants and keys are closed to the agent"
	}
	for _, c := range commands {
		if !j.isGuard(c.Argv[0]) {
			continue
		}
		words, flags := parseGuard(c.Argv[1:])
		switch {
		case j.forHumans(c.Argv[1:]), !c.Literal && len(words) > 0 && strings.ContainsAny(words[0], "$`"):
			return "approvals, sessions and guard's set-up are a human's; ask the user to run this in another shell"
		case len(words) > 0 && slices.Contains([]string{"exec", "run", "shell"}, words[0]) && !slices.Equal(flags, j.flags):
			return "it would choose another policy than the hook's, whose flags are: " + cmp.Or(audit.Quote(j.flags), "none")
		}
	}
	return ""
}

// parseGuard returns the words of guard's command line that are no flags, and
// the flags that choose a policy, each followed by its value.
func parseGuard(args []string) (words, flags []string) {
	for ; len(args) > 0 && args[0] != "--"; args = args[1:] {
		name, value, joined := strings.Cut(args[0], "=")
		switch {
		case slices.Contains(policyFlags, name):
			if !joined && len(args) > 1 {
				args, value = args[1:], args[1]
			}
			flags = append(flags, name, value)
		case !strings.HasPrefix(name, "-"):
			words = append(words, args[0])
		}
	}
	return words, flags
}

// isGuard reports whether a command's first word may mean guard.
func (j *judge) isGuard(word string) bool {
	return filepath.Base(word) == "guard" || strings.ContainsAny(word, "$`") && strings.Contains(word, "guard") ||
		strings.Contains(word, "/") && j.isSelf([]string{word})
}

func (j *judge) isSelf(argv []string) bool {
	self, err := os.Executable()
	return err == nil && j.identifier.Suppose(j.rules, argv, j.at).Path == program.RealPath(self)
}

// isOrder reports whether a command has this very guard judge a line for itself.
func (j *judge) isOrder(argv []string) bool {
	words, _ := parseGuard(argv[1:])
	return len(words) > 0 && (words[0] == "exec" || words[0] == "request") && j.isSelf(argv)
}

// disarms reports whether an action may take guard's hook out of the client's settings.
func (j *judge) disarms(a *policy.Action) bool {
	file := a.Path
	switch {
	case a.Op == policy.Delete && a.Directory:
		return slices.ContainsFunc([]string{"/settings.json", "/settings.local.json"}, func(name string) bool {
			return j.disarms(&policy.Action{Op: a.Op, Path: file + name})
		})
	case a.Op == policy.Read, a.Op == policy.Write && a.Change == nil, !j.rules.Inspects(file):
		return false // a write of unknown content asks
	}
	old, _ := claude.ReadFile(file)
	return claude.RunsGuard(old) && (a.Change == nil || !claude.RunsGuard(a.Change.New))
}
