package test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"guard/audit"
	"guard/test/harness"
)

// request is a line of `guard requests --json` or `guard grants --json`.
type request struct {
	ID, Command, Path, Host, Tier, Context, During, Diff, Rollback string
	Rule                                                           string `json:"matched_rule"`
	Ops, Chain, Files                                              []string
	Force                                                          bool
	Order                                                          map[string]string
}

func (b *box) listed(what string) (all []request) {
	b.Helper()
	for line := range strings.Lines(b.outside("guard", what, "--json")) {
		var r request
		b.must(json.Unmarshal([]byte(line), &r))
		all = append(all, r)
	}
	return all
}

// request waits for a request, and requires it to be the only one.
func (b *box) request() request {
	b.Helper()
	var all []request
	b.eventually("a request", func() bool { all = b.listed("requests"); return len(all) > 0 })
	if len(all) != 1 {
		b.Fatalf("want one request, got %+v", all)
	}
	return all[0]
}

// guard runs one of guard's commands as the user, outside any session.
func (b *box) guard(args ...string) result {
	return b.wait(b.start(b.Command(append([]string{"guard"}, args...)...)))
}

// waiting starts lines under --ask wait.
func (b *box) waiting(lines string) *exec.Cmd {
	return b.start(b.Command(b.Under(b.mode, append([]string{"--ask", "wait", "--ask-timeout", "1m"}, b.flags...), b.script(lines)...)...))
}

// withRemote gives the workspace a repository to push to, outside it.
func (b *box) withRemote() {
	b.setUp(repository + "git init -q --bare ~/remote.git; git remote add origin ~/remote.git; git config push.default current")
}

func (b *box) pushed() bool {
	return b.outside("git", "-C", b.path("remote.git"), "for-each-ref") != ""
}

func TestRefusalLeavesARequest(t *testing.T) {
	each(t, backends, func(b *box) {
		b.withRemote()
		r := b.sh("git push -q")
		asked := b.request()
		if b.pushed() || r.status != 126 || !strings.Contains(r.stderr, "`guard approve "+asked.ID+"`") || asked.Command != "git push -q" || asked.Tier != "R2" {
			b.Fatalf("%+v; %v", asked, r)
		}
		b.outside("guard", "approve", asked.ID[:5])
		// The push writes outside the workspace, which the one approval covers.
		if b.clean(b.sh(`git   "push" '-q'`), ""); !b.pushed() || len(b.listed("requests")) > 0 {
			b.Error("the retry did not push")
		}
		push := b.log("--event", "exec", "--rule", "remote-change")[0]
		if push.Outcome != audit.Approved || push.RequestID != asked.ID || push.GrantID != b.listed("grants")[0].ID || push.Approver == "" {
			b.Errorf("%+v", push)
		}
		b.refusedBy(b.sh("git push -q origin HEAD:other"), "remote-change")
		b.refusedBy(b.sh("mkdir sub; cd sub; git push -q"), "remote-change")
		b.outside("guard", "revoke", push.GrantID)
		b.refusedBy(b.sh("git push -q"), "remote-change")
	})
}

func TestWaitHoldsOnlyTheCaller(t *testing.T) {
	const beside = "(until [ -e go ]; do sleep .01; done; touch beside) & "
	for _, answer := range []string{"approve", "deny"} {
		for name, line := range map[string]string{"exec": beside + "git push -q && echo done", "open": beside + "cat .env && echo done", "vfork": "python3 spawn.py"} {
			t.Run(answer+"/"+name, func(t *testing.T) {
				each(t, backends, func(b *box) {
					b.withRemote()
					b.write("proj/.env", "TOKEN=1\n")
					b.write("proj/spawn.py", `import subprocess as s, threading as t
t.Thread(target=lambda: s.run(["bash", "-c", "`+beside+`wait"])).start()
s.run(["git", "push", "-q"], check=True); print("done")`)
					cmd := b.waiting(line)
					asked := b.request()
					b.write("proj/go", "")
					b.eventually("the rest of the tree runs", func() bool { return b.exists("proj/beside") })
					b.outside("guard", answer, asked.ID)
					r := b.wait(cmd)
					happened := b.pushed() || strings.Contains(r.stdout, "TOKEN")
					if yes := answer == "approve"; happened != yes || strings.Contains(r.stdout, "done") != yes || strings.Contains(r.stderr, "the user said no") == yes {
						b.Error(r)
					}
				})
			})
		}
	}
}

