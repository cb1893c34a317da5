package alert

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"guard/audit"
)

// longestField keeps an alert small. The log has the whole of each.
const longestField = 1024

// An alert is what a receiver is sent. Its keys are those of the log.
type alert struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
	Kind   Kind   `json:"alert"`
	// Timestamp is that of the last record that it stands for.
	Timestamp string `json:"timestamp"`
	Message   string `json:"message"`
	Count     int    `json:"count"`
	Folded    string `json:"folded,omitempty"`
	// Dropped counts the alerts that this receiver missed since its last.
	Dropped int `json:"dropped,omitempty"`

	SessionID string                `json:"session_id"`
	User      audit.Text            `json:"user"`
	Hostname  audit.Text            `json:"hostname"`
	Workspace audit.Text            `json:"workspace,omitempty"`
	Labels    map[string]audit.Text `json:"labels,omitempty"`

	Event     audit.Event    `json:"event"`
	Decision  audit.Decision `json:"decision,omitempty"`
	Outcome   audit.Outcome  `json:"outcome,omitempty"`
	Rule      audit.Text     `json:"matched_rule,omitempty"`
	Reason    audit.Text     `json:"reason,omitempty"`
	Tier      string         `json:"tier,omitempty"`
	PID       int            `json:"pid,omitempty"`
	Subject   audit.Text     `json:"subject,omitempty"`
	During    audit.Text     `json:"during,omitempty"`
	RequestID audit.Text     `json:"request_id,omitempty"`
	Approve   audit.Text     `json:"approve,omitempty"`
	Approver  audit.Text     `json:"approver,omitempty"`

	time time.Time
	// echoed says that the refusal that goes with this question has come.
	echoed bool
}

// The values of Folded.
const (
	repeats = "repeats" // of an alert that was sent
	others  = "others"  // by the same rule, of which the last is shown
)

// kindOf returns "" for a record that is no alert.
func kindOf(s *audit.Session, r *audit.Record) Kind {
	switch {
	case r.Event == audit.Policy && r.Reason != "":
		return Policy
	case r.Event == audit.Approve || r.Event == audit.Refuse || r.Event == audit.Revoke:
		return Answer
	case r.Event == audit.Request:
		return Ask
	case !r.Refused(), r.Event == audit.Check && (s.Kind == audit.Desk || s.Kind == audit.MCP): // only a "what if"
		return ""
	case r.Quiet:
		return Quiet
	case r.Decision == audit.Ask && r.Outcome == "":
		return Ask
	}
	return Refusal
}

func newAlert(kind Kind, s *audit.Session, r *audit.Record) alert {
	a := alert{
		Format: 1, Kind: kind, Count: 1, time: time.Now(),
		SessionID: s.ID, User: audit.Text(s.User), Hostname: audit.Text(s.Hostname), Workspace: audit.Text(s.Workspace),
		Event: r.Event, Decision: r.Decision, Outcome: r.Outcome, Rule: audit.Text(r.Rule), Tier: r.Tier, PID: r.PID,
		Reason: audit.Text(audit.MaskText(r.Reason)), Subject: audit.Text(subject(r)), During: audit.Text(r.During),
		RequestID: audit.Text(r.RequestID), Approver: audit.Text(r.Approver), Labels: map[string]audit.Text{},
	}
	for name, value := range audit.MaskLabels(s.Labels) {
		a.Labels[name] = audit.Text(value)
	}
	if r.RequestID != "" && kind != Answer && r.Decision != audit.Deny {
		a.Approve = audit.Text(audit.Quote([]string{"guard", "approve", r.RequestID}))
	}
	a.clip(longestField)
	return a
}

// subject says what a record is about.
func subject(r *audit.Record) string {
	switch p := r.Program; {
	case r.Subject != "":
		return r.Subject
	case p != nil:
		return cmp.Or(p.Line, audit.Quote(p.Argv), p.Exe)
	case r.Event == audit.Syscall:
		return strings.TrimSpace(r.Syscall + " " + audit.MaskPath(r.Path))
	}
	return cmp.Or(audit.MaskPath(cmp.Or(r.Path, r.Target)), r.Endpoint())
}

func (a *alert) clip(limit int) {
	for _, field := range []*audit.Text{
		&a.User, &a.Hostname, &a.Workspace, &a.Rule, &a.Reason, &a.Subject, &a.During, &a.RequestID, &a.Approve, &a.Approver,
	} {
		*field = audit.Text(audit.Clip(string(*field), limit))
	}
}

// title says what happened, in none of the tree's words.
func (a *alert) title() string {
	switch {
	case a.Kind == Policy:
		return "refused a policy"
	case a.Event == audit.Request:
		return "asks to allow"
	case a.Kind == Ask:
		return "asks to allow " + string(a.Event)
	case a.Kind == Answer:
		return string(a.Event) + "d"
	}
	return "denied " + string(a.Event)
}

// sentence is the alert in one printable line.
func (a *alert) sentence() string {
	line := a.title()
	add := func(format string, value audit.Text) {
		if value != "" {
			line += fmt.Sprintf(format, value)
		}
	}
	add(" %s", a.Subject)
	add(" (rule %s)", a.Rule)
	add(" by %s", a.Approver)
	add(": %s", a.Reason)
	return audit.Printable(a.tally() + line)
}

func (a *alert) tally() string {
	switch a.Folded {
	case repeats:
		return fmt.Sprintf("%d more: ", a.Count)
	case others:
		return fmt.Sprintf("%d more by this rule, the last: ", a.Count)
	}
	return ""
}

// json returns the alert as one line.
func (a *alert) json() []byte {
	whole := *a
	whole.Timestamp, whole.Message = audit.Timestamp(a.time), a.sentence()
	return encode(&whole)
}

func encode[T any](value *T) []byte {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // text and numbers cannot fail
	return line.Bytes()
}
