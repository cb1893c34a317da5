package policy

import "slices"

// Secret says whether a file is a secret by its content, mode or name.
type Secret struct {
	Found bool
	// Tool is the program after which its directory is named, if any.
	Tool string
}

// secrecy is a value of the key `secret`.
type secrecy uint8

const (
	anySecret secrecy = iota
	ownSecret
)

var secrecyNames = []string{"any", "own"}

// An inquiry looks into a file only once a rule depends on that, and once for all rules
// of a view.
type inquiry [accountView + 1]struct {
	made bool
	Secret
}

// meets reports whether an action's file is the kind of secret that a rule is about.
func (looked *inquiry) meets(p *Policy, r *entry, a *Action, who *subject) bool {
	examine, q := p.envIn(r.view).Secret, &looked[r.view]
	if a.Unopened || a.Directory || a.Path == "" || examine == nil {
		return false
	}
	if !q.made {
		q.made, q.Secret = true, examine(a.Path, a.FD)
	}
	if !q.Found || r.secret.has(anySecret) {
		return q.Found
	}
	owner := rule{view: r.view, match: match{trusted: true}}
	return who != nil && p.names(&owner, a.Program, who) &&
		slices.ContainsFunc(who.identities(&owner), func(id identity) bool { return slices.Contains(id.names, q.Tool) })
}
