package approval

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"guard/audit"
	"guard/policy"
)

// format is the version of the stored requests and grants.
const format = 1

// Request is an ask that waits for a human.
type Request struct {
	Format    int        `json:"format"`
	ID        string     `json:"id"`
	Created   time.Time  `json:"timestamp"`
	Session   string     `json:"session_id"`
	User      string     `json:"user"`
	Workspace audit.Text `json:"workspace"`
	Subject

	MatchedRule string `json:"matched_rule"`
	Reason      string `json:"reason"`
	// Force and Admin say what kind of approval it needs.
	Force bool `json:"force,omitempty"`
	Admin bool `json:"admin,omitempty"`
	// Once says that it must never be approved for always.
	Once bool `json:"once,omitempty"`

	// Unseen says that a command which asks gets words from the output of another.
	Unseen bool `json:"unseen,omitempty"`

	// During is the agent's command, and Chain the programs from the agent down.
	During audit.Text   `json:"during,omitempty"`
	Chain  []audit.Text `json:"chain,omitempty"`
	// Rollback says in words what a rollback would cover.
	Rollback string     `json:"rollback,omitempty"`
	Diff     audit.Text `json:"diff,omitempty"`
	Order    Order      `json:"order,omitzero"`
	// TTL is how long the agent would like the grant to last.
	TTL time.Duration `json:"ttl_ns,omitempty"`

	// DeniedBy is set once a human has said no.
	DeniedBy string `json:"denied_by,omitempty"`

	// Tool and ToolCallID go into the log.
	Tool, ToolCallID string `json:"-"`
	// parts are the commands of a line that ask, if nothing else in it does.
	parts []*Request
	// bare says that the line gives them no input and no variable.
	bare bool
}

// Order is what makes a request a change order.
type Order struct {
	Target       audit.Text `json:"target,omitempty"`
	Risk         audit.Text `json:"risk,omitempty"`
	RollbackPlan audit.Text `json:"rollback_plan,omitempty"`
	SnapshotPlan audit.Text `json:"snapshot_plan,omitempty"`
	// RollbackCommand is approved with the order, as the subject with RollbackKey.
	RollbackCommand audit.Text `json:"rollback_command,omitempty"`
	RollbackKey     string     `json:"rollback_key,omitempty"`
}

// Complete returns an error if the policy wants all four parts of an agent's
// order, and r lacks some.
func (r *Request) Complete(rules *policy.Policy) error {
	if rules.Profile() != "ops" || r.Tier < "R2" {
		return nil
	}
	var missing []string
	for i, part := range []audit.Text{r.Order.Target, r.Order.Risk, r.Order.RollbackPlan + r.Order.RollbackCommand, r.Order.SnapshotPlan} {
		if strings.TrimSpace(string(part)) == "" {
			missing = append(missing, []string{"target", "risk", "rollback plan", "snapshot plan"}[i])
		}
	}
	if missing == nil {
		return nil
	}
	return fmt.Errorf("a change order for an %s command must also give: %s", r.Tier, strings.Join(missing, ", "))
}

// Remedy returns the command by which a human approves r.
func (r *Request) Remedy() string {
	if r.Force {
		return "guard approve " + r.ID + " --force"
	}
	return "guard approve " + r.ID
}

// key tells apart the requests that a human would.
func (r *Request) key() string {
	return digest(fmt.Sprint(r.Session, r.Key(), r.Force, r.Admin, r.Order))
}

// Record returns the log's record of an event about r.
func (r *Request) Record(event audit.Event) audit.Record {
	return audit.Record{
		Event: event, Subject: r.String(), Path: string(r.Path), Host: string(r.Host), Port: r.Port,
		RequestID: r.ID, Rule: r.MatchedRule, Tier: r.Tier, During: string(r.During), Tool: r.Tool, ToolCallID: r.ToolCallID,
	}
}

// Grant is a human's yes.
type Grant struct {
	Format   int       `json:"format"`
	ID       string    `json:"id"`
	Created  time.Time `json:"timestamp"`
	User     string    `json:"user"`
	Approver string    `json:"approver"`
	Request  string    `json:"request_id,omitempty"`
	Subject

	Forced  bool `json:"forced,omitempty"`
	ByAdmin bool `json:"by_admin,omitempty"`
	// Expires and Uses are zero for no limit.
	Expires time.Time `json:"expires,omitzero"`
	Uses    int       `json:"uses,omitempty"`
	Used    int       `json:"used,omitempty"`
	// Session and Workspace are empty for any.
	Session   string     `json:"session_id,omitempty"`
	Workspace audit.Text `json:"workspace,omitempty"`
	// Always says that it lasts until it is revoked, and binds the program in
	// place of the working directory.
	Always bool `json:"always,omitempty"`
	// RollbackKey is the key of the rollback command that was approved with it.
	RollbackKey string `json:"rollback_key,omitempty"`
}

