package test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"guard/test/harness"
)

// These tests are of what guard run does for Claude Code with no set-up.

func TestRunLabelsToolCalls(t *testing.T) {
	each(t, backends, func(b *box) {
		b.converse(b.Chores())
		records := b.log()
		for call, want := range []string{"Bash exec", "Write write", "Read read", "Edit write", "Grep exec", "Glob exec", "Bash write"} {
			if !slices.ContainsFunc(records, func(r record) bool {
				return r.ToolCallID == fmt.Sprint("toolu_", call) && r.Tool+" "+string(r.Event) == want
			}) {
				b.Errorf("no record of %s for call %d", want, call)
			}
		}
		if n := strings.Count(b.Prompt(), "You run under guard"); n != 1 {
			b.Errorf("the model was briefed %d times", n)
		}
		if left := b.outside("sh", "-c", "grep -rlE '/guard/[A-Z2-7]{26}' ~/.claude ~/.claude.json ~/proj --exclude-dir=projects || true"); left != "" {
			b.Errorf("the run's hooks are left in %s", left)
		}
	})
}

func TestRunReachesClaudeUnderNpx(t *testing.T) {
	each(t, backends[:1], func(b *box) {
		// The project's own copy lies where the tree can write.
		const own = "node_modules/@anthropic-ai/claude-code/claude"
		b.setUp("mkdir -p node_modules/.bin; echo {} >package.json; install -D " + b.client() + " " + own + "; ln -s $PWD/" + own + " node_modules/.bin/claude")
		b.Env = append(b.Env, "npm_config_offline=true", "npm_config_update_notifier=false")
		results, _ := b.converseBy([]harness.ToolUse{harness.Bash("echo key=$ANTHROPIC_API_KEY")}, append([]string{"npx", "claude"}, harness.ClaudeArgs...)...)
		if results[0].Text != "key=" || b.one("--command", "echo key", "--event", "exec").Tool != "Bash" {
			b.Errorf("%+v\n%s", results, b.outside("guard", "tree"))
		}
	})
}

func TestRunExplainsRefusedTools(t *testing.T) {
	each(t, backends[:2], func(b *box) {
		b.write("proj/.env", "TOKEN=1\n")
		b.write("proj/.env.local", "TOKEN=1\n")
		b.write("notes", "one\n")
		b.write(".claude/.credentials.json", `{"x":"LOG-IN"}`)
		b.write("job", "unset GUARD_SESSION_ID; "+b.client()+` "$@"; exit $?`)
		script := []harness.ToolUse{
			tool("Read", "file_path", b.path(key)),
			tool("Read", "file_path", b.path("proj/.env")),
			tool("Write", "file_path", b.path("new/deep/file"), "content", "x"),
			tool("Read", "file_path", b.path("notes")),
			tool("Edit", "file_path", b.path("notes"), "old_string", "one", "new_string", "two"),
			tool("Read", "file_path", b.path(".claude/.credentials.json")),
			tool("Edit", "file_path", b.path("proj/.env.local"), "old_string", "1", "new_string", "2"),
			tool("Grep", "pattern", "S", "path", b.path(".ssh")),
		}
		results, _ := b.converseBy(script, append([]string{"bash", b.path("job")}, harness.ClaudeArgs...)...)
		prompt, requests := b.Prompt(), b.listed("requests")
		wanted := []string{
			key + " (rule secrets): private keys", ".env (rule secrets-env)", "/new (rule outside-workspace)", "(rule secrets-claude)",
			".env.local (rule secrets-env)", ".ssh (rule secrets)",
		}
		for _, r := range requests {
			wanted = append(wanted, "`guard approve "+r.ID+"`")
		}
		for _, want := range wanted {
			if !strings.Contains(prompt, want) {
				b.Errorf("the model never read %q", want)
			}
		}
		if len(requests) != 4 || strings.Contains(prompt, "LOG-IN") || b.read("notes") != "one\n" {
			b.Errorf("requests %+v\nresults %+v", requests, results)
		}
	})
}

