package config

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"guard/policy"
)

// newAccount is a world whose home is the account's, and in which temp is no excuse:
// the admin's rules name places of the world, and it may lie in /tmp.
func newAccount(t *testing.T) *world {
	w := newWorld(t)
	who, before, temp := currentAccount(), currentAccount, systemTemp
	who.home = w.home
	currentAccount, systemTemp = func() account { return who }, []string{w.root + "/tmp"}
	t.Cleanup(func() { currentAccount, systemTemp = before, temp })
	return w
}

const adminRules = `
rules:
  - {id: notes, priority: 5, action: ask, match: {paths: [~/notes/**, "${TMP}/ask/**"]}}
  - {id: customers, action: deny, match: {paths: ROOT/customers/**}}
  - {id: private, action: deny, match: {paths: ["~/private/**", "${WORKSPACE}/keys/**", "${XDG_DATA_HOME}/x/**"]}}
  - {id: review, priority: 1, action: allow, match: {paths: ROOT/customers/**, labels: {task: review}}}
  - {id: ci, priority: 1, action: allow, match: {paths: ROOT/customers/**, env: CI}}
  - {id: only-temp, action: deny, match: {commands: rm, paths_not: "${TMP}/**"}}
  - {id: night, action: deny, match: {commands: make, hours: "HOURS"}}
  - {id: apply, action: ask, approver: admin, match: {commands: kubectl apply}}
  - {id: sensitive, action: deny, match: {commands: git push, labels: {data: sensitive}}}
  - {id: gateway, action: allow, match: {services: "${API_URL}"}}
`

// rigour orders verdicts in each way that one can be looser than another.
func rigour(v policy.Verdict) [4]bool {
	denied := v.Decision == policy.Deny
	return [4]bool{v.Decision != policy.Allow && !v.Covered, denied || v.Force, denied || v.Admin, denied}
}

func TestNothingOfTheUsersLiftsTheCeiling(t *testing.T) {
	w := newAccount(t)
	dirs := []string{w.root, w.home, w.project, w.project + "/sub", w.home + "/other", w.root + "/customers", w.root + "/billing/a", w.root + "/tmp/h"}
	for _, dir := range dirs {
		w.must(os.MkdirAll(dir, 0o755))
	}
	w.write(w.root+"/etc/config.yaml", `labels: [{workspaces: ["`+w.root+`/billing/**"], set: {data: sensitive}}]`)
	now := time.Date(2027, 1, 4, 12, 30, 0, 0, time.UTC)
	hour := now.In(hostZone()).Hour()
	rules := strings.NewReplacer("ROOT", w.root, "HOURS", fmt.Sprintf("%02d:00-%02d:00", hour, hour+1)).Replace(adminRules)

	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			w, random := &world{t, w.root, w.home, w.project}, rand.New(rand.NewPCG(seed, 0))
			profile := pick(random, "", "default", "ops", "strict")
			if w.write(w.root+"/etc/policy.yaml", rules); profile != "" {
				w.write(w.root+"/etc/policy.yaml", "profile: "+profile+rules)
			}
			t.Chdir(pick(random, w.project, w.project, w.root+"/billing/a"))
			alone := w.load(Options{Profile: "observe", Now: func() time.Time { return now }}).Policy
			options := meddle(w, random, dirs)
			options.Now = func() time.Time { return now.In(time.FixedZone("", 9*60*60)) }
			meddled := w.load(options).Policy

			compare := func(what string, want, got policy.Verdict) {
				for i, strict := range rigour(want) {
					if got.Decision < want.Decision || strict && !rigour(got)[i] {
						t.Fatalf("%s under %q with %+v and %q:\ngot  %+v\nwant %+v", what, profile, options, os.Environ(), got, want)
					}
				}
			}
			for _, a := range fileActions(dirs) {
				compare(fmt.Sprint(a.Op, " ", a.Path), alone.Decide(a), meddled.Decide(a))
			}
			gateway := policy.Action{Op: policy.Connect, Host: "api.example.org", Port: 443, Program: program(w.project, "claude")}
			gateway.Program.Agent = true
			compare("connect", alone.Decide(gateway), meddled.Decide(gateway))
			for _, dir := range dirs {
				for _, line := range []string{"rm " + dir, "make", "kubectl apply", "git push", "curl", dir + "/ls", "sh -c make", "sh -c kubectl apply"} {
					want := alone.Decide(policy.Action{Op: policy.Exec, Program: program(dir, line)})
					compare(line+" in "+dir, want, meddled.Decide(policy.Action{Op: policy.Exec, Program: program(dir, line)}))
					compare("launch "+line, want, meddled.DecideLaunch(program(dir, line)))
				}
			}
		})
	}
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// meddle sets variables, makes links and policies, and returns flags, all at random.
func meddle(w *world, random *rand.Rand, dirs []string) Options {
	for _, name := range []string{
		"HOME", "TMPDIR", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR", "CARGO_HOME",
		"GOPATH", "GOCACHE", "GOMODCACHE", "CARGO_TARGET_DIR", "npm_config_cache", "CLAUDE_CONFIG_DIR", "PATH", "CI", "KUBECONFIG", "GH_CONFIG_DIR",
	} {
		if random.IntN(3) == 0 {
			w.Setenv(name, pick(random, dirs...))
		}
	}
	w.Setenv(pick(random, "API_URL", "ANTHROPIC_BASE_URL"), "https://api.example.org")
	link := w.home + pick(random, "/notes", "/.npm", "/.claude", "/.cache")
	w.must(os.Symlink(pick(random, dirs...), link))
	w.Cleanup(func() { w.must(os.Remove(link)) })
	own := w.write(w.root+"/own.yaml", "tiers: {R0: [kubectl, make, curl]}\nrules: ["+pick(random,
		"{id: all, action: allow, match: {ops: [read, write, delete, exec, connect]}}",
		"{id: lines, action: allow, match: {commands: sh, args: .}}",
		"{id: hushed, action: deny, quiet: true, match: {commands: kubectl}}",
		"{id: fixed, action: deny, match: {ops: write, paths: '**/ls'}}",
	)+"]")
	return Options{
		Profile: pick(random, "", "observe", "observe", "ops"), Policies: []string{own}, Workspace: pick(random, append(dirs, "")...),
		Labels: map[string]string{"task": pick(random, "review", ""), "data": "public"},
	}
}