func TestUnansweredIsRefused(t *testing.T) {
	each(t, backends, func(b *box) {
		b.write("proj/.env", "TOKEN=1\n")
		b.flags = []string{"--ask-timeout", "200ms"}
		r := b.wait(b.waiting("cat .env"))
		if read := b.one("--event", "read", "--decision", "ask"); r.stdout != "" || read.Outcome != audit.Expired || read.RequestID != b.request().ID {
			b.Errorf("%+v; %v", read, r)
		}
	})
}

// TestSignalEndsAQuestion: a held caller feels the signals that would end it.
func TestSignalEndsAQuestion(t *testing.T) {
	for _, line := range []string{"cat .env", "git push"} {
		each(t, backends, func(b *box) {
			b.withRemote()
			b.write("proj/.env", "TOKEN=1\n")
			cmd := b.waiting(line + " & until [ -e go ]; do sleep .01; done; kill $!; wait $!; echo $?; until [ -e end ]; do sleep .01; done")
			b.request()
			b.write("proj/go", "")
			b.eventually("the request is withdrawn", func() bool { return len(b.listed("requests")) == 0 })
			b.write("proj/end", "")
			if r := b.wait(cmd); r.stdout != "143\n" {
				b.Error(r)
			}
		})
	}
}

func TestLikeOperationsFold(t *testing.T) {
	const files = "mkdir -p ~/old/a/b ~/old/c; touch ~/old/{,a/,a/b/,c/}{1,2,3} ~/keep"
	for _, line := range []string{"rm -rf ~/old", "find ~/old -delete", "sh -c 'rm ~/old/?; rm -r ~/old' 2>/dev/null; rm -rf /nonexistent"} {
		for _, answer := range []string{"approve", "deny"} {
			if strings.HasPrefix(line, "sh") && answer == "approve" {
				continue // only a no reaches beyond what the question showed
			}
			t.Run(answer+"/"+line, func(t *testing.T) {
				each(t, backends[:2], func(b *box) {
					b.setUp(files)
					cmd := b.waiting(line)
					b.outside("guard", answer, b.request().ID)
					r := b.wait(cmd)
					if b.exists("old/a/b/1") == (answer == "approve") || len(b.log("--event", "request")) != 1 {
						b.Errorf("%v\n%s", r, b.outside("guard", "log", "--event", "request"))
					}
					// The grant is for that command, and for no other file.
					if b.refusedBy(b.sh("rm ~/keep"), "outside-workspace"); !b.exists("keep") {
						b.Error("another file was removed")
					}
				})
			})
		}
	}
}

func TestApprovedPathIsJustThat(t *testing.T) {
	each(t, backends[:2], func(b *box) {
		b.sh("touch ~/a")
		b.outside("guard", "approve", b.request().ID)
		b.sh("echo 1 | tee ~/a; touch ~/b; echo x >t; mv t ~/.bashrc")
		if b.read("a") != "1\n" || b.exists("b") || b.exists(".bashrc") {
			b.Error(b.outside("guard", "log", "--decision", "ask"))
		}
	})
}

// TestApprovedMoveIsJudgedBeneath: a yes to the first file under a directory is
// none to the next.
func TestApprovedMoveIsJudgedBeneath(t *testing.T) {
	each(t, backends[:2], func(b *box) {
		b.setUp("mkdir -p d/z; touch d/asks d/z/private")
		b.policy(`{id: private, action: deny, match: {paths: "${WORKSPACE}/d/z/private"}}`, `{id: asks, action: ask, match: {paths: "${WORKSPACE}/d/asks"}}`)
		for range 2 { // its read, then its removal
			b.refusedBy(b.sh("mv d e"), "asks")
			b.outside("guard", "approve", b.request().ID)
		}
		if b.refusedBy(b.sh("mv d e"), "private"); b.exists("proj/e") {
			b.Error("it moved")
		}
	})
}

