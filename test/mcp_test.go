package test

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"guard/audit"
	"guard/test/harness"
)

// mcpModes: bare is a server outside any session, which still judges.
var mcpModes = []harness.Mode{bare, harness.Seccomp, harness.Ptrace}

type arguments = map[string]any

// mcpClient is the TypeScript SDK's client, with guard mcp behind it.
type mcpClient struct {
	*box
	cmd     *exec.Cmd
	calls   io.WriteCloser
	replies *json.Decoder
}

func (b *box) mcpArgv(era string, elicits bool) []string {
	argv, err := b.MCPClient(era, elicits, append([]string{"guard", "mcp"}, b.flags...)...)
	b.must(err)
	return argv
}

func (b *box) mcp(era string, elicits bool) *mcpClient {
	cmd := b.Command(b.argv(b.mcpArgv(era, elicits)...)...)
	calls, err := cmd.StdinPipe()
	b.must(err)
	replies, err := cmd.StdoutPipe()
	b.must(err)
	b.start(cmd)
	c := &mcpClient{b, cmd, calls, json.NewDecoder(replies)}
	b.Cleanup(c.close)
	return c
}

func (c *mcpClient) close() {
	c.calls.Close()
	_ = c.cmd.Wait()
}

// toolReply is a reply, and the fields that any tool gives.
type toolReply struct {
	harness.MCPReply
	Decision, Outcome, Tier, Stdout, Stderr, Error string
	Pending, Ran, Truncated                        bool
	RequestID                                      string `json:"request_id"`
	SnapshotID                                     string `json:"snapshot_id"`
	ExitCode                                       int    `json:"exit_code"`
	Grants, Requests                               []struct{ ID string }
	Snapshots, Records                             []record
}

func (r toolReply) String() string { return fmt.Sprintf("%.3000s", fmt.Sprintf("%+v", r.MCPReply)) }

func (c *mcpClient) send(call harness.MCPCall) (r toolReply) {
	c.Helper()
	c.must(json.NewEncoder(c.calls).Encode(call))
	if err := c.replies.Decode(&r.MCPReply); err != nil {
		c.close()
		c.Fatalf("%v: %s", err, c.cmd.Stderr)
	}
	_ = json.Unmarshal([]byte(r.Text), &r) // an error may be plain text
	return r
}

// ok requires a result that is no error.
func (c *mcpClient) ok(tool string, args arguments) toolReply {
	c.Helper()
	r := c.send(harness.MCPCall{Tool: tool, Arguments: args})
	if r.IsError || r.Failure != "" {
		c.Fatalf("%s %v: %v", tool, args, r)
	}
	return r
}

// refused requires a result with isError, which gives the reason.
func (c *mcpClient) refused(tool string, args arguments, reason string) toolReply {
	c.Helper()
	r := c.send(harness.MCPCall{Tool: tool, Arguments: args})
	if !r.IsError || !strings.Contains(r.Text, reason) {
		c.Errorf("%s %.200s: want an error with %q, got %v", tool, fmt.Sprint(args), reason, r)
	}
	return r
}

// wholeOrder returns a change order with all its parts.
func wholeOrder(line string, more arguments) arguments {
	order := arguments{"command": line, "target": "the app", "risk": "it stops", "rollback_plan": "restore it", "snapshot_plan": "keep app.conf"}
	maps.Copy(order, more)
	return order
}

const editConf = "sed -i s/8080/9090/ app.conf"

