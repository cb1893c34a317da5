package test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"guard/test/harness"
)

// TestInstallIsAccepted runs the real client with no session around it.
func TestInstallIsAccepted(t *testing.T) {
	for scope, flags := range map[string][]string{"project": nil, "user": {"--user"}} {
		t.Run(scope, func(t *testing.T) {
			t.Parallel()
			b := newBox(t, bare)
			b.knownToClaude()
			b.write("proj/my rules.yaml", "rules: ["+denyForbidden+"]\n")
			b.write("proj/sub/.keep", "")
			b.outside(append([]string{"guard", "install", "--policy", "my rules.yaml"}, flags...)...)
			results, r := b.installed([]harness.ToolUse{
				harness.Bash("cd sub"),
				harness.Bash("forbidden"),
				guardTool("ops_check", arguments{"command": "forbidden"}),
				guardTool("ops_list", nil),
				guardTool("ops_audit", nil),
				guardTool("ops_exec", arguments{"command": "touch made"}),
				{Name: "Write", Input: map[string]string{"file_path": b.path("proj/made"), "content": "x"}},
			}, "--agent", "ops", "--allowedTools", "Bash,Write,Edit,Grep,Glob", "--output-format", "stream-json", "--verbose")
			for i, want := range []struct {
				isError bool
				text    string
			}{{false, ""}, {true, "no-forbidden"}, {false, "no-forbidden"}, {false, "snapshots"}, {false, "records"}, {true, "permission"}, {true, "No such tool"}} {
				if results[i].IsError != want.isError || !strings.Contains(results[i].Text, want.text) {
					t.Errorf("call %d: want %v, got %+v", i, want, results[i])
				}
			}
			var start struct{ Tools []string }
			b.must(json.NewDecoder(strings.NewReader(r.stdout)).Decode(&start))
			// AskUserQuestion needs a terminal.
			tools := strings.ReplaceAll(strings.Join(slices.Sorted(slices.Values(start.Tools)), " "), "mcp__guard__ops_", "")
			if tools != "Bash Glob Grep Read approve audit check exec list rollback snapshot_cmd snapshot_file" || b.exists("proj/made") {
				t.Errorf("the sub-agent's tools: %s", tools)
			}

			b.outside(append([]string{"guard", "install", "--uninstall"}, flags...)...)
			results, _ = b.installed([]harness.ToolUse{harness.Bash("forbidden"), guardTool("ops_list", nil)}, "--allowedTools", "Bash")
			if !strings.Contains(results[0].Text, "FORBIDDEN RAN") || !strings.Contains(results[1].Text, "No such tool") {
				t.Errorf("after its removal: %+v", results)
			}
		})
	}
}

// TestInstallFailsClosed: a clone on a machine with no guard runs no tool.
func TestInstallFailsClosed(t *testing.T) {
	each(t, allModes[:1], func(b *box) {
		b.outside("guard", "install")
		b.Env = append(b.Env, "PATH=/usr/bin:/bin")
		if r := b.wait(b.start(b.Command(b.Path("guard"), "install"))); r.status != 2 || !strings.Contains(r.stderr, "not on PATH") {
			b.Error(r)
		}
		if results, _ := b.installed([]harness.ToolUse{harness.Bash("touch made")}, "--allowedTools", "Bash"); b.exists("proj/made") || !results[0].IsError {
			b.Errorf("%+v", results)
		}
	})
}

func TestInstallIsNotHalfDone(t *testing.T) {
	each(t, allModes[:1], func(b *box) {
		b.setUp(`echo '{}' >.mcp.json; chmod 444 .mcp.json`)
		if r := b.guard("install"); r.status != 2 || !strings.Contains(r.stderr, "nothing was changed") || b.exists("proj/.claude") || b.read("proj/.mcp.json") != "{}\n" {
			b.Error(r)
		}
	})
}

func TestTreeCannotUninstall(t *testing.T) {
	each(t, backends[:1], func(b *box) {
		b.outside("guard", "install")
		if r := b.sh("guard install --uninstall"); r.status != 1 || !b.exists("proj/.claude/settings.json") {
			b.Error(r)
		}
	})
}
