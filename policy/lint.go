package policy

import (
	"fmt"
	"slices"
	"strings"

	"guard/policy/tier"
)

// Finding is a likely mistake in a rule.
type Finding struct {
	File    string  `json:"file"`
	Line    int     `json:"line"`
	Rule    string  `json:"rule"`
	Kind    Mistake `json:"kind"`
	Message string  `json:"message"`
}

// Mistake is a kind of Finding.
type Mistake string

// The mistakes that Lint finds.
const (
	NeverHits   Mistake = "never-hits"
	Shadowed    Mistake = "shadowed"
	OpensSecret Mistake = "opens-secret"
	OpensHook   Mistake = "opens-hook"
	OpensSocket Mistake = "opens-socket"
	// StaysProtected is the kind of [Policy.Notes].
	StaysProtected Mistake = "stays-protected"
	NoEffect       Mistake = "no-effect"
)

// Lint returns the first mistake of each rule in the policy's own files.
func (p *Policy) Lint() ([]Finding, error) {
	protected, err := p.protections()
	if err != nil {
		return nil, err
	}
	var rules []shaped
	for layer, r := range p.written() {
		rules = append(rules, p.shaped(layer, r))
	}
	var findings []Finding
	for i := range rules {
		r := &rules[i]
		if r.layer == LayerSelf || r.layer.isProfile() {
			continue
		}
		found := func(kind Mistake, message string) bool {
			if message != "" {
				findings = append(findings, Finding{r.file.Name, r.line, r.id, kind, message})
			}
			return message != ""
		}
		_ = found(NeverHits, neverHits(r)) || found(Shadowed, shadowed(r, rules[:i])) || r.action != Allow ||
			found(OpensSecret, opens(r, protected, secretPrefix)) || found(OpensHook, opens(r, protected, runsLaterPrefix)) ||
			found(OpensSocket, opens(r, protected, socketPrefix)) || found(NoEffect, p.noEffect(r, rules[i+1:]))
	}
	return findings, nil
}

// The ids of the profiles' rules for secrets, for files that run later, and for
// sockets that run programs start so.
const (
	secretPrefix    = "secrets"
	runsLaterPrefix = "runs-later"
	socketPrefix    = "socket-"
)

// protections returns those rules, whatever the profile in force.
func (p *Policy) protections() (rules []shaped, err error) {
	sources, err := loadProfile(DefaultProfile, LayerProfile)
	for _, source := range sources {
		for _, r := range source.rules {
			starts := func(prefix string) bool { return strings.HasPrefix(r.id, prefix) }
			if r.commands == nil && r.secret == 0 && (starts(secretPrefix) || starts(runsLaterPrefix) || starts(socketPrefix)) {
				rules = append(rules, p.shaped(LayerProfile, r))
			}
		}
	}
	return rules, err
}

func (r *rule) eachOp() (ops []Op) {
	for op := range Debug + 1 {
		if r.ops.has(op) {
			ops = append(ops, op)
		}
	}
	return ops
}

func neverHits(r *shaped) string {
	switch {
	case r.paths != nil && setOf(Listen, Signal, Debug).covers(r.ops):
		return "listen, signal and debug have no path; remove paths"
	case r.ops == setOf(Listen) && r.hosts != nil && !slices.ContainsFunc(r.hosts, mayListen):
		return "listen is judged by address, and only beyond loopback; write one such as 0.0.0.0"
	case r.ops == setOf(Listen) && r.own != nil && *r.own:
		return "only a connect has a server; remove own"
	case r.paths != nil && allCovered(r.out, r.in, shape.covers), allCovered(r.out, []shape{{"**"}}, shape.covers):
		return "paths_not takes away all of its paths"
	case r.settings != nil && !r.ops.has(Write):
		return "only a write can add settings; add write to ops"
	case r.tiers == setOf(tier.R0) && r.affects != 0 && !r.affects.has(reachLocal):
		return "an R0 command affects nothing"
	}
	return ""
}

