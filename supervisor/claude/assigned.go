package claude

import (
	"path/filepath"
	"regexp"
	"strings"

	"guard/policy"
	"guard/policy/shell"
)

// snapshotScript matches the start of the script by which the client records the user's
// shell. The model's lines come inside another wrapper.
var snapshotScript = regexp.MustCompile(`^\s+(?:\\builtin echo '--- claude-code-snapshot[\w -]*'\s+)?SNAPSHOT_FILE=(.+)\n`)

// Assigned returns the file that the client has started a program to fill, or "": the
// snapshot of the user's shell, or the variables that a hook exports.
// Precondition: the client itself chose the program's arguments and environment.
func Assigned(p *policy.Program) string {
	if len(p.Argv) == 0 || !shell.IsShell(filepath.Base(p.Argv[0])) {
		return hookOutput(p)
	}
	if m := snapshotScript.FindStringSubmatch(p.Argv[len(p.Argv)-1]); m != nil {
		if words, _ := policy.Words(m[1]); len(words) == 1 {
			return words[0]
		}
	}
	return hookOutput(p)
}

// hookOutput passes over a value that the client only inherited, which every command has.
func hookOutput(p *policy.Program) string {
	const name = "CLAUDE_ENV_FILE"
	file := (&Launch{Env: p.Env}).getenv(name)
	if file == (&Launch{Env: p.Parent.Env}).getenv(name) || !strings.HasPrefix(file, "/") {
		return ""
	}
	return file
}