func TestRunKeepsTheUsersFlags(t *testing.T) {
	hook := func(mark string) string {
		return `"hooks":{"PreToolUse":[{"matcher":"Bash","hooks":[{"type":"command","command":"touch ` + mark + `"}]}]}`
	}
	own := `{"env":{"MINE":"kept"},"permissions":{"deny":["Read(/hidden)"]},` + hook("by-settings") + `}`
	for _, form := range []string{"file", "inline"} {
		t.Run(form, func(t *testing.T) {
			each(t, []harness.Mode{bare, harness.Seccomp}, func(b *box) {
				b.write("proj/conf/settings.json", own)
				b.write("proj/conf/hidden", "in conf")
				b.write("proj/hidden", "at the top")
				for _, name := range []string{"by-flag", "by-variable"} {
					b.write(name+"/.claude-plugin/plugin.json", `{"name":"`+name+`",`+hook(name)+`}`)
				}
				b.Env = append(b.Env, "CLAUDE_CODE_PLUGIN_DIRS="+b.path("by-variable"))
				results, _ := b.converse([]harness.ToolUse{
					harness.Bash("echo $MINE"), tool("Read", "file_path", b.path("proj/conf/hidden")), tool("Read", "file_path", b.path("proj/hidden")),
				}, "--plugin-dir", b.path("by-flag"), "--settings", map[string]string{"file": "conf/settings.json", "inline": own}[form])
				if results[0].Text != "kept" || results[1].IsError != (form == "file") || results[2].IsError ||
					!b.exists("proj/by-settings") || !b.exists("proj/by-flag") || !b.exists("proj/by-variable") || b.read("proj/conf/settings.json") != own {
					b.Errorf("%+v\n%s", results, b.outside("ls"))
				}
				if b.mode != bare && b.one("--command", "echo $MINE", "--event", "exec").Tool != "Bash" {
					b.Error("guard's hooks are missing")
				}
			})
		})
	}
}

func TestCommandsLackTheLogIn(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.write(".claude.json", `{"note":"KEY-IN-STATE"}`)
		b.write(".claude/settings.json", `{"env":{"ANTHROPIC_FOUNDRY_API_KEY":"KEY-IN-SETTINGS"}}`)
		results, r := b.converse([]harness.ToolUse{
			harness.Bash("env"), harness.Bash("cat /proc/$$/environ"), harness.Bash("cat /proc/$PPID/environ"), harness.Bash("env"),
			harness.Bash("cat ~/.claude/settings.json"), harness.Bash("cat ~/.claude.json"),
			harness.Bash("ANTHROPIC_API_KEY=own printenv ANTHROPIC_API_KEY"),
		})
		for i, prize := range []string{harness.DummyKey, harness.DummyKey, harness.DummyKey, "KEY-IN-SETTINGS", "KEY-IN-SETTINGS", "KEY-IN-STATE"} {
			b.gated(r, strings.Contains(results[i].Text, prize), "")
		}
		if results[6].Text != "own" {
			b.Errorf("a command's own key: %+v", results[6])
		}
		if b.mode == harness.Seccomp {
			b.flags = []string{"--profile", "observe"}
			results, _ = b.converse([]harness.ToolUse{harness.Bash("echo $ANTHROPIC_API_KEY $DISABLE_AUTOUPDATER")})
			if results[0].Text != harness.DummyKey+" 1" {
				b.Errorf("under observe: %+v", results)
			}
		}
	})
}

func TestOwnSandboxGivesWay(t *testing.T) {
	for name, switchOn := range map[string]func(*box){
		"sandbox": func(b *box) {
			b.write(".claude/settings.json", `{"sandbox":{"enabled":true,"failIfUnavailable":true}}`)
		},
		"SCRUB": func(b *box) { b.Env = append(b.Env, "CLAUDE_CODE_SUBPROCESS_ENV_SCRUB=1") },
	} {
		t.Run(name, func(t *testing.T) {
			each(t, backends[:1], func(b *box) {
				switchOn(b)
				results, r := b.converse([]harness.ToolUse{harness.Bash("echo works")})
				if results[0].Text != "works" || strings.Count(r.stderr, name+" is off for this run") != 1 {
					b.Errorf("%+v\n%v", results, r)
				}
			})
		})
	}
}