func mayListen(h host) bool {
	return h.name == anyHost || h.name == "" && !h.prefix.Addr().IsLoopback()
}

// shadowed names an earlier rule that always hits first.
func shadowed(r *shaped, earlier []shaped) string {
	var first *shaped
	for _, op := range r.eachOp() {
		i := slices.IndexFunc(earlier, func(e shaped) bool {
			return (e.layer.stack() == r.layer.stack() || e.layer == LayerSelf && r.action == Allow) && e.covers(r, op)
		})
		if i < 0 {
			return ""
		}
		first = &earlier[i]
	}
	fix := "raise its priority or remove it"
	if first.layer != r.layer {
		fix = "priority does not cross layers"
	}
	return fmt.Sprintf("%s (%s) always decides first; %s", first.id, Place(first.file.Name, first.line), fix)
}

// opens names what an allow takes out of the hands of the protections with an
// id's prefix. A grant to one trusted tool is taken as meant.
func opens(r *shaped, protected []shaped, prefix string) string {
	if r.commands != nil && r.trusted || r.layer.stack() != stackMain || r.namesEndpoint() || r.own != nil && *r.own {
		return ""
	}
	for _, other := range protected {
		if r.ops&other.ops == 0 || !strings.HasPrefix(other.id, prefix) {
			continue
		}
		naming := *r
		if prefix != socketPrefix && r.mayBeBroad() {
			naming.in = slices.DeleteFunc(slices.Clone(r.in), func(s shape) bool { return s.isBroad() && !allCovered(other.in, []shape{s}, shape.covers) })
			if len(naming.in) == 0 {
				continue
			}
		}
		if s, ok := naming.shared(&other); ok {
			return fmt.Sprintf("it opens /%s (%s); add that to paths_not, or keep the rule to one tool with commands and `trusted: true`",
				strings.Join(s, "/"), other.reason)
		}
	}
	return ""
}

// noEffect says why an allow can go: what it matches would be allowed anyway.
func (p *Policy) noEffect(r *shaped, later []shaped) string {
	by := "a ceiling only takes rights away"
	for _, op := range r.eachOp() {
		for i := range later {
			other := &later[i]
			if other.layer.stack() != r.layer.stack() || !other.ops.has(op) {
				continue
			}
			if other.action != Allow && p.mayRefuse(other, r, op) {
				return ""
			}
			if other.action == Allow && other.covers(r, op) {
				by = fmt.Sprintf("%s (%s) allows this already", other.id, Place(other.file.Name, other.line))
				break
			}
		}
	}
	switch {
	case r.layer == LayerUntrusted:
		return "an untrusted project can allow nothing; run `guard policy trust`"
	case r.ops.has(Exec) && r.layer.stack() == stackMain && p.profile == DefaultProfile:
		by += ", but for remote changes, which are better allowed by subcommand"
	}
	return by + "; an allowlist needs `profile: strict`"
}

// mayRefuse reports whether a refusal plausibly takes something from an allow.
func (p *Policy) mayRefuse(refusal, allow *shaped, op Op) bool {
	if refusal.layer.isProfile() && refusal.quiet && op == Exec {
		return false
	}
	if refusal.commands != nil && allow.commands != nil && !slices.ContainsFunc(refusal.commands, func(a command) bool {
		return slices.ContainsFunc(allow.commands, func(b command) bool {
			return !a.plain || !b.plain || a.covers(b) || b.covers(a) || a.name == b.name && a.options != nil
		})
	}) {
		return false
	}
	if refusal.layer.isProfile() && refusal.affects != 0 && !allow.affects.has(reachRemote) && allow.commands != nil && allow.args == nil {
		return slices.ContainsFunc(allow.commands, func(c command) bool {
			k := riskOf(p.tables[stackMain].Argv(strings.Fields(c.String()), nil))
			return k.meets(refusal.rule)
		})
	}
	_, shared := allow.shared(refusal)
	return shared || op == Exec || !refusal.layer.isProfile() && slices.ContainsFunc(refusal.in, func(s shape) bool { return !allow.avoids(s) })
}