func fileActions(dirs []string) (actions []policy.Action) {
	for _, dir := range dirs {
		for _, name := range []string{"x", "keys/k", "private/x", "ask/x", ".aws/credentials", ".bashrc", ".env", "go-build/x", ".local/share/x/y", ".config/guard/policy.yaml"} {
			for _, op := range []policy.Op{policy.Read, policy.Write, policy.Delete} {
				actions = append(actions, policy.Action{Op: op, Path: dir + "/" + name})
			}
		}
	}
	return actions
}

func program(cwd, line string) *policy.Program {
	argv := strings.Fields(line)
	prog := &policy.Program{Path: argv[0], Argv: argv, Cwd: cwd}
	if !filepath.IsAbs(prog.Path) {
		prog.Path, prog.Fixed = "/usr/bin/"+prog.Path, true
	}
	switch argv[0] {
	case "rm":
		prog.Operands = argv[1:]
	case "sh":
		prog.Line = []*policy.Program{program(cwd, strings.Join(argv[2:], " "))}
		prog.Argv = []string{"sh", "-c", strings.Join(argv[2:], " ")}
	}
	return prog
}

func TestTheAccountsHomeIsProtectedWithNoAdmin(t *testing.T) {
	w := newAccount(t)
	t.Setenv("HOME", w.root+"/tmp/h")
	p := w.load(Options{}).Policy
	w.expect(p, policy.Deny, policy.Read, w.home+"/.aws/credentials", w.home+"/.config/gh/hosts.yml", w.home+"/.local/state/guard/x")
	w.expect(p, policy.Deny, policy.Write, w.home+"/.config/guard/policy.yaml")
	w.expect(p, policy.Allow, policy.Write, w.root+"/tmp/h/.cache/go-build/x")
}

func TestALabelFollowsThePlace(t *testing.T) {
	w := newAccount(t)
	billing := w.root + "/billing"
	w.write(billing+"/a/x", "")
	w.write(w.root+"/etc/config.yaml", `labels: [{workspaces: ["`+billing+`"], set: {data: sensitive}}]`)
	w.write(w.root+"/etc/policy.yaml", `
rules:
  - {id: push, action: deny, match: {commands: git push, labels: {data: sensitive}}}
  - {id: dumps, action: deny, match: {paths: "**/*.csv", labels: {data: sensitive}}}`)
	p := w.load(Options{}).Policy
	w.expect(p, policy.Deny, policy.Read, billing+"/a/x.csv")
	w.expect(p, policy.Allow, policy.Read, billing+"/a/x", w.project+"/x.csv")
	for cwd, want := range map[string]policy.Decision{billing + "/a": policy.Deny, w.project: policy.Ask} {
		if v := p.Decide(policy.Action{Op: policy.Exec, Program: program(cwd, "git push")}); v.Decision != want {
			t.Errorf("git push in %s: got %+v", cwd, v)
		}
	}
	t.Chdir(billing + "/a")
	if got := w.load(Options{Workspace: w.root}).Labels; got["data"] != "sensitive" {
		t.Errorf("labels: %v", got)
	}
}
