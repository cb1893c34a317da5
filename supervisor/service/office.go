package service

import (
	"errors"
	"fmt"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/approval"
	"guard/supervisor/config"
	"guard/supervisor/gate"
	"guard/supervisor/logbook"
	"guard/supervisor/program"
)

// Office is the human's side of approvals.
type Office struct{ Store approval.Store }

// ErrInside is a courtesy. What keeps the tree out is that it cannot reach the store.
var ErrInside = errors.New("approvals are a human's, from a shell outside the session; ask the user, or put an order before them with `guard request`")

// OpenOffice opens the user's requests and grants, and for an admin every user's.
func OpenOffice() (*Office, error) {
	if gate.InSession() {
		return nil, ErrInside
	}
	stateDir, err := config.StateDir()
	if err != nil {
		return nil, err
	}
	settings, err := config.LoadSettings()
	if err != nil {
		return nil, err
	}
	store := openStore(stateDir, &settings)
	if host, ok := store.(*hostStore); ok {
		welcome, err := host.Socket.Hello()
		if host.AsAdmin = welcome.Admin; err != nil {
			return nil, err
		}
	}
	return &Office{store}, nil
}

// InAdvance returns the request that a line would make in the current directory.
// A session may have another policy, so one that is merely allowed gets one too.
func InAdvance(c *config.Config, line string) (*approval.Request, error) {
	switch prog, v := suppose(program.NewIdentifier(), c.Policy, line, program.Here()); {
	case v.Decision == policy.Deny:
		return nil, fmt.Errorf("rule %s denies this, and no approval overrides a deny", v.Rule)
	case v.Decision == policy.Allow && v.Tier == "R0":
		return nil, errors.New("this is read-only (R0), so it takes no grant")
	default:
		r, err := approval.ForExec(c.Policy, prog, v)
		if err == nil {
			r.User, r.Workspace, r.Force = c.User, audit.Text(c.Workspace), r.Force || r.Tier == "R3"
		}
		return r, err
	}
}

// Approve stores the grant that answers r, once that is on the record.
func (o *Office) Approve(r *approval.Request, g approval.Grant) (_ approval.Grant, err error) {
	if host, ok := o.Store.(*hostStore); ok && host.ofRequest(r.ID) != host.own {
		if g, err = host.Vet(g); err != nil {
			return g, err
		}
	}
	if r.Admin && !g.ByAdmin {
		return g, fmt.Errorf("rule %s wants an admin's approval, which an admin gives to a session's request through guard's daemon", r.MatchedRule)
	}
	if err := logbook.Desk(g.Record(audit.Approve)); err != nil {
		return g, err
	}
	return o.Store.Add(g)
}

// Deny says no to a request.
func (o *Office) Deny(id string) error {
	r, err := approval.FindRequest(o.Store, id)
	if err != nil {
		return err
	}
	record := r.Record(audit.Refuse)
	record.Outcome, record.Approver = audit.Refused, config.User()
	if err := o.Store.Deny(r.ID, record.Approver); err != nil {
		return err
	}
	return logbook.Desk(record)
}

// Revoke ends a grant, even if that cannot be logged.
func (o *Office) Revoke(id string) error {
	g, err := approval.FindGrant(o.Store, id)
	if err == nil {
		err = o.Store.Revoke(g.ID)
	}
	if err != nil {
		return err
	}
	record := g.Record(audit.Revoke)
	record.Approver = config.User()
	return logbook.Desk(record)
}
