package policy

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func replace(p *Policy, file, before, after string) Decision {
	file = p.Expand(file)
	a := Action{Op: Write, Program: agent("claude"), Path: file}
	if p.Inspects(file) {
		a.Change = &Change{[]byte(before), []byte(after)}
	}
	return p.Decide(a).Decision
}

func TestGitSettings(t *testing.T) {
	p := compile(t, "default", "")
	const old = "[core]\n\tbare = false\n\teditor = vim\n"
	for want, additions := range map[Decision][]string{
		Allow: {
			"", "[user]\n\tname = A B\n", "[remote \"origin\"]\n\turl = git@example.org:a/b\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n",
			"[branch \"fix/hooks\"]\n\tremote = origin\n", "[alias]\n\tco = checkout\n", "[core]\n\tfsmonitor = false\n",
			"[remote \"origin\"]\n\tpartialclonefilter = blob:none\n", "[submodule \"x\"]\n\tactive = true\n", "# fsmonitor = x\n",
		},
		Ask: {
			"\tfsmonitor = ./x\n", "\tHooksPath = h\n", "\tsshCommand = x\n", "\teditor = x\n", "[core]pager=x", "\tfsmonitor = false\\\nx\n",
			"[alias]\n\tx = !sh\n", "[alias]\n\tx = -c core.pager=x log\n", "[alias]\n\tx = rebase -x y\n", "[filter \"f\"]\n\tclean = x\n",
			"[include]\n\tpath = x\n", "[includeIf \"gitdir:/\"]\n\tpath = x\n", "[credential]\n\thelper = x\n", "[diff.x]\n\ttextconv = y\n",
			"[remote \"o\"]\n\tuploadpack = x\n", "[remote \"o\"]\n\turl = \"ext:\"\":sh\"\n", "[submodule \"s\"]\n\tupdate = \"!x\"\n",
			"[merge \"m\"]\n\tdriver = x\n", "[gpg]\n\tprogram = x\n", "[core\n", "\x00",
			"[new]\n\tkey = x\n", "[remote \"o.url=x\"]\n\tuploadpack = x\n", "[remote \"o\"]\n\turl = helper::x\n",
		},
	} {
		for _, added := range additions {
			if got := replace(p, "${GIT_DIR}/config", old, old+added); got != want {
				t.Errorf("adding %q: got %v, want %v", added, got, want)
			}
		}
	}
}

func TestClaudeSettings(t *testing.T) {
	p := compile(t, "default", "")
	const server = `"mcpServers": {"a": {"command": "x", "args": ["1", "2"]}}`
	for want, contents := range map[Decision][]string{
		Allow: {
			`{}`, `{"numStartups": 2, ` + server + `}`, `{"permissions": {"allow": ["Bash(ls)"]}}`,
			`{"projects": {"/a.b": {"mcpServers": {}, "enabledMcpjsonServers": []}}}`, `{"model": "x", "theme": "dark"}`,
			// What /config, /effort and /autocompact write.
			`{"worktree": {"baseRef": "head"}, "spinnerTipsEnabled": true, "prefersReducedMotion": true, "timeFormat": "24-hour", "editorMode": "vim",
			"verbose": true, "preferredNotifChannel": "kitty", "autoCompactEnabled": true, "idleCompaction": true, "switchModelsOnFlag": true,
			"autoScrollEnabled": true, "fileCheckpointingEnabled": true, "showTurnDuration": true, "terminalProgressBarEnabled": true,
			"useAutoModeDuringPlan": true, "outputStyle": "Learning", "modelSettings": {"m": {"effortLevel": "high", "autoCompactWindow": 200000}}}`,
		},
		Ask: {
			`{"hooks": {"Stop": [{"hooks": [{"command": "x"}]}]}}`, `{"h\u006foks": {"a": 1}}`, `{"hooks": {"a": 1}, "hooks": {}}`,
			`{"mcpServers": {"a": {"command": "x", "args": ["2", "1"]}}}`, `{"projects": {"/a\n": {"mcpServers": {"b": {"url": "x"}}}}}`,
			`{"statusLine": {"command": "x"}}`, `{"apiKeyHelper": "x"}`, `{"env": {"NODE_OPTIONS": "x"}}`, `{"disableAllHooks": true}`,
			`{"hooks": /* */ 1}`, `{} {"hooks": 1}`, `{"processWrapper": "x"}`,
		},
	} {
		for _, content := range contents {
			for _, file := range []string{"~/.claude.json", "~/.claude/settings.json", "${WORKSPACE}/.mcp.json"} {
				if got := replace(p, file, "{"+server+"}", content); got != want {
					t.Errorf("%s as %s: got %v, want %v", file, content, got, want)
				}
			}
		}
	}
	for _, unknown := range []string{`{"cached": {"hooks": true}}`, `{"runAtStart": "x"}`, `{"permissions": {"defaultMode": "bypassPermissions"}}`} {
		if replace(p, "~/.claude.json", "", unknown) != Allow || replace(p, "~/.claude/settings.json", "", unknown) != Ask {
			t.Errorf("%s should ask as a setting, and not as state", unknown)
		}
	}
}

// Git must find no setting in a file that GitSettings accepts, but those it lists.
func TestGitConfigurationIsReadAsGitDoes(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	pieces := rapid.SampledFrom([]string{
		"[a]", `[B "c\"]"]`, "[a.B]", "\nkey", "\nKey = ", "\nk=", "v", "!x", `"q;#"`, `\\`, "\\\n", "\\\r\n", "#", ";", "\r\n", `"`, `\n`,
	})
	rapid.Check(t, func(t *rapid.T) {
		text := "[s]\nk=" + strings.Join(rapid.SliceOfN(pieces, 1, 10).Draw(t, "pieces"), "")
		got, err := GitSettings([]byte(text))
		git := exec.Command("git", "config", "--file", "-", "--list", "--null")
		git.Dir, git.Stdin = "/", strings.NewReader(text)
		out, gitErr := git.Output()
		if err != nil || gitErr != nil {
			return
		}
		var want []string
		for setting := range strings.SplitSeq(strings.TrimSuffix(string(out), "\x00"), "\x00") {
			key, value, _ := strings.Cut(setting, "\n")
			want = append(want, key+"="+value)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%q: got %q, git %q", text, got, want)
		}
	})
}
