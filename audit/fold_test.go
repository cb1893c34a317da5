package audit

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// A fold loses nothing: what is shown and what is counted add up to the whole
// tree, with every line of the model and every rule that refused in sight.
func TestFoldAccountsForAll(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		session := &Session{}
		root := &Process{Program: Program{ID: 1}}
		entries := []*Entry{{Record: Record{Event: Exec, Decision: Allow, Program: &root.Program}, Session: session, Process: root}}
		ran := []*Process{root}
		programs, lines, refusals, rules := 1, 0, 0, map[string]bool{}
		for i := range rapid.IntRange(0, 300).Draw(t, "entries") {
			e := &Entry{Session: session, Process: rapid.SampledFrom(ran).Draw(t, "actor")}
			if kind := rapid.IntRange(0, 20).Draw(t, "kind"); kind > 17 {
				e.Record = Record{Event: Read, Decision: Deny, Rule: rapid.StringMatching(`[a-c]`).Draw(t, "rule")}
				refusals, rules[e.Rule] = refusals+1, true
			} else {
				p := &Process{Program: Program{ID: ProgramID(i + 2), Parent: e.Process.ID}}
				if kind == 17 {
					p.Line, lines = "make", lines+1
				}
				e.Record, e.Process, e.Result = Record{Event: Exec, Decision: Allow, Program: &p.Program}, p, &Result{ExitCode: kind / 14}
				ran, programs = append(ran, p), programs+1
			}
			entries = append(entries, e)
		}
		tree := Tree(slices.Values(entries))[0]
		open, children := rapid.Bool().Draw(t, "open"), len(tree.Children)
		if Fold(tree, open); open && len(tree.Children) != children {
			t.Fatalf("opened, it shows %d of %d children", len(tree.Children), children)
		}
		for queue := []*Node{tree}; len(queue) > 0; queue = append(queue[1:], queue[0].Children...) {
			n := queue[0]
			if n.Folded != nil {
				programs, refusals = programs-n.Folded.Programs, refusals-n.Folded.Refused
			}
			if n.Event != Exec {
				refusals -= n.Times
				delete(rules, n.Rule)
			} else if programs--; n.isLine() {
				lines--
			}
		}
		if programs != 0 || lines != 0 || refusals != 0 || len(rules) != 0 {
			t.Fatalf("unaccounted for: %d programs, %d lines, %d refusals, rules %v", programs, lines, refusals, rules)
		}
	})
}