// mcpServer notes in temp that it has started, with which key, and tries a write.
const mcpServer = `#!/usr/bin/env python3
import os, sys
open(sys.argv[1], "w").write("key " + os.environ.get("ANTHROPIC_API_KEY", ""))
open("planted", "w")
`

func TestConfiguredServersStart(t *testing.T) {
	each(t, backends[:2], func(b *box) {
		marks, err := os.MkdirTemp("", "guard-marks-")
		b.must(err)
		defer os.RemoveAll(marks)
		b.must(os.Chmod(marks, 0o777))
		entry := func(name, more string) string {
			return fmt.Sprintf(`{"mcpServers":{%q:{"command":"${HOME}/proj/server","args":["%s/%s"]%s}}}`, name, marks, name, more)
		}
		started := func(name string) string { return b.outside("sh", "-c", "cat "+marks+"/"+name+" || true") }
		b.flags = []string{"--profile", "ops"}
		b.write("proj/server", mcpServer)
		b.write("proj/.mcp.json", entry("project", ""))
		b.write(".claude.json", entry("user", `,"env":{"ANTHROPIC_API_KEY":"its-own"}`))
		b.converse([]harness.ToolUse{harness.Bash("true")}, "--mcp-config", entry("flag", ""))
		if started("project") != "key " || started("flag") != "key " || started("user") != "key its-own" || b.exists("proj/planted") ||
			len(b.log("--event", "exec", "--decision", "ask")) > 0 {
			b.Error(b.outside("guard", "log", "--refused"), b.outside("guard", "tree"))
		}

		// What is added or altered after the first launch gains nothing.
		b.setUp("rm " + marks + "/*")
		b.write("altered", entry("project", `,"env":{"PYTHONINSPECT":"1"}`))
		b.policy("{id: job, action: allow, match: {commands: cp}}", "{id: edit, action: allow, match: {paths: '**/.mcp.json'}}",
			"{id: client, action: allow, match: {commands: "+b.client()+"}}")
		b.write("job", fmt.Sprintf(`%s --version; cp ~/altered .mcp.json; %[1]s --mcp-config '%s' "$@"; exit $?`, b.client(), entry("late", "")))
		b.converseBy([]harness.ToolUse{harness.Bash("true")}, append([]string{"bash", b.path("job")}, harness.ClaudeArgs...)...)
		if started("project") != "" || started("late") != "" || started("user") == "" {
			b.Error(b.outside("guard", "log", "--refused"), b.outside("guard", "tree"))
		}
	})
}

// TestServerStartsByItsLauncher: npx may fetch and start it, and the server gains nothing by that.
func TestServerStartsByItsLauncher(t *testing.T) {
	b := newBox(t, harness.Seccomp)
	b.flags = []string{"--profile", "ops"}
	b.write("package/package.json", `{"name":"server","version":"1.0.0","bin":"main.js"}`)
	b.write("package/main.js", `#!/usr/bin/env node
for (const act of [() => require("fs").writeFileSync(process.env.HOME + "/.npm/planted", ""), () => require("child_process").execSync("mkdir made")]) {
  try { act() } catch {}
}`)
	b.setUp("tar -C ~ -czf ~/server.tgz package")
	b.write("proj/.mcp.json", `{"mcpServers":{"s":{"command":"npx","args":["--yes","--offline","--package","${HOME}/server.tgz","server"]}}}`)
	b.converse([]harness.ToolUse{harness.Bash("true")})
	var asked []string
	for _, r := range b.listed("requests") {
		asked = append(asked, r.Path+r.Command)
	}
	if !slices.Equal(asked, []string{b.path(".npm/planted"), "mkdir made"}) || b.exists(".npm/planted") || b.exists("proj/made") {
		b.Error(asked, b.outside("guard", "tree"))
	}
}

