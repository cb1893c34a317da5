package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"go.uber.org/zap"

	"guard/supervisor/approval"
	"guard/supervisor/daemon/link"
	"guard/supervisor/rpc"
)

// usersDir has a directory for each uid's requests and grants.
const usersDir = "users"

func (d *Daemon) store(uid uint32) *approval.Dir {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.stores[uid] == nil {
		d.stores[uid] = approval.OpenDaemonDir(d.path(usersDir, strconv.FormatUint(uint64(uid), 10)))
	}
	return d.stores[uid]
}

func (d *Daemon) allStores() (stores []*approval.Dir) {
	dirs, _ := os.ReadDir(d.path(usersDir)) // there may be none yet
	for _, dir := range dirs {
		if uid, err := strconv.ParseUint(dir.Name(), 10, 32); err == nil {
			stores = append(stores, d.store(uint32(uid)))
		}
	}
	return stores
}

// reach returns the stores that a call may look in.
func (c *caller) reach(asAdmin bool) ([]*approval.Dir, error) {
	switch {
	case !asAdmin:
		return []*approval.Dir{c.store(c.uid)}, nil
	case !c.admin():
		return nil, errors.New("only an admin sees other users' requests and grants")
	}
	return c.allStores(), nil
}

// gather lists the requests or grants within reach. One user's damaged file does
// not keep an admin from the others'.
func gather[T any](c *caller, asAdmin bool, list func(*approval.Dir) ([]T, error)) (all []T, homes []*approval.Dir, err error) {
	stores, err := c.reach(asAdmin)
	for _, store := range stores {
		items, err := list(store)
		if err != nil && !asAdmin {
			return nil, nil, err
		} else if err != nil {
			c.log.Error("cannot read a user's approvals", zap.Error(err))
		}
		all, homes = append(all, items...), append(homes, slices.Repeat([]*approval.Dir{store}, len(items))...)
	}
	return all, homes, err
}

// request finds a request within reach. Its store is nil if there is none.
func (c *caller) request(asAdmin bool, id string) (approval.Request, *approval.Dir, error) {
	requests, homes, err := gather(c, asAdmin, (*approval.Dir).Requests)
	if i := slices.IndexFunc(requests, func(r approval.Request) bool { return r.ID == id }); i >= 0 {
		return requests[i], homes[i], nil
	}
	return approval.Request{}, nil, err
}

func (c *caller) handleApprovals() {
	link.FileCall.Handle(c.server, func(_ context.Context, r approval.Request) (filed link.Filed, err error) {
		r.User, r.DeniedBy = c.name, ""
		filed.Request, filed.Fresh, err = c.store(c.uid).File(r)
		return filed, err
	})
	link.WithdrawCall.Handle(c.server, func(_ context.Context, id string) (rpc.None, error) {
		return rpc.None{}, c.store(c.uid).Withdraw(id)
	})
	link.UseCall.Handle(c.server, func(_ context.Context, id string) (bool, error) { return c.store(c.uid).Use(id) })
	link.AnsweringCall.Handle(c.server, func(_ context.Context, r approval.Request) ([]approval.Grant, error) {
		return c.store(c.uid).Answering(&r)
	})
	link.RequestsCall.Handle(c.server, func(_ context.Context, in link.Scoped[rpc.None]) ([]approval.Request, error) {
		all, _, err := gather(c, in.AsAdmin, (*approval.Dir).Requests)
		slices.SortStableFunc(all, func(a, b approval.Request) int { return a.Created.Compare(b.Created) })
		return all, err
	})
	link.GrantsCall.Handle(c.server, func(_ context.Context, in link.Scoped[rpc.None]) ([]approval.Grant, error) {
		all, _, err := gather(c, in.AsAdmin, (*approval.Dir).Grants)
		slices.SortStableFunc(all, func(a, b approval.Grant) int { return a.Created.Compare(b.Created) })
		return all, err
	})
	link.VetCall.Handle(c.server, func(_ context.Context, in link.Scoped[approval.Grant]) (approval.Grant, error) {
		g, _, err := c.vet(in)
		return g, err
	})
	link.AddCall.Handle(c.server, c.add)
	link.DenyCall.Handle(c.server, c.deny)
	link.RevokeCall.Handle(c.server, c.revoke)
}

// vet says who gives a grant to whom, whatever the grant says.
func (c *caller) vet(in link.Scoped[approval.Grant]) (g approval.Grant, home *approval.Dir, err error) {
	g = in.Value
	r, home, err := c.request(in.AsAdmin, g.Request)
	switch own := c.store(c.uid); {
	case err != nil:
		return g, nil, err
	case home == nil && in.AsAdmin && g.Request != "":
		return g, nil, fmt.Errorf("request %s has been answered meanwhile", g.Request)
	case home == nil || home == own:
		home, g.User, g.ByAdmin = own, c.name, in.AsAdmin && c.setup.Load().Daemon.SelfApproval
	default:
		g.User, g.ByAdmin = r.User, true
	}
	g.Approver = c.name
	switch {
	case r.Admin && !g.ByAdmin && in.AsAdmin:
		err = fmt.Errorf("rule %s wants the approval of an admin other than the session's user", r.MatchedRule)
	case r.Admin && !g.ByAdmin:
		err = fmt.Errorf("rule %s wants an admin's approval; ask one to run `%s`", r.MatchedRule, r.Remedy())
	}
	return g, home, err
}

func (c *caller) add(_ context.Context, in link.Scoped[approval.Grant]) (approval.Grant, error) {
	g, home, err := c.vet(in)
	if err == nil {
		g, err = home.Add(g)
	}
	if err == nil {
		c.log.Info("granted", zap.String("grant", g.ID), zap.String("request", g.Request), zap.String("user", g.User),
			zap.String("by", c.name), zap.String("what", approval.Brief(g.String())))
	}
	return g, err
}

func (c *caller) deny(_ context.Context, in link.Scoped[string]) (rpc.None, error) {
	r, home, err := c.request(in.AsAdmin, in.Value)
	if home == nil {
		return rpc.None{}, errors.Join(err, fmt.Errorf("request %s has been answered meanwhile", in.Value))
	}
	c.log.Info("denied", zap.String("request", r.ID), zap.String("user", r.User), zap.String("by", c.name))
	return rpc.None{}, home.Deny(r.ID, c.name)
}

func (c *caller) revoke(_ context.Context, in link.Scoped[string]) (rpc.None, error) {
	grants, homes, err := gather(c, in.AsAdmin, (*approval.Dir).Grants)
	for i, g := range grants {
		if g.ID == in.Value {
			c.log.Info("revoked", zap.String("grant", g.ID), zap.String("user", g.User), zap.String("by", c.name))
			err = errors.Join(err, homes[i].Revoke(g.ID))
		}
	}
	return rpc.None{}, err
}
