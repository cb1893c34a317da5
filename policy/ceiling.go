package policy

import (
	"iter"
	"slices"
)

// A ceiling's rules are in force twice, in two stacks: as the session sees
// things, and as the host sees the account. Nothing that the user sets has a say in
// the second, and the stricter of two stacks stands. So a variable, flag or link
// can bring more under a ceiling's refusals, and take nothing out of them. One
// stack with both sets of places would not do: an ask that the user has moved
// could come before a deny.

// A view is the Env by which a rule is read.
type view uint8

const (
	sessionView view = iota
	accountView
)

// byAccount ends the reason of a refusal that the session's view would not give.
const byAccount = "; the admin's policy goes by the account and the starting directory, not by variables, flags or links"

func (p *Policy) envIn(v view) *Env {
	if v == accountView {
		return p.env.Account
	}
	return &p.env
}

func (p *Policy) hasCeiling() bool {
	return slices.ContainsFunc(p.sources, func(s Source) bool { return s.Layer.stack().isCeiling() })
}

// inForce yields the written rules, each of a ceiling followed by its copy for the
// account's view.
func (p *Policy) inForce() iter.Seq2[Layer, *rule] {
	return func(yield func(Layer, *rule) bool) {
		for layer, r := range p.written() {
			if !yield(layer, r) || layer.stack().isCeiling() && !yield(layer, r.forAccount()) {
				return
			}
		}
	}
}

func (r rule) forAccount() *rule {
	r.view, r.commands, r.under = accountView, withOwnPaths(r.commands), withOwnPaths(r.under)
	return &r
}

// withOwnPaths copies commands, since the directories of a path are filed under its address.
func withOwnPaths(commands []command) []command {
	commands = slices.Clone(commands)
	for i, c := range commands {
		if c.path != nil {
			own := *c.path
			commands[i].path = &own
		}
	}
	return commands
}

// rootsIn returns the directories that a variable stands for in a pattern. One that
// takes rights away also holds in the account's own directories, which other
// programs go on using whatever this session's HOME is.
func (p *Policy) rootsIn(v view, variable Variable, narrows bool) []string {
	if variable == "" {
		return []string{"/"}
	}
	roots := slices.Clip(p.envIn(v).Dirs[variable])
	if narrows && !slices.Contains([]Variable{Workspace, GitDir, SearchPath}, variable) {
		for _, root := range p.env.Account.Dirs[variable] {
			if !slices.Contains(roots, root) {
				roots = append(roots, root)
			}
		}
	}
	return roots
}

// heededIn reports whether a refusal to write counts towards trusting a program. The
// user could otherwise pass any file off as an allowed one, by denying writes to it.
func (p *Policy) heededIn(v view, r *entry) bool {
	return v == sessionView || r.view == accountView || r.layer == LayerSelf || r.layer == LayerProfile && !p.ceilingHasProfile
}

// Doubts reports whether some rule takes a file for one that the tree may write, so
// that a Program of it needs Fixed.
func (p *Policy) Doubts(file string) bool {
	return p.Writable(file) || p.ceiling && p.everAllows(accountView, Action{Path: file})
}
