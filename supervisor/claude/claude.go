// Package claude holds what the supervisor knows of Claude Code in particular.
// The client changes often, so no verdict of the gate is looser for what it fails
// to recognise. It may import policy and audit.
package claude

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"guard/policy"
	"guard/policy/shell"
)

// Is reports whether a program is Claude Code, as npm or its own installer puts
// it. Its binary also serves as rg and find, under those names.
func Is(p *policy.Program) bool {
	installed := path.Base(p.Path) == "claude" ||
		strings.Contains(p.Path, "/@anthropic-ai/claude-code") || strings.Contains(p.Path, "/claude/versions/")
	name := p.OwnName()
	return installed && (strings.HasPrefix(name, "claude") || name == path.Base(p.Path))
}

// Launched reports whether the user's own command was `npx claude` or the like,
// whose copy lies in a cache or the project.
func Launched(p *policy.Program) bool {
	for p.Parent != nil {
		p = p.Parent
	}
	if !slices.Contains([]string{"npx", "pnpx", "bunx"}, p.OwnName()) {
		return false
	}
	i := slices.IndexFunc(p.Argv[1:], func(arg string) bool { return !strings.HasPrefix(arg, "-") })
	return i >= 0 && (p.Argv[1+i] == "claude" || strings.HasPrefix(p.Argv[1+i], "@anthropic-ai/claude-code"))
}

// Line returns the line that the model wrote, if argv is a Bash tool call.
func Line(argv []string) string {
	wrapper, _ := shell.Line(argv)
	line, _ := shell.ClaudeLine(wrapper)
	return line
}

// Searcher is the name under which the client runs itself for Grep and Glob.
const Searcher = "rg"

// LoginRule starts the ids of the rules that keep the client's log-in from other programs.
const LoginRule = "secrets-claude"

// LoginFile holds the client's log-in.
const LoginFile = "${CLAUDE_CONFIG_DIR}/.credentials.json"

// IsLogin reports whether a variable holds the client's log-in. A cloud's general
// credentials are its other tools' too, and are not.
func IsLogin(name string) bool {
	switch name {
	case "AWS_BEARER_TOKEN_BEDROCK", "ANTHROPIC_CUSTOM_HEADERS", "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE", "CLAUDE_CODE_SESSION_ACCESS_TOKEN":
		return true
	}
	return strings.HasPrefix(name, "ANTHROPIC_") && (strings.HasSuffix(name, "_KEY") || strings.HasSuffix(name, "_TOKEN")) ||
		strings.HasPrefix(name, "CLAUDE_") && (strings.HasSuffix(name, "_API_KEY") || strings.Contains(name, "_OAUTH_") && strings.HasSuffix(name, "_TOKEN"))
}

// Housekeeping reports whether a path outside the client's own directories is one that it changes unasked.
func Housekeeping(name string) bool {
	for _, pattern := range []string{
		"**/.claude{,/settings.local.json*,/*.lock,/.cc-writes/**}", "**/git{,/ignore}", "**/.gitignore_global", "**/share/applications/**",
	} {
		if doublestar.MatchUnvalidated(pattern, name) {
			return true
		}
	}
	return false
}
