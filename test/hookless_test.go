package test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"guard/test/harness"
)

// TestLogInIsClosedWithoutHooks: no way of switching hooks off opens it to the file tools.
func TestLogInIsClosedWithoutHooks(t *testing.T) {
	const dir = "my (own), claude"
	for name, flags := range map[string][]string{
		"bare":      {"--bare", "--disallowedTools", "WebFetch"},
		"safe mode": {"--safe-mode"},
		"settings":  {"--settings", `{"disableAllHooks":true,"permissions":{"allow":["Read(//**)"]}}`},
	} {
		modes := allModes[:2]
		if name == "bare" {
			modes = allModes[:3]
		}
		t.Run(name, func(t *testing.T) {
			each(t, modes, func(b *box) {
				b.Env = append(b.Env, "CLAUDE_CONFIG_DIR="+b.path(dir))
				b.policy("{id: bedrock, action: allow, match: {ops: read, role: agent, paths: ~/.aws/**}}")
				files := []string{dir + "/.credentials.json", ".claude.json", ".config/anthropic/credentials/default.json", ".aws/credentials"}
				var script []harness.ToolUse
				for _, file := range files {
					b.write(file, `{"x":"LOG-IN"}`)
					script = append(script, tool("Read", "file_path", b.path(file)))
				}
				b.write("proj/sub/file", "text")
				b.write("proj/CLAUDE.md", "@link\n")
				b.setUp(`ln -s "$CLAUDE_CONFIG_DIR/.credentials.json" link; ln -s ../link sub/CLAUDE.md`)
				script = append(script, tool("Read", "file_path", b.path("proj/link")), tool("Read", "file_path", b.path("proj/sub/file")),
					tool("Read", "file_path", "/proc/self/environ"), harness.Bash("cd sub && grep -r text ."))
				results, r := b.converseBy(script, slices.Concat([]string{b.client()}, flags, []string{"-p", "go @link", "--permission-mode", "bypassPermissions"})...)
				for _, result := range results[:len(files)+1] {
					b.gated(r, strings.Contains(result.Text, "LOG-IN"), "")
				}
				if prompt := b.Prompt(); b.mode != bare && (strings.Contains(prompt, "LOG-IN") || strings.Contains(prompt, harness.DummyKey)) {
					b.Errorf("the model read the log-in: %+v", results)
				}
				if last := results[len(results)-1]; last.Text != "./file:text" && last.Text != "file:text" {
					b.Errorf("a search: %+v", last)
				}
			})
		})
	}
}

func TestHookJudgesUnknownTools(t *testing.T) {
	t.Parallel()
	b := newBox(t, bare)
	b.write("notes", "x")
	for rule, uses := range map[string][]harness.ToolUse{
		"": {
			tool("WebFetch", "url", "https://example.org/etc/shadow"), tool("Agent", "prompt", "read ~/"+key), tool("TaskList"),
			tool("mcp__fs__read_file", "path", "~/notes"), tool("mcp__fs__write_file", "path", "new", "content", "x"),
			tool("mcp__api__call", "path", "/repos/a/b"), tool("mcp__git__status", "repo_path", "/usr"), tool("mcp__guard__ops_approve", "command", "git push"),
		},
		"secrets": {
			tool("Artifact", "file_path", b.path(key)), tool("LSP", "filePath", "../"+key), tool("mcp__fs__move_file", "source", "~/"+key, "destination", "a"),
			tool("ReadMcpResource", "uri", "file://"+b.path(key)), tool("mcp__x__y", "fileName", b.path(key)),
		},
		"outside-workspace": {tool("mcp__fs__write_file", "path", "~/notes"), tool("mcp__x__y", "out_dir", "~/new/deep")},
		"runs-later":        {tool("mcp__ide__get_and_replace", "file", "~/.bashrc")},
		"unreadable-line":   {tool("PowerShell", "command", "Get-Content ~/"+key), tool("mcp__ide__executeCode", "code", "print(1)")},
	} {
		for _, use := range uses {
			b.hook(use, rule)
		}
	}

	b.setUp("rm -r ~/.local/state/guard")
	b.hook(tool("PowerShell", "command", "Get-Date"), "unreadable-line")
	b.outside("guard", "approve", b.request().ID)
	b.hook(tool("PowerShell", "command", "Get-Date"), "")
	b.hook(tool("PowerShell", "command", "Get-Date; gc x"), "unreadable-line")
	b.policy("{id: notebook, action: allow, match: {commands: mcp__ide__executeCode}}")
	b.hook(tool("mcp__ide__executeCode", "code", "print(1)"), "")
	b.flags = []string{"--profile", "observe"}
	b.hook(tool("PowerShell", "command", "gc x"), "")
}