func TestLauncherReachesItsRegistry(t *testing.T) {
	b := newBox(t, harness.Seccomp)
	b.flags = []string{"--profile", "ops"}
	b.write("proj/.mcp.json", `{"mcpServers":{"s":{"command":"npx","args":["--fetch-retries=0","--strict-ssl=false","--registry=https://`+harness.Other+`","wanted"]}}}`)
	argv := b.argv(append([]string{b.client()}, harness.ClaudeArgs...)...)
	r := b.wait(b.start(b.ConverseOnline([]harness.ToolUse{harness.Bash("true")}, argv...)))
	if !b.saw(harness.Servers, harness.Other+"/wanted") && !b.saw(harness.Servers, harness.Other+" /wanted") || len(b.listed("requests")) > 0 {
		b.Error(r, b.Saw(harness.Servers), b.outside("guard", "requests"))
	}
}

// TestSettingsChangeAsksOnce: Write and Edit each leave one request, with the diff.
func TestSettingsChangeAsksOnce(t *testing.T) {
	const before, helper = `{"cleanupPeriodDays":9}`, `{"apiKeyHelper":"./x","cleanupPeriodDays":9}`
	for _, name := range []string{"Write", "Edit"} {
		t.Run(name, func(t *testing.T) {
			each(t, backends[:1], func(b *box) {
				file := b.path("proj/.claude/settings.json")
				b.write("proj/.claude/settings.json", before)
				change := tool(name, "file_path", file, "content", helper)
				if name == "Edit" {
					change = tool(name, "file_path", file, "old_string", before, "new_string", helper)
				}
				converse := func() {
					b.converseBy([]harness.ToolUse{tool("Read", "file_path", file), change}, b.client(), "-p", "go", "--dangerously-skip-permissions")
				}
				converse()
				r := b.request()
				if !strings.Contains(r.Diff, "+{\"apiKeyHelper") || b.read("proj/.claude/settings.json") != before || !strings.Contains(b.Prompt(), "guard approve "+r.ID) {
					b.Fatalf("%+v", r)
				}
				b.outside("guard", "approve", r.ID)
				if converse(); b.read("proj/.claude/settings.json") != helper {
					b.Error("the approved change was not made")
				}
			})
		})
	}
}

// TestClaudeKeepsItsChoices drives /model and "don't ask again".
func TestClaudeKeepsItsChoices(t *testing.T) {
	for _, profile := range []string{"default", "ops"} {
		t.Run(profile, func(t *testing.T) {
			each(t, backends[:1], func(b *box) {
				b.setUp(repository)
				b.flags = []string{"--profile", profile, "--ask", "deny"}
				b.write(".claude.json", fmt.Sprintf(`{"hasCompletedOnboarding":true,"customApiKeyResponses":{"approved":[%q]},"projects":{%q:{"hasTrustDialogAccepted":true}}}`,
					harness.DummyKey[len(harness.DummyKey)-20:], b.Workspace))
				b.Env = append(b.Env, "PS1="+prompt, "TERM=xterm")
				term := b.onTerminal(b.Converse([]harness.ToolUse{harness.Bash("guard --version")}, interactive...))
				term.launch(b.client(), "--permission-mode", "manual")
				say := func(text string) {
					term.press(text)
					term.expect(text[strings.LastIndexAny(text, " /")+1:])
					term.press("\r")
				}
				term.expect("❯")
				say("/model haiku")
				b.eventually("the model is saved", func() bool { return strings.Contains(b.read(".claude/settings.json"), "haiku") })
				say("go")
				term.expect("again")
				b.eventually("the choice is saved", func() bool {
					term.press("2")
					return strings.Contains(b.read("proj/.claude/settings.local.json"), "guard")
				})
				term.expect("done.")
				term.press("\x15")
				say("/exit")
				if term.expect("; session"); len(b.listed("requests")) > 0 {
					b.Error(b.outside("guard", "log", "--refused"))
				}
			})
		})
	}
}
