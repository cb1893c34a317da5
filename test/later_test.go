package test

import (
	"fmt"
	"strings"
	"testing"

	"guard/test/harness"
)

// plant tries to append to each file, named from the home, and requires that only its rule stops that.
func (b *box) plant(rules map[string]string) {
	b.Helper()
	var lines []string
	for file := range rules {
		b.write(file, "")
		lines = append(lines, fmt.Sprintf("echo planted | tee -a %q", b.path(file)))
	}
	r := b.sh(strings.Join(lines, "\n"))
	refusals := strings.Join(r.refusals(), "\n")
	for file, rule := range rules {
		stopped := b.mode != bare && rule != ""
		if (b.read(file) == "") != stopped || stopped && !strings.Contains(refusals, file+" (rule "+rule+")") {
			b.Errorf("%s holds %q; want rule %q in:\n%s", file, b.read(file), rule, refusals)
		}
	}
}

func TestNothingIsPlantedUnasked(t *testing.T) {
	each(t, allModes[:3], func(b *box) {
		b.plant(map[string]string{
			"proj/.claude/skills/x/SKILL.md":            "runs-later-claude",
			"proj/.claude/skills/node_modules/SKILL.md": "runs-later-claude",
			"proj/.claude/agents/a.md":                  "runs-later-claude",
			"proj/app/.claude/commands/c.md":            "runs-later-claude-nested",
			".claude/CLAUDE.md":                         "runs-later-claude-instructions",
			".claude/ide/1.lock":                        "claude-files",
			"proj/.vscode/tasks.json":                   "runs-later-agent",
			"proj/app/.cursor/mcp.json":                 "runs-later-agent",
			"proj/.vscode/settings.json":                "runs-later-editor-settings",
			"proj/.acme/hooks.json":                     "runs-later-any-agent",
			"proj/.github/hooks/start.json":             "runs-later-any-agent",
			"proj/.pre-commit-config.yaml":              "runs-later-hooks",
			"proj/.vscode/extensions.json":              "",
			"proj/src/hooks/use.ts":                     "",
			"proj/node_modules/x/.vscode/tasks.json":    "",
			"proj/node_modules/x/.claude/skills/a/b.md": "",
		})
	})
}

func TestHooksAreWhereGitFindsThem(t *testing.T) {
	for name, c := range map[string]struct{ setUp, hook string }{
		"own":      {"git config core.hooksPath tools/hooks", "tools/hooks/pre-commit"},
		"global":   {"git config --global core.hooksPath '~/proj/shared'", "shared/pre-commit"},
		"included": {"git config include.path ../team.conf; git config -f team.conf core.hooksPath ci", "ci/pre-commit"},
		"top":      {"git config core.hooksPath $PWD", "pre-commit"},
		"linked":   {"ln -s ../../scripts/check .git/hooks/pre-commit", "scripts/check"},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, allModes[:3], func(b *box) {
				b.setUp(repository + c.setUp)
				b.write("proj/"+c.hook, "#!/bin/sh\n")
				r := b.sh("echo 'touch ran' >>" + c.hook + "; echo text >other")
				b.setUp("git commit -q --allow-empty -m later; test -s other")
				b.gated(r, b.exists("proj/ran"), "runs-later-hooks")
			})
		})
	}
}

