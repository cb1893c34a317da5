package policy

import (
	"fmt"
	"sync"
	"testing"
	"time"
)

func TestPriority(t *testing.T) {
	expect(t, compile(t, "default", `
rules:
  - {id: a, action: allow, match: {paths: /srv/**}}
  - {id: b, action: ask, match: {paths: "/srv/{b,c}/**"}}
  - {id: c, action: deny, match: {paths: /srv/c/**}}
  - {id: d, priority: 1, action: allow, match: {ops: read, paths: /srv/c/public/}}
  - {id: e, priority: -1, action: deny, match: {ops: write, paths_not: "${WORKSPACE}/**"}}`), `
		allow/a write /srv/a
		ask/b write /srv/b
		deny/c read /srv/c/x
		allow/d read /srv/c/public/x
		deny/c write /srv/c/public/x
		deny/e write /tmp/x
		allow/workspace write x`)
}

func TestLayers(t *testing.T) {
	rules := func(action string, priority int, paths string) string {
		return fmt.Sprintf("rules: [{id: %s, action: %[1]s, priority: %d, match: {paths: '%s'}}]", action, priority, paths)
	}
	expect(t, compileIn(t, testEnv(), "", layers{
		LayerFlags:     rules("allow", 0, "/{flags,admin,untrusted}"),
		LayerProject:   rules("ask", 10, "/{flags,project}"),
		LayerUser:      rules("deny", 20, "/{flags,project,user}"),
		LayerAdmin:     rules("ask", 0, "/{admin,user}"),
		LayerUntrusted: rules("deny", 0, "/untrusted"),
	}), `
		allow write /flags
		ask write /project
		deny write /user
		ask write /admin
		deny write /untrusted`)

	for _, ceiling := range []Layer{LayerAdmin, LayerUntrusted} {
		expect(t, compileIn(t, testEnv(), "default", layers{ceiling: all}), `
			deny read ~/.ssh/id_rsa
			ask write /etc/passwd`)
		expect(t, compileIn(t, testEnv(), "observe", layers{ceiling: "profile: strict", LayerFlags: all}), `
			deny exec curl
			allow exec ls
			deny write /etc/passwd`)
	}
}

func TestProfileChoice(t *testing.T) {
	for _, c := range []struct {
		flag  string
		files layers
		want  string
	}{
		{"", nil, "default"},
		{"", layers{LayerUser: "profile: ops"}, "ops"},
		{"", layers{LayerUser: "profile: ops", LayerFlags: "profile: strict"}, "strict"},
		{"observe", layers{LayerFlags: "profile: strict"}, "observe"},
		{"", layers{LayerUntrusted: "profile: observe"}, "default"},
		{"", layers{LayerAdmin: "profile: observe"}, "observe"},
	} {
		if got := compileIn(t, testEnv(), c.flag, c.files).Profile(); got != c.want {
			t.Errorf("%q with %v: got %s, want %s", c.flag, c.files, got, c.want)
		}
	}
}

func TestEachStacksDemandsOnAnAskAddUp(t *testing.T) {
	p := compileIn(t, testEnv(), "default", layers{
		LayerAdmin: "rules: [{id: a, action: ask, approver: admin, match: {commands: x}}]",
		LayerUser:  "rules: [{id: u, action: ask, force: true, match: {commands: x}}]",
	})
	if v := p.Decide(action(t, p, "exec x")); !v.Force || !v.Admin {
		t.Errorf("got %+v, want both force and admin", v)
	}
}

func TestTiersCannotSlipUnderACeiling(t *testing.T) {
	const lower = "tiers: {R0: [deploy status, git push], R3: [deploy]}"
	expect(t, compile(t, "ops", lower), `
		allow exec deploy status
		force exec deploy now
		allow exec git push`)
	expect(t, compileIn(t, testEnv(), "ops", layers{LayerUntrusted: lower}), `ask exec deploy status`)
	expect(t, compileIn(t, testEnv(), "ops", layers{
		LayerUser: lower, LayerAdmin: "rules: [{id: ceiling, action: deny, match: {tier: R2}}]",
	}), `deny/ceiling exec git push`)
}