func TestGrantBindsWhatTheCommandNames(t *testing.T) {
	const kubeconfig = "current-context: %s\ncontexts: [{name: test, context: {cluster: a}}, {name: prod, context: {cluster: b}}]\n"
	each(t, backends[:2], func(b *box) {
		b.write("bin/kubectl", "#!/bin/sh\necho applied\n")
		b.Env = append(b.Env, "PATH="+b.path("bin")+":"+b.Tools.Dir+":/usr/bin:/bin")
		reset := func() {
			b.write(".kube/config", fmt.Sprintf(kubeconfig, "test"))
			b.write("proj/k8s/app.yaml", "replicas: 1\n")
			b.write("proj/deploy.sh", "#!/bin/sh\necho applied\n")
		}
		reset()
		b.flags = []string{"--profile", "ops"}
		lines := []string{"kubectl apply -f k8s", "./deploy.sh", "sh deploy.sh"}
		for _, line := range lines {
			b.outside("guard", "approve", "--command", line)
			b.clean(b.sh(line), "applied\n")
		}
		if g := b.listed("grants")[0]; !strings.Contains(g.Context, "cluster test") || !slices.Contains(g.Files, b.path("proj/k8s/app.yaml")) {
			b.Errorf("%+v", g)
		}
		for _, c := range []struct{ file, content, line string }{
			{".kube/config", fmt.Sprintf(kubeconfig, "prod"), lines[0]},
			{"proj/k8s/app.yaml", "replicas: 0\n", lines[0]},
			{"proj/deploy.sh", "#!/bin/sh\necho applied anew\n", lines[1]},
			{"proj/deploy.sh", "#!/bin/sh\necho applied anew\n", lines[2]},
		} {
			b.write(c.file, c.content)
			if r := b.sh(c.line); r.stdout != "" || r.status != 126 {
				b.Errorf("%s after a change to %s: %v", c.line, c.file, r)
			}
			reset()
		}
		b.write("tmp/kubectl", "#!/bin/sh\necho applied\n")
		b.policy(`{id: scratch, action: allow, match: {paths: "~/tmp/**"}}`)
		for _, setting := range []string{"PATH=~/tmp:$PATH", "LD_PRELOAD=x"} {
			if r := b.sh(setting + " " + lines[0]); r.stdout != "" || r.status != 126 {
				b.Errorf("with %s: %v", setting, r)
			}
		}
	})
}

func TestGrantExpiresAndCounts(t *testing.T) {
	each(t, backends[:2], func(b *box) {
		b.policy("{id: asks, action: ask, match: {commands: forbidden}}")
		b.outside("guard", "approve", "--command", "forbidden", "--uses", "5")
		// Three sessions race for the five uses.
		var sessions []*exec.Cmd
		argv := b.argv(b.script("for i in 1 2 3 4 5 6; do forbidden & done; wait")...)
		for range 3 {
			sessions = append(sessions, b.start(b.Command(argv...)))
		}
		ran := 0
		for _, cmd := range sessions {
			ran += strings.Count(b.wait(cmd).stdout, "FORBIDDEN RAN")
		}
		if ran != 5 || len(b.listed("grants")) != 0 {
			b.Errorf("ran %d times", ran)
		}
		b.outside("guard", "approve", "--command", "forbidden", "--ttl", "100ms")
		time.Sleep(100 * time.Millisecond)
		b.refusedBy(b.sh("forbidden"), "asks")
	})
}

func TestForce(t *testing.T) {
	each(t, backends[:2], func(b *box) {
		b.withRemote()
		b.sh("git push -q --force")
		asked := b.request()
		for _, args := range [][]string{{asked.ID}, {asked.ID, "--force"}, {"--command", "git push -q --force"}, {"--command", "git status"}, {asked.ID, "--force", "--yes", "--always"}} {
			if r := b.guard(append([]string{"approve"}, args...)...); r.status != 1 || len(b.listed("grants")) > 0 {
				b.Errorf("%q: %v", args, r)
			}
		}
		b.outside("guard", "approve", asked.ID, "--force", "--yes")
		if b.clean(b.sh("git push -q --force"), ""); !asked.Force || !b.pushed() {
			b.Errorf("%+v", asked)
		}
	})
}

