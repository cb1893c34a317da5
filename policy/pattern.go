package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Variable names a list of directories that a pattern may start with.
type Variable string

// The variables.
const (
	Home       Variable = "HOME"
	Workspace  Variable = "WORKSPACE"
	Temp       Variable = "TMP"
	GitDir     Variable = "GIT_DIR"
	GitHooks   Variable = "GIT_HOOKS"
	SearchPath Variable = "PATH"
	ConfigHome Variable = "XDG_CONFIG_HOME"
	CacheHome  Variable = "XDG_CACHE_HOME"
	DataHome   Variable = "XDG_DATA_HOME"
	StateHome  Variable = "XDG_STATE_HOME"
	RuntimeDir Variable = "XDG_RUNTIME_DIR"
	CargoHome  Variable = "CARGO_HOME"
	GoPath     Variable = "GOPATH"
	ToolCaches Variable = "TOOL_CACHES"
	ClaudeDir  Variable = "CLAUDE_CONFIG_DIR"
	SSHAgent   Variable = "SSH_AUTH_SOCK"
)

var variables = []Variable{
	Home, Workspace, Temp, GitDir, GitHooks, SearchPath, ConfigHome, CacheHome, DataHome, StateHome, RuntimeDir,
	CargoHome, GoPath, ToolCaches, ClaudeDir, SSHAgent,
}

// metacharacters make a path component a glob, once braces are expanded.
const metacharacters = `*?[\`

// A pattern is a path glob without braces.
type pattern struct {
	// variable gives the directories that it starts at; if empty, the root.
	variable Variable
	// literal is the plain text after that, such as "/.ssh".
	literal string
	// globs are the remaining components.
	globs []string
	// abstract says that it was written as @name, for an abstract socket.
	abstract bool
}

func (p pattern) String() string {
	if p.abstract {
		p.abstract = false
		return p.String()[1:]
	}
	text := p.literal
	if p.variable != "" {
		text = "${" + string(p.variable) + "}" + text
	}
	if text == "" && len(p.globs) > 0 && p.globs[0] == "**" {
		return strings.Join(p.globs, "/")
	}
	return cmp.Or(strings.Join(append([]string{text}, p.globs...), "/"), "/")
}

// parsePaths is parsePatterns where a socket may be meant. The index takes an
// abstract one for a path whose first name starts with @.
func parsePaths(text string) ([]pattern, error) {
	if !strings.HasPrefix(text, "@") {
		return parsePatterns(text)
	}
	if rest, ok := strings.CutPrefix(text, "@**"); ok {
		text = "@*/**" + rest
	}
	patterns, err := parsePatterns("/" + text)
	for i := range patterns {
		patterns[i].abstract = true
	}
	return patterns, err
}

// parsePatterns reads a path glob, which its braces may make several.
func parsePatterns(text string) ([]pattern, error) {
	variable, rest, err := cutVariable(text)
	if err != nil {
		return nil, err
	}
	if !doublestar.ValidatePattern(rest) {
		return nil, fmt.Errorf(`%q is not a valid glob; close each [ and {, or escape it with \`, text)
	}
	alternatives, err := expandBraces(rest, nil)
	if err != nil {
		return nil, err
	}
	patterns := make([]pattern, len(alternatives))
	for i, glob := range alternatives {
		if patterns[i], err = splitPattern(variable, glob); err != nil {
			return nil, fmt.Errorf("%q %w", text, err)
		}
	}
	return patterns, nil
}

func cutVariable(text string) (Variable, string, error) {
	first, _, _ := strings.Cut(text, "/")
	rest := text[len(first):]
	switch {
	case strings.Contains(rest, "${"):
		return "", "", fmt.Errorf("%q has a variable in the middle; one can only start a pattern", text)
	case first == "~":
		return Home, rest, nil
	case strings.HasPrefix(first, "$"):
		name := Variable(strings.TrimSuffix(strings.TrimPrefix(first[1:], "{"), "}"))
		if !slices.Contains(variables, name) {
			return "", "", unknown("variable", name, variables)
		}
		return name, rest, nil
	case first == "**" || strings.HasPrefix(text, "/"):
		return "", text, nil
	}
	return "", "", fmt.Errorf(`%q is not an absolute pattern; write "${WORKSPACE}/%[2]s", or "**/%[2]s" for anywhere`,
		text, strings.TrimPrefix(text, "./"))
}

func splitPattern(variable Variable, glob string) (pattern, error) {
	p := pattern{variable: variable}
	// Whoever writes a directory with a slash after it means its contents too.
	if strings.HasSuffix(glob, "/") && (glob != "/" || variable != "") {
		glob += "**"
	}
	for part := range strings.SplitSeq(glob, "/") {
		switch {
		case part == "" || part == ".":
		case part == "..":
			return p, errors.New("has a .., which no real path has; name the directory itself")
		case !doublestar.ValidatePattern(part):
			return p, errors.New("has a / inside [ ] or after a backslash; take it out")
		case p.globs == nil && !strings.ContainsAny(part, metacharacters):
			p.literal += "/" + part
		case part != "**" || len(p.globs) == 0 || p.globs[len(p.globs)-1] != "**":
			p.globs = append(p.globs, part)
		}
	}
	return p, nil
}

// expandBraces appends each reading of a valid glob's {a,b} groups.
func expandBraces(glob string, all []string) ([]string, error) {
	var cuts []int // the first group's braces and commas
	for i, depth := 0, 0; i < len(glob); i++ {
		switch c := glob[i]; {
		case c == '\\':
			i++
		case c == '[':
			for i++; i < len(glob) && glob[i] != ']'; i++ {
				if glob[i] == '\\' {
					i++
				}
			}
		case c == '{':
			if depth++; depth == 1 {
				cuts = append(cuts, i)
			}
		case c == ',' && depth == 1:
			cuts = append(cuts, i)
		case c == '}' && depth > 1:
			depth--
		case c == '}' && depth == 1:
			cuts = append(cuts, i)
			for j, cut := range cuts[1:] {
				var err error
				if all, err = expandBraces(glob[:cuts[0]]+glob[cuts[j]+1:cut]+glob[i+1:], all); err != nil {
					return nil, err
				}
			}
			return all, nil
		}
	}
	if len(all) == maxAlternatives {
		return nil, fmt.Errorf("the braces of one pattern give over %d alternatives; use * or split it", maxAlternatives)
	}
	return append(all, glob), nil
}