// DefaultTTL is how long a grant lasts unless the human says otherwise.
const DefaultTTL = 15 * time.Minute

// Terms are the limits that a human puts on a grant.
type Terms struct {
	TTL        time.Duration
	Uses       int
	Force      bool
	Always     bool
	Everywhere bool
}

// Grant returns the grant that answers r on some terms.
func (r *Request) Grant(approver string, t Terms) (Grant, error) {
	switch {
	case r.Force && !t.Force:
		return Grant{}, fmt.Errorf("this cannot be undone, or its rule says so (%s): add --force", r.MatchedRule)
	case t.Always && !r.mayLast():
		return Grant{}, errors.New("this is never approved for always; approve it for a time with --ttl")
	case t.Always && !t.Everywhere && !r.inWorkspace():
		return Grant{}, errors.New("this is in no workspace; add --everywhere, or approve it for a time with --ttl")
	}
	g := r.grant(approver)
	g.Forced, g.Uses, g.Always = t.Force, t.Uses, t.Always
	if !t.Always {
		g.Expires = g.Created.Add(t.TTL)
	}
	if t.Everywhere || r.isExec() && !t.Always {
		g.Workspace = ""
	}
	return g, nil
}

func (r *Request) grant(approver string) Grant {
	return Grant{
		Format: format, ID: newID(), Created: now(), User: r.User, Approver: approver, Request: r.ID,
		Subject: r.Subject, Workspace: r.Workspace, RollbackKey: r.Order.RollbackKey,
	}
}

// mayLast reports whether r may be approved for always.
func (r *Request) mayLast() bool {
	return !r.Once && !r.Force && !r.Admin && !r.Outside && r.ContentSHA256 == "" && r.Target == "" && (r.isExec() || r.Program != "")
}

func (r *Request) inWorkspace() bool {
	return r.Workspace != "" && (!r.isExec() || policy.Within(string(r.Cwd), string(r.Workspace)))
}

func (g *Grant) live() bool {
	return (g.Expires.IsZero() || time.Now().Before(g.Expires)) && (g.Uses == 0 || g.Used < g.Uses)
}

// answers reports whether the grant is a yes to r.
func (g *Grant) answers(r *Request) bool {
	switch {
	case !g.live(), r.Force && !g.Forced, r.Admin && !g.ByAdmin, g.Always && !r.mayLast(),
		g.Session != "" && g.Session != r.Session, g.Workspace != "" && g.Workspace != r.Workspace:
		return false
	case g.Always && r.isExec():
		return g.covers(&r.Subject) && (g.Workspace == "" || policy.Within(string(r.Cwd), string(g.Workspace)))
	case g.Always:
		return g.covers(&r.Subject) && g.Program == r.Program
	}
	return g.covers(&r.Subject) && g.Cwd == r.Cwd
}

// Place returns the directory in which the grant holds, or "" for any.
func (g *Grant) Place() audit.Text {
	if g.isExec() && !g.Always {
		return g.Cwd
	}
	return g.Workspace
}

// Record returns the log's record of an event about g.
func (g *Grant) Record(event audit.Event) audit.Record {
	return audit.Record{
		Event: event, Subject: g.String(), Path: string(g.Path), Host: string(g.Host), Port: g.Port,
		Tier: g.Tier, Reason: g.Limits(), RequestID: g.Request, GrantID: g.ID, Approver: g.Approver,
	}
}

// Limits says in words how far the grant reaches.
func (g *Grant) Limits() string {
	var limits []string
	switch {
	case g.Always && g.Workspace == "":
		limits = append(limits, "always, everywhere")
	case g.Always:
		limits = append(limits, "always, in "+string(g.Workspace))
	case !g.Expires.IsZero():
		limits = append(limits, "until "+g.Expires.Local().Format("2006-01-02 15:04:05 MST"))
	case g.Session != "":
		limits = append(limits, "for session "+g.Session[:min(8, len(g.Session))])
	default:
		return "once"
	}
	if g.Always && g.Program != "" {
		limits = append(limits, "by "+string(g.Program))
	}
	if g.Uses > 0 {
		limits = append(limits, fmt.Sprintf("%d of %d uses left", g.Uses-g.Used, g.Uses))
	}
	if g.Forced {
		limits = append(limits, "forced")
	}
	return strings.Join(limits, ", ")
}

// newID is random, so that the tree cannot give a new request an id that the
// human has seen on another.
func newID() string {
	var id [4]byte
	_, _ = rand.Read(id[:])
	return hex.EncodeToString(id[:])
}

func now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }
