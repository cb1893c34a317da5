package policy

import (
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"guard/policy/shell"
	"guard/policy/tier"
)

var tierNames = []string{"R0", "R1", "R2", "R3"}

// A reach is what a command changes beyond the file gate's sight, for the key
// `affects`.
type reach uint8

const (
	reachRemote reach = iota
	reachDevice
	// reachSecret is printing a credential.
	reachSecret
	// reachLocal is the absence of the first two.
	reachLocal
)

var reachNames = []string{"remote", "device", "secret", "local"}

// A risk is a program's tier, and that of what it does in each reach.
type risk struct {
	tier.Finding
	reaches [reachLocal]tier.Tier
}

func riskOf(r tier.Result) risk {
	return risk{r.Finding, [...]tier.Tier{reachRemote: r.Remote.Tier, reachDevice: r.Device.Tier, reachSecret: r.Secret.Tier}}
}

func (k risk) local() bool { return max(k.reaches[reachRemote], k.reaches[reachDevice]) == tier.R0 }

func (k *risk) meets(r *rule) bool {
	if r.affects == 0 || r.affects.has(reachLocal) && k.local() {
		return r.tiers.admits(k.Tier)
	}
	for where, level := range k.reaches {
		if level > tier.R0 && r.affects.has(reach(where)) && r.tiers.admits(level) {
			return true
		}
	}
	return false
}

// raise makes k at least as great as other in every respect.
func (k *risk) raise(other risk) {
	if other.Tier > k.Tier {
		k.Finding = other.Finding
	}
	for where, level := range other.reaches {
		k.reaches[where] = max(k.reaches[where], level)
	}
}

func (f *File) readTiers(n *yaml.Node) error {
	f.tiers = map[tier.Tier][]string{}
	return entries(n, func(key string, value *yaml.Node) error {
		level, err := parseEnum[tier.Tier]("tier", tierNames, key)
		if err != nil {
			return err
		}
		return texts(value, func(command string) error {
			f.tiers[level] = append(f.tiers[level], command)
			_, err := tier.New(map[tier.Tier][]string{level: {command}})
			return err
		})
	})
}

// loadTiers gives each stack the tiers of its own files, so that nobody can
// slip under a ceiling by calling a command harmless. A ceiling's hold for all
// but the other ceiling.
func (p *Policy) loadTiers() error {
	for s := range stacks {
		if s.view() == accountView {
			p.tables[s] = p.tables[s-1]
			continue
		}
		added := map[tier.Tier][]string{}
		for _, source := range p.sources {
			if own := source.Layer.stack(); own == s || own.isCeiling() && !s.isCeiling() {
				for level, commands := range source.tiers {
					added[level] = append(added[level], commands...)
				}
			}
		}
		if len(added) > 0 {
			var err error
			if p.tables[s], err = tier.New(added); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *Policy) assess(prog *Program, s, parent *subject) (risks [stacks]risk) {
	for i := range stacks {
		same := stack(0)
		for p.tables[same] != p.tables[i] || p.ceiling && same.view() != i.view() {
			same++
		}
		if same < i {
			risks[i] = risks[same]
		} else {
			risks[i] = p.classify(i, prog, s, parent.policy != nil && parent.risks[i].Tier == tier.R0)
		}
	}
	return risks
}

// classify takes a program's tier from what it is proven to be, and raises it
// by the known dangers of whatever else it may be.
func (p *Policy) classify(in stack, prog *Program, s *subject, parentReadOnly bool) risk {
	table, proven := p.tables[in], s.provenIn(in.view())
	actor := prog
	for range proven[1:] {
		actor = actor.Inner
	}
	name := actor.OwnName()
	trusted := slices.Contains(proven[len(proven)-1].names, name) && !p.tampered(in.view(), prog)
	argv := append([]string{path.Dir(actor.Path) + "/" + name}, judgedArgs(actor)...)
	if trusted && parentReadOnly && tier.Helps(prog.Parent.OwnName(), argv) {
		return risk{}
	}
	k := riskOf(table.Argv(argv, func(word string) bool {
		if word == argv[0] {
			return !trusted
		}
		return p.mayBeWritten(in.view(), word, prog.Line)
	}))
	seen := []string{name}
	for _, id := range s.suspected {
		for _, other := range id.names {
			if slices.Contains(seen, other) || shell.IsShell(other) && shell.IsShell(name) {
				continue
			}
			seen = append(seen, other)
			if r := riskOf(table.Argv(append([]string{other}, id.args...), nil)); r.Tier == tier.R3 || !r.local() || r.reaches[reachSecret] > tier.R0 {
				k.raise(r)
			}
		}
	}
	return k
}

// mayBeWritten reports whether the tree could have written a program that a
// line names. A bare name that was not found is judged if it ever runs.
func (p *Policy) mayBeWritten(v view, word string, line []*Program) bool {
	for _, part := range line {
		if part.Argv[0] == word {
			return !p.trusts(v, part, part.Path)
		}
	}
	return strings.Contains(word, "/") && (!path.IsAbs(word) || p.everAllows(v, Action{Path: path.Clean(word)}))
}

// judgedArgs returns a program's arguments without what the agent wraps around
// the model's line. A forged wrapper only puts off the judgement of the rest to
// its own execs and files.
func judgedArgs(prog *Program) []string {
	if line, ok := shell.Line(prog.Argv); ok && prog.Parent != nil && prog.Parent.Agent {
		if inner, ok := shell.ClaudeLine(line); ok {
			return []string{"-c", inner}
		}
	}
	return prog.args()
}

// Parts returns the commands that a shell or a wrapper would start on this
// machine, if any rule has a use for them as the program's Line. It does not
// count as deciding on the program.
func (p *Policy) Parts(prog *Program) []tier.Command {
	// No tier tells that a line runs one of the agent's key helpers.
	if !p.judgesParts && (prog.Parent == nil || prog.Parent.KeyHelpers == nil) {
		return nil
	}
	return p.Commands(prog)
}

// Commands is Parts, whatever the rules.
func (p *Policy) Commands(prog *Program) []tier.Command {
	for prog.onlyRunsInner() {
		prog = prog.Inner
	}
	commands := p.tables[stackMain].Argv(append([]string{prog.OwnName()}, judgedArgs(prog)...), nil).Commands
	return slices.DeleteFunc(commands[1:], func(c tier.Command) bool { return c.Remote })
}

// Risk returns a program's tier, with the part of its line that set it.
func (p *Policy) Risk(prog *Program) tier.Finding { return p.subject(prog).risks[stackMain].Finding }

// Local reports false for a program that is known to change another machine or a device.
func (p *Policy) Local(prog *Program) bool { return p.subject(prog).risks[stackMain].local() }
