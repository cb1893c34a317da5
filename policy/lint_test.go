package policy

import (
	"strings"
	"testing"
)

func TestLint(t *testing.T) {
	const (
		denyGit = "{id: git, priority: 1, action: deny, match: {commands: git}}, "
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
		{"default", "", "deny", "ops: connect", NeverHits},
		{"default", "", "allow", "commands: [ls, git]", NoEffect},
		{"default", "", "allow", "ops: read, paths: /srv/**", NoEffect},
		{"default", "", "allow", "ops: write, paths: /srv/**", ""},
		{"default", "", "allow", "commands: git push", ""},
		{"default", "{id: git, priority: -1, action: deny, match: {commands: git}}, ", "allow", "commands: git status", ""},
		{"default", "{id: srv, priority: -1, action: deny, match: {paths: /srv/*/x}}, ", "allow", "ops: read, paths: /srv/a/*", ""},
		{"strict", "", "allow", "commands: [ls, make]", ""},
		{"ops", "", "allow", "commands: systemctl restart", ""},
		{"default", "", "allow", "ops: read, paths: ~/**", OpensSecret},
		{"strict", "", "allow", "ops: read, paths: ~/.ssh/id_work", OpensSecret},
		{"default", "", "allow", "ops: read", OpensSecret},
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
