package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"guard/audit"
	"guard/supervisor/config"
)

// treeFlags are the flags of guard tree.
type treeFlags struct {
	from      sourceFlags
	open      config.Count
	all, json bool
}

func init() {
	var f treeFlags
	cmd := &cobra.Command{
		Use:   "tree",
		Short: "Show a session's programs under the commands that started them",
		Long: `Show a session's programs under the commands that started them.

$ marks a line that the model wrote, ✗ a refusal and ✓ an approval. A command with many
programs is folded, but for the way to its refusals, approvals and failures.`,
		Example: `  guard tree
  guard tree --session 3f2a --open 17
  guard tree --all | less`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(*cobra.Command, []string) error { return f.show() },
	}
	cmd.Flags().BoolVar(&f.json, "json", false, "print one JSON object for each program, parents first, and fold nothing")
	cmd.Flags().Var(&f.open, "open", "show only the program with the `number` that a fold gives, and open that fold")
	cmd.Flags().BoolVarP(&f.all, "all", "a", false, "fold nothing")
	f.from.add(cmd, audit.Last)
	root.AddCommand(cmd)
}

func (f *treeFlags) show() error {
	if f.from.session == "" {
		f.from.session = audit.Last
	}
	source, err := f.from.open()
	if err != nil {
		return err
	}
	out := newPage()
	query := audit.Query{Session: f.from.session, Filter: audit.Filter{Notable: true}}
	roots := audit.Tree(audit.Readable(source.Entries(query), out.problem))
	if f.open != 0 && len(roots) > 0 {
		opened := audit.FindProgram(roots, audit.ProgramID(f.open))
		if opened == nil {
			return fmt.Errorf("--open: session %s has no program %d; a fold's line gives its number", shortID(roots[0].Session.ID), f.open)
		}
		roots = []*audit.Node{opened}
	}
	if f.json {
		_ = out.json.Tree(roots)
		return out.finish()
	}
	for _, node := range roots {
		if !f.all {
			audit.Fold(node, f.open != 0)
		}
		out.node(node, "", "")
	}
	return out.finish()
}

// node prints a program after branch, and what is beneath it after indent.
func (p *page) node(n *audit.Node, branch, indent string) {
	_ = p.line(branch, p.nodeText(n), bracketed(n.Tags()...), snapshotsText(n), resultText(n.Result), timesText(n.Times))

	left := len(n.Children)
	if n.Folded != nil {
		left++
	}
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
	for _, child := range n.Children {
		branch, indent := next()
		p.node(child, branch, indent)
	}
	if n.Folded != nil {
		branch, _ := next()
		_ = p.line(branch, p.faint(fmt.Sprintf("+ %s  [--open %d]", foldText(n.Folded), n.Process.ID)))
	}
}

func (p *page) nodeText(n *audit.Node) string {
	what, grounds := p.whatText(n.Entry)
	if n.Event == audit.Exec && n.Process.Line != "" {
		what = "$ " + what
	}
	var mark string
	switch {
	case n.Refused():
		mark = "✗ "
	case n.Outcome == audit.Approved:
		mark = "✓ "
	case n.Event == audit.Exec:
		return what
	default:
		mark = "• "
	}
	return p.alarm(&n.Record, mark+deedText(n.Entry, what)) + grounds
}

// deedText is the verdict, the event and what that was about.
func deedText(e *audit.Entry, what string) string {
	return strings.TrimLeft(verdictWord(&e.Record)+" "+audit.Printable(string(e.Event))+" "+what, " ")
}

func snapshotsText(n *audit.Node) string {
	ids := slices.DeleteFunc(slices.Clone(n.Snapshots), func(id string) bool { return id == n.SnapshotID })
	if len(ids) == 0 {
		return ""
	}
	return bracketed("snapshot " + firstFew(ids))
}

func foldText(f *audit.Folded) string {
	var parts []string
	if names := f.Commonest(); len(names) > 0 {
		for i, name := range names {
			if f.Names[name] > 1 {
				names[i] += " ×" + strconv.Itoa(f.Names[name])
			}
		}
		parts = append(parts, strconv.Itoa(f.Programs)+" "+english.PluralWord(f.Programs, "program", "")+": "+firstFew(names))
	}
	for i, count := range []int{f.Failed, f.Refused, f.Approved} {
		if count > 0 {
			parts = append(parts, strconv.Itoa(count)+[]string{" failed", " refused", " approved"}[i])
		}
	}
	return audit.Printable(cmp.Or(strings.Join(parts, "; "), "more"))
}

func firstFew(words []string) string {
	const few = 4
	if len(words) <= few {
		return strings.Join(words, ", ")
	}
	return strings.Join(words[:few], ", ") + " and " + strconv.Itoa(len(words)-few) + " more"
}
