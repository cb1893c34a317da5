package approval

import (
	"slices"
	"strings"
	"time"

	"guard/audit"
	"guard/supervisor/terminal"
)

// The keys that answer.
const (
	keyOnce       = 'y'
	keyForAWhile  = 't'
	keySession    = 's'
	keyHere       = 'a'
	keyEverywhere = 'e'
	keyNo         = 'n'
)

// Rows returns all that a human is shown of a request, but its diff.
func (r *Request) Rows() []terminal.Row {
	var rows []terminal.Row
	row := func(label string, text audit.Text, warning bool) {
		if text != "" {
			rows = append(rows, terminal.Row{Label: label, Text: string(text), Warning: warning})
		}
	}
	join := func(texts []audit.Text, separator audit.Text) (joined audit.Text) {
		for _, text := range texts {
			joined += separator + text
		}
		return joined[min(len(joined), len(separator)):]
	}
	if r.During != r.Line {
		row("Command", r.During, false)
	}
	if r.isExec() {
		row("Run", r.Line, false)
	} else {
		row(strings.ToUpper(r.verbs()[:1])+r.verbs()[1:], audit.Text(r.object()), false)
		if r.Beneath {
			row("Also", "writing and deleting all in it", false)
		}
		row("Also", audit.Text(r.also()), false)
	}
	if r.Outside {
		row("Warning", "runs OUTSIDE guard: nothing that it does is judged or logged", true)
	}
	if r.Once {
		row("Warning", "whoever listens there can run programs outside guard", true)
	}
	if r.Unseen {
		row("Warning", "what $(…) prints is known only when it runs", true)
	}
	row("In", r.Cwd, false)
	row("Context", r.Context, true)
	row("Files", join(r.Files, ", "), false)
	row("Chain", join(r.Chain, " > "), false)
	row("Tier", audit.Text(tierWords[r.Tier]), r.Force)
	row("Why", audit.Text(strings.TrimSpace(r.Reason+" [rule "+r.MatchedRule+"]")), false)
	row("Rollback", audit.Text(r.Rollback), strings.HasPrefix(r.Rollback, "does not"))
	for _, part := range r.Order.parts() {
		row(part.Label, audit.Text(part.Text), false)
	}
	return rows
}

var tierWords = map[string]string{"R0": "R0, read-only", "R1": "R1, reversible", "R2": "R2, risky or unknown", "R3": "R3, irreversible"}

func (o *Order) parts() []terminal.Row {
	return slices.DeleteFunc([]terminal.Row{
		{Label: "Target", Text: string(o.Target)}, {Label: "Risk", Text: string(o.Risk)}, {Label: "Snapshot plan", Text: string(o.SnapshotPlan)},
		{Label: "Rollback plan", Text: string(o.RollbackPlan)}, {Label: "Undone by", Text: string(o.RollbackCommand)},
	}, func(row terminal.Row) bool { return row.Text == "" })
}

// Summary gives the rule's reason and the order's parts on one line, masked.
func (r *Request) Summary() string {
	text := r.Reason
	for _, part := range r.Order.parts() {
		text += "; " + strings.ToLower(part.Label) + ": " + audit.MaskLine(part.Text)
	}
	return strings.TrimPrefix(text, "; ")
}

// also says what else a yes would cover.
func (r *Request) also() string {
	switch {
	case r.Like.Deep:
		return "the same anywhere under " + string(r.Like.Dir) + ", by this command"
	case r.Like.Dir != "":
		return "the same for other files in " + string(r.Like.Dir) + ", by this command"
	case r.Like.During != "":
		return "other processes, by this command"
	case r.Host != "" && r.Port == 0:
		return "any port of that host"
	}
	return ""
}

// Brief cuts a text to what fits a line of guard's own.
func Brief(text string) string {
	const longest = 300
	if len(text) > longest {
		return strings.ToValidUTF8(text[:longest], "") + "…"
	}
	return text
}

func (r *Request) question(deadline time.Time) terminal.Question {
	q := terminal.Question{Title: "Allow this? (request " + r.ID + ")", Rows: r.Rows(), Diff: string(r.Diff), No: keyNo, Deadline: deadline}
	choice := func(offered bool, key rune, label string) {
		if offered {
			q.Choices = append(q.Choices, terminal.Choice{Key: key, Label: label})
		}
	}
	by := ""
	if r.Program != "" {
		by = " for " + programName(string(r.Program))
	}
	choice(true, keyOnce, "once")
	choice(r.TTL > 0, keyForAWhile, "for "+r.TTL.String())
	choice(!r.Outside && r.ContentSHA256 == "", keySession, "for this session")
	choice(r.mayLast() && r.inWorkspace(), keyHere, "always"+by+" in this workspace")
	choice(r.mayLast(), keyEverywhere, "always"+by+" everywhere")
	choice(true, keyNo, "no")
	return q
}
