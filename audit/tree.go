package audit

import (
	"iter"
	"slices"
)

// Node is a line of a session's tree: an exec, allowed or refused, or something
// notable that its parent did.
type Node struct {
	*Entry     // the first time
	Times  int // more than 1 only where it is no exec
	// Snapshots undo what was changed here and beneath. Only a command has them,
	// or a root for its own changes.
	Snapshots []string
	Children  []*Node // in order of time
	Folded    *Folded // set by Fold

	command *Node // that it belongs to; nil for a root
	// grant approved it or a program above it, which says all of what that covers.
	grant string
}

// notable reports whether a tree may have a place for e.
func (e *Entry) notable() bool {
	switch e.Event {
	case SessionStart, SessionEnd:
		return false
	case Exec, Check:
		return true
	default:
		return e.Decision != Allow || e.SnapshotID != "" || e.GrantID != ""
	}
}

// Retold reports whether the operation that e is about has a record of its own,
// which says the same.
func (e *Entry) Retold() bool {
	return e.Session.Kind == "" && slices.Contains([]Event{Request, Approve, Refuse, Snapshot}, e.Event)
}

// Tree puts each program of one session under the one that started it. What has
// no such program is a root too. Filter.Notable selects the entries it needs.
func Tree(entries iter.Seq[*Entry]) (roots []*Node) {
	programs := map[ProgramID]*Node{}
	repeats := map[repeat]*Node{}
	for e := range entries {
		if !e.notable() || e.Retold() {
			continue
		}
		var parent *Node
		if e.Program != nil {
			parent = programs[e.Program.Parent]
		} else if e.Process != nil {
			parent = programs[e.Process.ID]
		}
		if parent != nil && e.Event != Exec {
			parent.keep(e.SnapshotID)
			if e.Event != Check && (e.Decision == Allow && e.GrantID == "" || e.Outcome == Approved && e.GrantID == parent.grant) {
				continue
			}
		}
		node := &Node{Entry: e, Times: 1}
		if e.Event != Exec {
			key := repeatOf(parent, e)
			if first := repeats[key]; first != nil {
				first.Times++
				continue
			}
			repeats[key] = node
		}
		if parent == nil {
			roots = append(roots, node)
		} else if parent.Children, node.command = append(parent.Children, node), parent.command; node.command == nil || node.isLine() {
			node.command = node
		}
		if e.Event == Exec && e.Process.ID != 0 {
			if programs[e.Process.ID], node.grant = node, e.GrantID; parent != nil && node.grant == "" {
				node.grant = parent.grant
			}
			node.keep(e.SnapshotID)
		}
	}
	return roots
}

// Tree returns the tree of the log, and calls failed for each error.
func (l Log) Tree(failed func(error)) []*Node { return Tree(Readable(l.Entries(), failed)) }

// isLine reports whether n is a line that the model wrote.
func (n *Node) isLine() bool { return n.Event == Exec && n.Process.Line != "" }

func (n *Node) keep(snapshot string) {
	if n.command != nil {
		n = n.command
	}
	if last := len(n.Snapshots) - 1; snapshot != "" && (last < 0 || n.Snapshots[last] != snapshot) {
		n.Snapshots = append(n.Snapshots, snapshot)
	}
}

// repeat is the same for operations that a tree shows as one.
type repeat struct {
	parent *Node
	record Record
}

func repeatOf(parent *Node, e *Entry) repeat {
	key := repeat{parent, e.Record}
	key.record.PID, key.record.PPID = 0, 0
	if e.Host != "" {
		key.record.Address = "" // a client tries each address of a name
	}
	if e.Quiet {
		key.record.Path = "" // ps tries every process
	}
	return key
}

// FindProgram returns the node of a program, or nil.
func FindProgram(nodes []*Node, id ProgramID) *Node {
	for _, n := range nodes {
		if n.Event == Exec && n.Process.ID == id {
			return n
		}
		if found := FindProgram(n.Children, id); found != nil {
			return found
		}
	}
	return nil
}
