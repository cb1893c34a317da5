package policy

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"guard/policy/tier"
)

// A command is an entry of `commands` or `under`.
type command struct {
	// name is a glob over a program's names. If it is empty, path is one over
	// its paths.
	name string
	path *programPath
	// plain: it names one program, with no glob.
	plain bool
	// words are the subcommands, in order; options may stand anywhere.
	words, options []string
}

func parseCommands(text string) (all []command, err error) {
	first := strings.Fields(text)[0]
	rest := text[len(first):]
	programs, err := parsePrograms(first)
	if err != nil {
		return nil, err
	}
	tails, err := expandBraces(rest, nil)
	for _, tail := range tails {
		var words, options []string
		for word := range strings.FieldsSeq(tail) {
			switch {
			case strings.ContainsAny(word, "*?"):
				return nil, fmt.Errorf("%q has a glob after the program; leave it out, since any further arguments match, or use `args`", text)
			case strings.HasPrefix(word, "-"):
				options = append(options, word)
			default:
				words = append(words, word)
			}
		}
		for _, c := range programs {
			c.words, c.options = words, options
			all = append(all, c)
		}
	}
	return all, err
}

func parsePrograms(glob string) (all []command, err error) {
	if strings.Contains(glob, "/") {
		patterns, err := parsePatterns(glob)
		for _, p := range patterns {
			all = append(all, command{path: newProgramPath(p)})
		}
		return all, err
	}
	if strings.ContainsAny(glob, ",;") && !strings.Contains(glob, "{") {
		return nil, fmt.Errorf("%q is not a program's name; write several as a list, such as [rm, rmdir]", glob)
	}
	if glob != "[" && !doublestar.ValidatePattern(glob) {
		return nil, fmt.Errorf(`%q is not a valid glob; close each [ and {, or escape it with \`, glob)
	}
	names, err := expandBraces(glob, nil)
	for _, name := range names {
		if name == "" {
			return nil, fmt.Errorf("%q can be an empty name; remove the stray comma", glob)
		}
		all = append(all, command{name: name, plain: name == "[" || !strings.ContainsAny(name, metacharacters)})
	}
	return all, err
}

func (c command) String() string {
	name := c.name
	if name == "" {
		name = c.path.text
	}
	return strings.Join(slices.Concat([]string{name}, c.words, c.options), " ")
}

// matches reports whether a program is the command. With doubt set, arguments
// that may or may not spell the subcommands do, and so do an option's other spellings.
func (p *Policy) matches(c command, id identity, doubt bool) bool {
	spells := func(name string) bool {
		for _, option := range c.options {
			if !hasOption(id.args, option, doubt) && (!doubt || !id.words(name).HasOption(name, id.args, option)) {
				return false
			}
		}
		if c.words == nil {
			return true
		}
		fit := id.words(name).Spell(name, c.words)
		return fit == tier.Yes || doubt && fit == tier.Maybe
	}
	if c.name == "" {
		return slices.ContainsFunc(id.paths, func(file string) bool { return p.programAt(c.path, file) && spells(path.Base(file)) })
	}
	return slices.ContainsFunc(id.names, func(name string) bool {
		return (name == c.name || !c.plain && doublestar.MatchUnvalidated(c.name, name)) && spells(name)
	})
}

// A programPath is a glob over a program's paths.
type programPath struct {
	text string
	// dir leaves out the last component, so that a link there is not followed:
	// /bin/ls may lead to busybox. rest is the glob beneath it.
	dir  pattern
	rest string
	// file is the last component of a path that has no glob.
	file string
}

func newProgramPath(p pattern) *programPath {
	glob := &programPath{text: p.String(), dir: p, rest: path.Join(p.globs...)}
	if p.globs == nil && p.literal != "" {
		cut := strings.LastIndexByte(p.literal, '/')
		glob.dir.literal, glob.file = p.literal[:cut], p.literal[cut+1:]
		glob.rest = glob.file
	}
	return glob
}

// programAt reports whether a program's file matches a path glob.
func (p *Policy) programAt(glob *programPath, file string) bool {
	return slices.ContainsFunc(p.programDirs[glob], func(dir string) bool {
		return Within(file, dir) && doublestar.MatchUnvalidated(glob.rest, strings.TrimPrefix(strings.TrimPrefix(file, dir), "/"))
	})
}

// hasOption reports whether args hold an option. With doubt set, short options
// count in any grouping.
func hasOption(args []string, option string, doubt bool) bool {
	if end := slices.Index(args, "--"); end >= 0 && option != "--" && !doubt {
		args = args[:end]
	}
	var letters string
	for _, arg := range args {
		if arg == option || strings.HasPrefix(arg, option+"=") {
			return true
		}
		if strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--") {
			letters += arg
		}
	}
	return doubt && !strings.HasPrefix(option, "--") && letters != "" && strings.Trim(option, letters) == ""
}
