package service

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/approval"
	"guard/supervisor/program"
	"guard/supervisor/rpc"
	"guard/supervisor/snapshot"
)

// An order goes through these calls. The client starts the programs, so that they
// are in the tree and have its streams; the session's guard keeps the order.
//
//	open    check the grant, or ask; keep the files
//	start   for each state command: check it; the client runs it
//	keep    ... and hands over its output
//	start   take a use of the grant; the client runs the line
//	finish  close the snapshot or, if the line never started, remove it
var (
	openCall   = rpc.Method[Order, rpc.None]("open")
	startCall  = rpc.Method[rpc.None, started]("start")
	keepCall   = rpc.Method[output, rpc.None]("keep")
	finishCall = rpc.Method[ending, Outcome]("finish")
)

// started says that the client may run the next line or, with Outside, that
// guard has, and how it ended.
type started struct {
	Outside bool
	Status  int
}

// output is a piece of a state command's output.
type output struct {
	Data []byte
	Last bool
}

// ending gives the hash of the line's output, or what went wrong before it.
type ending struct{ Hash, Failure string }

// Outcome is how an order went.
type Outcome struct {
	Ran        bool   `json:"ran"`
	ExitCode   int    `json:"exit_code"`
	SnapshotID string `json:"snapshot_id,omitempty"`
	// Rollback is the command that undoes it.
	Rollback string `json:"rollback,omitempty"`
	Error    string `json:"error,omitempty"`
}

// maxOutput is the most that a state command may print.
const maxOutput = 64 << 20

// running is an order between open and finish.
type running struct {
	Order
	snapshot *snapshot.Snapshot
	// approved is the answer for its line, kept counts the outputs that are in,
	// and output is the next.
	approved approval.Answer
	kept     int
	output   bytes.Buffer
	ran      bool
}

var errNoOrder = errors.New("no order is open, or its steps are out of order")

func (g *guest) open(ctx context.Context, o Order) (_ rpc.None, err error) {
	if err := g.client.Begin(); err != nil {
		return rpc.None{}, err
	}
	defer func() {
		if g.order == nil {
			g.client.End("")
		}
	}()
	order := &running{Order: o}
	meta := g.meta(audit.MaskLine(string(o.Line)))
	if meta.Checkpoint = o.Line == ""; meta.Checkpoint {
		meta.Command = "guard snapshot"
	} else {
		j, err := g.permit(ctx, &order.Order)
		if err != nil {
			return rpc.None{}, err
		}
		meta.Order, meta.RollbackPlan = true, audit.Text(audit.MaskLine(string(o.RollbackPlan)))
		if order.approved, meta.Approved = j.answer, j.answer.Outcome == audit.Approved; o.RollbackCommand != "" {
			meta.Undo = &snapshot.Undo{Line: o.RollbackCommand, Cwd: meta.Cwd}
			if grant := j.answer.Grant; grant != nil && grant.RollbackKey == j.request.Order.RollbackKey {
				meta.Undo.Key = grant.RollbackKey
			}
		}
	}
	if order.snapshot, err = g.Snapshots.Begin(meta); err != nil {
		return rpc.None{}, g.abort(order, err)
	}
	for _, file := range o.Files {
		if err := g.keepFile(ctx, order.snapshot, string(file)); err != nil {
			return rpc.None{}, g.abort(order, err)
		}
	}
	g.client.Adopt(order.snapshot)
	g.order = order
	return rpc.None{}, nil
}

func (g *guest) meta(command string) snapshot.Meta {
	meta := snapshot.Meta{Session: g.Host.Desk.Session, Workspace: audit.Text(g.Host.Desk.Workspace), Cwd: audit.Text(g.Place().Cwd), Command: audit.Text(command)}
	meta.Tool, meta.ToolCallID = g.client.ToolCall()
	return meta
}

// permit returns an order's line as judged, if it may run.
func (g *guest) permit(ctx context.Context, o *Order) (*judged, error) {
	o.TTL = 0
	j, err := g.judge(o)
	if err != nil {
		return nil, err
	}
	g.approveUndo(j, o)
	if err := g.obtain(ctx, j, o); err != nil {
		return nil, err
	}
	return j, g.refusal(j)
}

// refusal logs and returns that of a line, if it has one.
func (g *guest) refusal(j *judged) error {
	if !j.record.Refused() {
		return nil
	}
	_ = g.Record(j.record) // the log keeps a refusal until it can write
	return &rpc.Error{Status: ExitRefused, Text: j.refusal()}
}

// keepFile keeps only what the caller could read.
func (g *guest) keepFile(ctx context.Context, s *snapshot.Snapshot, name string) error {
	if !filepath.IsAbs(name) {
		name = g.Place().Cwd + "/" + name
	}
	// What a link leads to is what a change through it would reach.
	err := s.KeepTree(program.RealPath(name), func(path string, dir bool) error {
		return g.client.Permit(ctx, policy.Action{Op: policy.Read, Path: path, Directory: dir}, "snapshot")
	})
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s does not exist", name)
	}
	return err
}

