package tier

import (
	"path"
	"slices"
	"strings"

	"guard/policy/shell"
)

// A classifier gathers the result for one command or line.
type classifier struct {
	table     *Table
	untrusted Untrusted
	result    Result
	parsed    int
}

// A site is where a command stands.
type site struct {
	// part is the text that a finding names.
	part string
	// place holds far, boxed or fresh for what runs beyond the kernel gate's sight.
	place trait
	depth int
	input shell.Word
	// inShell is set where a name may be the shell's own builtin.
	inShell bool
}

func (c *classifier) finish() Result {
	if c.result.Tier == R0 {
		c.result.Why = verdict{}.reason()
	}
	// A question shows one reason, and the line does not say what it would print.
	if secret := c.result.Secret; secret.Tier > R0 && secret.Tier == c.result.Tier {
		c.result.Finding = secret
	}
	return c.result
}

func (c *classifier) add(at site, v verdict) {
	if v.tier == R0 {
		return
	}
	// Running things in a local container is everyday work; destroying things there is not.
	if at.place.has(far) && !v.traits.has(passive) || at.place.has(boxed) && v.tier == R3 {
		v.traits |= remote
	}
	f := Finding{v.tier, at.part, v.reason()}
	c.result.keepHigher(f)
	if v.traits.has(remote) {
		c.result.Remote.keepHigher(f)
	}
	if v.traits.has(device) {
		c.result.Device.keepHigher(f)
	}
	if v.traits.has(reveals) {
		c.result.Secret.keepHigher(f)
	}
}

func (f *Finding) keepHigher(g Finding) {
	if g.Tier > f.Tier {
		*f = g
	}
}

func (c *classifier) line(at site, line shell.Word) {
	if line.Expands {
		c.add(at, risky("runs a line that is built at run time"))
	}
	if c.parsed += len(line.Text); c.parsed > maxParsed && at.depth > 0 {
		c.add(at, risky("the line holds too much nested text"))
		return
	}
	script, err := shell.Parse(line.Text)
	if err != nil {
		c.add(at, risky(err.Error()))
		return
	}
	inherited := at.input
	for _, command := range script.Commands {
		at.part, at.input, at.inShell = command.Source, command.Input, true
		if at.input.Text == "" {
			at.input, inherited = inherited, shell.Word{}
		}
		c.command(at, command.Words)
	}
	for _, r := range script.Redirects {
		at.part = r.Source
		c.add(at, redirect(r, at.place != 0))
	}
	for _, a := range script.Assignments {
		at.part = a.Source
		c.add(at, assignment(a.Word, a.Exported))
		if at.place != 0 {
			c.add(at, secret(a.Word))
		}
	}
	for _, o := range script.Opaque {
		at.part = o.Source
		c.add(at, risky(o.Why))
	}
}

// command lists and classifies a command that was found in a line or behind a wrapper.
func (c *classifier) command(at site, argv []shell.Word) {
	if len(argv) == 0 {
		return
	}
	if at.depth++; at.depth > MaxWrappers {
		c.add(at, risky("commands are nested too deeply"))
		return
	}
	texts, literal := shell.Texts(argv)
	c.result.Commands = append(c.result.Commands, Command{texts, literal, at.place != 0})
	c.program(at, argv)
}

func (c *classifier) program(at site, argv []shell.Word) {
	name, args := base(argv[0].Text), argv[1:]
	e := programEntry(name)
	if name == "guard" && at.place != 0 {
		e = &unknownProgram // only here does it act under this policy
	}
	var tokens []token
	if e.readsArguments() || c.table.additions(name) != nil {
		tokens = scan(e, args)
	}
	if at.part == "" {
		at.part = title(name, tokens)
	}
	var v verdict
	if e == &unknownProgram || !asksForHelp(args) {
		v = c.judge(at, name, e, tokens)
	}
	if v.tier < R2 {
		v.raise(c.provenance(at, argv[0], e))
	}
	if at.place != 0 {
		v.raise(exposure(v.traits, args))
	}
	c.add(at, v)
}

func asksForHelp(args []shell.Word) bool {
	return len(args) == 1 && (args[0].Text == "--help" || args[0].Text == "--version")
}

func title(name string, tokens []token) string {
	for _, t := range tokens {
		if t.kind == subcommand && len(name) < 80 {
			name += " " + t.word.Text
		}
	}
	return name
}

// provenance says whether a program is the one that its name promises.
func (c *classifier) provenance(at site, program shell.Word, e *entry) verdict {
	switch {
	case program.Expands:
		return risky("the program is chosen at run time")
	case at.inShell && e.traits.has(builtin) && !strings.Contains(program.Text, "/"):
		return verdict{}
	}
	untrusted := c.untrusted
	if untrusted == nil || at.place != 0 {
		untrusted = outsideSystem
	}
	// A relative path depends on a working directory that the line may change.
	if strings.IndexByte(program.Text, '/') > 0 || untrusted(program.Text) {
		return risky("the program could have been written by the agent")
	}
	return verdict{}
}

func outsideSystem(program string) bool {
	dir, _ := path.Split(program)
	return !slices.Contains([]string{"", "/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/", "/usr/local/bin/", "/usr/local/sbin/", "/usr/lib/git-core/", "/usr/libexec/git-core/"}, dir)
}
