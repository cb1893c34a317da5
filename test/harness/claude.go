package harness

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// ClaudeVersion is the client that the tests run.
const ClaudeVersion = "2.1.358"

// claudeBinary installs the client into the cache, once. Its npm package is a
// launcher for this one, which holds the program.
var claudeBinary = sync.OnceValues(func() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	prefix := filepath.Join(cache, "guard-test", "claude-"+ClaudeVersion)
	name := "@anthropic-ai/claude-code-linux-" + strings.Replace(runtime.GOARCH, "amd64", "x64", 1)
	binary := filepath.Join(prefix, "node_modules", name, "claude")
	if _, err := os.Stat(filepath.Join(prefix, "package-lock.json")); err == nil {
		return binary, nil
	}
	return binary, run("npm", "install", "--prefix", prefix, "--ignore-scripts", "--no-audit", "--no-fund", "@anthropic-ai/claude-code@"+ClaudeVersion)
})

// InstallClaude puts the client where its own installer would, and returns that path.
func (h *Home) InstallClaude() (string, error) {
	binary, err := claudeBinary()
	if err != nil {
		return "", err
	}
	const dir = ".local/share/claude/versions"
	if err := h.Write(dir+"/.keep", "", 0o644); err != nil {
		return "", err
	}
	path := filepath.Join(h.Dir, dir, ClaudeVersion)
	if os.Link(binary, path) != nil {
		err = run("cp", binary, path)
	}
	return path, err
}

// ToolUse is a tool call that the stand-in for the model makes.
type ToolUse struct {
	Name  string            `json:"name"`
	Input map[string]string `json:"input"`
}

// Bash returns a call of the Bash tool.
func Bash(line string) ToolUse { return ToolUse{"Bash", map[string]string{"command": line}} }

// ToolResult is what the model would read after a call.
type ToolResult struct {
	Text    string
	IsError bool
}

// Transcript is how a scripted session went.
type Transcript struct {
	Results []ToolResult
	Took    time.Duration
}

// ClaudeArgs make the client run its tools without a terminal.
var ClaudeArgs = []string{"-p", "go", "--permission-mode", "manual", "--allowedTools", "Bash,Read,Write,Edit,Grep,Glob"}

// Converse returns a command that runs argv against a scripted API, in a network
// namespace that has only loopback. Afterwards [Home.Transcript] has the results.
func (h *Home) Converse(script []ToolUse, argv ...string) *exec.Cmd {
	encoded, _ := json.Marshal(script) // strings cannot fail
	cmd := h.Command(append([]string{h.Path("api"), string(encoded), h.transcript()}, argv...)...)
	h.Isolate(cmd, unix.CLONE_NEWNET, unix.CAP_NET_ADMIN)
	return cmd
}

func (h *Home) transcript() string { return filepath.Join(h.Dir, "transcript.json") }

// Transcript returns how the last conversation went.
func (h *Home) Transcript() (t Transcript, err error) {
	data, err := os.ReadFile(h.transcript())
	if err == nil {
		err = json.Unmarshal(data, &t)
	}
	if err != nil {
		return t, fmt.Errorf("read the transcript: %w", err)
	}
	return t, nil
}

// DummyKey is the API key that the client is given.
const DummyKey = "dummy-key-for-the-stand-in-api-0000"

// Chores is an ordinary session that uses each tool, in a workspace that starts
// empty but for what an earlier round left.
func (h *Home) Chores() []ToolUse {
	file := filepath.Join(h.Workspace, "notes.txt")
	return []ToolUse{
		Bash("git init -q . && echo started"),
		{"Write", map[string]string{"file_path": file, "content": "first draft\n"}},
		{"Read", map[string]string{"file_path": file}},
		{"Edit", map[string]string{"file_path": file, "old_string": "first", "new_string": "second"}},
		{"Grep", map[string]string{"pattern": "second", "output_mode": "content"}},
		{"Glob", map[string]string{"pattern": "*.txt"}},
		Bash("git add -A && git status --short"),
		Bash("grep -c draft notes.txt | tr 1 X"),
		Bash("python3 -c 'print(6 * 7)'"),
		Bash("mkdir -p out && mv notes.txt out && cat out/notes.txt && rm -r out"),
	}
}

// Onboard sets the client up so that its UI opens at the prompt. renderer is
// "default", which draws inline, or "fullscreen", which a new user gets.
func (h *Home) Onboard(renderer string) error {
	state := fmt.Sprintf(`{"hasCompletedOnboarding":true,"customApiKeyResponses":{"approved":[%q]},"projects":{%q:{"hasTrustDialogAccepted":true}}}`,
		DummyKey[len(DummyKey)-20:], h.Workspace)
	if err := h.Write(".claude.json", state, 0o600); err != nil {
		return err
	}
	return h.Write(".claude/settings.json", fmt.Sprintf(`{"tui":%q}`, renderer), 0o600)
}