// abort ends an order whose snapshot has failed.
func (g *guest) abort(order *running, cause error) error {
	if g.order = nil; order.snapshot != nil {
		cause = errors.Join(cause, order.snapshot.Discard())
	}
	text := "the snapshot failed: " + cause.Error()
	if order.Line != "" {
		record := audit.Record{Event: audit.ExecAbort, Subject: string(order.Line), Reason: text}
		order.approved.Fill(&record)
		record.Outcome, text = "", text+"; nothing was run"
		_ = g.Record(record) // nothing happened that could go unrecorded
	}
	return &rpc.Error{Status: ExitAborted, Text: text}
}

func (g *guest) start(ctx context.Context, _ rpc.None) (started, error) {
	order := g.order
	if order == nil || order.ran {
		return started{}, errNoOrder
	}
	state := order.kept < len(order.Commands)
	// It is judged anew, since what it names may have changed during the snapshot.
	judge := func() (*judged, error) { return g.judge(&order.Order) }
	if state {
		judge = func() (*judged, error) { return g.judgeLine(order.Commands[order.kept].Line, g.Place(), true) }
	}
	j, err := g.take(ctx, judge)
	if err != nil {
		return started{}, err
	}
	if !state {
		if err := g.logSnapshot(order); err != nil {
			return started{}, err
		}
		order.ran = true
	}
	if j.request != nil && j.request.Outside {
		status, err := g.runOutside(ctx, j, judge, !state)
		if order.ran = order.ran && err == nil; order.ran && (order.Files == nil || !g.Policy().Local(j.program)) {
			order.snapshot.Stands(audit.MaskLine(j.line))
		}
		return started{true, status}, err
	}
	if j.answer.Grant != nil {
		g.Memory().Lend(*j.answer.Grant, j.request.Subject)
	}
	if !state {
		g.client.Relay()
	}
	return started{}, nil
}

// take returns a line that may run now, having counted a use of its grant.
func (g *guest) take(ctx context.Context, judge func() (*judged, error)) (*judged, error) {
	for {
		j, err := judge()
		if err == nil {
			err = g.obtain(ctx, j, nil)
		}
		if err == nil {
			err = g.refusal(j)
		}
		if err != nil || j.answer.Grant == nil {
			return j, err
		}
		if j.answer.Grant = g.Host.Desk.Take(g.Memory(), j.request); j.answer.Grant != nil {
			j.answer.Fill(&j.record)
			return j, nil
		}
		// Another has had the last use, or it could not be counted.
		if j.answer, err = g.Host.Desk.Put(ctx, g.Memory(), j.request); err != nil {
			return nil, err
		}
		if j.answer.Fill(&j.record); j.record.Refused() {
			return nil, g.refusal(j)
		}
	}
}

func (g *guest) logSnapshot(order *running) error {
	if len(order.Files)+len(order.Commands) == 0 {
		return nil
	}
	return g.Record(audit.Record{
		Event: audit.Snapshot, SnapshotID: order.snapshot.ID(), Subject: cmp.Or(string(order.Line), "guard snapshot"), Reason: order.plan(),
	})
}

func (g *guest) keep(_ context.Context, piece output) (rpc.None, error) {
	order := g.order
	if order == nil || order.kept == len(order.Commands) {
		return rpc.None{}, errNoOrder
	}
	state := order.Commands[order.kept]
	if order.output.Len()+len(piece.Data) > maxOutput {
		return rpc.None{}, fmt.Errorf("it printed over %d MiB", maxOutput>>20)
	}
	order.output.Write(piece.Data)
	if !piece.Last {
		return rpc.None{}, nil
	}
	err := order.snapshot.KeepOutput(state.Name, audit.MaskLine(string(state.Line)), &order.output)
	if err == nil {
		order.kept++
	}
	return rpc.None{}, err
}

func (g *guest) finish(_ context.Context, e ending) (Outcome, error) {
	order := g.order
	if order == nil {
		return Outcome{}, errNoOrder
	}
	defer g.client.End(e.Hash)
	switch g.order = nil; {
	case order.kept < len(order.Commands):
		return Outcome{}, g.abort(order, errors.New(approval.Brief(cmp.Or(e.Failure, "the order was given up"))))
	case order.Line == "":
		if err := errors.Join(order.snapshot.Close(), g.logSnapshot(order)); err != nil {
			return Outcome{}, g.abort(order, err)
		}
	case !order.ran:
		return Outcome{}, order.snapshot.Discard()
	default:
		g.client.End(e.Hash)
		g.client.Settle() // which closes the snapshot, unless something still runs
	}
	id := order.snapshot.ID()
	if info, err := g.Snapshots.Find(id); err != nil || info.Empty() && info.Status != snapshot.Running {
		return Outcome{Ran: order.ran}, nil //nolint:nilerr // one that kept nothing is gone
	}
	return Outcome{Ran: order.ran, SnapshotID: id, Rollback: "guard rollback " + id}, nil
}
