package approval

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"guard/policy"
	"guard/policy/shell"
	"guard/policy/tier"
	"guard/supervisor/program"
)

// Cover is what the approval of an exec gives that program and hands down. It
// is safe for concurrent use. A nil Cover gives nothing.
//
// An approved program gets the asks that its rules call covered. An approved
// shell gets only the files that its line redirects, since it also runs start-up
// files that the tree can write; it hands the rest to the commands in its line.
type Cover struct {
	Grant *Grant
	full  bool
	// names holds the paths that the question named.
	names []string
	// parts are the commands that it named and that may have asked.
	parts []*part
	// line is that of an approved shell, normalised.
	line string
	// settings are those of policy.Tampered that it showed.
	settings []string
	// files, contexts and dirs are as they were when it was approved. A command that
	// comes later in the line must find them so.
	files          map[string]string
	contexts, dirs []string
}

// NewCover returns the cover of a program that g has approved.
func NewCover(rules *policy.Policy, prog *policy.Program, g *Grant) *Cover {
	prog, _ = unmasked(rules, prog)
	reading := program.Read(rules, prog)
	line, isShell := prog.PlainLine()
	c := &Cover{
		Grant: g, line: shell.Normal(line), full: !startsLine(rules, prog),
		settings: append(rules.Tampered(prog), reading.Env[:len(reading.Env)-len(prog.Env)]...),
		files:    sourcesOf(rules, prog, &reading).fingerprints(), contexts: contexts(&reading),
	}
	for _, dir := range reading.Dirs {
		c.dirs = append(c.dirs, program.RealPath(dir))
	}
	if c.names = named(&reading, slices.Concat(reading.Inputs, reading.Outputs)); !isShell {
		c.names = named(&reading, prog.Argv)
	}
	unseen, again := substitutes(cmp.Or(line, strings.Join(prog.Argv, " "))), repeats(line, reading.Commands)
	for _, argv := range reading.Commands {
		i := slices.IndexFunc(reading.Parts, func(part *policy.Program) bool { return slices.Equal(part.Argv, argv) })
		if !expands(argv[0]) && (i < 0 || rules.Decide(policy.Action{Op: policy.Exec, Program: reading.Parts[i]}).Decision != policy.Allow) {
			c.parts = append(c.parts, newPart(argv, named(&reading, argv), unseen, again))
		}
	}
	return c
}

// startsLine reports whether a program is, or wraps, a shell with a line.
func startsLine(rules *policy.Policy, prog *policy.Program) bool {
	hasLine := func(argv []string) bool { _, ok := shell.Line(argv); return ok }
	return hasLine(prog.Argv) || slices.ContainsFunc(rules.Commands(prog), func(c tier.Command) bool { return hasLine(c.Argv) })
}

// stands reports whether a program finds what it names as that was approved.
func (c *Cover) stands(rules *policy.Policy, prog *policy.Program) bool {
	reading := program.Read(rules, prog)
	files := sourcesOf(rules, prog, &reading)
	maps.DeleteFunc(files, func(path string, _ struct{}) bool { return c.files[path] == "" })
	for path, now := range files.fingerprints() {
		if now != c.files[path] {
			return false
		}
	}
	return !slices.ContainsFunc(contexts(&reading), func(context string) bool { return !slices.Contains(c.contexts, context) })
}

// named returns the paths that a human reads in some words. Acts have real paths,
// so a link that the tree puts there names nothing, and nor does a glob.
func named(reading *program.Reading, words []string) (paths []string) {
	for _, word := range words {
		if _, value, joined := strings.Cut(word, "="); joined {
			word = value
		}
		if word != "" && !strings.ContainsAny(word, "*?[") {
			for _, path := range reading.Paths(word) {
				paths = append(paths, filepath.Clean(path))
			}
		}
	}
	return paths
}

// Exec returns the cover of a process's next program, on which the verdict is v, and
// whether that answers an ask.
func (c *Cover) Exec(rules *policy.Policy, pid int, next *policy.Program, v policy.Verdict) (_ *Cover, approved bool) {
	if c == nil || v.Decision == policy.Deny ||
		slices.ContainsFunc(rules.Tampered(next), func(setting string) bool { return !slices.Contains(c.settings, setting) }) {
		return nil, false
	}
	written := false
	for _, layer := range next.Layers() {
		if !rules.Trusts(layer) && !slices.Contains(c.names, layer.Path) {
			if written = true; c.files[layer.Path] == "" {
				return nil, false
			}
		}
	}
	same := !rules.Misnamed(next) && slices.Contains(c.dirs, next.Cwd)
	heir := *c
	switch {
	case written && !c.stands(rules, next):
		return nil, false
	case same && c.line != "" && !c.full && runs(next, c.line): // guard's stand-in for the shell starts the real one
		return c, true
	}
	var named *part
	if same && v.Decision == policy.Ask && v.Tier <= c.Grant.Tier && c.suffices(v) && (c.Grant.Forced || !needsForce(v)) {
		named = claim(c.parts, pid, next.Argv, needsForce(v), func() bool { return c.stands(rules, next) })
	}
	switch {
	case named != nil && startsLine(rules, next):
		heir.names = slices.Concat(c.names, NewCover(rules, next, c.Grant).names)
		return &heir, true
	case named != nil:
		heir.full, heir.names = true, named.names
		return &heir, true
	case c.full:
		return c, v.Decision == policy.Ask && v.Covered && !needsForce(v)
	case len(rules.Commands(next)) > 0: // a wrapper, on the way to a named command
		heir.names, heir.line = nil, ""
		return &heir, false
	}
	return nil, false
}

func runs(prog *policy.Program, normal string) bool {
	line, isShell := prog.PlainLine()
	return isShell && shell.Normal(line) == normal
}

func (c *Cover) suffices(v policy.Verdict) bool {
	return (c.Grant.Forced || !v.Force) && (c.Grant.ByAdmin || !v.Admin)
}

// Act reports whether the cover answers an ask about something other than an exec.
func (c *Cover) Act(path string, v policy.Verdict) bool {
	return c != nil && (c.full && v.Covered || v.Rule != NoSnapshotRule && slices.Contains(c.names, Stem(path)) && c.suffices(v))
}

// NoSnapshotRule is the id under which a change asks whose earlier state cannot be kept.
const NoSnapshotRule = "no-snapshot"
