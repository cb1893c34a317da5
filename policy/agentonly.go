package policy

import (
	"slices"
	"strings"
)

// AgentOnly returns globs for the secrets that an agent's own process may read and
// its commands may not, such as its log-in. The gate cannot tell the agent's own
// reads from those of its file tools, so the agent must be told to keep them out.
// It takes a way to resolve paths, since a reload may be using the policy's files.
func (p *Policy) AgentOnly(agent *Program, realPath func(string) string) (globs []string) {
	command := &Program{Path: "/command", Argv: []string{"command"}, Parent: agent, Command: true}
	realRoots := map[string]string{}
	sample := strings.NewReplacer("**", "x", "*", "")
	for _, r := range p.rules {
		if !r.ops.has(Read) || r.roles != setOf(roleAgent) && !strings.HasPrefix(r.id, secretPrefix) {
			continue
		}
		for _, glob := range r.paths {
			rest := strings.Join(append([]string{""}, glob.globs...), "/")
			for _, root := range p.roots(glob.variable) {
				if realRoots[root] == "" {
					realRoots[root] = realPath(root)
				}
				named := strings.TrimSuffix(realRoots[root], "/") + glob.literal
				if named != "" && p.onlyReads(agent, command, named+sample.Replace(rest)) {
					globs = append(globs, named+rest, realPath(named)+rest)
				}
			}
		}
	}
	for _, alias := range p.aliases {
		glob := alias.Target
		if alias.Directory {
			glob += "/**"
		}
		if p.onlyReads(agent, command, sample.Replace(glob)) {
			globs = append(globs, glob)
		}
	}
	slices.Sort(globs)
	return slices.Compact(globs)
}

func (p *Policy) onlyReads(agent, command *Program, path string) bool {
	own := p.Decide(Action{Op: Read, Program: agent, Path: path, Trial: true})
	if own.Decision != Allow {
		return false
	}
	v := p.Decide(Action{Op: Read, Program: command, Path: path, Trial: true})
	// A user who lifts a question for the agent means its file tools too.
	return strings.HasPrefix(v.Rule, secretPrefix) && (v.Decision == Deny || v.Decision == Ask && own.ByProfile())
}

// ByProfile reports whether a profile gave the verdict, and not a rule that someone wrote.
func (v *Verdict) ByProfile() bool { return strings.HasPrefix(v.File, "profile:") }