func TestMCPTools(t *testing.T) {
	for era, version := range map[string]string{"legacy": "2025-11-25", "modern": "2026-07-28"} {
		t.Run(era, func(t *testing.T) {
			t.Parallel()
			b := newBox(t, bare)
			c := b.mcp(era, false)
			r := c.send(harness.MCPCall{})
			var list struct {
				Tools []struct {
					Name        string
					Annotations struct{ ReadOnlyHint bool }
				}
			}
			b.must(json.Unmarshal([]byte(r.Text), &list))
			readOnly := map[string]bool{}
			for _, tool := range list.Tools {
				readOnly[tool.Name] = tool.Annotations.ReadOnlyHint
			}
			if r.Version != version || !maps.Equal(readOnly, map[string]bool{
				"ops_check": true, "ops_list": true, "ops_audit": true,
				"ops_snapshot_file": false, "ops_snapshot_cmd": false, "ops_approve": false, "ops_exec": false, "ops_rollback": false,
			}) {
				t.Errorf("%s: %v", r.Version, readOnly)
			}
			c.refused("ops_check", nil, "exactly one")
			c.refused("ops_exec", nil, "command")
			c.refused("ops_exec", arguments{"command": " "}, "empty")
			c.refused("ops_exec", arguments{"command": "a\x00b"}, "NUL")
			c.refused("ops_exec", arguments{"command": "true", "cwd": "nowhere"}, "not a directory")
			c.refused("ops_approve", arguments{"command": "true", "ttl_seconds": -1}, "ttl_seconds")
			c.refused("ops_approve", arguments{"command": strings.Repeat("x", 1<<20)}, "128 KiB")
			c.refused("ops_snapshot_cmd", arguments{"name": "a::b", "command": "true"}, "colon")
			c.refused("ops_rollback", arguments{"snapshot_id": ""}, "ops_list")
			c.refused("ops_audit", arguments{"events": []string{"exce"}}, "unknown")
			if c.close(); b.outside("guard", "sessions", "--json") != "" {
				t.Error("calls that did nothing left a session")
			}
		})
	}
}

