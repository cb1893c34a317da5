package service

import (
	"context"
	"errors"
	"strings"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/approval"
)

// Explanation is what would be decided about an action, and why.
type Explanation struct {
	Decision    audit.Decision `json:"decision"`
	MatchedRule string         `json:"matched_rule"`
	Tier        string         `json:"tier"`
	Reason      string         `json:"reason"`
	// Outcome is "approved" if a grant answers the ask.
	Outcome       audit.Outcome `json:"outcome,omitempty"`
	GrantID       string        `json:"grant_id,omitempty"`
	Force         bool          `json:"force,omitempty"`
	Approver      string        `json:"approver,omitempty"`
	Path          string        `json:"path"`
	Host          string        `json:"host,omitempty"`
	Address       string        `json:"address,omitempty"`
	Port          uint16        `json:"port,omitempty"`
	RunsPrograms  bool          `json:"runs_programs,omitempty"`
	Part          string        `json:"part,omitempty"`
	TierPart      string        `json:"tier_part,omitempty"`
	TierReason    string        `json:"tier_reason,omitempty"`
	File          string        `json:"file"`
	Line          int           `json:"line"`
	PolicyVersion string        `json:"policy_version"`
	PolicySHA256  string        `json:"policy_sha256"`
}

// Passes reports whether the action would go ahead now.
func (e *Explanation) Passes() bool { return e.Decision == audit.Allow || e.Outcome == audit.Approved }

// Check says what would be decided, and logs that it was asked. It uses no grant up.
func (c *Counter) Check(_ context.Context, q policy.Query) (Explanation, error) {
	if len(q.Actions()) != 1 {
		return Explanation{}, errors.New("a check is about exactly one action")
	}
	rules := c.Policy()
	action, err := c.Identifier().ActionAt(rules, q, c.Place())
	if err != nil {
		return Explanation{}, err
	}
	action.Trial = true
	v := rules.Decide(action)
	e := Explain(rules, action, v)
	record := audit.Record{
		Event: audit.Check, Subject: approval.Brief(audit.MaskLine(strings.TrimPrefix(q.Actions()[0], "shell "))),
		Decision: e.Decision, Rule: v.Rule, Tier: v.Tier, Quiet: true,
	}
	if v.Decision == policy.Ask {
		r := approval.ForAct(rules, &action, v, "", "")
		if action.Op == policy.Exec {
			if r, err = approval.ForExec(rules, action.Program, v); err != nil {
				return e, err
			}
		}
		e.Force, record.Outcome = r.Force, audit.Refused
		if c.Desk == nil {
			return e, c.Record(record)
		}
		if answer, found := c.Desk.Standing(c.Memory(), r); found {
			answer.Fill(&record)
			e.Outcome, e.GrantID = record.Outcome, record.GrantID
		}
	}
	return e, c.Record(record)
}

// Explain puts a verdict in the form that is printed.
func Explain(p *policy.Policy, action policy.Action, v policy.Verdict) Explanation {
	e := Explanation{
		Decision: audit.Decision(v.Decision.String()), MatchedRule: v.Rule, Tier: v.Tier, Reason: v.Reason, Force: v.Force,
		Path: action.Path, Part: v.Part, File: v.File, Line: v.Line, PolicyVersion: v.Version, PolicySHA256: v.SHA256,
		Host: action.Host, Port: action.Port, RunsPrograms: v.RunsPrograms,
	}
	if action.Address.IsValid() {
		e.Address = action.Address.String()
	}
	if v.Admin {
		e.Approver = "admin"
	}
	if action.Op == policy.Exec {
		finding := p.Risk(action.Program)
		e.Path, e.TierPart, e.TierReason = action.Program.Path, finding.Part, finding.Why
	}
	return e
}
