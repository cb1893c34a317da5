package approval

import (
	"guard/audit"
)

// Answer is how an ask ended.
type Answer struct {
	Outcome audit.Outcome
	// Grant is set if it was approved.
	Grant *Grant
	// Request is the one that was filed, if any.
	Request *Request
	// Err says why no human could be asked.
	Err error
}

// Advice tells whoever was refused what to do next.
func (a *Answer) Advice() string {
	switch r := a.Request; {
	case a.Err != nil:
		return "no approval can be used or asked for: " + a.Err.Error()
	case r.DeniedBy != "":
		return "the user said no to request " + r.ID + ", so do not try another way"
	case r.Admin:
		return "request " + r.ID + " needs an admin's yes: ask the user to have one run `" + r.Remedy() + "`, then retry"
	case a.Outcome == audit.Expired:
		return "nobody answered request " + r.ID + " in time: ask the user to run `" + r.Remedy() + "` in another shell, then retry"
	default:
		return "request " + r.ID + " needs a human's yes: ask the user to run `" + r.Remedy() + "` in another shell, then retry"
	}
}

// Fill puts the answer in the record of the operation.
func (a *Answer) Fill(record *audit.Record) {
	record.Outcome, record.GrantID, record.Approver = a.Outcome, "", ""
	if g := a.Grant; g != nil {
		record.RequestID, record.GrantID, record.Approver = g.Request, g.ID, g.Approver
	} else if r := a.Request; r != nil {
		record.RequestID, record.Approver = r.ID, r.DeniedBy
	}
}
