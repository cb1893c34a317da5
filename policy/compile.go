package policy

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

	"guard/policy/tier"
)

// Policy is the rules of all layers, ready to decide. It is safe for
// concurrent use.
type Policy struct {
	env                      Env
	sources                  []Source
	profile, version, sha256 string

	// rules is in the order in which they are tried. A rule's place in it is
	// its rank, and every list of ranks is sorted.
	rules []entry
	paths node
	hosts hostIndex
	// aliases are those in the index, each with its real target.
	aliases []Alias
	// pathless lists the rules, for ops other than exec, that neither index
	// can offer and that hold for any program; pathlessWrites, those for
	// write, whatever the program.
	pathless, pathlessWrites []int
	// execs indexes the rules for exec by `commands`, actors those for other
	// ops that depend on the program, and ancestors all by `under`.
	execs, actors, ancestors commandIndex
	// programDirs gives the directories that a command's path glob starts at.
	programDirs map[*programPath][]string
	// watched holds the names under which a copy of a program must be known.
	watched map[string]bool
	tables  [stacks]*tier.Table
	// judgesParts says that a rule may decide one command of a shell's line
	// otherwise than the line.
	judgesParts bool
	// refusesSomeDeletes says that a rule may refuse a delete to some programs, or at
	// some times, and not to others.
	refusesSomeDeletes bool
	// ceiling says that there is an admin's or a central file.
	ceiling, ceilingHasProfile bool
	commonDirs                 []string
}

// An entry is a rule in force.
type entry struct {
	*rule
	rank    int
	layer   Layer
	stack   stack
	window  *window
	servers []Servers
	verdict Verdict
	// byPlace says that its labels hold in some places and not in others.
	byPlace bool
	// A rule that yields leaves to one that protects what none of its claims names.
	yields, protects bool
	claims           []claim
}

// conditional reports whether a rule may hit some actions on a path and not others.
func (r *entry) conditional() bool {
	return r.namesProgram() || r.timed() || r.window != nil || r.settings != nil || r.secret != 0 || r.byPlace || r.newFolder
}

// Compile makes a policy of files and a profile. If profile is empty, the
// files choose. Preconditions: no source is in LayerSelf or a profile's layer.
func Compile(sources []Source, profile string, env Env) (*Policy, error) {
	p := &Policy{env: env, programDirs: map[*programPath][]string{}, watched: map[string]bool{}}
	p.env.Account = cmp.Or(env.Account, &env)
	if err := p.gather(sources, profile); err != nil {
		return nil, err
	}
	p.name()
	p.commonDirs = p.findCommonDirs()
	for layer, r := range p.inForce() {
		if labelled, byPlace := r.byLabels(p.envIn(r.view)); labelled && r.applies(p.envIn(r.view)) {
			p.rules = append(p.rules, p.entry(r, layer, byPlace))
		}
	}
	if err := p.loadTiers(); err != nil {
		return nil, err
	}
	p.indexPaths()
	p.indexAliases()
	p.indexLeads()
	p.indexPeers()
	for rank := range p.rules {
		p.indexPrograms(rank)
	}
	return p, nil
}

// gather adds guard's own rules and the profiles to the given sources.
func (p *Policy) gather(given []Source, profile string) error {
	named := map[Layer]string{}
	for _, source := range given {
		named[source.Layer] = cmp.Or(source.Profile, named[source.Layer])
	}
	p.profile = cmp.Or(profile, named[LayerFlags], named[LayerProject], named[LayerUser], named[LayerAdmin], named[LayerCentral], DefaultProfile)
	p.sources = append(slices.Clone(given), Source{LayerSelf, selfProtection(&p.env)})
	p.ceiling, p.ceilingHasProfile = p.hasCeiling(), named[LayerAdmin] != "" || named[LayerCentral] != ""
	for layer, name := range map[Layer]string{
		LayerProfile: p.profile, LayerCentralProfile: named[LayerCentral],
		LayerAdminProfile: named[LayerAdmin], LayerUntrustedProfile: named[LayerUntrusted],
	} {
		if name == "" {
			continue
		}
		parts, err := loadProfile(name, layer)
		if err != nil {
			return err
		}
		p.sources = append(p.sources, parts...)
	}
	slices.SortStableFunc(p.sources, func(a, b Source) int { return cmp.Compare(a.Layer, b.Layer) })
	return nil
}

