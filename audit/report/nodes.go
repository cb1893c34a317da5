package report

import (
	"slices"
	"strings"

	"guard/audit"
)

// node is an entry as the page shows it. Its keys are short, as there may be
// 100,000 of them.
type node struct {
	Depth     int             `json:"d,omitempty"`
	Program   audit.ProgramID `json:"id,omitempty"` // for other events than exec, the one that acted
	Time      int64           `json:"t"`
	PID       int             `json:"p,omitempty"`
	Event     audit.Text      `json:"e,omitempty"` // left out for exec
	Verdict   audit.Text      `json:"v,omitempty"` // left out for allowed
	What      audit.Text      `json:"w"`
	Exe       audit.Text      `json:"x,omitempty"`
	Line      bool            `json:"line,omitempty"`
	Refused   bool            `json:"refused,omitempty"`
	Quiet     bool            `json:"quiet,omitempty"`
	Rule      audit.Text      `json:"rule,omitempty"`
	Reason    audit.Text      `json:"reason,omitempty"`
	Tags      []audit.Text    `json:"tags,omitempty"`
	ExitCode  *int            `json:"c,omitempty"`
	Took      int64           `json:"ms,omitempty"`
	Times     int             `json:"times,omitempty"`
	Unfolded  bool            `json:"shown,omitempty"` // guard tree shows it too
	Snapshots audit.Text      `json:"snapshots,omitempty"`
}

func nodeOf(n *audit.Node) node {
	out := node{
		Program: programOf(n.Entry), Time: n.Time.UnixMilli(), PID: n.PID, What: text(n.What()),
		Refused: n.Refused(), Quiet: n.Quiet, Snapshots: text(strings.Join(n.Snapshots, ", ")),
	}
	if n.Event != audit.Exec {
		out.Event, out.Times = text(string(n.Event)), n.Times
	} else if out.Exe, out.Line = text(n.Process.Exe), n.Process.Line != ""; !out.Line {
		out.What = audit.Text(audit.Shorten(n.What(), longestCommand))
	}
	if n.Decision != audit.Allow {
		out.Verdict, out.Rule, out.Reason = text(n.Verdict()), text(n.Rule), text(n.Reason)
	}
	for _, tag := range n.Tags() {
		out.Tags = append(out.Tags, text(tag))
	}
	if n.Result != nil {
		out.ExitCode, out.Took = &n.Result.ExitCode, n.Result.Duration.Milliseconds()
	}
	return out
}

// flatten lists each node before those beneath it. It leaves the tree folded.
func flatten(roots []*audit.Node) (nodes []node) {
	places := map[*audit.Node]int{}
	walk(roots, 0, func(n *audit.Node, _ int) { places[n] = len(places) })
	nodes = slices.Grow(nodes, len(places))
	walk(roots, 0, func(n *audit.Node, depth int) {
		nodes = append(nodes, nodeOf(n))
		nodes[len(nodes)-1].Depth = depth
	})
	for _, root := range roots {
		audit.Fold(root, false)
	}
	walk(roots, 0, func(n *audit.Node, _ int) { nodes[places[n]].Unfolded = true })
	return nodes
}

func walk(nodes []*audit.Node, depth int, visit func(n *audit.Node, depth int)) {
	for _, n := range nodes {
		visit(n, depth)
		walk(n.Children, depth+1, visit)
	}
}
