package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"pgregory.net/rapid"
)

func pathOf(parts ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(parts), 1, 5), func(parts []string) string { return "/" + strings.Join(parts, "/") })
}

var (
	somePath = pathOf("a", "b", "ab", "a.go", "b.go", "[a]")
	someGlob = pathOf("a", "b", "ab", "*", "**", "a*", "*.go", "?", "[ab]*", "a*o", "{a,b.go}", `\[a\]`)
	someOp   = rapid.SampledFrom([]Op{Read, Write, Delete})
	someName = rapid.SampledFrom([]string{"x", "y", "z"})
)

// plainRule is a rule that is matched the slow, obvious way.
type plainRule struct {
	id                               string
	priority                         int
	action                           Decision
	op                               Op
	paths, pathsNot, commands, under []string
}

func drawRules(t *rapid.T) (rules []plainRule, text string) {
	text = "rules:\n"
	for i := range rapid.IntRange(1, 30).Draw(t, "rules") {
		r := plainRule{
			fmt.Sprint("r", i), rapid.IntRange(0, 3).Draw(t, "priority"), Decision(rapid.IntRange(0, 2).Draw(t, "action")),
			someOp.Draw(t, "op"), rapid.SliceOfN(someGlob, min(i, 1), 3).Draw(t, "paths"), rapid.SliceOfN(someGlob, 0, 1).Draw(t, "paths_not"),
			rapid.SliceOfN(someName, 0, 1).Draw(t, "commands"), rapid.SliceOfN(someName, 0, 1).Draw(t, "under"),
		}
		text += fmt.Sprintf("- {id: %s, priority: %d, action: %v, match: {ops: %v", r.id, r.priority, r.action, r.op)
		for i, list := range [][]string{r.paths, r.pathsNot, r.commands, r.under} {
			if len(list) > 0 {
				text += fmt.Sprintf(", %s: ['%s']", []string{"paths", "paths_not", "commands", "under"}[i], strings.Join(list, "', '"))
			}
		}
		rules, text = append(rules, r.withContents()), text+"}}\n"
	}
	slices.SortStableFunc(rules, func(a, b plainRule) int { return cmp.Or(b.priority-a.priority, int(b.action)-int(a.action)) })
	return rules, text
}

// withContents spells out that what takes rights away covers a directory's contents.
func (r plainRule) withContents() plainRule {
	deep := func(globs []string) (all []string) {
		for _, glob := range globs {
			all = append(all, glob+"/**")
		}
		return all
	}
	if r.action == Allow || len(r.paths) > 0 && !slices.ContainsFunc(r.paths, func(glob string) bool { return strings.HasSuffix(glob, "**") }) {
		r.pathsNot = deep(r.pathsNot)
	}
	if r.action != Allow {
		r.paths = deep(r.paths)
	}
	return r
}

// globMatches matches component by component, trying every length for a `**`.
func globMatches(glob, path []string) bool {
	switch {
	case len(glob) == 0:
		return len(path) == 0
	case glob[0] == "**":
		return globMatches(glob[1:], path) || len(path) > 0 && globMatches(glob, path[1:])
	}
	return len(path) > 0 && doublestar.MatchUnvalidated(glob[0], path[0]) && globMatches(glob[1:], path[1:])
}

func (r plainRule) hits(a Action) bool {
	in := func(globs []string) bool {
		return slices.ContainsFunc(globs, func(glob string) bool { return globMatches(shapeOf(glob), shapeOf(a.Path)) })
	}
	name, parent := a.Program.Argv[0], a.Program.Parent.Argv[0]
	return r.op == a.Op && (len(r.paths) == 0 || in(r.paths)) && !in(r.pathsNot) &&
		(len(r.commands) == 0 || r.commands[0] == name) && (len(r.under) == 0 || r.under[0] == name || r.under[0] == parent)
}

// scan returns the rule that decides. Precondition: one hits.
func scan(rules []plainRule, a Action) int {
	i := slices.IndexFunc(rules, func(r plainRule) bool { return r.hits(a) })
	if a.Op != Delete || rules[i].action == Deny {
		return i
	}
	a.Op = Write
	if w := scan(rules, a); rules[w].action != Allow && (w < i || rules[i].action == Ask) {
		return w
	}
	return i
}

func drawAction(t *rapid.T) Action {
	var prog *Program
	for range 2 {
		name := someName.Draw(t, "program")
		prog = &Program{Path: "/usr/bin/" + name, Argv: []string{name}, Parent: prog, Fixed: true}
	}
	return Action{Op: someOp.Draw(t, "op"), Path: somePath.Draw(t, "path"), Program: prog}
}

func TestIndexAgreesWithALinearScan(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		rules, text := drawRules(rt)
		for _, op := range []Op{Read, Write, Delete} {
			rules = append(rules, plainRule{id: "observe", op: op})
		}
		p := compile(t, "observe", text)
		for range 200 {
			a := drawAction(rt)
			if got, want := p.Decide(a).Rule, rules[scan(rules, a)].id; got != want {
				rt.Fatalf("%v %s: got %s, want %s, of\n%s", a.Op, a.Path, got, want, text)
			}
		}
	})
}

func TestLintCallsNoRuleDeadThatHits(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		_, text := drawRules(rt)
		p := compile(t, "observe", text)
		findings, err := p.Lint()
		if err != nil {
			rt.Fatal(err)
		}
		for range 200 {
			a := drawAction(rt)
			hit := p.Decide(a).Rule
			for _, f := range findings {
				if f.Rule == hit && (f.Kind == Shadowed || f.Kind == NeverHits) {
					rt.Fatalf("%v %s hits, but lint says %+v of\n%s", a.Op, a.Path, f, text)
				}
			}
		}
	})
}
