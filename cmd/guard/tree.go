package main

import (
	"strconv"

	"github.com/spf13/cobra"

	"guard/audit"
)

func init() {
	var asJSON bool
	var session string
	cmd := &cobra.Command{
		Use:               "tree",
		Short:             "Show a session's programs under the commands that started them",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(*cobra.Command, []string) error { return showTree(session, asJSON) },
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object for each program, parents first")
	addSessionFlag(cmd, &session, audit.Last)
	root.AddCommand(cmd)
}

func showTree(session string, asJSON bool) error {
	l, err := findSession(session)
	if err != nil {
		return err
	}
	out := newPage()
	roots := l.Tree(out.problem)
	if asJSON {
		_ = out.json.Tree(roots)
		return out.finish()
	}
	for _, node := range roots {
		out.node(node, "", "")
	}
	return out.finish()
}

// node prints a program after branch, and what is beneath it after indent.
func (p *page) node(n *audit.Node, branch, indent string) {
	e := n.Exec
	text := p.command(e.Process.Command())
	if e.Program.Line != "" {
		text = "$ " + text
	}
	switch {
	case e.Refused():
		text = p.refusal(&e.Record, text)
	case e.Decision == audit.Ask:
		text += "  [approved]"
	}
	if e.Program.Unverified {
		text += "  [unverified]"
	}
	_ = p.line(branch, text, resultText(e.Result))

	left := len(n.Refusals) + len(n.Children)
	next := func() (string, string) {
		// A script that execs itself in a loop would push the tree off the page.
		const deepest = 200
		fork, stem := "├─ ", "│  "
		if left--; left == 0 {
			fork, stem = "└─ ", "   "
		}
		if len(indent) > deepest {
			return indent + "… ", indent
		}
		return indent + fork, indent + stem
	}
	for _, r := range n.Refusals {
		text := p.refusal(&r.Record, objectText(&r.Record))
		if r.Times > 1 {
			text += "  [" + strconv.Itoa(r.Times) + " times]"
		}
		branch, _ := next()
		_ = p.line(branch, text)
	}
	for _, child := range n.Children {
		branch, indent := next()
		p.node(child, branch, indent)
	}
}

func (p *page) refusal(r *audit.Record, what string) string {
	return p.alarm(r, "✗ "+verdictWord(r)+" "+audit.Printable(string(r.Event))+" "+what) + groundsText(r)
}