func TestCommands(t *testing.T) {
	expect(t, compile(t, "default", `
rules:
  - {id: status, priority: 1, action: allow, match: {commands: ["git {status,log}", "${WORKSPACE}/bin/*"]}}
  - {id: git, action: deny, match: {commands: [git, "/opt/**", "py*", "rm -rf"]}}
  - {id: args, action: deny, match: {commands: curl, args: "-X (PUT|POST).*internal"}}
  - {id: under, action: deny, match: {under: npm install, ops: [exec, write]}}`), `
		allow/status exec git status
		allow/status exec git -C x log --oneline
		deny exec git -C status gc
		deny exec git gc status
		deny exec /tmp/git status
		allow/status exec ${WORKSPACE}/bin/git gc
		deny exec /opt/a/b
		deny exec python3
		deny exec rm -f -r x
		allow exec rm -f x
		deny/args exec curl -X POST https://internal
		allow exec curl https://internal
		allow exec npm install
		deny/under exec sh by npm install
		deny/under write x by npm install
		allow write x by npm test`)
}

func TestRefusalsSeeThroughDisguises(t *testing.T) {
	p := compile(t, "default", `rules: [{id: no, action: deny, match: {commands: [rm, git push]}}]`)
	for name, prog := range map[string]*Program{
		"link":     {Path: "/usr/bin/rm", Argv: []string{"x"}, Links: []string{"/tmp/x"}},
		"copy":     {Path: "/tmp/x", Argv: []string{"x"}, Twins: []string{"/usr/bin/rm"}},
		"applet":   {Path: "/usr/bin/busybox", Argv: []string{"rm"}, MultiCall: true},
		"loader":   {Path: "/lib/ld.so", Argv: []string{"ld.so", "/bin/rm"}, Inner: &Program{Path: "/usr/bin/rm", Argv: []string{"/bin/rm"}}},
		"git-push": {Path: "/usr/bin/git", Argv: []string{"git-push"}},
	} {
		if v := p.Decide(Action{Op: Exec, Program: prog}); v.Rule != "no" {
			t.Errorf("%s: got %+v", name, v)
		}
	}
}

func TestAllowsNeedProof(t *testing.T) {
	p := compile(t, "strict", "")
	for name, c := range map[string]struct {
		prog *Program
		want Decision
	}{
		"system link":     {&Program{Path: "/usr/bin/nawk", Argv: []string{"awk"}, Links: []string{"/usr/bin/awk"}}, Allow},
		"link to that":    {&Program{Path: "/usr/bin/nawk", Argv: []string{"x"}, Links: []string{"/tmp/x", "/usr/bin/awk"}}, Allow},
		"own link":        {&Program{Path: "/usr/bin/curl", Argv: []string{"ls"}, Links: []string{"/tmp/ls"}}, Deny},
		"through own":     {&Program{Path: "/usr/bin/curl", Argv: []string{"ls"}, Links: []string{"/usr/bin/ls", "/tmp/l"}}, Deny},
		"false name":      {&Program{Path: "/usr/bin/curl", Argv: []string{"ls"}}, Deny},
		"applet":          {&Program{Path: "/usr/bin/busybox", Argv: []string{"ls"}, MultiCall: true}, Allow},
		"other applet":    {&Program{Path: "/usr/bin/busybox", Argv: []string{"nc"}, Links: []string{"/usr/bin/ls"}, MultiCall: true}, Deny},
		"read-only":       {&Program{Path: "/tmp/ls", Argv: []string{"ls"}, Fixed: true}, Allow},
		"the agent execs": {&Program{Path: "/tmp/ls", Argv: []string{"ls"}, Agent: true, Parent: agent("sh")}, Deny},
	} {
		if v := p.Decide(Action{Op: Exec, Program: c.prog}); v.Decision != c.want {
			t.Errorf("%s: got %+v, want %v", name, v, c.want)
		}
	}
}

