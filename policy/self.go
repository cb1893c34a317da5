package policy

import (
	"path"
	"slices"
)

// SelfRule is the id under which guard protects itself.
const SelfRule = "guard-self"

// builtIn stands for the file of guard's own rules.
const builtIn = "built in"

// ProjectFile is the project's policy, relative to the workspace.
const ProjectFile = ".guard/policy.yaml"

// selfProtection returns the rules that no policy can lift.
func selfProtection(env *Env) *File {
	var ancestors, links []pattern
	whole := func(paths []string) (patterns []pattern) {
		for _, file := range paths {
			patterns = append(patterns, pattern{literal: file, globs: []string{"**"}})
			resolved, hops := env.Files.Resolve(file)
			ends := []string{resolved}
			for _, hop := range hops {
				links, ends = append(links, pattern{literal: hop.Link}), append(ends, hop.Link)
			}
			for _, end := range ends {
				for dir := path.Dir(end); len(dir) > 1; dir = path.Dir(dir) {
					if !slices.ContainsFunc(ancestors, func(p pattern) bool { return p.literal == dir }) {
						ancestors = append(ancestors, pattern{literal: dir})
					}
				}
			}
		}
		return patterns
	}
	state, own := whole(env.StateDirs), whole(env.OwnFiles)

	const onTheWay = "guard's own files lie beneath it"
	change := setOf(Write, Delete)
	f := &File{Name: builtIn}
	deny := func(reason string, m match) {
		if m.paths != nil {
			f.rules = append(f.rules, &rule{file: f, id: SelfRule, action: Deny, reason: reason, match: m})
		}
	}
	deny("guard's log, grants and keys are closed to the agent", match{ops: fileOps, paths: state})
	deny("guard's control sockets are closed to the agent", match{ops: setOf(Connect), paths: state})
	deny("guard's binary and policies cannot be changed from inside", match{ops: change, paths: own})
	deny(onTheWay, match{ops: setOf(Delete), paths: ancestors})
	deny(onTheWay, match{ops: change, paths: links, exact: true})
	f.rules = append(f.rules, &rule{
		file: f, id: "guard-project", action: Ask, reason: "the project's policy governs later sessions",
		match: match{ops: change, paths: []pattern{{variable: Workspace, literal: "/" + ProjectFile}}},
	})
	return f
}