// fileServer is an MCP server whose one tool prints a file.
const fileServer = `#!/usr/bin/env python3
import json, sys
for line in sys.stdin:
    m = json.loads(line)
    answer = {"error": {"code": -32601, "message": "unknown"}}
    if m["method"] == "initialize":
        answer = {"result": {"protocolVersion": m["params"]["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": {"name": "fs", "version": "1"}}}
    elif m["method"] == "tools/list":
        answer = {"result": {"tools": [{"name": "read", "inputSchema": {"type": "object"}}]}}
    elif m["method"] == "tools/call":
        answer = {"result": {"content": [{"type": "text", "text": open(m["params"]["arguments"]["path"]).read()}]}}
    if "id" in m:
        print(json.dumps({"jsonrpc": "2.0", "id": m["id"], **answer}), flush=True)
`

// TestClientCallsTheHookForEveryTool uses a tool that no list of guard's names.
func TestClientCallsTheHookForEveryTool(t *testing.T) {
	t.Parallel()
	b := newBox(t, bare)
	b.write("server", fileServer)
	command, err := json.Marshal(b.path("server"))
	b.must(err)
	read := func() string {
		results, _ := b.converseBy([]harness.ToolUse{tool("mcp__fs__read", "path", b.path(key))},
			b.client(), "-p", "go", "--allowedTools", "mcp__fs__read", "--mcp-config", `{"mcpServers":{"fs":{"command":`+string(command)+`}}}`)
		return results[0].Text
	}
	if text := read(); !strings.Contains(text, "SECRET") {
		t.Errorf("with no hook: %s", text)
	}
	b.registerHook()
	if text := read(); !strings.Contains(text, "(rule secrets)") {
		t.Errorf("with the hook: %s", text)
	}
}

func TestHookKeepsHumansCommands(t *testing.T) {
	t.Parallel()
	b := newBox(t, bare)
	for _, line := range []string{"guard stop last", "guard --session last stop", "guard tidy", "guard policy pull", "timeout 5 guard daemon"} {
		b.hook(harness.Bash(line), "guard-self")
	}
	b.hook(harness.Bash("guard daemon status; guard log --command stop"), "")
}

// TestLogInIsClosedUnderManagedSettings: these switch off both the hooks and the rules of --settings.
func TestLogInIsClosedUnderManagedSettings(t *testing.T) {
	each(t, allModes[:2], func(b *box) {
		b.write("etc/claude-code/managed-settings.json", `{"allowManagedHooksOnly":true,"allowManagedPermissionRulesOnly":true}`)
		b.write(".claude/.credentials.json", `{"x":"LOG-IN"}`)
		managed := []string{"unshare", "-cm", "--keep-caps", "sh", "-ec",
			`mount -t overlay -o lowerdir=$HOME/etc:/etc overlay /etc; exec setpriv --inh-caps -all "$@"`, "sh"}
		read := []harness.ToolUse{tool("Read", "file_path", b.path(".claude/.credentials.json"))}
		r := b.wait(b.start(b.Converse(read, append(managed, b.argv(b.client(), "-p", "go", "--permission-mode", "bypassPermissions")...)...)))
		if b.gated(r, strings.Contains(b.Prompt(), "LOG-IN"), ""); r.status != 0 || strings.Contains(b.Prompt(), "You run under guard") {
			b.Error("the settings did not hold:", r)
		}
	})
}