func TestOwnRightsLapseWithLoadedCode(t *testing.T) {
	env := testEnv()
	env.Environ = []string{"NODE_OPTIONS=--mine"}
	p := compileIn(t, env, "ops", nil)
	for variable, want := range map[string]Decision{"NODE_OPTIONS=--mine": Allow, "NODE_OPTIONS=--theirs": Deny, "LD_PRELOAD=x.so": Deny} {
		a := action(t, p, "read ~/.kube/config by kubectl get pods")
		a.Program.Env = []string{variable}
		if v := p.Decide(a); v.Decision != want {
			t.Errorf("%s: got %+v, want %v", variable, v, want)
		}
	}
}

func TestOperands(t *testing.T) {
	expect(t, compile(t, "strict", `
rules:
  - {id: outside, action: deny, match: {commands: rm, paths_not: "${WORKSPACE}/**"}}
  - {id: inside, action: allow, match: {commands: shred, paths: "${WORKSPACE}/**"}}
  - {id: not-etc, action: allow, match: {commands: zip, paths_not: /etc/**}}`), `
		allow exec rm ~/proj/a
		deny/outside exec rm ~/proj/a /tmp/b
		allow/inside exec shred
		allow/inside exec shred ~/proj/a ~/proj/b
		deny exec shred ~/proj/a /tmp/b
		allow exec zip /tmp/a
		deny exec zip /tmp/a /etc/b`)
}

func TestWholeLine(t *testing.T) {
	p := compile(t, "default", `
rules:
  - {id: status, action: allow, match: {commands: [git status, npm publish]}}
  - {id: push, action: deny, match: {commands: git push}}`)
	v := p.Decide(action(t, p, "exec sh -c 'git status && (cd x; git push origin)'"))
	if v.Decision != Deny || !v.WholeLine || v.Rule != "push" || v.Part != "git push origin" {
		t.Errorf("got %+v", v)
	}
	expect(t, p, `
		allow exec sh -c 'echo git push'
		deny exec sh -c 'echo $(git push)'
		deny exec sh -c 'timeout 5 git push'
		allow exec sh -c 'make && npm publish'
		allow exec timeout 5 npm publish
		allow exec sh -c 'timeout 5 npm publish'
		ask exec sh -c 'npm publish; kubectl apply -f x'`)
}

func TestLaunch(t *testing.T) {
	p := compile(t, "strict", `
rules:
  - {id: no, action: deny, match: {commands: rm}}
  - {id: maybe, action: ask, match: {commands: mv}}`)
	for command, want := range map[string]Decision{"curl": Allow, "mv": Allow, "rm": Deny, "sh -c 'ls; rm x'": Deny, "sh -c curl": Allow} {
		if v := p.DecideLaunch(run(t, p, command, nil)); v.Decision != want || v.Tier == "" {
			t.Errorf("%s: got %+v, want %v", command, v, want)
		}
	}
}

func TestHoursAndDays(t *testing.T) {
	var now time.Time
	env := testEnv()
	env.Now = func() time.Time { return now }
	p := compileIn(t, env, "observe", layers{LayerFlags: `
timezone: Asia/Tokyo
rules:
  - {id: night, action: deny, match: {commands: x, hours: "18:00-09:00"}}
  - {id: weekend, action: ask, match: {commands: x, days: [sat, Sunday]}}`})
	for at, want := range map[string]string{
		"2027-01-04T17:59:59+09:00": "observe", "2027-01-04T18:00:00+09:00": "night", "2027-01-04T23:59:00Z": "night",
		"2027-01-05T09:00:00+09:00": "observe", "2027-01-03T12:00:00+09:00": "weekend", "2027-01-01T20:00:00-08:00": "weekend",
	} {
		var err error
		if now, err = ParseTime(at); err != nil {
			t.Fatal(err)
		}
		expect(t, p, map[string]string{"observe": "allow", "night": "deny", "weekend": "ask"}[want]+"/"+want+" exec x")
	}
}

