package audit

// Node is a program in a session's tree.
type Node struct {
	Exec     *Entry // allowed or refused
	Refusals []*Refusal
	Children []*Node
}

// Refusal is an operation of a program that was refused, once or repeatedly.
type Refusal struct {
	*Entry // the first time
	Times  int
}

// Tree returns the session's first program, with all others beneath it. There
// is more than one root only where records are missing. It calls failed for
// each error and goes on as Entries does.
func (l Log) Tree(failed func(error)) (roots []*Node) {
	type repeat struct {
		node   *Node
		record Record
	}
	nodes := map[*Process]*Node{}
	refusals := map[repeat]*Refusal{}
	for e, err := range newReader(l, func(e *Entry) bool { return e.Event == Exec || e.Refused() }).entries() {
		if err != nil {
			failed(err)
			continue
		}
		if e.Event == Exec {
			node := &Node{Exec: e}
			nodes[e.Process] = node
			if parent := nodes[e.Process.Caller]; parent != nil {
				parent.Children = append(parent.Children, node)
			} else {
				roots = append(roots, node)
			}
			continue
		}
		node := nodes[e.Process]
		if node == nil && len(roots) > 0 {
			node = roots[0] // its program is unknown, but a refusal must show
		}
		if node == nil {
			continue
		}
		key := repeat{node, e.Record}
		key.record.PID, key.record.PPID = 0, 0
		if e.Host != "" {
			key.record.Address = "" // a client tries each address of a name
		}
		if e.Quiet {
			key.record.Path = "" // ps tries every process
		}
		if refusals[key] == nil {
			refusals[key] = &Refusal{Entry: e}
			node.Refusals = append(node.Refusals, refusals[key])
		}
		refusals[key].Times++
	}
	return roots
}