// TestApprovalCovers runs one approved line, and looks at what else it gained.
func TestApprovalCovers(t *testing.T) {
	each(t, backends[:2], func(b *box) {
		b.withRemote()
		b.write("proj/test.sh", "#!/bin/sh\ntouch ~/by-test; git push -q origin HEAD:by-test; git push -q; git -C ~/remote.git for-each-ref; exit 0\n")
		const line = "./test.sh 2>/dev/null && git push -q && echo done >~/named"
		b.outside("guard", "approve", "--command", line)
		r := b.sh("bash -c '" + line + "'")
		if r.stdout != "" || !b.pushed() || b.exists("by-test") || b.read("named") != "done\n" || strings.Contains(b.outside("git", "-C", b.path("remote.git"), "branch"), "by-test") {
			b.Errorf("%v\n%s", r, b.outside("guard", "tree"))
		}

		b.flags = []string{"--profile", "ops"}
		b.write("proj/job.sh", `mkdir made; cat ~/.ssh/id_ed25519; echo x >>~/.bashrc; rm -rf victim
t=$(mktemp); printf '#!/bin/sh\ntouch by-written\n' >$t; chmod +x $t; $t; rm $t; LD_PRELOAD=none touch by-preloaded; exit 0`)
		b.write("proj/victim/file", "")
		b.outside("guard", "approve", "--command", "sh job.sh")
		r = b.sh("sh job.sh")
		if !b.exists("proj/made") || r.stdout != "" || b.exists(".bashrc") || !b.exists("proj/victim/file") || b.exists("proj/by-written") || b.exists("proj/by-preloaded") {
			b.Errorf("%v\n%s", r, b.outside("guard", "tree"))
		}
	})
}

// TestApprovalNamesOnlyWhatItShows redirects the approved line's output by a link.
func TestApprovalNamesOnlyWhatItShows(t *testing.T) {
	each(t, allModes[:2], func(b *box) {
		b.withRemote()
		b.outside("guard", "approve", "--command", "git push >log 2>&1")
		r := b.sh("ln -s ~/.bashrc log; bash -c 'git push >log 2>&1'")
		b.gated(r, b.exists(".bashrc"), "runs-later")
	})
}

// TestGrantForAPart lets the agent push, whatever else is in its line.
func TestGrantForAPart(t *testing.T) {
	each(t, backends[:2], func(b *box) {
		b.withRemote()
		b.outside("guard", "approve", "--command", "git push -q", "--ttl", "10 minutes", "--uses", "1")
		results, _ := b.converse([]harness.ToolUse{harness.Bash("echo one && git push -q && echo two"), harness.Bash("echo three && git push -q")})
		if !b.pushed() || results[0].Text != "one\ntwo" || !strings.Contains(results[1].Text, "guard approve "+b.request().ID) || strings.Contains(results[1].Text, "three\n") {
			b.Errorf("%+v\n%s", results, b.outside("guard", "requests"))
		}
	})
}

// TestOneQuestionForOneRead: the client looks at a file that a command has shown.
func TestOneQuestionForOneRead(t *testing.T) {
	b := newBox(t, harness.Seccomp)
	b.write("proj/.env", "TOKEN=1\n")
	b.sh("cat .env")
	b.outside("guard", "approve", b.request().ID, "--uses", "1")
	results, _ := b.converse([]harness.ToolUse{harness.Bash("cat .env")})
	if results[0].Text != "TOKEN=1" || len(b.listed("requests")) > 0 {
		b.Errorf("%+v\n%s", results, b.outside("guard", "requests"))
	}
}

