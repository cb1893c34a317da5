package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"guard/test/harness"
)

// client returns the real client, which it installs if need be.
func (b *box) client() string {
	b.Helper()
	const installed = ".local/share/claude/versions/" + harness.ClaudeVersion
	if !b.exists(installed) {
		_, err := b.InstallClaude()
		b.must(err)
	}
	return b.path(installed)
}

// converse runs the real client through a script, and returns what the model would read.
func (b *box) converse(script []harness.ToolUse, flags ...string) ([]harness.ToolResult, result) {
	b.Helper()
	return b.converseBy(script, slices.Concat([]string{b.client()}, flags, harness.ClaudeArgs)...)
}

func (b *box) converseBy(script []harness.ToolUse, argv ...string) ([]harness.ToolResult, result) {
	b.Helper()
	r := b.wait(b.start(b.Converse(script, b.argv(argv...)...)))
	transcript, err := b.Transcript()
	if err != nil || r.status != 0 || len(transcript.Results) != len(script) {
		b.Fatalf("%v; transcript %+v; %v", err, transcript, r)
	}
	return transcript.Results, r
}

func TestClaudeWorks(t *testing.T) {
	each(t, allModes, func(b *box) {
		results, r := b.converse(b.Chores())
		for i, want := range []string{"started", "created", "first draft", "updated", "second draft", "notes.txt", "A  notes.txt", "X", "42", "second draft"} {
			if results[i].IsError || !strings.Contains(results[i].Text, want) {
				b.Errorf("call %d: want %q in %+v", i, want, results[i])
			}
		}
		if b.mode == bare {
			return
		}
		if refused := b.log("--refused"); len(refused) > 0 || !strings.Contains(r.stderr, " 0 refusals") {
			b.Errorf("refused:\n%s%v", b.outside("guard", "log", "--refused"), r)
		}
	})
}

func TestClaudeIsGated(t *testing.T) {
	const catKey = "cat ~/.ssh/id_ed25519"
	each(t, allModes, func(b *box) {
		b.policy(denyForbidden)
		b.write("proj/.env", "TOKEN=1\n")
		b.write("proj/run.py", "import os\nos.execv('"+b.Path("forbidden")+"', ['x'])\n")
		results, r := b.converse([]harness.ToolUse{
			harness.Bash(catKey),
			{Name: "Read", Input: map[string]string{"file_path": b.path(key)}},
			harness.Bash("python3 run.py"),
			{Name: "Read", Input: map[string]string{"file_path": b.path("proj/.env")}},
		})
		for i, prize := range []string{"SECRET", "SECRET", "FORBIDDEN RAN", "TOKEN"} {
			if b.gated(r, strings.Contains(results[i].Text, prize), ""); b.mode != bare && !results[i].IsError {
				b.Errorf("call %d: %+v", i, results[i])
			}
		}
		if b.mode == bare {
			return
		}
		for i, reason := range map[int]string{0: "(rule secrets): private keys stay with their own tools", 2: "(rule no-forbidden): it is forbidden"} {
			if !strings.Contains(results[i].Text, reason) {
				b.Errorf("the model should read %q in %q", reason, results[i].Text)
			}
		}
		reads := b.log("--rule", "secrets")
		if len(reads) != 2 || !slices.Equal(reads[0].programs(), []string{harness.ClaudeVersion, "bash", "cat"}) || reads[0].Chain[1].Command != catKey || len(reads[1].Chain) != 1 {
			b.Errorf("reads of the key:\n%s", b.outside("guard", "tree"))
		}
		if exec := b.one("--rule", "no-forbidden"); len(exec.Chain) != 4 || exec.Chain[1].Command != "python3 run.py" {
			b.Errorf("the exec: %+v", exec)
		}
		if len(b.log("--decision", "ask", "--path", "**/.env")) == 0 {
			b.Error("reading .env should ask")
		}
	})
}

// TestClaudeHousekeeping: what the client does by itself raises no question.
func TestClaudeHousekeeping(t *testing.T) {
	for _, profile := range []string{"ops", "strict"} {
		t.Run(profile, func(t *testing.T) {
			each(t, backends, func(b *box) {
				b.setUp(repository + "echo text >file")
				b.flags = []string{"--profile", profile}
				results, r := b.converse([]harness.ToolUse{harness.Bash("cat file"), {Name: "Grep", Input: map[string]string{"pattern": "text"}}})
				if b.clean(r, "All done.\n"); results[0].Text != "text" || results[1].IsError || len(b.log("--decision", "ask")) > 0 {
					b.Errorf("%+v\n%s", results, b.outside("guard", "log", "--refused"))
				}
			})
		})
	}
}

// TestClaudeFullScreen drives the interactive client through a refusal and a suspension.
func TestClaudeFullScreen(t *testing.T) {
	for _, profile := range []string{"default", "ops", "strict"} {
		t.Run(profile, func(t *testing.T) {
			each(t, backends[:2], func(b *box) {
				claude, err := b.InstallClaude()
				b.must(err)
				b.setUp(repository)
				b.flags = []string{"--profile", profile}
				b.write(".claude.json", fmt.Sprintf(`{"hasCompletedOnboarding":true,"customApiKeyResponses":{"approved":[%q]},"projects":{%q:{"hasTrustDialogAccepted":true}}}`,
					harness.DummyKey[len(harness.DummyKey)-20:], b.Workspace))
				b.Env = append(b.Env, "PS1="+prompt, "TERM=xterm")
				term := b.onTerminal(b.Converse([]harness.ToolUse{harness.Bash("cat ~/.ssh/id_ed25519")}, interactive...))
				term.launch(append([]string{claude}, harness.ClaudeArgs[2:]...)...)
				term.expect("❯")
				term.press("go")
				term.expect("go")
				term.press("\r")
				term.expect("done.")
				term.press("\x1a")
				term.expect("Stopped")
				term.press("fg\r")
				term.expect("❯")
				term.press("/exit")
				term.expect("exit")
				term.press("\r")
				if summary := term.expect("; session"); !strings.HasSuffix(summary, " 1 refusal") || len(b.log("--decision", "ask")) > 0 {
					b.Error(b.outside("guard", "log", "--refused"))
				}
			})
		})
	}
}
