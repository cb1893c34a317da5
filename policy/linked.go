package policy

import (
	"slices"
	"strings"
)

// Lead is a symbolic link on the way to what a pattern matches.
type Lead struct {
	Link string
	// Globs is what is left of the pattern after the link.
	Globs []string
}

// indexLeads makes the profiles' rules about files that run later hold where the links
// among those files lead. indexPaths follows only those in a pattern's plain start.
func (p *Policy) indexLeads() {
	if p.env.Leads == nil {
		return
	}
	for rank, r := range p.rules {
		if !r.protects || r.view != sessionView || !strings.HasPrefix(r.id, runsLaterPrefix) {
			continue
		}
		m := mark{hit: hitOf(rank, false), ops: r.ops, narrows: true}
		for _, glob := range r.paths {
			var skipped []string
			for _, lead := range p.leadsOf(glob) {
				if slices.ContainsFunc(skipped, func(link string) bool { return Within(lead.Link, link) }) {
					continue
				}
				target, hops := p.env.Files.Resolve(lead.Link)
				// A skill may be the very project that is being worked on.
				if len(lead.Globs) == 1 && lead.Globs[0] == "**" && p.holdsRoot(target) {
					skipped = append(skipped, lead.Link)
					continue
				}
				p.paths.add(target, lead.Globs, m)
				for _, hop := range hops {
					p.paths.add(hop.Link+hop.Rest, lead.Globs, m)
				}
			}
		}
	}
}

// leadsOf looks for a pattern that holds anywhere in the workspace alone. The system's
// own links are left out.
func (p *Policy) leadsOf(glob pattern) (leads []Lead) {
	if glob.variable == "" && glob.literal == "" {
		glob.variable = Workspace
	}
	if glob.variable == "" || glob.globs == nil {
		return nil
	}
	for _, root := range p.rootsIn(sessionView, glob.variable, true) {
		dir, _ := p.env.Files.Resolve(root + glob.literal)
		leads = append(leads, p.env.Leads(dir, glob.globs)...)
	}
	return leads
}
