package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

const instructions = `guard judges commands against a policy, asks a human where the policy says so, keeps snapshots, and logs everything.
To change something: ops_check the exact command; if it asks, put a change order before the human with ops_approve; once that is approved, run the same command with ops_exec; report the snapshot's id. ops_rollback undoes it.
No approval overrides a deny. Never split, reword or wrap a command to get past a refusal.`

func (s *server) addTools(p *sdk.Server) {
	readOnly := &sdk.ToolAnnotations{ReadOnlyHint: true, IdempotentHint: true, OpenWorldHint: new(false)}
	harmless := &sdk.ToolAnnotations{DestructiveHint: new(false)}
	destructive := &sdk.ToolAnnotations{DestructiveHint: new(true)}
	add(p, s.opsCheck, &sdk.Tool{
		Name: "ops_check", Title: "Check a command", Annotations: readOnly,
		Description: `Says what guard would decide about a shell command, or about reading, writing or connecting. Runs nothing. Call it before any change.
decision is allow (go ahead), ask (needs ops_approve first, unless outcome is "approved") or deny (final: report the rule and stop).
tier is R0 read-only, R1 reversible, R2 risky or unknown, or R3 irreversible.`,
	})
	add(p, s.opsApprove, &sdk.Tool{
		Name: "ops_approve", Title: "Ask a human to approve a change order", Annotations: harmless,
		Description: `Puts a change order before a human, and waits for the answer if one can be asked now. It runs nothing, and only the human can grant it.
Give target, risk, rollback_plan and snapshot_plan with the command: the human decides by them, and the ops profile requires them for R2 and R3.
If outcome is "approved", call ops_exec with the same command, cwd and rollback_command. If pending is true, give the user the "guard approve" command in the message, wait for them, and do not run it yourself. If they said no, stop.`,
	})
	add(p, s.opsExec, &sdk.Tool{
		Name: "ops_exec", Title: "Carry out a change order", Annotations: destructive,
		Description: `Runs a shell command under guard: checks its approval, takes the snapshots, runs it with no input, and logs it. If a snapshot fails, nothing runs.
A command that asks must first be approved through ops_approve, with the same text and cwd. Local files that it changes are kept by themselves; remote state is kept only by snapshot_commands.
Returns ran, exit_code, stdout, stderr and snapshot_id. Report snapshot_id to the user: ops_rollback takes it. Long output loses its middle.`,
	})
	add(p, s.opsSnapshotFile, &sdk.Tool{
		Name: "ops_snapshot_file", Title: "Snapshot a file", Annotations: harmless,
		Description: `Keeps a file or a directory as it is now, with its metadata, and returns the snapshot's id for ops_rollback. It takes only what the policy lets you read.`,
	})
	add(p, s.opsSnapshotCmd, &sdk.Tool{
		Name: "ops_snapshot_cmd", Title: "Snapshot a command's output", Annotations: harmless,
		Description: `Runs a read-only (R0) or approved command that shows some state, such as "kubectl get deploy web -o yaml", keeps its output for the human, and returns the snapshot's id. A rollback does not apply that output: give ops_exec a rollback_command for that.`,
	})
	add(p, s.opsRollback, &sdk.Tool{
		Name: "ops_rollback", Title: "Roll a snapshot back", Annotations: destructive,
		Description: `Puts back the files of a snapshot, and runs its rollback command if it has one. It changes only what the policy lets you change: if that needs approval, give the user the "guard approve" command in the output, and then call it again. It stops if a file has changed again since, unless force is set. The rollback leaves a snapshot of its own, so it can be undone too.`,
	})
	add(p, s.opsList, &sdk.Tool{
		Name: "ops_list", Title: "List snapshots and approvals", Annotations: readOnly,
		Description: `Lists the newest snapshots, oldest first. Under "guard run" they are this session's. Otherwise they are this workspace's, and its grants and waiting requests are listed too.`,
	})
	add(p, s.opsAudit, &sdk.Tool{
		Name: "ops_audit", Title: "Read the log", Annotations: readOnly,
		Description: `Returns the newest records of guard's log that pass all the filters, oldest first: this session's under "guard run", otherwise this workspace's. Reads, writes and deletions of files are left out unless you give events, decision, refused, rule, path or snapshot_id.`,
	})
}

// add registers a tool. The SDK checks the arguments, and makes an error a result with isError.
func add[In any](p *sdk.Server, handle func(context.Context, *sdk.CallToolRequest, *In) (*sdk.CallToolResult, error), tool *sdk.Tool) {
	sdk.AddTool(p, tool, func(ctx context.Context, call *sdk.CallToolRequest, in In) (*sdk.CallToolResult, any, error) {
		result, err := handle(ctx, call, &in)
		if err != nil {
			err = errors.New(clip(err.Error()))
		}
		return result, nil, err
	})
}

// result gives a value both ways that clients read: structured, and as text.
func result[T any](value T, failed bool) (*sdk.CallToolResult, error) {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	text := strings.TrimSpace(out.String())
	return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: text}}, StructuredContent: json.RawMessage(text), IsError: failed}, nil
}