// name sets the version and hash. Those of a single file are the file's own,
// so that sha256sum finds it.
func (p *Policy) name() {
	var versions, hashes, embedded []string
	for _, source := range p.sources {
		switch {
		case source.Layer.isProfile():
			embedded = append(embedded, source.SHA256)
		case source.Layer != LayerSelf:
			hashes = append(hashes, source.SHA256)
			if source.Version != "" {
				versions = append(versions, source.Version)
			}
		}
	}
	p.version = cmp.Or(strings.Join(versions, "+"), p.profile)
	if hashes == nil {
		hashes = embedded
	}
	if p.sha256 = hashes[0]; len(hashes) > 1 {
		p.sha256 = hash([]byte(strings.Join(hashes, "\n") + "\n"))
	}
}

// written yields every rule in the order in which they are tried.
func (p *Policy) written() iter.Seq2[Layer, *rule] {
	var layers [LayerProfile + 1][]*rule
	for _, source := range p.sources {
		layers[source.Layer] = append(layers[source.Layer], source.rules...)
	}
	return func(yield func(Layer, *rule) bool) {
		for layer, rules := range layers {
			slices.SortStableFunc(rules, byPrecedence)
			for _, r := range rules {
				if !yield(Layer(layer), r) {
					return
				}
			}
		}
	}
}

func byPrecedence(a, b *rule) int {
	return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(b.strictness(), a.strictness()))
}

func (p *Policy) entry(r *rule, layer Layer, byPlace bool) entry {
	e := entry{rule: r, rank: len(p.rules), layer: layer, stack: layer.stack() + stack(r.view), byPlace: byPlace, verdict: Verdict{
		Decision: r.action, Quiet: r.quiet, Force: r.force, Admin: r.admin, Rule: r.id, Reason: r.reason,
		Version: p.version, SHA256: p.sha256, File: r.file.Name, Line: r.line,
	}}
	if r.reason == "" && r.action != Allow {
		e.verdict.Reason = "by the policy in " + r.file.Name
	}
	if r.view == accountView && r.action != Allow {
		e.verdict.Reason += byAccount
	}
	p.markBreadth(&e)
	if r.rate.count != 0 {
		e.window = p.env.Rates.window(rateKey{layer, r.view, r.file.Name, r.id})
	}
	return e
}

func (p *Policy) indexPrograms(rank int) {
	r := p.rules[rank].rule
	if r.ops.has(Exec) {
		p.execs.add(rank, r.commands)
		// A profile's refusal by name, role or reach gains nothing from it.
		p.judgesParts = p.judgesParts || !p.rules[rank].layer.isProfile() || r.action != Allow && r.commands == nil && r.affects == 0
	}
	// A profile has those only where it refuses every other program too.
	if r.action != Allow && r.ops&setOf(Write, Delete) != 0 && !p.rules[rank].layer.isProfile() {
		p.refusesSomeDeletes = p.refusesSomeDeletes || r.namesProgram() || r.timed() || r.rate.count != 0 || p.rules[rank].byPlace
	}
	if r.ops != setOf(Exec) && r.namesProgram() {
		p.actors.add(rank, r.commands)
	}
	if r.under != nil {
		p.ancestors.add(rank, r.under)
	}
	for _, c := range slices.Concat(r.commands, r.under) {
		if r.doubts() && c.plain {
			p.watched[c.name] = true
		}
		if c.path == nil {
			continue
		}
		p.programDirs[c.path] = p.programDirsOf(r, c.path.dir)
		if r.doubts() && c.path.file != "" {
			for _, dir := range p.programDirs[c.path] {
				p.watched[dir+"/"+c.path.file] = true
			}
		}
	}
}

// Version returns the versions of the policy's files joined by +, or else the
// profile's name.
func (p *Policy) Version() string { return p.version }

// SHA256 returns the hash of the policy's file. For several it is the hash of
// their hashes, one to a line; for none, that of the profile.
func (p *Policy) SHA256() string { return p.sha256 }

// Profile returns the name of the profile that decides when no rule does.
func (p *Policy) Profile() string { return p.profile }

// Sources returns the policy's files, in the order in which they are tried.
func (p *Policy) Sources() []Source { return slices.Clone(p.sources) }

// Watched lists the programs, by name or path, whose copies the rules must
// recognise.
func (p *Policy) Watched() []string { return slices.Sorted(maps.Keys(p.watched)) }
