package audit

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
)

// Folded counts what Fold has left out beneath a node.
type Folded struct {
	Programs, Failed, Refused, Approved int
	Names                               map[string]int // the programs, by the name that they were called
}

// Commonest returns the names, the most frequent first.
func (f *Folded) Commonest() []string {
	return slices.SortedFunc(maps.Keys(f.Names), func(a, b string) int {
		return cmp.Or(cmp.Compare(f.Names[b], f.Names[a]), cmp.Compare(a, b))
	})
}

const (
	// commandLines is the room for the ordinary programs under one command.
	commandLines = 8
	// pageLines is that under a root with no command lines beneath it, such as a script.
	pageLines = 40
	// ofEachKind bounds the refusals by one rule, or the failures, shown under one command.
	ofEachKind = 3
)

// Fold cuts the tree under root down to a few lines for each command. It keeps
// every line that the model wrote, the way to the first refusals and approvals
// of each rule and to what made a command fail, and then whole levels from the
// top while they fit. With open, it keeps all the children of root as well.
func Fold(root *Node, open bool) {
	f := folder{shown: map[*Node]bool{}}
	f.mark(root, root, map[standout]int{})
	room := commandLines
	if len(f.commands) == 0 {
		room = pageLines
	}
	if open {
		room = max(room, len(root.Children))
	}
	f.fill(root, room)
	for _, command := range f.commands {
		if command != root {
			f.fill(command, commandLines)
		}
	}
	f.prune(root)
}

type folder struct {
	shown    map[*Node]bool
	commands []*Node
}

// standout is a reason to show a node, whatever the room.
type standout struct {
	event   Event
	rule    string
	outcome Outcome
	outside bool
}

// mark shows what stands out, with all that leads to it.
func (f *folder) mark(n, parent *Node, seen map[standout]int) bool {
	show := n.isLine()
	if show {
		f.commands, seen = append(f.commands, n), map[standout]int{}
	}
	for _, child := range n.Children {
		show = f.mark(child, n, seen) || show
	}
	var why standout
	switch {
	case n.Quiet:
	case n.Event != Exec || n.Decision != Allow || n.Process.Outside || n.Process.Unverified:
		why = standout{n.Event, n.Rule, n.Outcome, n.Process != nil && n.Process.Outside}
	case n.failed() && parent.failed() && !show: // a failure that its caller got over is routine
		why = standout{event: Exit}
	}
	if why.event != "" {
		seen[why]++
		show = show || seen[why] <= ofEachKind
	}
	if show {
		f.shown[n] = true
	}
	return show
}

func (n *Node) failed() bool { return n.Event == Exec && n.Result != nil && n.Result.ExitCode != 0 }

// fill shows all the children of each shown node, from the top, where they fit.
func (f *folder) fill(top *Node, room int) {
	for queue := []*Node{top}; len(queue) > 0; queue = queue[1:] {
		children, hidden := queue[0].Children, 0
		for _, child := range children {
			if !f.shown[child] {
				hidden++
			}
		}
		fits := hidden <= room
		if fits {
			room -= hidden
		}
		for _, child := range children {
			if (fits || f.shown[child]) && !child.isLine() {
				f.shown[child], queue = true, append(queue, child)
			}
		}
	}
}

func (f *folder) prune(n *Node) {
	hidden := slices.DeleteFunc(slices.Clone(n.Children), func(child *Node) bool { return f.shown[child] })
	// One line is no longer than its fold.
	if len(hidden) > 1 || len(hidden) == 1 && len(hidden[0].Children) > 0 {
		n.Folded = &Folded{Names: map[string]int{}}
		n.Folded.add(hidden)
		n.Children = slices.DeleteFunc(n.Children, func(child *Node) bool { return !f.shown[child] })
	}
	for _, child := range n.Children {
		f.prune(child)
	}
}

func (f *Folded) add(nodes []*Node) {
	for _, n := range nodes {
		if n.Refused() {
			f.Refused += n.Times
		} else if n.Event == Exec {
			f.Programs++
			f.Names[n.Process.name()]++
		}
		if n.Outcome == Approved {
			f.Approved += n.Times
		}
		if n.failed() && !n.Refused() {
			f.Failed++
		}
		f.add(n.Children)
	}
}

// name is cc, where the file is x86_64-linux-gnu-gcc-12.
func (p *Program) name() string {
	if len(p.Argv) == 0 {
		return filepath.Base(p.Exe)
	}
	return Shorten(filepath.Base(p.Argv[0]), 40)
}
