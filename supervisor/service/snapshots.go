package service

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/approval"
	"guard/supervisor/gate"
	"guard/supervisor/rpc"
	"guard/supervisor/snapshot"
)

// rollback names the snapshots to undo.
type rollback struct {
	IDs       []string
	Overwrite bool
}

var (
	listCall     = rpc.Method[snapshot.Filter, []snapshot.Info]("snapshots")
	findCall     = rpc.Method[string, snapshot.Info]("snapshot")
	diffCall     = rpc.Method[string, []snapshot.FileDiff]("diff")
	previewCall  = rpc.Method[[]string, snapshot.Preview]("preview")
	rollbackCall = rpc.Method[rollback, snapshot.Result]("rollback")
)

// List returns those of the session's snapshots that a filter chooses.
func (c *Channel) List(f snapshot.Filter) ([]snapshot.Info, error) { return listCall.Call(c.client, f) }

// Find returns one of the session's snapshots.
func (c *Channel) Find(id string) (snapshot.Info, error) { return findCall.Call(c.client, id) }

// Diff returns what a command changed, less the contents that the caller may not read.
func (c *Channel) Diff(id string) ([]snapshot.FileDiff, error) {
	return diffCall.Call(c.client, id)
}

// Preview says what a rollback would do.
func (c *Channel) Preview(ids ...string) (snapshot.Preview, error) {
	return previewCall.Call(c.client, ids)
}

// Rollback undoes snapshots, as far as the policy lets the caller write.
func (c *Channel) Rollback(ids []string, o snapshot.RollbackOptions) (snapshot.Result, error) {
	result, err := rollbackCall.Call(c.client, rollback{ids, o.Overwrite})
	if err != nil {
		result.Preview, _ = c.Preview(ids...) // to show what stood in the way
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
		return snapshot.Info{}, fmt.Errorf("this session has no one snapshot %q; list them with: guard snapshots", id)
	}
	return info, nil
}

func (g *guest) diff(ctx context.Context, id string) ([]snapshot.FileDiff, error) {
	info, err := g.find(ctx, id)
	if err != nil {
		return nil, err
	}
	rules, by := g.Policy(), g.Place().By
	return g.Snapshots.Diff(info.ID, func(path string) bool {
		return rules.Decide(policy.Action{Op: policy.Read, Program: by, Path: path, Trial: true}).Decision == policy.Allow
	})
}

func (g *guest) preview(ctx context.Context, ids []string) (snapshot.Preview, error) {
	for i, id := range ids {
		info, err := g.find(ctx, id)
		if err != nil {
			return snapshot.Preview{}, err
		}
		ids[i] = info.ID
	}
	return g.Snapshots.Preview(ids...)
}

var errAsks = errors.New("the rollback asks")

func (g *guest) rollback(ctx context.Context, r rollback) (result snapshot.Result, err error) {
	name := "guard rollback " + approval.Brief(strings.Join(r.IDs, " "))
	record := audit.Record{Event: audit.Rollback, Subject: name, Decision: audit.Allow}
	told := time.Now()
	progress := func(done, total int) {
		if time.Since(told) > 2*time.Second {
			told = time.Now()
			go fmt.Fprintf(g.server.Output(rpc.Stderr), "guard: restoring: %d%%\n", 100*done/max(total, 1)) //nolint:errcheck // the client may be held
		}
	}
	for {
		if _, err := g.preview(ctx, r.IDs); err != nil {
			return result, err
		}
		var request *approval.Request
		// No name changes between the verdicts and the restore.
		g.client.Exclusively(func() {
			var preview snapshot.Preview
			if preview, err = g.Snapshots.Preview(r.IDs...); err != nil {
				return
			}
			result, err = g.Snapshots.Rollback(r.IDs, snapshot.RollbackOptions{Overwrite: r.Overwrite, Meta: g.meta(name), Progress: progress, May: func(paths []string) error {
				var refused error
				request, refused = g.judgeRollback(&record, name, paths, preview.Changes)
				return refused
			}})
		})
		if !errors.Is(err, errAsks) {
			break
		}
		g.Describe(request)
		answer, err := g.Host.Desk.Put(ctx, g.Memory(), request)
		if err != nil {
			return result, err
		}
		if answer.Fill(&record); record.Refused() {
			return result, g.refuseRollback(record, answer.Advice())
		}
	}
	if result.ID == "" {
		return result, err
	}
	for _, done := range result.Records(err) {
		done.RequestID, done.GrantID, done.Approver = record.RequestID, record.GrantID, record.Approver
		err = errors.Join(err, g.Record(done))
	}
	return result, err
}

