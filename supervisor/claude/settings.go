package claude

import "guard/audit"

// HookGroup is one entry of an event's list under "hooks" in the client's settings.
type HookGroup struct {
	Matcher string `json:"matcher,omitempty"`
	Hooks   []Hook `json:"hooks"`
}

// Hook is a command that the client runs, or an address that it posts to.
type Hook struct {
	Type    string `json:"type"`
	Command string `json:"command,omitempty"`
	URL     string `json:"url,omitempty"`
	// Timeout is in seconds.
	Timeout int `json:"timeout,omitempty"`
	// OnFailure is "block" if a crash or a timeout must stop the tool too.
	OnFailure string `json:"onFailure,omitempty"`
}

// judgedTools matches the tools that run a line or open a file.
const judgedTools = "Bash|Monitor|Read|Write|Edit|MultiEdit|NotebookEdit|Grep|Glob"

// GuardHook returns the PreToolUse entry that runs `guard hook` with flags.
// guard is the binary's absolute path.
func GuardHook(guard string, flags ...string) HookGroup {
	command := audit.Quote(append([]string{guard, "hook"}, flags...))
	return HookGroup{judgedTools, []Hook{{Type: "command", Command: command, Timeout: 30, OnFailure: "block"}}}
}
