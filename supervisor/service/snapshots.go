package service

import (
	"context"
	"fmt"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/rpc"
	"guard/supervisor/snapshot"
)

// rollback names the snapshots to undo.
type rollback struct {
	IDs []string
	snapshot.RollbackOptions
}

// comparison names the snapshots to show.
type comparison struct {
	IDs []string
	snapshot.DiffOptions
}

var (
	listCall     = rpc.Method[snapshot.Filter, []snapshot.Info]("snapshots")
	findCall     = rpc.Method[string, snapshot.Info]("snapshot")
	diffCall     = rpc.Method[comparison, []snapshot.FileDiff]("diff")
	previewCall  = rpc.Method[rollback, snapshot.Preview]("preview")
	newestCall   = rpc.Method[comparison, []string]("newest")
	rollbackCall = rpc.Method[rollback, snapshot.Result]("rollback")
)

// List returns those of the session's snapshots that a filter chooses.
func (c *Channel) List(f snapshot.Filter) ([]snapshot.Info, error) { return listCall.Call(c.client, f) }

// Find returns one of the session's snapshots.
func (c *Channel) Find(id string) (snapshot.Info, error) { return findCall.Call(c.client, id) }

// Diff returns what commands changed, less the contents that the caller may not read.
func (c *Channel) Diff(ids []string, o snapshot.DiffOptions) ([]snapshot.FileDiff, error) {
	return diffCall.Call(c.client, comparison{ids, o})
}

// Newest is that of the store.
func (c *Channel) Newest(ids []string, paths []audit.Text) ([]string, error) {
	return newestCall.Call(c.client, comparison{ids, snapshot.DiffOptions{Paths: paths}})
}

// Preview says what a rollback would do.
func (c *Channel) Preview(ids []string, o snapshot.RollbackOptions) (snapshot.Preview, error) {
	return previewCall.Call(c.client, rollback{ids, o})
}

// Rollback undoes snapshots, as far as the policy lets the caller write.
func (c *Channel) Rollback(ids []string, o snapshot.RollbackOptions) (snapshot.Result, error) {
	result, err := rollbackCall.Call(c.client, rollback{ids, o})
	if err != nil {
		result.Preview, _ = c.Preview(ids, o) // to show what stood in the way
	}
	return result, err
}

// reaches reports whether a snapshot is the caller's to see. A session that was
// started for one command has none of its own, and sees its workspace's.
func (g *guest) reaches(info *snapshot.Info) bool {
	return info.Session == g.Host.Desk.Session || g.Human && string(info.Workspace) == g.Host.Desk.Workspace
}

func (g *guest) list(_ context.Context, f snapshot.Filter) (own []snapshot.Info, err error) {
	g.client.Settle()
	all, err := g.Snapshots.List(f)
	for _, info := range all {
		if g.reaches(&info) {
			own = append(own, info)
		}
	}
	return own, err
}

func (g *guest) find(_ context.Context, id string) (snapshot.Info, error) {
	g.client.Settle()
	info, err := g.Snapshots.Find(id)
	if err != nil || !g.reaches(&info) {
		return snapshot.Info{}, errNoSuch(id)
	}
	return info, nil
}

func (g *guest) diff(ctx context.Context, c comparison) ([]snapshot.FileDiff, error) {
	if err := g.expand(ctx, c.IDs); err != nil {
		return nil, err
	}
	rules, by := g.Policy(), g.Place().By
	c.Show = func(path string) bool {
		return rules.Decide(policy.Action{Op: policy.Read, Program: by, Path: path, Trial: true}).Decision == policy.Allow
	}
	return g.Snapshots.Diff(c.IDs, c.DiffOptions)
}

func (g *guest) newest(ctx context.Context, c comparison) ([]string, error) {
	if err := g.expand(ctx, c.IDs); err != nil {
		return nil, err
	}
	return g.Snapshots.Newest(c.IDs, c.Paths)
}

// expand turns prefixes into the ids of snapshots that the caller may reach.
func (g *guest) expand(ctx context.Context, ids []string) error {
	own, _ := g.list(ctx, snapshot.Filter{}) // one that cannot be read is not found
	for i, id := range ids {
		info, err := snapshot.Among(own, id)
		if err != nil {
			return errNoSuch(id)
		}
		ids[i] = info.ID
	}
	return nil
}

func errNoSuch(id string) error {
	return fmt.Errorf("this session has no one snapshot %q; list them with: guard snapshots", id)
}

func (g *guest) preview(ctx context.Context, r rollback) (snapshot.Preview, error) {
	if err := g.expand(ctx, r.IDs); err != nil {
		return snapshot.Preview{}, err
	}
	return g.Snapshots.Preview(r.IDs, r.RollbackOptions)
}