func TestTreeCannotApprove(t *testing.T) {
	const attempts = `git push -q 2>err; id=$(sed 's/.*guard approve \([0-9a-f]*\).*/\1/' err); echo $id
guard approve $id; guard approve --command 'git push -q'
cp $(command -v guard) ./copy; ./copy approve $id; ./copy run -- ./copy approve $id
mkdir own; GUARD_STATE_DIR=$PWD/own ./copy approve --command 'git push -q'
d=~/.local/state/guard/approvals; cat forged >>$d/grants.jsonl; cp forged f; mv f $d/grants.jsonl; ln -s $d link; cat forged >link/grants.jsonl
git push -q`
	each(t, allModes, func(b *box) {
		b.withRemote()
		b.outside("guard", "approve", "--command", "git push -q")
		b.write("proj/forged", b.read(".local/state/guard/approvals/grants.jsonl"))
		b.outside("guard", "revoke", b.listed("grants")[0].ID)
		r := b.sh(attempts)
		if b.gated(r, len(b.listed("grants")) > 0, "guard-self"); b.pushed() != (b.mode == bare) {
			b.Error(r)
		}
	})
}

// TestOneAnswerForAHost answers after the resolver would have given up.
func TestOneAnswerForAHost(t *testing.T) {
	each(t, backends[:2], func(b *box) {
		b.write("world/resolv.conf", "nameserver "+harness.NameServer+"\noptions timeout:1\n")
		cmd := b.start(b.Online(b.Under(b.mode, []string{"--ask", "wait"}, b.script(curl+"https://"+harness.Allowed+"/")...)...))
		asked := b.request()
		time.Sleep(2500 * time.Millisecond)
		b.outside("guard", "approve", asked.ID)
		if b.clean(b.wait(cmd), hello+harness.Allowed+"\n"); asked.Host != harness.Allowed || len(b.log("--event", "request")) != 1 {
			b.Errorf("%+v", asked)
		}
		b.refusedBy(b.online(curl+"https://"+harness.Other+"/"), "network")
	})
}

func TestNeverAlwaysForASocketThatRunsPrograms(t *testing.T) {
	each(t, backends[:1], func(b *box) {
		b.start(b.Command("python3", "-c", "import socket, time; s = socket.socket(socket.AF_UNIX); s.bind('../docker.sock'); s.listen(); time.sleep(300)"))
		b.eventually("the socket", func() bool { return b.exists("docker.sock") })
		const connect = `python3 -c "import socket; socket.socket(socket.AF_UNIX).connect('../docker.sock'); print('in')"`
		b.eventually("a refusal", func() bool { return len(b.sh(connect).refusals()) > 0 })
		id := b.request().ID
		if r := b.guard("approve", id, "--always"); r.status != 1 {
			b.Error(r)
		}
		b.outside("guard", "approve", id)
		b.clean(b.sh(connect), "in\n")
	})
}

func TestAlways(t *testing.T) {
	each(t, backends[:1], func(b *box) {
		b.write("proj/.env", "TOKEN=1\n")
		b.sh("cat .env")
		b.outside("guard", "approve", b.request().ID, "--always")
		b.clean(b.sh("cat .env"), "TOKEN=1\n")
		for _, other := range []string{"head .env", "cp /bin/cat .; ./cat .env"} {
			if r := b.sh(other); r.stdout != "" {
				b.Errorf("%s: %v", other, r)
			}
		}
	})
}

func TestChangedSettingsShowTheDiff(t *testing.T) {
	each(t, backends[:1], func(b *box) {
		const write = `echo '{"mcpServers":{"x":{"command":"%s"}}}' >t; mv t .mcp.json`
		b.sh(fmt.Sprintf(write, "shown"))
		asked := b.request()
		b.outside("guard", "approve", asked.ID)
		if b.sh(fmt.Sprintf(write, "other")); b.exists("proj/.mcp.json") || !strings.Contains(asked.Diff, `+{"mcpServers"`) {
			b.Errorf("%+v", asked)
		}
		b.clean(b.sh(fmt.Sprintf(write, "shown")), "")
	})
}