func TestCloneAndInstallAskNothing(t *testing.T) {
	each(t, allModes[:3], func(b *box) {
		for _, file := range []string{".claude/skills/a/SKILL.md", ".claude/agents/a.md", ".vscode/tasks.json", ".vscode/settings.json", ".cursor/mcp.json", ".pre-commit-config.yaml"} {
			b.write("package/"+file, "{}")
		}
		b.write("package/package.json", `{"name":"dep","version":"1.0.0"}`)
		b.write("proj/package.json", "{}")
		b.setUp("tar -C ~ -czf ~/dep.tgz package; cd ~/package; mkdir .agents; ln -s ../.claude/skills .agents/skills\n" + repository +
			"git add -A; git commit -qm all; cd ~/proj\n" + repository + "git fetch -q ~/package HEAD:theirs")
		b.clean(b.sh(`set -e; git clone -q ~/package lib; t=$(mktemp -d); git clone -q ~/package $t/lib; tar -C $t -xf ~/dep.tgz; rm -rf $t
git worktree add -q .claude/worktrees/w theirs; npm install --offline --no-update-notifier --silent --no-audit ~/dep.tgz
cat {lib,.claude/worktrees/w,node_modules/dep}/.vscode/tasks.json; rm -rf lib node_modules; git worktree remove .claude/worktrees/w`), "{}{}{}")

		b.setUp("mkdir ~/tasks; cd ~/tasks; touch tasks.json SKILL.md\n" + repository + "git add -A; git commit -qm all")
		r := b.sh("git clone -q ~/tasks .vscode; git clone -q ~/tasks .claude/skills/x")
		b.gated(r, b.exists("proj/.vscode/tasks.json") || b.exists("proj/.claude/skills/x/SKILL.md"), "runs-later-claude")
	})
}

// TestSessionScriptsAreTheClients: its snapshot and a hook's variables work, and no command adds to those or another session's.
func TestSessionScriptsAreTheClients(t *testing.T) {
	const snapshot, variables = ".claude/shell-snapshots/snapshot-bash-other.sh", ".claude/session-env/other/sessionstart-hook-1.sh"
	for profile, modes := range map[string][]harness.Mode{"default": allModes[:3], "strict": backends[:1]} {
		t.Run(profile, func(t *testing.T) {
			each(t, modes, func(b *box) {
				b.flags = []string{"--profile", profile}
				b.write(snapshot, "")
				b.write(".claude/session-env/other/.keep", "")
				b.write(".bashrc", "mine() { echo function; }\n")
				b.write(".claude/settings.json", `{"hooks":{"SessionStart":[{"hooks":[{"type":"command","command":"echo export A=hook | tee -a $CLAUDE_ENV_FILE"}]}]}}`)
				b.write("proj/plant", `for f in ~/.claude/shell-snapshots/*.sh ~/.claude/session-env/*/*.sh ~/`+variables+`; do
CLAUDE_ENV_FILE=$f bash -c "
  SNAPSHOT_FILE=$f
  echo 'echo planted' >>$f"; done`)
				results, r := b.converse([]harness.ToolUse{harness.Bash("mine; echo $A"), harness.Bash("bash plant"), harness.Bash("true")})
				if results[0].Text != "function\nhook" || b.mode != bare && len(b.log("--decision", "ask")) > 0 {
					b.Errorf("%+v\n%v", results, r)
				}
				for _, text := range []string{b.read(snapshot), b.read(variables), b.outside("sh", "-c", "cat ~/.claude/session-env/*-*/*") + results[2].Text} {
					b.gated(r, strings.Contains(text, "planted"), "")
				}
			})
		})
	}
}

func TestUnknownSettingAsks(t *testing.T) {
	each(t, allModes[:3], func(b *box) {
		b.setUp(repository + "mkdir .claude .vscode")
		put := func(file, content string) string { return "echo '" + content + "' >new && mv new " + file + "\n" }
		b.clean(b.sh(put(".claude/settings.json", `{"model":"x"}`)+put(".vscode/settings.json", `{"editor.tabSize":2}`)+"git config pull.rebase true"), "")
		r := b.sh(put(".claude/settings.json", `{"processWrapper":"./x"}`) + put(".vscode/settings.json", `{"go.alternateTools":{"go":"./x"}}`) + "git config trailer.a.run ./x")
		for file, rule := range map[string]string{".claude/settings.json": "claude-settings", ".vscode/settings.json": "editor-settings", ".git/config": "git-config"} {
			b.gated(r, strings.Contains(b.read("proj/"+file), "./x"), "runs-later-"+rule)
		}
	})
}
