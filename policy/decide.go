package policy

import "slices"

// Decide returns the verdict on an action. It counts towards rates; an exec
// counts once, however often it is decided. Other ops allocate nothing, once
// their program has been seen.
func (p *Policy) Decide(a Action) Verdict {
	if a.Op == Exec {
		return p.decideExec(a.Program, false)
	}
	if a.Op == Listen && a.Address.IsLoopback() {
		return Verdict{Rule: "loopback", Reason: "only this machine can reach it", Version: p.version, SHA256: p.sha256, File: builtIn}
	}
	if a.Op == Delete {
		return p.decideDelete(a)
	}
	var buffer [32]hit
	first, offered := p.firstHits(&a, buffer[:0])
	var t tally
	t.addAll(&first)
	v := p.verdict(t)
	v.RunsPrograms = a.Op == Connect && v.Decision == Ask && p.runsPrograms(&a, offered.hits, offered.ranks)
	return v
}

// decideDelete also heeds the rules about writing. Git, tar and install replace a
// file by deleting it and making it again, and a refusal of only the second step
// would leave neither the old file nor the new.
func (p *Policy) decideDelete(a Action) Verdict {
	write := a
	write.Op, write.Trial, write.deletion = Write, true, true
	a.Beneath = false
	var buffer [32]hit
	deletes, _ := p.firstHits(&a, buffer[:0])
	writes, _ := p.firstHits(&write, buffer[:0])
	var t tally
	// These go first, so that of two asks the one is put that the next step would raise.
	for stack, w := range writes {
		if w != nil && w.extendsTo(deletes[stack]) {
			t.add(w)
		}
	}
	t.addAll(&deletes)
	v := p.verdict(t)
	v.Replaces = v.Decision == Ask && t.strictest.ops.has(Write)
	return v
}

// extendsTo reports whether a rule that decides a write has a say in a delete, which
// its stack would otherwise decide by d.
func (w *entry) extendsTo(d *entry) bool {
	switch {
	case w.action == Allow:
		return false
	case d == nil:
		return true
	case d.action == Allow:
		// If d is about writing too, it has yielded to w.
		return w.rank < d.rank || w.protects && d.yields && d.ops.has(Write)
	}
	// A quiet rule is for what nobody misses, and must not overrule a human's yes.
	return d.action == Ask && !w.quiet
}

// AlwaysDeletes reports whether any program, at any time, may delete a path unasked.
// In doubt it says no.
func (p *Policy) AlwaysDeletes(a Action) bool {
	a.Op, a.Program, a.Trial = Delete, nil, true
	return !p.refusesSomeDeletes && p.decideDelete(a).Decision == Allow
}

// firstHits returns the rule that decides in each stack, and those that the indexes
// offered, which it appends to hits.
func (p *Policy) firstHits(a *Action, hits []hit) (first [stacks]*entry, offered candidates) {
	ranks := p.pathless
	var who *subject
	if a.Program != nil {
		who = p.subject(a.Program)
		ranks = who.pathless
	}
	if a.Path != "" {
		hits = p.paths.lookup(a.Path, a.Op, a.Beneath, hits)
	} else if networkOps.has(a.Op) {
		hits = p.hosts.lookup(a, hits)
	}
	offered = candidates{hits, ranks}
	var looked inquiry
	for c := offered; c.more() && first[stackMain] == nil; {
		r := &p.rules[c.next()]
		if first[r.stack] == nil && r.ops.has(a.Op) && p.hits(r, a, who, hits, &looked) {
			if first[r.stack] = r; r.yields && fileOps.has(a.Op) {
				first[r.stack] = p.protection(r, a, c, func(r *entry) bool { return p.hits(r, a, who, hits, &looked) })
			}
		}
	}
	return first, offered
}

// hits reports whether a rule for an action's op matches it, and counts towards its rate.
func (p *Policy) hits(r *entry, a *Action, who *subject, hits []hit, looked *inquiry) bool {
	return r.covers(r.rank, hits) && a.is(r.kinds) &&
		(!r.namesProgram() || who != nil && has(who.acts, r.rank)) &&
		(!networkOps.has(a.Op) || r.reaches(a)) &&
		(r.settings == nil || r.settings.added(a, r.action != Allow)) &&
		(!r.timed() || p.current(r)) && (!r.byPlace || p.labelled(r, a.Path, a.Program)) &&
		(!r.newFolder || p.inNewFolder(a.Path)) &&
		(r.secret == 0 || looked.meets(p, r, a, who)) &&
		(r.window == nil || !a.Trial && r.window.over(r.rate, p.env.Now()))
}

// covers reports whether a path or host with these hits meets the rule's.
func (r *rule) covers(rank int, hits []hit) bool {
	return (!r.indexed() || has(hits, hitOf(rank, false))) && (r.pathsNot == nil || !has(hits, hitOf(rank, true)))
}

func has[T int | hit](sorted []T, member T) bool {
	_, found := slices.BinarySearch(sorted, member)
	return found
}

// candidates yields, in order, the ranks among a path's hits and in a list.
type candidates struct {
	hits  []hit
	ranks []int
}

func (c *candidates) more() bool { return len(c.hits)+len(c.ranks) > 0 }

func (c *candidates) next() (rank int) {
	if len(c.ranks) > 0 && (len(c.hits) == 0 || c.ranks[0] <= c.hits[0].rank()) {
		rank, c.ranks = c.ranks[0], c.ranks[1:]
	} else {
		rank = c.hits[0].rank()
	}
	for len(c.hits) > 0 && c.hits[0].rank() == rank {
		c.hits = c.hits[1:]
	}
	return rank
}

// A tally joins the first hits of the stacks.
type tally struct {
	decided [stacks]bool
	// vouches tells the stacks whose rule has looked at the arguments and allowed them.
	vouches [stacks]bool
	// strictest is nil until a rule hits.
	strictest *entry
	// force and admin are kept apart, since two stacks may each ask for one.
	force, admin bool
	// uncovered: some stack wants a question of its own.
	uncovered bool
}

func (t *tally) add(r *entry) {
	t.decided[r.stack], t.vouches[r.stack] = true, r.action == Allow && r.args != nil
	t.force, t.admin = t.force || r.force, t.admin || r.admin
	t.uncovered = t.uncovered || r.action == Ask && !r.isCovered()
	// Of equal refusals the highest authority is named; of allows, the last,
	// without which there would be none.
	if t.strictest == nil || t.strictest.action == Allow || r.strictness() > t.strictest.strictness() {
		t.strictest = r
	}
}

func (t *tally) addAll(first *[stacks]*entry) {
	for _, r := range first {
		if r != nil {
			t.add(r)
		}
	}
}

func (t *tally) refuses() bool { return t.strictest != nil && t.strictest.action != Allow }

// join adds the refusal of another action, and reports whether that is now the
// strictest.
func (t *tally) join(other tally) bool {
	before := t.strictest
	t.add(other.strictest)
	t.force, t.admin = t.force || other.force, t.admin || other.admin
	t.uncovered = t.uncovered || other.uncovered
	return t.strictest != before
}

// strictness orders rules by how hard they are to get past.
func (r *rule) strictness() int {
	n := 4 * int(r.action)
	if r.admin {
		n += 2
	}
	if r.force {
		n++
	}
	return n
}

func (p *Policy) verdict(t tally) Verdict {
	if t.strictest == nil {
		// Every profile ends in a rule for each op that guard gates.
		return Verdict{Decision: Deny, Rule: "no-rule", Reason: "no rule covers this", Version: p.version, SHA256: p.sha256}
	}
	v := t.strictest.verdict
	if v.Decision == Ask {
		v.Force, v.Admin, v.Covered = t.force, t.admin, !t.uncovered && !t.force && !t.admin
	}
	return v
}
