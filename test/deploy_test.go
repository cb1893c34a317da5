package test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"guard/test/harness"
)

// shipped returns a file of deploy/.
func (b *box) shipped(name string) string {
	data, err := os.ReadFile("../deploy/" + name)
	b.must(err)
	return string(data)
}

func TestShippedPolicies(t *testing.T) {
	decides := map[string]map[string]string{ // arguments of guard check, and the rule
		"etc/policy.yaml": {"--read ~/" + key: "secrets"},
		"examples/build-host.yaml": {
			"--read /srv/customers/list":         "no-customer-data",
			"--connect 169.254.1.1:80":           "no-cloud-metadata",
			"-- npm publish":                     "releases-need-an-admin",
			"--label data=sensitive -- git push": "sensitive-stays-here",
		},
		"examples/developer.yaml": {"--connect git.example.org:443": "our-servers", "--read ~/Mail/inbox": "my-documents"},
		"examples/job.yaml":       {"-- make": "build-tools", "--connect packages.example.org:443": "our-packages", "--write .ci/run": "no-pipeline-changes"},
	}
	examples, _ := filepath.Glob("../deploy/examples/*")
	for _, file := range examples {
		if name := strings.TrimPrefix(file, "../deploy/"); decides[name] == nil && name != "examples/config.yaml" {
			t.Errorf("%s has no test", name)
		}
	}
	for name, cases := range decides {
		t.Run(name, func(t *testing.T) {
			b := parallelBox(t)
			b.write("p.yaml", b.shipped(name))
			b.outside("guard", "policy", "lint", b.path("p.yaml"))
			b.outside("guard", "run", "--policy", b.path("p.yaml"), "--", "true")
			for args, rule := range cases {
				b.shows(b.outside("bash", "-c", "guard check --json --policy ~/p.yaml "+args+"; true"), fmt.Sprintf(`"matched_rule":%q`, rule))
			}
		})
	}
}

func TestShippedSettings(t *testing.T) {
	for _, name := range []string{"etc/config.yaml", "examples/config.yaml"} {
		t.Run(name, func(t *testing.T) {
			b := parallelBox(t)
			s := serve(b, b.shipped(name))
			s.adminFile("policy.yaml", b.shipped("etc/policy.yaml"))
			s.settings(b.shipped("etc/jobs/config.yaml"))
			s.clean(s.sh("echo made >file; cat file"), "made\n")
			if kept := s.listing(s.asUser("guard", "snapshots", "--json")); len(kept) > 0 {
				s.Errorf("a job's settings should switch snapshots off: %+v", kept)
			}

			// What is commented out must load too.
			public := strings.TrimSpace(b.outside("guard", "policy", "keygen", b.path("fleet.key")))
			whole := regexp.MustCompile(`(?m)^#(\w|  )`).ReplaceAllString(b.shipped(name), "$1")
			s.reload(strings.Replace(whole, "PUBLIC-KEY", public, 1), "reloaded")
		})
	}
}

// TestManagedSettings gives the real client an /etc/claude-code of its own.
func TestManagedSettings(t *testing.T) {
	const crash = "#!/bin/sh\nkill -KILL $$\n"
	for name, c := range map[string]struct {
		mode             harness.Mode
		profile          string
		unmanaged, works bool
		guard            string // a script in its place
		env, args        []string
	}{
		"without them":       {mode: bare, unmanaged: true, works: true},
		"not under guard":    {mode: bare},
		"with the variable":  {mode: bare, env: []string{"GUARD_SESSION_ID=86b5f4d5-8426-45f5-9bc6-687f975779da"}},
		"hooks switched off": {mode: bare, args: []string{"--settings", `{"disableAllHooks":true}`}},
		"bare flag":          {mode: bare, args: []string{"--bare"}},
		"safe mode":          {mode: bare, env: []string{"CLAUDE_CODE_SAFE_MODE=1"}},
		"a shell prefix":     {mode: bare, env: []string{"CLAUDE_CODE_SHELL_PREFIX=true"}},
		"a crash":            {mode: bare, guard: crash},
		"seccomp":            {mode: harness.Seccomp, profile: "default", works: true},
		"ptrace and strict":  {mode: harness.Ptrace, profile: "strict", works: true},
		"outranked and ops":  {mode: harness.Outranked, profile: "ops", works: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(newBox(t, c.mode))
			guard := s.Path("guard")
			if c.guard != "" {
				s.write("guard", c.guard)
				guard = s.path("guard")
			}
			const dir = "/etc/claude-code/managed-settings.d"
			s.ok(s.asRoot("sh", "-ec", "rm -f /etc/claude-code; umask 022; mkdir -p "+dir)) // the host's /etc is made of links
			if !c.unmanaged {
				managed := strings.ReplaceAll(s.shipped("claude-code/require-guard.json"), "/usr/bin/guard", guard)
				s.must(os.WriteFile(s.host.Path(dir+"/require-guard.json"), []byte(managed), 0o644))
			}
			claude, err := s.InstallClaude()
			s.must(err)
			s.write("proj/file", "CONTENT\n")
			s.flags, s.Env = []string{"--profile", c.profile}, append(s.Env, c.env...)
			s.policy("{id: the-hosts-etc, action: allow, match: {ops: read, paths: /run/etc.real/**}}")
			script := []harness.ToolUse{harness.Bash("cat file"), {Name: "Read", Input: map[string]string{"file_path": s.path("proj/file")}}}
			client := s.Converse(script, s.argv(append(append([]string{claude}, c.args...), harness.ClaudeArgs...)...)...)
			r := s.asUser(append(strings.Fields("unshare --net --map-user=1000 --map-group=1000 --keep-caps"), client.Args...)...)
			transcript, err := s.Transcript()
			if err != nil || len(transcript.Results) != len(script) || len(r.refusals()) > 0 {
				s.Fatalf("%v; %+v; %v", err, transcript, r)
			}
			for _, result := range transcript.Results {
				if strings.Contains(result.Text, "CONTENT") != c.works || result.IsError == c.works {
					s.Errorf("should work: %v; got %+v", c.works, result)
				} else if !c.works && c.guard == "" {
					s.shows(result.Text, "guard run -- claude")
				}
			}
		})
	}
}

// TestJobWithTheRealClient: nothing that the client does by itself may fail a job.
func TestJobWithTheRealClient(t *testing.T) {
	b := parallelBox(t)
	claude, err := b.InstallClaude()
	b.must(err)
	b.setUp("mkdir ~/bin; ln -s " + claude + " ~/bin/claude")
	b.Env = append(b.Env, "PATH=/usr/bin:/bin:"+b.path("bin"))
	b.write("job.yaml", b.shipped("examples/job.yaml"))
	b.write("proj/Makefile", "all:\n\t@echo built\n")
	b.write("proj/job", "#!/bin/sh\nexec claude "+strings.Join(harness.ClaudeArgs, " ")+"\n")
	b.flags = []string{"--ask", "deny", "--fail-on-refusal", "--policy", b.path("job.yaml")}
	for line, status := range map[string]int{"make": 0, "make; mkdir .ci": 126} {
		r := b.wait(b.start(b.Converse([]harness.ToolUse{harness.Bash(line)}, b.argv("./job")...)))
		if transcript, err := b.Transcript(); err != nil || r.status != status || !strings.Contains(fmt.Sprint(transcript.Results), "built") {
			t.Errorf("%s: %v; %+v; %v\n%s", line, err, transcript, r, b.outside("guard", "log", "--refused"))
		}
	}
}