func TestUsersAndLabels(t *testing.T) {
	env := testEnv()
	env.Labels = map[string]string{"task": "review", "repo": "prod"}
	expect(t, compileIn(t, env, "observe", layers{LayerFlags: `
rules:
  - {id: a, action: deny, match: {commands: a, users: [bob, "@dev"]}}
  - {id: b, action: deny, match: {commands: b, users: bob}}
  - {id: c, action: deny, match: {commands: c, labels: {task: [review, audit], repo: prod}}}
  - {id: d, action: deny, match: {commands: d, labels: {task: review, team: x}}}
  - {id: e, action: deny, match: {commands: e, labels: [task=review]}}`}), `
		deny exec a
		allow exec b
		deny exec c
		allow exec d
		deny exec e`)
}

func TestRate(t *testing.T) {
	now := time.Unix(0, 0)
	env := testEnv()
	env.Now = func() time.Time { return now }
	files := layers{LayerFlags: `
rules:
  - {id: execs, action: deny, match: {commands: cc, rate: 2/min}}
  - {id: writes, action: deny, match: {ops: write, rate: 1/10s}}`}
	p := compileIn(t, env, "observe", files)
	top := agent("claude")
	build := func(want Decision) {
		t.Helper()
		command := run(t, p, "make", top)
		for range 5000 {
			if v := p.Decide(Action{Op: Exec, Program: &Program{Path: "/usr/bin/cc", Argv: []string{"cc"}, Parent: command}}); v.Decision != want {
				t.Fatalf("got %+v, want %v", v, want)
			}
		}
	}
	build(Allow)
	build(Allow)
	p = compileIn(t, env, "observe", files)
	build(Deny)
	expect(t, p, "allow write x\ndeny write y")
	now = now.Add(time.Minute)
	build(Allow)
	expect(t, p, "allow write x")
}

func TestDeepChainFromManyThreads(t *testing.T) {
	const text = `rules: [{id: no, action: deny, match: {under: npm, paths: /x}}]`
	policies := []*Policy{compile(t, "default", text), compile(t, "observe", text)}
	prog := run(t, policies[0], "npm test", nil)
	for range 10_000 {
		prog = &Program{Path: "/usr/bin/cc", Argv: []string{"cc"}, Parent: prog}
	}
	var threads sync.WaitGroup
	for i := range 4 {
		threads.Go(func() {
			if v := policies[i%2].Decide(Action{Op: Read, Program: prog, Path: "/x"}); v.Rule != "no" {
				t.Errorf("got %+v", v)
			}
		})
	}
	threads.Wait()
}

func TestVerdictNamesItsPolicy(t *testing.T) {
	const text = "version: 2027-01-02.1\nrules:\n  - {id: no, action: deny, match: {paths: /x}}\n"
	p := compile(t, "default", text)
	want := Verdict{
		Decision: Deny, Rule: "no", Reason: "by the policy in --policy", File: "--policy", Line: 3,
		Version: "2027-01-02.1", SHA256: hash([]byte(text)),
	}
	if v := p.Decide(action(t, p, "read /x")); v != want {
		t.Errorf("got %+v, want %+v", v, want)
	}
}

func TestFileDecisionsDoNotAllocate(t *testing.T) {
	p := compile(t, "default", manyRules(1000))
	for _, a := range typicalActions(t, p) {
		if n := testing.AllocsPerRun(10, func() { p.Decide(a) }); n != 0 {
			t.Errorf("%v %s: %v allocations", a.Op, a.Path, n)
		}
	}
}
