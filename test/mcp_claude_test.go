package test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"guard/test/harness"
)

// guardTool is a call of one of guard's tools by Claude Code.
func guardTool(name string, args arguments) harness.ToolUse {
	input := map[string]string{}
	for key, value := range args {
		input[key] = fmt.Sprint(value)
	}
	return harness.ToolUse{Name: "mcp__guard__" + name, Input: input}
}

// claudeOnce returns the client's path in a home that may have it already.
func (b *box) claudeOnce() string {
	path := ".local/share/claude/versions/" + harness.ClaudeVersion
	if !b.exists(path) {
		_, err := b.InstallClaude()
		b.must(err)
	}
	return b.path(path)
}

// installed runs the real client without a terminal, with only the rights that
// the settings and args give it.
func (b *box) installed(script []harness.ToolUse, args ...string) ([]harness.ToolResult, result) {
	b.Helper()
	r := b.wait(b.start(b.Converse(script, b.argv(append([]string{b.claudeOnce(), "-p", "go", "--permission-mode", "manual"}, args...)...)...)))
	transcript, err := b.Transcript()
	if err != nil || r.status != 0 || len(transcript.Results) != len(script) {
		b.Fatalf("%v; transcript %+v; %v", err, transcript, r)
	}
	return transcript.Results, r
}

// knownToClaude makes the user one who has used the client before, in this project.
func (b *box) knownToClaude() {
	b.write(".claude.json", fmt.Sprintf(`{"hasCompletedOnboarding":true,"customApiKeyResponses":{"approved":[%q]},"projects":{%q:{"hasTrustDialogAccepted":true}}}`,
		harness.DummyKey[len(harness.DummyKey)-20:], b.Workspace))
}

// fullScreen starts the real client on a terminal, and gives it its prompt.
func (b *box) fullScreen(script []harness.ToolUse, args ...string) *terminal {
	b.Env = append(b.Env, "PS1="+prompt, "TERM=xterm")
	term := b.onTerminal(b.Converse(script, interactive...))
	term.launch(append([]string{b.claudeOnce(), "--permission-mode", "manual"}, args...)...)
	term.expect("❯")
	term.press("go")
	term.expect("go")
	term.press("\r")
	return term
}

// insist presses a key until it has its effect, since the client draws a dialog
// before it listens.
func (t *terminal) insist(key, effect string) {
	t.Helper()
	var pressed time.Time
	t.eventually("the terminal shows "+effect, func() bool {
		if strings.Contains(t.text()[t.seen:], effect) {
			return true
		}
		if time.Since(pressed) > 2*time.Second {
			t.press(key)
			pressed = time.Now()
		}
		return false
	})
	t.expect(effect)
}

func TestMCPRoundByClaude(t *testing.T) {
	each(t, mcpModes, func(b *box) {
		b.write("proj/app.conf", "port 8080\n")
		b.outside("guard", "install", "--profile", "ops")
		b.flags = []string{"--profile", "ops"}
		order, allowed := wholeOrder(editConf, nil), []string{"--allowedTools", "mcp__guard"}
		results, r := b.installed([]harness.ToolUse{
			guardTool("ops_check", arguments{"command": editConf}),
			guardTool("ops_snapshot_file", arguments{"path": b.path(key)}),
			guardTool("ops_exec", order),
			guardTool("ops_approve", order),
		}, allowed...)
		for i, want := range []string{`"decision":"ask"`, "(rule secrets)", "guard approve", `"pending":true`} {
			if results[i].IsError != (i > 0) || !strings.Contains(results[i].Text, want) {
				b.Errorf("call %d: want %q in %+v; %v", i, want, results[i], r)
			}
		}
		if b.read("proj/app.conf") != "port 8080\n" {
			b.Fatal("it ran unapproved")
		}
		b.outside("guard", "approve", b.listed("requests")[0].ID)
		results, r = b.installed([]harness.ToolUse{guardTool("ops_exec", order), guardTool("ops_audit", nil)}, allowed...)
		if !strings.Contains(results[0].Text, "snapshot_id") || !strings.Contains(results[1].Text, `"approved"`) || b.read("proj/app.conf") != "port 9090\n" {
			b.Errorf("%+v; %v", results, r)
		}
	})
}

// TestMCPAsksThroughClaude: outside a session the client shows the question, and
// inside one guard does. Neither asks whether to trust the server.
func TestMCPAsksThroughClaude(t *testing.T) {
	each(t, mcpModes[:2], func(b *box) {
		b.knownToClaude()
		b.outside("guard", "install", "--profile", "ops")
		b.flags = []string{"--profile", "ops"}
		order := wholeOrder("touch made", nil)
		term := b.fullScreen([]harness.ToolUse{guardTool("ops_approve", order), guardTool("ops_exec", order)}, "--allowedTools", "mcp__guard")
		if b.mode == bare {
			term.expect("made")
			term.expect("Decline")
			term.insist("\x1b[C", "◯")
			term.insist(" ", "expand")
			term.insist("\r", "done.")
		} else {
			term.expect("everywhere") // the keys are shown once they count
			term.press("y")
			term.expect("done.")
		}
		if !b.exists("proj/made") {
			b.Error("the approved order did not run")
		}
	})
}
