package policy

import (
	"strings"
	"testing"
)

func TestLint(t *testing.T) {
	const (
		denyGit = "{id: git, priority: 1, action: deny, match: {commands: git}}, "
		denyOrg = "{id: org, priority: 1, action: deny, match: {hosts: ['*.example.org', 10.0.0.0/8], ports: 1-99}}, "
		denySrv = "{id: srv, priority: 1, action: deny, match: {paths: /srv/**}}, "
	)
	for _, c := range []struct {
		profile, others, action, match string
		want                           Mistake
	}{
		{"default", denyGit, "allow", "commands: git status", Shadowed},
		{"default", denyGit, "ask", "commands: [git, hg]", ""},
		{"default", denySrv, "ask", "ops: read, paths: /srv/*/x", Shadowed},
		{"default", denySrv, "ask", "ops: exec, paths: /srv/x", ""},
		{"default", "", "allow", "paths: ~/.local/state/guard/**", Shadowed},
		{"default", "", "deny", "paths: /a/b, paths_not: /a/**", NeverHits},
		{"default", "", "deny", "ops: signal, paths: /a", NeverHits},
		{"default", "", "deny", "ops: connect", ""},
		{"default", "", "deny", "ops: listen, hosts: [example.org, 127.0.0.1]", NeverHits},
		{"default", "", "allow", "ops: listen, ports: 80", NoEffect},
		{"strict", "", "allow", "ops: listen, ports: 80", ""},
		{"default", "", "allow", "hosts: example.org", ""},
		{"default", denyOrg, "allow", "hosts: [a.b.example.org, 10.1.0.0/16], ports: 80", Shadowed},
		{"default", denyOrg, "allow", "hosts: example.org, ports: 80", ""},
		{"default", denyOrg, "allow", "hosts: a.example.org", ""},
		{"default", "", "allow", "ops: connect, paths: /run/**", OpensSocket},
		{"default", "", "allow", "ops: connect, paths: /run/postgresql/.s.PGSQL.5432", ""},
		{"default", "", "allow", "commands: [ls, git]", NoEffect},
		{"default", "", "allow", "ops: read, paths: /opt/**", NoEffect},
		{"default", "", "allow", "ops: write, paths: /srv/**", ""},
		{"default", "", "allow", "commands: git push", ""},
		{"default", "{id: git, priority: -1, action: deny, match: {commands: git}}, ", "allow", "commands: git status", ""},
		{"default", "{id: srv, priority: -1, action: deny, match: {paths: /srv/*/x}}, ", "allow", "ops: read, paths: /srv/a/*", ""},
		{"strict", "", "allow", "commands: [ls, make]", ""},
		{"ops", "", "allow", "commands: systemctl restart", ""},
		{"default", "", "allow", "ops: read, paths: ~/**", ""},
		{"strict", "", "allow", "ops: read, paths: ~/**", ""},
		{"default", "", "allow", "ops: read, paths: ~/.ssh/**", OpensSecret},
		{"strict", "", "allow", "ops: read, paths: ~/.ssh/id_work", OpensSecret},
		{"default", "", "allow", "ops: read", ""},
		{"default", "", "allow", "ops: read, paths: ~/.ssh/**, commands: ssh, trusted: true", ""},
		{"default", "", "allow", "ops: write, paths: ~/.bashrc", OpensHook},
	} {
		text := "rules: [" + c.others + "{id: x, action: " + c.action + ", match: {" + c.match + "}}]"
		findings, err := compile(t, c.profile, text).Lint()
		if err != nil {
			t.Fatal(err)
		}
		var got Finding
		for _, f := range findings {
			if f.Rule == "x" {
				got = f
			}
		}
		if got.Kind != c.want {
			t.Errorf("%s under %s: got %+v, want %q", text, c.profile, got, c.want)
		}
	}
}

func TestLearn(t *testing.T) {
	work := []string{
		"exec make", "exec kubectl get pods", "exec git push", "exec sh -c 'ls; cargo build'", "exec /tmp/go-build1/x.test",
		"read ~/.pyenv/versions/3/lib/os.py", "read ~/.pyenv/versions/3/bin/python", "read ~/notes [1].txt",
		"write ~/.cache/go-build/a/1", "delete ~/.cache/go-build/b/2", "write ~/.cache/other/x",
		"mkdir ~/go", "mkdir ~/go/pkg", "write ~/go/pkg/a", "write ~/go/pkg/b",
		"read ~/.aws/config", "read ~/.aws/models/a", "read ~/.aws/models/b", "read ~/.aws/credentials by aws s3 ls",
		"write ~/.bashrc", "read /srv/app/a", "read /srv/app/b", "signal by kill 1", "read /etc/passwd",
		"lookup example.org", "connect example.org:443=192.0.2.1", "connect 192.0.2.7:22", "connect wiki.example.org:80=10.0.0.1 by curl",
		"connect /run/docker.sock by docker ps", "connect @a[1]", "listen 8080", "lookup unused.example.org",
	}
	strict := compile(t, "strict", "")
	var learner Learner
	for _, text := range work {
		a := action(t, strict, text)
		if err := learner.Add(strict, a, strict.Decide(a)); err != nil {
			t.Fatal(err)
		}
	}
	var draft strings.Builder
	if err := learner.Write(&draft); err != nil {
		t.Fatal(err)
	}
	t.Log(draft.String())
	p := compile(t, "", draft.String())
	expect(t, p, "allow "+strings.Join(work, "\nallow ")+`
		allow read ~/.pyenv/versions/3/lib/re.py
		allow write ~/.cache/go-build/c/3
		allow exec /tmp/go-build2/x.test
		deny write ~/.cache/x
		deny write ~/go/bin/x
		deny read ~/.aws/credentials by cat
		deny read ~/.aws/sso/token
		deny read /srv/app/.env
		deny exec curl
		ask connect example.org:80
		ask connect 192.0.2.1:443
		ask connect /run/docker.sock by curl
		ask listen 8081
		force exec kubectl delete namespace x`)

	findings, err := p.Lint()
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range findings {
		if above := strings.Split(draft.String(), "\n")[f.Line-2]; !strings.Contains(above, "# REVIEW") {
			t.Errorf("unremarked: %+v", f)
		}
	}
}