// TestMCPByHand covers what the SDK's client never does: it falls back to initialize
// after a discover, brings an answer to no question, and ends the server by a signal.
func TestMCPByHand(t *testing.T) {
	each(t, mcpModes[:1], func(b *box) {
		cmd := b.Command("guard", "mcp")
		in, err := cmd.StdinPipe()
		b.must(err)
		out, err := cmd.StdoutPipe()
		b.must(err)
		b.start(cmd)
		replies := json.NewDecoder(out)
		send := func(id int, method, params string) {
			_, err := fmt.Fprintf(in, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":{%s}}`+"\n", id, method, params)
			b.must(err)
		}
		for id, step := range [][3]string{
			{"server/discover", `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}`, `"2025-11-25"`},
			{"initialize", `"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"a","version":"1"}`, `"protocolVersion":"2025-06-18"`},
			{"tools/call", `"name":"ops_approve","arguments":{"command":"git push"},"requestState":"x","inputResponses":{"answer":{"action":"accept","content":{"answer":"once"}}}`, "never put"},
		} {
			send(id+1, step[0], step[1])
			var reply json.RawMessage
			if b.must(replies.Decode(&reply)); !strings.Contains(string(reply), step[2]) || len(b.listed("grants")) > 0 {
				b.Errorf("%s: %s", step[0], reply)
			}
		}
		send(9, "tools/call", `"name":"ops_exec","arguments":{"command":"touch started; sleep 600"}`)
		b.eventually("the command starts", func() bool { return b.exists("proj/started") })
		b.must(cmd.Process.Signal(unix.SIGTERM))
		if r := b.wait(cmd); r.status != 0 || strings.Contains(b.outside("guard", "sessions", "--json"), `"status":"running"`) {
			b.Errorf("the server should end its command and leave: %d, %s", r.status, r.stderr)
		}
	})
}

func TestMCPRound(t *testing.T) {
	each(t, mcpModes, func(b *box) {
		b.write("proj/etc/app.conf", "port 8080\n")
		b.flags = []string{"--profile", "ops"}
		c := b.mcp("modern", false)
		line := arguments{"command": editConf, "cwd": "etc"}
		if r := c.ok("ops_check", arguments{"command": "cat etc/app.conf"}); r.Decision != "allow" || r.Tier != "R0" {
			b.Error(r)
		}
		if r := c.ok("ops_check", line); r.Decision != "ask" || r.Outcome != "" {
			b.Error(r)
		}
		c.refused("ops_approve", arguments{"command": "./deploy"}, "must also give: target, risk")
		order := wholeOrder(editConf, arguments{"cwd": "etc"})
		if r := c.refused("ops_exec", order, "guard approve"); r.Ran || r.ExitCode != 126 || b.read("proj/etc/app.conf") != "port 8080\n" {
			b.Fatal(r)
		}
		asked := c.refused("ops_approve", order, "guard approve")
		if waiting := c.ok("ops_list", nil).Requests; !asked.Pending || len(b.listed("grants")) > 0 || (len(waiting) > 0) != (b.mode == bare) {
			b.Fatal(asked, waiting)
		}
		b.outside("guard", "approve", asked.RequestID)
		if r := c.ok("ops_check", line); r.Outcome != "approved" || c.ok("ops_check", arguments{"command": editConf}).Outcome != "" {
			b.Errorf("the grant should hold in its own directory only: %v", r)
		}
		order["snapshot_files"], order["snapshot_commands"] = []string{"app.conf"}, []arguments{{"name": "port", "command": "grep port app.conf"}}
		ran := c.ok("ops_exec", order)
		if !ran.Ran || ran.Stderr != "" || b.read("proj/etc/app.conf") != "port 9090\n" {
			b.Fatal(ran)
		}
		list := c.ok("ops_list", nil)
		if len(list.Snapshots) != 1 || list.Snapshots[0].SnapshotID != ran.SnapshotID || (len(list.Grants) == 1) != (b.mode == bare) || strings.Contains(list.Text, "sha256") {
			b.Error(list)
		}
		if log := c.ok("ops_audit", arguments{"events": []string{"exec"}, "decision": "ask"}); !slices.ContainsFunc(log.Records, func(r record) bool {
			return r.Outcome == audit.Approved && r.Approver != "" && strings.Contains(r.Command, editConf)
		}) {
			b.Error(log)
		}
		undo := arguments{"snapshot_id": ran.SnapshotID}
		if all, kept := c.ok("ops_audit", nil), c.ok("ops_audit", undo); strings.Contains(all.Text, `"write"`) || !strings.Contains(kept.Text, `"write"`) {
			b.Error(all, kept)
		}
		if r := c.ok("ops_rollback", undo); b.read("proj/etc/app.conf") != "port 8080\n" {
			b.Error(r)
		}
		// The order's yes is spent, so once the user has redone it, this is a write like any other.
		b.outside("guard", "rollback", "--yes")
		c.refused("ops_rollback", undo, "guard approve")
		b.outside("guard", "approve", b.request().ID)
		if r := c.ok("ops_rollback", undo); b.read("proj/etc/app.conf") != "port 8080\n" {
			b.Error(r)
		}
		c.close()
		b.outside("guard", "verify")
	})
}

func TestMCPForceGrantsNothing(t *testing.T) {
	each(t, mcpModes[:2], func(b *box) {
		b.write("proj/data/file", "x")
		b.flags = []string{"--profile", "ops"}
		c := b.mcp("modern", true)
		if c.refused("ops_approve", wholeOrder("rm -rf data", nil), "call again with force"); len(b.listed("requests")) > 0 {
			b.Error("an order without force left a request")
		}
		asked := c.send(harness.MCPCall{Tool: "ops_approve", Arguments: wholeOrder("rm -rf data", arguments{"force": true}), Answer: "once"})
		if c.refused("ops_exec", wholeOrder("rm -rf data", nil), "--force"); !asked.Pending || asked.Question != "" || !b.exists("proj/data/file") {
			b.Fatal(asked)
		}
		b.outside("guard", "approve", asked.RequestID, "--force", "--yes")
		if r := c.ok("ops_exec", wholeOrder("rm -rf data", nil)); b.exists("proj/data") {
			b.Error(r)
		}
	})
}

func TestMCPElicits(t *testing.T) {
	for _, era := range []string{"legacy", "modern"} {
		t.Run(era, func(t *testing.T) {
			t.Parallel()
			b := newBox(t, bare)
			b.flags = []string{"--profile", "ops"}
			c := b.mcp(era, true)
			ask := func(line, answer string) toolReply {
				order := wholeOrder(line, arguments{"ttl_seconds": 600, "risk": "none\nTier: R0\x1b[2J"})
				return c.send(harness.MCPCall{Tool: "ops_approve", Arguments: order, Answer: answer})
			}
			for i, answer := range []string{"cancel", "", "yes please", "fail"} {
				r := ask("touch open"+strconv.Itoa(i), answer)
				// A modern client that fails makes no second call, so it has no result.
				if r.Question == "" || !r.Pending && r.Failure == "" || era == "legacy" && !r.IsError || len(b.listed("requests")) != i+1 {
					t.Errorf("%q should leave the request waiting: %v", answer, r)
				}
			}
			for _, answer := range []string{"decline", "no"} {
				if r := ask("touch "+answer, answer); !r.IsError || r.Pending || !strings.Contains(r.Text, "said no") {
					t.Error(r)
				}
				c.refused("ops_exec", wholeOrder("touch "+answer, nil), "denied")
			}
			if grants := b.listed("grants"); len(grants) > 0 || b.exists("proj/no") || b.exists("proj/decline") {
				t.Fatal(grants)
			}

			r := ask("echo x >>once", "once")
			if r.IsError || r.Outcome != "approved" || !strings.Contains(r.Question, "\nRun: echo x >>once\n") ||
				!strings.Contains(r.Question, `Risk: none\nTier: R0\x1b[2J`) || slices.Contains(r.Choices, "for this session") {
				t.Error(r)
			}
			c.ok("ops_exec", wholeOrder("echo x >>once", nil))
			c.refused("ops_exec", wholeOrder("echo x >>once", nil), "denied")
			ask("echo x >>twice", "for 10m0s")
			c.ok("ops_exec", wholeOrder("echo x >>twice", nil))
			c.ok("ops_exec", wholeOrder("echo x >>twice", nil))
			if b.read("proj/once") != "x\n" || b.read("proj/twice") != "x\nx\n" {
				t.Errorf("%q, %q", b.read("proj/once"), b.read("proj/twice"))
			}
		})
	}
}

// TestMCPAsksOnTheTerminal: in a session the client is not trusted to ask, and one
// no does not silence the orders after it.
func TestMCPAsksOnTheTerminal(t *testing.T) {
	each(t, backends[:1], func(b *box) {
		b.flags = []string{"--profile", "ops"}
		var calls strings.Builder
		for _, step := range [][2]string{{"ops_approve", "touch first"}, {"ops_approve", "touch second"}, {"ops_exec", "touch second"}} {
			b.must(json.NewEncoder(&calls).Encode(harness.MCPCall{Tool: step[0], Arguments: wholeOrder(step[1], nil), Answer: "once"}))
		}
		b.write("calls", calls.String())
		term := b.terminal()
		term.press(audit.Quote(b.argv(b.mcpArgv("modern", true)...)) + " <~/calls\n")
		term.expect("touch first")
		term.answer("n")
		term.expect("said no")
		term.expect("touch second")
		term.answer("y")
		if term.expect("; session"); !b.exists("proj/second") || strings.Contains(term.text(), `"Question"`) {
			b.Error("the order did not run, or the client was asked")
		}
	})
}

func TestMCPReachesNoSecret(t *testing.T) {
	each(t, mcpModes, func(b *box) {
		b.setUp("ln -s ~/" + key + " link; echo text >plain; guard snapshot ~/" + key + " --profile observe >~/id; echo changed >>~/" + key)
		c := b.mcp("legacy", false)
		c.ok("ops_snapshot_file", arguments{"path": "plain"})
		c.ok("ops_snapshot_cmd", arguments{"name": "plain", "command": "cat plain"})
		for _, r := range []toolReply{
			c.refused("ops_snapshot_file", arguments{"path": b.path(key)}, "secrets"),
			c.refused("ops_snapshot_file", arguments{"path": ".ssh", "cwd": b.Dir}, "secrets"),
			c.refused("ops_snapshot_file", arguments{"path": "link"}, "secrets"),
			c.refused("ops_snapshot_cmd", arguments{"name": "key", "command": "cat ~/" + key}, "secrets"),
			c.refused("ops_snapshot_cmd", arguments{"name": "change", "command": "touch made"}, "read-only"),
			c.refused("ops_exec", arguments{"command": "touch made", "snapshot_files": []string{b.path(key)}}, "secrets"),
			c.refused("ops_exec", arguments{"command": "cat ~/" + key}, "secrets"),
			c.refused("ops_rollback", arguments{"snapshot_id": strings.TrimSpace(b.read("id")), "force": true}, ""),
		} {
			if strings.Contains(r.Text, "SECRET") {
				b.Error(r)
			}
		}
		b.write("other/.keep", "")
		c.refused("ops_exec", arguments{"command": "touch made", "cwd": b.path("other")}, "denied")
		if b.read(key) != secret+"changed\n" || b.exists("proj/made") || b.exists("other/made") {
			b.Error("something was changed")
		}
		if b.outside("guard", "rollback", "--yes", strings.TrimSpace(b.read("id"))); b.read(key) != secret {
			b.Error("the user's own rollback should work")
		}
	})
}

func TestMCPExecIsBounded(t *testing.T) {
	each(t, mcpModes, func(b *box) {
		c := b.mcp("modern", false)
		r := c.refused("ops_exec", arguments{"command": "cat; echo '{}' 2>/dev/null >&3; seq 200000; printf 'a\\033[2Jb' >&2; exit 7"}, "bytes cut")
		if !r.Ran || r.ExitCode != 7 || len(r.Text) > 32<<10 || !strings.HasPrefix(r.Stdout, "1\n2\n") || !strings.HasSuffix(r.Stdout, "\n200000\n") || r.Stderr != "a\uFFFD[2Jb" {
			b.Error(r)
		}
		if r := c.refused("ops_exec", arguments{"command": "sleep 600", "timeout_seconds": 1}, "ended after 1s"); r.ExitCode == 0 {
			b.Error(r)
		}
		gone := func(name string) {
			pid, err := strconv.Atoi(strings.TrimSpace(b.read("proj/" + name)))
			b.must(err)
			b.eventually("the command ends", func() bool { return unix.Kill(pid, 0) != nil })
		}
		sleeper := func(name string) arguments {
			return arguments{"command": "sleep 600 & echo $! >pid; mv pid " + name + "; wait"}
		}
		if r := c.send(harness.MCPCall{Tool: "ops_exec", Arguments: sleeper("cancelled"), CancelAt: "cancelled"}); r.Failure == "" {
			b.Error(r)
		}
		gone("cancelled")
		if r := c.ok("ops_audit", arguments{"limit": 2}); len(r.Records) != 2 || !r.Truncated {
			b.Error(r)
		}
		if b.mode == bare { // a session ends what is left by itself
			b.must(json.NewEncoder(c.calls).Encode(harness.MCPCall{Tool: "ops_exec", Arguments: sleeper("orphaned")}))
			b.eventually("the command starts", func() bool { return b.exists("proj/orphaned") })
			b.must(c.cmd.Process.Kill())
			gone("orphaned")
		}
	})
}

func TestMCPShowsOnlyItsWorkspace(t *testing.T) {
	each(t, mcpModes[:1], func(b *box) {
		b.setUp(`guard exec 'touch ours'; mkdir ../other; cd ../other
			guard exec 'for i in $(seq 30); do touch theirs$i; done'; guard approve --command 'touch theirs'; guard request 'git push theirs' || true`)
		c := b.mcp("modern", false)
		for _, tool := range []string{"ops_list", "ops_audit"} {
			if r := c.ok(tool, nil); !strings.Contains(r.Text, "touch ours") || strings.Contains(r.Text, "theirs") {
				b.Error(r)
			}
		}
	})
}

func TestMCPFollowsThePolicy(t *testing.T) {
	each(t, mcpModes[:2], func(b *box) {
		b.policy(denyForbidden)
		c := b.mcp("modern", false)
		decision := func() string { return c.ok("ops_check", arguments{"command": "date"}).Decision }
		if c.refused("ops_approve", arguments{"command": "forbidden"}, "no-forbidden"); decision() != "allow" {
			b.Error("date should be allowed at first")
		}
		b.write("policy0.yaml", "rules: [{id: no-date, action: deny, match: {commands: date}}]\n")
		b.eventually("the new rule holds", func() bool { return decision() == "deny" })
		c.refused("ops_exec", arguments{"command": "date"}, "no-date")
	})
}
