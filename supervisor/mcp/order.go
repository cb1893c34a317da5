package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sys/unix"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/approval"
	"guard/supervisor/service"
)

// place is the argument that says where a command runs.
type place struct {
	Cwd string `json:"cwd,omitempty" jsonschema:"The directory to work in. By default the one in which the agent was started."`
}

// dir returns the real path of a place, or "" for the server's own.
func (s *server) dir(p place) (string, error) {
	if p.Cwd == "" {
		return "", nil
	}
	here, err := os.Stat(".")
	if err != nil {
		return "", err
	}
	switch there, err := os.Stat(p.Cwd); {
	case err != nil || !there.IsDir():
		return "", fmt.Errorf("cwd %s is not a directory", p.Cwd)
	case os.SameFile(here, there):
		return "", nil
	case s.local != nil && s.local.config.Workspace == "":
		return "", errors.New("the server has no workspace, and a cwd would become one; start the command with cd instead")
	}
	dir, err := filepath.Abs(p.Cwd)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

type checkInput struct {
	Command string `json:"command,omitempty" jsonschema:"A shell line, exactly as it would be run. Give this, or else one of read, write and connect."`
	Read    string `json:"read,omitempty" jsonschema:"A path that would be read."`
	Write   string `json:"write,omitempty" jsonschema:"A path that would be written."`
	Connect string `json:"connect,omitempty" jsonschema:"A HOST:PORT that would be connected to."`
	place
}

// opsCheck has done its job whatever the decision, so a deny is no error.
func (s *server) opsCheck(ctx context.Context, _ *sdk.CallToolRequest, in *checkInput) (*sdk.CallToolResult, error) {
	query := policy.Query{Shell: strings.TrimSpace(in.Command), Read: in.Read, Write: in.Write, Connect: in.Connect}
	if len(query.Actions()) != 1 {
		return nil, errors.New("give exactly one of command, read, write and connect")
	}
	if _, err := service.CheckLine(query.Shell + in.Read + in.Write + in.Connect); err != nil {
		return nil, err
	}
	dir, err := s.dir(in.place)
	if err != nil {
		return nil, err
	}
	e, err := s.check(ctx, dir, query)
	if err != nil {
		return nil, err
	}
	for _, text := range []*string{&e.Path, &e.Host, &e.Part, &e.TierPart, &e.TierReason, &e.Reason} {
		*text = approval.Brief(*text)
	}
	return result(e, false)
}

// change holds the arguments that ops_approve and ops_exec share.
type change struct {
	Command         string `json:"command" jsonschema:"The exact shell line."`
	Target          string `json:"target,omitempty" jsonschema:"What is changed: the machine, cluster, database or file."`
	Risk            string `json:"risk,omitempty" jsonschema:"What could go wrong."`
	RollbackPlan    string `json:"rollback_plan,omitempty" jsonschema:"How it would be undone, in words."`
	RollbackCommand string `json:"rollback_command,omitempty" jsonschema:"A shell line that undoes it. It is approved with the order, and ops_rollback runs it."`
	SnapshotPlan    string `json:"snapshot_plan,omitempty" jsonschema:"What is kept first, or why nothing is."`
	place
}

// maxWords is the longest part of an order that a human is asked to read.
const maxWords = 2000

func (s *server) order(c *change) (dir string, o service.Order, err error) {
	o.ByAgent, o.Order = true, approval.Order{
		Target: audit.Text(c.Target), Risk: audit.Text(c.Risk), RollbackPlan: audit.Text(c.RollbackPlan),
		RollbackCommand: audit.Text(c.RollbackCommand), SnapshotPlan: audit.Text(c.SnapshotPlan),
	}
	if max(len(c.Target), len(c.Risk), len(c.RollbackPlan), len(c.SnapshotPlan)) > maxWords {
		return "", o, fmt.Errorf("a human must read the target, the risk and the plans; keep each within %d bytes", maxWords)
	}
	if o.Line, err = service.CheckLine(c.Command); err == nil {
		dir, err = s.dir(c.place)
	}
	return dir, o, err
}

// orderArgs returns an order as guard's commands take it.
func orderArgs(o *service.Order) (args flags) {
	args.add("target", string(o.Target))
	args.add("risk", string(o.Risk))
	args.add("rollback-plan", string(o.RollbackPlan))
	args.add("rollback-cmd", string(o.RollbackCommand))
	args.add("snapshot-plan", string(o.SnapshotPlan))
	return append(args, "--", string(o.Line))
}

// seconds returns a time that the agent gave, or the usual one for none.
func seconds(name string, n int, usual time.Duration) (time.Duration, error) {
	const day = 24 * 60 * 60
	if n < 0 || n > day {
		return 0, fmt.Errorf("%s must be from 1 to %d", name, day)
	}
	return cmp.Or(time.Duration(n)*time.Second, usual), nil
}

type approveInput struct {
	change
	TTL   int  `json:"ttl_seconds,omitempty" jsonschema:"How long the approval should last: 900 by default, at most 86400."`
	Force bool `json:"force,omitempty" jsonschema:"Says that you know the command cannot be undone (R3), and is required for one. It grants nothing: the human must still run guard approve --force."`
}

func (s *server) opsApprove(ctx context.Context, call *sdk.CallToolRequest, in *approveInput) (*sdk.CallToolResult, error) {
	receipt, question, err := s.approve(ctx, call, in)
	if err != nil || question != nil {
		return question, err
	}
	receipt.Message = clip(receipt.Message)
	return result(receipt, !receipt.Passes())
}

func (s *server) approve(ctx context.Context, call *sdk.CallToolRequest, in *approveInput) (none service.Receipt, _ *sdk.CallToolResult, _ error) {
	if call.Params.RequestState != "" && s.local != nil {
		inquiry, err := s.local.inquiries.resume(call)
		if err != nil {
			return none, nil, err
		}
		return inquiry.follow(ctx, call)
	}
	dir, order, err := s.order(&in.change)
	if err != nil {
		return none, nil, err
	}
	if order.TTL, err = seconds("ttl_seconds", in.TTL, approval.DefaultTTL); err != nil {
		return none, nil, err
	}
	if !in.Force {
		e, err := s.check(ctx, dir, policy.Query{Shell: string(order.Line)})
		if err != nil {
			return none, nil, err
		}
		if e.Decision == audit.Ask && !e.Passes() && e.Tier == "R3" {
			return none, nil, fmt.Errorf("no request was made: this cannot be undone (R3: %s). Tell the user so and, if it is still wanted, call again with force", e.TierReason)
		}
	}
	return s.request(ctx, call, dir, order)
}

type execInput struct {
	change
	Files    []string       `json:"snapshot_files,omitempty" jsonschema:"Files or directories to keep first."`
	Commands []stateCommand `json:"snapshot_commands,omitempty" jsonschema:"Read-only commands whose output to keep first."`
	Timeout  int            `json:"timeout_seconds,omitempty" jsonschema:"End the command after this long: 600 by default, at most 86400."`
}

type execOutput struct {
	service.Outcome
	Stdout string `json:"stdout"`
	Stderr string `json:"stderr"`
}

const defaultTimeout = 10 * time.Minute

func (s *server) opsExec(ctx context.Context, _ *sdk.CallToolRequest, in *execInput) (*sdk.CallToolResult, error) {
	dir, order, err := s.order(&in.change)
	if err != nil {
		return nil, err
	}
	timeout, err := seconds("timeout_seconds", in.Timeout, defaultTimeout)
	if err != nil {
		return nil, err
	}
	args, err := snapshotArgs(in.Files, in.Commands...)
	if err != nil {
		return nil, err
	}
	// The command inherits this. Unlike a pipe, a file is emptied when guard writes it.
	fd, err := unix.MemfdCreate("outcome", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("make a file for the outcome: %w", err)
	}
	outcome := os.NewFile(uintptr(fd), "outcome")
	defer outcome.Close()

	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var stdout, stderr clipped
	cmd := s.guard.acting(ctx, dir, "exec", append(append(args, "--result=/dev/fd/3"), orderArgs(&order)...)...)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = &stdout, &stderr, []*os.File{outcome}
	if err := run(ctx, cmd); err != nil {
		return nil, err
	}
	var out execOutput
	status := cmd.ProcessState.ExitCode()
	if json.NewDecoder(io.NewSectionReader(outcome, 0, maxMessage)).Decode(&out.Outcome) != nil || out.ExitCode != status {
		out.Outcome = service.Outcome{ExitCode: status, Error: "guard ended without saying whether the command ran; see stderr and ops_audit"}
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		out.Error = strings.TrimSpace("It was ended after " + timeout.String() + ", and may be half done. " + out.Error)
	}
	out.Error, out.Stdout, out.Stderr = clip(out.Error), stdout.String(), stderr.String()
	// guard exec has said these on its standard error too.
	for _, said := range []string{out.Error, "snapshot " + out.SnapshotID + "; undo it with: " + out.Rollback} {
		out.Stderr = strings.TrimSuffix(out.Stderr, "guard: "+said+"\n")
	}
	return result(out, out.ExitCode != 0 || out.Error != "")
}
