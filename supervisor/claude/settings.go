package claude

import (
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"guard/audit"
	"guard/policy"
)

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

// These match the tools that open a file, and those and the ones that run a line.
const (
	fileTools   = "Read|Write|Edit|MultiEdit|NotebookEdit|Grep|Glob"
	judgedTools = "Bash|Monitor|" + fileTools
)

// GuardHook returns the PreToolUse entry that runs `guard hook` with flags.
// guard is the binary's absolute path.
func GuardHook(guard string, flags ...string) HookGroup {
	command := audit.Quote(append([]string{guard, "hook"}, flags...))
	return HookGroup{"*", []Hook{{Type: "command", Command: command, Timeout: 30, OnFailure: "block"}}}
}

// RunsGuard reports whether settings have `guard hook` judge tool calls.
func RunsGuard(settings []byte) bool {
	var s struct{ Hooks map[string][]HookGroup }
	_ = unmarshal(settings, &s) // what does fit is still filled in
	return slices.ContainsFunc(s.Hooks[BeforeTool], func(group HookGroup) bool {
		return slices.ContainsFunc(group.Hooks, func(h Hook) bool {
			words, _ := policy.Words(h.Command)
			return len(words) > 1 && strings.Contains(path.Base(words[0]), "guard") && words[1] == "hook"
		})
	})
}

// maxSettings is the largest of the client's files that is read.
const maxSettings = 16 << 20

// ReadFile reads one of the client's files, unless it is one that could keep
// guard waiting.
func ReadFile(name string) ([]byte, error) {
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > maxSettings {
		return nil, fmt.Errorf("%s is not a regular file of at most %d MiB", name, maxSettings>>20)
	}
	return io.ReadAll(io.LimitReader(file, maxSettings))
}