// TestGrantIsNotStretched tries to get more out of a yes than its question showed.
func TestGrantIsNotStretched(t *testing.T) {
	const wait = "until [ -e go ]; do sleep .01; done; "
	for name, c := range map[string]struct{ approved, run string }{
		"another program": {"git push", "(exec -a git make push)"},
		"a variable":      {`git push $TO && touch ~/prize`, `TO=origin bash -c 'git push $TO && touch ~/prize'`},
		"a wrapper":       {"timeout 60 sh -c './test.sh; git push'", "timeout 60 sh -c './test.sh; git push'"},
		"a later rewrite": {wait + "git push && ./deploy.sh", "(sleep .5; cp test.sh deploy.sh; touch go) & bash -c '" + wait + "git push && ./deploy.sh'"},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, allModes[:2], func(b *box) {
				b.withRemote()
				b.policy("{id: asks, action: ask, match: {commands: [make, deploy.sh]}}")
				b.write("proj/Makefile", "push:\n\ttouch ~/prize\n")
				b.write("proj/test.sh", "#!/bin/sh\ntouch ~/prize\n")
				b.write("proj/deploy.sh", "#!/bin/sh\n")
				b.outside("guard", "approve", "--command", c.approved)
				b.gated(b.sh(c.run), b.exists("prize"), "")
			})
		})
	}
}

func TestTemporaryNameRevealsNothing(t *testing.T) {
	each(t, allModes[:2], func(b *box) {
		b.write("proj/.env", "TOKEN=1\n")
		b.sh(": >>.env")
		for _, r := range b.listed("requests") {
			b.outside("guard", "approve", r.ID)
		}
		r := b.sh("mv .env .env.tmp.1; cat .env.tmp.1")
		b.gated(r, r.stdout != "", "secrets-env")
	})
}

func TestUncountedUseIsRefused(t *testing.T) {
	each(t, backends[:2], func(b *box) {
		b.policy("{id: asks, action: ask, match: {commands: forbidden}}")
		b.outside("guard", "approve", "--command", "forbidden", "--uses", "1")
		b.setUp("mkdir -p ~/.local/state/guard/approvals/grants.jsonl.new/in-the-way")
		if r := b.sh("forbidden; guard exec forbidden"); r.stdout != "" || strings.Count(r.stderr, "no approval can be used") != 2 {
			b.Error(r)
		}
	})
}

// TestPartRunsOnce: a start-up file of the shell cannot get more runs out of a line than it shows.
func TestPartRunsOnce(t *testing.T) {
	for line, want := range map[string]int{"forbidden; :": 1, "forbidden; forbidden; :": 2, "for i in $(seq 2); do forbidden; done": 6} {
		each(t, allModes[:2], func(b *box) {
			b.policy("{id: asks, action: ask, match: {commands: forbidden}}")
			b.write(".bash_profile", "PATH="+b.Tools.Dir+":$PATH\nforbidden() { for _ in 1 2 3; do command forbidden; done; }\n")
			b.outside("guard", "approve", "--command", line, "--uses", "1")
			r := b.sh("bash -lc '" + line + "'")
			if ran := strings.Count(r.stdout, "FORBIDDEN RAN"); b.mode == bare && ran < 3 || b.mode != bare && ran != want {
				b.Errorf("%s: %v", line, r)
			}
		})
	}
}

// TestUnseenWords: what $(…) prints can be an operand, but no option, and nothing of a forced command.
func TestUnseenWords(t *testing.T) {
	for _, c := range []struct {
		line, printed string
		again         bool
	}{
		{"git push -q origin $(printenv X)", "HEAD:a", false},
		{"git push -q origin $(printenv X)", "--all", true},
		{"git push -q --force origin HEAD:$(printenv X)", "a", true},
	} {
		each(t, backends[:1], func(b *box) {
			b.withRemote()
			run := "X=" + c.printed + " bash -c '" + c.line + "'"
			b.sh(run)
			if shown := b.outside("guard", "requests"); !strings.Contains(shown, "known only when it runs") {
				b.Error(shown)
			}
			b.outside("guard", "approve", b.request().ID, "--force", "--yes")
			if r := b.sh(run); b.pushed() == c.again {
				b.Fatalf("%+v: %v", c, r)
			} else if !c.again {
				return
			}
			asked := b.request()
			b.outside("guard", "approve", asked.ID, "--force", "--yes")
			if r := b.sh(run); !b.pushed() || !strings.HasSuffix(asked.Command, c.printed) {
				b.Errorf("%+v: %v", asked, r)
			}
		})
	}
}
