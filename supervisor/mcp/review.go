package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/approval"
	"guard/supervisor/program"
	"guard/supervisor/service"
	"guard/supervisor/snapshot"
)

// count is the argument that says how much to list.
type count struct {
	Limit int `json:"limit,omitempty" jsonschema:"How many of the newest to return: 20 by default, at most 200."`
}

func (c count) limit() int { return min(cmp.Or(max(c.Limit, 0), 20), 200) }

// remarks say what a listing lacks.
type remarks struct {
	Truncated bool   `json:"truncated,omitempty"`
	Problem   string `json:"problem,omitempty"`
}

// shows reports whether something of a workspace is the agent's to see. A session's guard has chosen already.
func (s *server) shows(workspace audit.Text) bool {
	return s.local == nil || string(workspace) == s.local.config.Workspace
}

type listOutput struct {
	Snapshots []listedSnapshot `json:"snapshots"`
	Grants    []listedApproval `json:"grants,omitzero"`
	Requests  []listedApproval `json:"requests,omitzero"`
	remarks
}

type listedSnapshot struct {
	ID       string          `json:"snapshot_id"`
	Taken    time.Time       `json:"timestamp"`
	Command  string          `json:"command"`
	Status   snapshot.Status `json:"status"`
	Files    int             `json:"files"`
	Rollback string          `json:"rollback_command,omitempty"`
}

// listedApproval is a grant or a request.
type listedApproval struct {
	ID       string     `json:"id"`
	Created  time.Time  `json:"timestamp"`
	Subject  string     `json:"subject"`
	Tier     string     `json:"tier,omitempty"`
	Cwd      audit.Text `json:"cwd,omitempty"`
	Approver string     `json:"approver,omitempty"`
	Limits   string     `json:"limits,omitempty"`
	Remedy   string     `json:"human_runs,omitempty"`
}

func brief(line audit.Text) string { return approval.Brief(audit.MaskLine(string(line))) }

func (s *server) opsList(ctx context.Context, _ *sdk.CallToolRequest, in *count) (_ *sdk.CallToolResult, err error) {
	var out listOutput
	args := []string{"snapshots", "--json"}
	if s.local != nil {
		args = append(args, "--all") // it would go by the directory, and not by --workspace
		if out.Grants, out.Requests, err = s.local.approvals(); err != nil {
			return nil, err
		}
	}
	out.Problem, err = listing(ctx, s.guard.command(ctx, "", args...), func(i *snapshot.Info) {
		listed := listedSnapshot{ID: i.ID, Taken: i.Start, Command: brief(i.Command), Status: i.Status, Files: i.Files}
		if i.Undo != nil {
			listed.Rollback = brief(i.Undo.Line)
		}
		if s.shows(i.Workspace) {
			out.Snapshots = append(out.Snapshots, listed)
		}
	})
	if err != nil {
		return nil, err
	}
	out.Snapshots, out.Truncated = newest(out.Snapshots, in.limit())
	if s.local != nil {
		for _, list := range []*[]listedApproval{&out.Grants, &out.Requests} {
			kept, cut := newest(*list, in.limit())
			*list, out.Truncated = kept, out.Truncated || cut
		}
	}
	return result(out, false)
}

// approvals returns the grants that hold in the workspace, and its waiting requests.
func (l *local) approvals() (grants, requests []listedApproval, _ error) {
	office, err := service.OpenOffice()
	if err != nil {
		return nil, nil, err
	}
	live, grantsErr := office.Store.Grants()
	waiting, requestsErr := approval.Pending(office.Store)
	workspace, here := audit.Text(l.config.Workspace), audit.Text(program.Here().Cwd)
	for _, g := range live {
		// A command's grant may name no workspace, and hold in its directory.
		place := g.Place()
		holds := g.Workspace == "" && (place == "" || place == here || workspace != "" && policy.Within(string(place), string(workspace)))
		if g.Session == "" && (holds || g.Workspace != "" && g.Workspace == workspace) {
			grants = append(grants, listedApproval{ID: g.ID, Created: g.Created, Subject: approval.Brief(g.String()), Tier: g.Tier, Cwd: place, Approver: g.Approver, Limits: g.Limits()})
		}
	}
	for _, r := range waiting {
		if r.Workspace == workspace {
			requests = append(requests, listedApproval{ID: r.ID, Created: r.Created, Subject: approval.Brief(r.String()), Tier: r.Tier, Cwd: r.Cwd, Remedy: r.Remedy()})
		}
	}
	return grants, requests, errors.Join(grantsErr, requestsErr)
}

