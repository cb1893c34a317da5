package main

import (
	"errors"
	"fmt"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/landlock"
)

// allowlist returns what a session would leave to Landlock, or the rule that would
// keep it from starting. Under other profiles than build there is neither.
func allowlist(p *policy.Policy) (grants []policy.Grant, misfits []policy.Finding) {
	if !p.Confines() {
		return nil, nil
	}
	list, err := p.Allowlist(landlock.Disk())
	if misfit, ok := errors.AsType[*policy.Misfit](err); ok {
		return nil, []policy.Finding{misfit.Finding}
	}
	return list.Grants, nil
}

func sayMisfits(p *policy.Policy) {
	_, misfits := allowlist(p)
	for _, f := range misfits {
		say(audit.Printable("no session would start: " + (&policy.Misfit{Finding: f}).Error()))
	}
}

// showAllowlist ends a printed policy with comments.
func showAllowlist(p *policy.Policy) error {
	out := newPage()
	grants, _ := allowlist(p)
	for _, g := range grants {
		verb := "read"
		if g.Listing {
			verb = "list"
		}
		_ = out.line(fmt.Sprintf("# Landlock: %s %q", verb, g.Path))
	}
	return out.finish()
}
