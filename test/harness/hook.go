package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
)

// HookCall returns `guard hook` as the client runs it before a tool call.
func (h *Home) HookCall(use ToolUse, flags ...string) *exec.Cmd {
	input, _ := json.Marshal(use.Input) // strings cannot fail
	cmd := h.Command(append([]string{h.Path("guard"), "hook"}, flags...)...)
	cmd.Stdin = bytes.NewReader(fmt.Appendf(nil,
		`{"session_id":"one","cwd":%q,"hook_event_name":"PreToolUse","tool_name":%q,"tool_use_id":"toolu_0","tool_input":%s}`, h.Workspace, use.Name, input))
	return cmd
}

// PromptSuffix makes the name of the prompt's file from the transcript's.
const PromptSuffix = ".prompt"

// Prompt returns all that the model was last sent, as JSON. What a hook adds is
// there, and in no tool's result.
func (h *Home) Prompt() string {
	data, _ := os.ReadFile(h.transcript() + PromptSuffix)
	return string(data)
}
