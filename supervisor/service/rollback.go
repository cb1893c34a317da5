package service

import (
	"bytes"
	"context"
	"errors"
	"io"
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

// unhurried writes without waiting, since the client may be held.
type unhurried struct{ io.Writer }

func (u unhurried) Write(data []byte) (int, error) {
	go u.Writer.Write(bytes.Clone(data)) //nolint:errcheck // nobody waits for it
	return len(data), nil
}

var errAsks = errors.New("the rollback asks")

func (g *guest) rollback(ctx context.Context, r rollback) (result snapshot.Result, err error) {
	name := "guard rollback " + approval.Brief(strings.Join(r.IDs, " "))
	record := audit.Record{Event: audit.Rollback, Subject: name, Decision: audit.Allow}
	if err := g.expand(ctx, r.IDs); err != nil {
		return result, err
	}
	for {
		var request *approval.Request
		// No name changes between the verdicts and the restore.
		g.client.Exclusively(func() {
			result, err = g.Snapshots.Rollback(r.IDs, snapshot.RollbackOptions{
				Paths: r.Paths, Overwrite: r.Overwrite, Touch: r.Touch, Meta: g.meta(name), Progress: snapshot.NewProgress(unhurried{g.server.Output(rpc.Stderr)}, false).Show,
				May: func(plan *snapshot.Preview) (refused error) {
					request, refused = g.judgeRollback(&record, name, plan)
					return refused
				},
			})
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

// wayBack is how long the yes to an order is also one to restoring its files, once.
const wayBack = 24 * time.Hour

// orderGrant stands for the yes to the order of a snapshot.
func orderGrant(info *snapshot.Info) *approval.Grant {
	return &approval.Grant{ID: "order-" + info.ID, Approver: "the order's approver", Forced: true, ByAdmin: true}
}

// judgeRollback judges a rollback as the caller's own changes. All that asks in
// it is one request.
func (g *guest) judgeRollback(record *audit.Record, name string, plan *snapshot.Preview) (*approval.Request, error) {
	rules, by := g.Policy(), g.Place().By
	var worst policy.Verdict
	var asking []string
	covered := true
	judge := func(path string, dir bool, ops ...policy.Op) {
		for _, op := range ops {
			v := rules.Decide(policy.Action{Op: op, Program: by, Path: path, Directory: dir, Trial: true})
			if v.Decision == policy.Ask {
				asking, covered = append(asking, path), covered && v.Covered
			}
			if v.Force, v.Admin = v.Force || worst.Force, v.Admin || worst.Admin; v.Decision > worst.Decision {
				worst, record.Path = v, path
			}
			worst.Force, worst.Admin = v.Force, v.Admin
		}
	}
	for _, path := range plan.Paths() {
		judge(path, false, policy.Write, policy.Delete)
	}
	for _, change := range plan.Changes {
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
	var grant *approval.Grant
	if info := &plan.Snapshots[0]; covered && !worst.Force && !worst.Admin && len(plan.Snapshots) == 1 && plan.Conflict() == nil &&
		info.Approved && time.Since(info.Start) < wayBack && g.first("restored", info.ID) {
		grant = orderGrant(info)
	} else if grant = g.Host.Desk.Take(g.Memory(), request); grant == nil {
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
	if info.Undo.Key == j.request.Key() && (g.Human && !o.ByAgent || g.first("undone", info.ID)) {
		g.Memory().Lend(*orderGrant(&info), j.request.Subject)
	}
}

// first notes, for all sessions, that a step back from an order has been let happen.
func (g *guest) first(step, id string) bool {
	return os.Symlink(g.Host.Desk.Session, filepath.Join(g.StateDir, "snapshots", id, step)) == nil
}