func (g *guest) refuseRollback(record audit.Record, advice string) error {
	_ = g.Record(record) // the log keeps a refusal until it can write
	return &rpc.Error{Status: ExitRefused, Text: gate.RefusalLine(&record, strings.TrimPrefix(record.Subject, "guard rollback "), advice)}
}

// judgeRollback judges a rollback as the caller's own changes. All that asks in
// it is one request.
func (g *guest) judgeRollback(record *audit.Record, name string, paths []string, changes []snapshot.Change) (*approval.Request, error) {
	rules, by := g.Policy(), g.Place().By
	var worst policy.Verdict
	var asking []string
	judge := func(path string, dir bool, ops ...policy.Op) {
		for _, op := range ops {
			v := rules.Decide(policy.Action{Op: op, Program: by, Path: path, Directory: dir, Trial: true})
			if v.Decision == policy.Ask {
				asking = append(asking, path)
			}
			if v.Force, v.Admin = v.Force || worst.Force, v.Admin || worst.Admin; v.Decision > worst.Decision {
				worst, record.Path = v, path
			}
			worst.Force, worst.Admin = v.Force, v.Admin
		}
	}
	for _, path := range paths {
		judge(path, false, policy.Write, policy.Delete)
	}
	for _, change := range changes {
		if change.Action != snapshot.Renamed {
			continue
		}
		// What has been put in a renamed directory since moves back with it.
		err := filepath.WalkDir(string(change.Path), func(path string, entry fs.DirEntry, err error) error {
			if err == nil {
				judge(path, entry.IsDir(), policy.Read, policy.Delete)
				judge(string(change.From)+path[len(change.Path):], entry.IsDir(), policy.Write)
			}
			return err
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	if worst.Decision == policy.Allow {
		return nil, nil
	}
	record.Decision, record.Rule, record.Reason = audit.Decision(worst.Decision.String()), worst.Rule, worst.Reason
	if worst.Decision == policy.Deny {
		record.Reason = "it would change " + record.Path + ": " + worst.Reason
		return nil, g.refuseRollback(*record, "")
	}
	request := approval.ForRollback(worst, by, strings.TrimPrefix(name, "guard rollback "), asking)
	grant := g.Host.Desk.Take(g.Memory(), request)
	if grant == nil {
		return request, errAsks
	}
	(&approval.Answer{Outcome: audit.Approved, Grant: grant}).Fill(record)
	return nil, nil
}

// approveUndo lets an order's rollback command run, if it was approved with the
// order and is still the same. An agent can use that once.
func (g *guest) approveUndo(j *judged, o *Order) {
	if o.Undoes == "" || j.request == nil {
		return
	}
	info, err := g.Snapshots.Find(o.Undoes)
	own := info.Session == g.Host.Desk.Session || g.Ordered && string(info.Workspace) == g.Host.Desk.Workspace
	if err != nil || !own || info.Undo == nil || info.Undo.Line != o.Line || info.Status == snapshot.Running {
		o.Undoes = ""
		return
	}
	if info.Undo.Key == j.request.Key() && (g.Human && !o.ByAgent || g.firstUndo(info.ID)) {
		g.Memory().Lend(approval.Grant{ID: "order-" + info.ID, Approver: "the order's approver", Forced: true, ByAdmin: true}, j.request.Subject)
	}
}

// firstUndo notes, for all sessions, that a snapshot's rollback command has been let run.
func (g *guest) firstUndo(id string) bool {
	return os.Symlink(g.Host.Desk.Session, filepath.Join(g.StateDir, "snapshots", id, "undone")) == nil
}