type auditInput struct {
	count
	Events   []string `json:"events,omitempty" jsonschema:"Only these: exec, read, write, delete, connect, check, request, approve, refuse, exec-abort, snapshot, rollback and so on."`
	Decision string   `json:"decision,omitempty" jsonschema:"Only this decision: allow, ask or deny."`
	Refused  bool     `json:"refused,omitempty" jsonschema:"Only what was denied, or asked and not approved."`
	Rule     string   `json:"rule,omitempty" jsonschema:"Only what this rule decided."`
	Command  string   `json:"command,omitempty" jsonschema:"Only the program of this name, or commands with these words."`
	Path     string   `json:"path,omitempty" jsonschema:"Only paths that match this glob."`
	Snapshot string   `json:"snapshot_id,omitempty" jsonschema:"Only the changes that this snapshot keeps."`
	Since    string   `json:"since,omitempty" jsonschema:"Only from this time, such as 10m, yesterday or 2027-01-02T14:00:00Z."`
	Until    string   `json:"until,omitempty" jsonschema:"Only up to this time."`
}

func (in *auditInput) args() flags {
	args := flags{"log", "--json"}
	args.add("event", in.Events...)
	args.add("decision", in.Decision)
	args.add("rule", in.Rule)
	args.add("path", in.Path)
	args.add("snapshot", in.Snapshot)
	if in.Refused {
		args.add("refused", "true")
	}
	if len(args) == 2 { // the agent's own bookkeeping would bury all else
		for _, event := range audit.Events() {
			if !slices.Contains([]audit.Event{audit.Read, audit.Write, audit.Delete, audit.SessionStart, audit.SessionEnd}, event) {
				args.add("event", string(event))
			}
		}
	}
	args.add("command", in.Command)
	args.add("since", in.Since)
	args.add("until", in.Until)
	return args
}

// record is as much of a line of the log as a model has use for.
type record struct {
	Time      string     `json:"timestamp"`
	Workspace audit.Text `json:"workspace,omitempty"`
	Event     string     `json:"event"`
	Command   string     `json:"command,omitempty"`
	Subject   string     `json:"subject,omitempty"`
	Path      string     `json:"path,omitempty"`
	Target    string     `json:"target,omitempty"`
	Host      string     `json:"host,omitempty"`
	Address   string     `json:"address,omitempty"`
	Port      int        `json:"port,omitempty"`
	Decision  string     `json:"decision,omitempty"`
	Outcome   string     `json:"outcome,omitempty"`
	Rule      string     `json:"matched_rule,omitempty"`
	Tier      string     `json:"tier,omitempty"`
	Reason    string     `json:"reason,omitempty"`
	Request   string     `json:"request_id,omitempty"`
	Grant     string     `json:"grant_id,omitempty"`
	Approver  string     `json:"approver,omitempty"`
	Snapshot  string     `json:"snapshot_id,omitempty"`
	ExitCode  *int       `json:"exit_code,omitempty"`
}

type auditOutput struct {
	Records []record `json:"records"`
	remarks
}

// maxSearched is how far back ops_audit looks among the records of all workspaces.
const maxSearched = 100_000

func (s *server) opsAudit(ctx context.Context, _ *sdk.CallToolRequest, in *auditInput) (*sdk.CallToolResult, error) {
	if s.local != nil && s.local.config.Workspace == "" {
		return nil, errors.New("the server has no workspace whose log it could show; the user can start it in a project, or give it --workspace")
	}
	// One more than is wanted shows whether there are more.
	for tail := in.limit() + 1; ; tail = min(32*tail, maxSearched) {
		var out auditOutput
		var err error
		searched := 0
		out.Problem, err = listing(ctx, s.guard.command(ctx, "", append(in.args(), "--tail="+strconv.Itoa(tail))...), func(r *record) {
			if searched++; s.shows(r.Workspace) {
				for _, text := range []*string{&r.Command, &r.Subject, &r.Path, &r.Target, &r.Host, &r.Reason} {
					*text = approval.Brief(*text)
				}
				r.Workspace = ""
				out.Records = append(out.Records[max(len(out.Records)-in.limit(), 0):], *r)
			}
		})
		switch {
		case err != nil:
			return nil, err
		case len(out.Records) > in.limit() || searched < tail:
		case tail < maxSearched:
			continue
		default:
			out.Problem = strings.TrimSpace(fmt.Sprintf("%s Only the newest %d records of all workspaces were searched; add filters.", out.Problem, tail))
		}
		out.Records, out.Truncated = newest(out.Records, in.limit())
		return result(out, false)
	}
}
