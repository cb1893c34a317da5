package policy

import (
	"slices"
	"strings"
)

// A subject is what one policy has worked out about a program.
type subject struct {
	policy *Policy
	// command is the agent's command that the program is part of, if any.
	command *Program
	// suspected and proven are the program's identities.
	suspected, proven []identity
	// provenToAccount is proven in the account's view, if a rule has that.
	provenToAccount []identity
	risks           [stacks]risk
	// keyHelpers are those of the agent above it, and recipient reads its output.
	keyHelpers []KeyHelper
	recipient  recipient
	// above and within list the rules whose `under` holds for the chain
	// without this program, and with it.
	above, within []int
	// acts lists the rules for other ops than exec that name this program.
	acts []int
	// pathless is the policy's list, with those of acts that belong in it.
	pathless []int
}

func (p *Policy) subject(prog *Program) *subject {
	if s := prog.cache.Load(); s != nil && s.policy == p {
		return s
	}
	return p.examineChain(prog)
}

// examineChain works from the top down, in a loop, since chains can be deep.
func (p *Policy) examineChain(prog *Program) *subject {
	var chain []*Program
	s := &subject{}
	for ; prog != nil; prog = prog.Parent {
		if known := prog.cache.Load(); known != nil && known.policy == p {
			s = known
			break
		}
		chain = append(chain, prog)
	}
	for _, prog := range slices.Backward(chain) {
		s = p.examine(prog, s)
		prog.cache.Store(s)
	}
	return s
}

func (p *Policy) examine(prog *Program, parent *subject) *subject {
	s := &subject{
		policy: p, command: parent.command, suspected: prog.suspected(), proven: p.proven(sessionView, prog),
		above: parent.within, within: parent.within, pathless: p.pathless,
	}
	if s.provenToAccount = s.proven; p.ceiling {
		s.provenToAccount = p.proven(accountView, prog)
	}
	switch {
	case prog.Agent:
		s.command = nil
	case prog.Command:
		s.command = prog
	}
	s.risks = p.assess(prog, s, parent)
	p.assessPrinting(prog, s, parent)
	for _, rank := range p.ancestors.candidates(s.suspected) {
		r := p.rules[rank].rule
		if !has(s.above, rank) && slices.ContainsFunc(s.identities(r), func(id identity) bool { return p.isAny(r.under, id, r) }) {
			s.within = inserted(s.within, rank)
		}
	}
	for _, rank := range p.actors.candidates(s.suspected) {
		if r := &p.rules[rank]; (r.under == nil || has(s.within, rank)) && s.risks[r.stack].meets(r.rule) && p.names(r.rule, prog, s) {
			if s.acts = append(s.acts, rank); !r.indexed() {
				s.pathless = inserted(s.pathless, rank)
			}
		}
	}
	return s
}

// inserted returns a copy of a sorted list, which others share, with one more.
func inserted(ranks []int, rank int) []int {
	i, _ := slices.BinarySearch(ranks, rank)
	return slices.Insert(slices.Clip(ranks), i, rank)
}

func (s *subject) identities(r *rule) []identity {
	if r.doubts() {
		return s.suspected
	}
	return s.provenIn(r.view)
}

func (s *subject) provenIn(v view) []identity {
	if v == accountView {
		return s.provenToAccount
	}
	return s.proven
}

// names reports whether a rule's conditions on the program itself hold, its
// tier aside.
func (p *Policy) names(r *rule, prog *Program, s *subject) bool {
	return prog.plays(r.roles) &&
		slices.ContainsFunc(s.identities(r), func(id identity) bool {
			return (r.commands == nil || p.isAny(r.commands, id, r)) &&
				(r.args == nil || anyMatches(r.args, strings.Join(id.args, " ")))
		}) &&
		(!r.trusted || p.trusts(r.view, prog, prog.Path) && !p.tampered(r.view, prog))
}

func (p *Policy) isAny(commands []command, id identity, r *rule) bool {
	return slices.ContainsFunc(commands, func(c command) bool { return p.matches(c, id, r.action != Allow) })
}

// A commandIndex finds the rules that may name a program.
type commandIndex struct {
	byName map[string][]int
	// rest lists those that have a glob, a path or no commands at all.
	rest []int
}

func (x *commandIndex) add(rank int, commands []command) {
	if commands == nil || slices.ContainsFunc(commands, func(c command) bool { return !c.plain }) {
		x.rest = append(x.rest, rank)
		return
	}
	if x.byName == nil {
		x.byName = map[string][]int{}
	}
	for _, c := range commands {
		x.byName[c.name] = append(x.byName[c.name], rank)
	}
}

func (x *commandIndex) candidates(ids []identity) []int {
	var ranks []int
	for _, id := range ids {
		for _, name := range id.names {
			ranks = append(ranks, x.byName[name]...)
		}
	}
	if ranks == nil {
		return x.rest
	}
	ranks = append(ranks, x.rest...)
	slices.Sort(ranks)
	return slices.Compact(ranks)
}
