package config

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"guard/policy"
)

// A world is a machine in a temporary directory. Its home has glob characters
// in its name and is reached through a link; the current directory is the
// project in it.
type world struct {
	testing.TB
	root, home, project string
}

func newWorld(t testing.TB) *world {
	root, err := filepath.EvalSymlinks(t.TempDir())
	w := &world{t, root, root + "/h[o]m*{e}", root + "/h[o]m*{e}/proj"}
	w.must(err)
	w.must(os.MkdirAll(w.project, 0o755))
	w.must(os.Symlink(w.home, root+"/home"))
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); name != "PATH" {
			t.Setenv(name, "")
			w.must(os.Unsetenv(name))
		}
	}
	t.Setenv("HOME", root+"/home")
	t.Chdir(w.project)
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) write(path, content string) string {
	w.Helper()
	w.must(os.MkdirAll(filepath.Dir(path), 0o755))
	w.must(os.WriteFile(path+".new", []byte(content), 0o644))
	w.must(os.Rename(path+".new", path))
	return path
}

func (w *world) git(args ...string) {
	w.Helper()
	if _, err := exec.LookPath("git"); err != nil {
		w.Skip("git is not installed")
	}
	settings := []string{"-c", "user.name=a", "-c", "user.email=a@example.org", "-c", "protocol.file.allow=always"}
	if out, err := exec.Command("git", append(settings, args...)...).CombinedOutput(); err != nil {
		w.Fatalf("git %v: %v\n%s", args, err, out)
	}
}

func (w *world) load(options Options) *Config {
	w.Helper()
	c, err := load(options, w.root+"/etc", w.root+"/central")
	w.must(err)
	return c
}

func (w *world) expect(p *policy.Policy, want policy.Decision, op policy.Op, paths ...string) {
	w.Helper()
	for _, path := range paths {
		if v := p.Decide(policy.Action{Op: op, Path: path}); v.Decision != want {
			w.Errorf("%v %s: got %v by %s, want %v", op, path, v.Decision, v.Rule, want)
		}
	}
}

func rule(action, path string) string {
	return "rules: [{id: r, action: " + action + ", match: {paths: '" + path + "'}}]\n"
}

func TestWorkspace(t *testing.T) {
	w := newWorld(t)
	w.git("init", "-q", w.home)
	w.git("init", "-q", w.project)
	w.write(w.project+"/sub/.git/not-a-repository", "")
	w.write(w.home+"/plain/x", "")
	for _, c := range []struct{ cwd, named, want string }{
		{w.project + "/sub", "", w.project},
		{w.root + "/home/proj", "", w.project},
		{w.home + "/plain", "", w.home + "/plain"},
		{w.home, "", ""},
		{w.root, "", ""},
		{"/", "", ""},
		{w.project, "..", w.home},
	} {
		t.Chdir(c.cwd)
		if got := w.load(Options{Workspace: c.named}); got.Workspace != c.want || (c.want == "") != (len(got.Notes) == 1) {
			t.Errorf("in %s: got %q and %q, want %q", c.cwd, got.Workspace, got.Notes, c.want)
		}
	}
}

func TestGitDirectoryMustPointBack(t *testing.T) {
	w := newWorld(t)
	main := w.home + "/main"
	w.git("init", "-q", main)
	w.git("-C", main, "commit", "-q", "--allow-empty", "-m", "first")
	w.git("-C", main, "worktree", "add", "-q", w.home+"/tree")
	w.git("-C", main, "submodule", "-q", "add", main, "sub")

	t.Chdir(w.home + "/tree")
	p := w.load(Options{}).Policy
	w.expect(p, policy.Allow, policy.Write, main+"/.git/objects/x", main+"/.git/worktrees/tree/index")
	w.expect(p, policy.Ask, policy.Write, main+"/.git/hooks/pre-commit", main+"/x")

	t.Chdir(main + "/sub")
	p = w.load(Options{}).Policy
	w.expect(p, policy.Allow, policy.Write, main+"/.git/modules/sub/index")
	w.expect(p, policy.Ask, policy.Write, main+"/.git/index")

	t.Chdir(w.project)
	w.write(w.project+"/worktrees/x/gitdir", w.project+"/.git")
	w.write(w.project+"/worktrees/x/commondir", main+"/.git")
	for _, forged := range []string{w.home, main + "/.git", main + "/.git/worktrees/tree", main + "/.git/modules/sub", "worktrees/x"} {
		w.write(w.project+"/.git", "gitdir: "+forged+"\n")
		w.expect(w.load(Options{}).Policy, policy.Ask, policy.Write, w.home+"/x", main+"/.git/index", main+"/.git/modules/sub/index")
	}
}

func TestLinksAndOddNames(t *testing.T) {
	w := newWorld(t)
	w.write(w.root+"/keys/k", "")
	w.write(w.root+"/real/p.yaml", "")
	for link, target := range map[string]string{
		w.home + "/.ssh": "../keys", w.home + "/.bashrc": "proj/rc", w.home + "/.zshrc": ".zshrc",
		w.project + "/a": "b/../real", w.project + "/b": w.root + "/keys",
	} {
		w.must(os.Symlink(target, link))
	}
	t.Setenv("TMPDIR", w.home)
	p := w.load(Options{Policies: []string{"a/p.yaml"}}).Policy
	w.expect(p, policy.Deny, policy.Read, w.root+"/keys/k", w.home+"/.local/state/guard/x", "/run/guard/guard.sock")
	w.expect(p, policy.Ask, policy.Write, w.project+"/rc", w.home+"/x")
	w.expect(p, policy.Allow, policy.Write, w.project+"/x", w.home+"/.cache/go-build/x")
	w.expect(p, policy.Deny, policy.Write, w.root+"/real/p.yaml", w.home+"/.config/guard/policy.yaml", w.root+"/etc/policy.yaml")
	binary, err := os.Executable()
	w.must(err)
	w.expect(p, policy.Deny, policy.Delete, w.project+"/a", w.project+"/b", w.root+"/real", w.root+"/home", binary)
}

func TestTrustLastsUntilTheFileChanges(t *testing.T) {
	w := newWorld(t)
	w.write(policy.ProjectFile, rule("allow", "/srv/**"))
	c := w.load(Options{})
	w.expect(c.Policy, policy.Ask, policy.Write, "/srv/x")
	_, err := c.Trust()
	w.must(err)
	w.expect(w.load(Options{}).Policy, policy.Allow, policy.Write, "/srv/x")

	w.write(w.home+"/other/"+policy.ProjectFile, rule("allow", "/srv/**"))
	w.expect(w.load(Options{Workspace: w.home + "/other"}).Policy, policy.Ask, policy.Write, "/srv/x")
	w.write(policy.ProjectFile, rule("allow", "/srv/**")+"# changed\n")
	w.expect(w.load(Options{}).Policy, policy.Ask, policy.Write, "/srv/x")
}

func TestAdmin(t *testing.T) {
	w := newWorld(t)
	w.write(w.root+"/etc/policy.yaml", "rules: [{id: r, action: deny, match: {paths: /srv/**, labels: {data: secret}}}]")
	w.write(w.root+"/etc/config.yaml", `
labels:
  - {workspaces: ["`+w.root+`/home/**"], set: {data: secret}}
  - {workspaces: [/elsewhere], set: {a: b}}
  - {users: ["no such user"], set: {c: d}}
  - {users: ["`+currentAccount().name+`"], set: {team: x}}`)
	c := w.load(Options{Policies: []string{w.write(w.root+"/p.yaml", rule("allow", "/srv/**"))}, Labels: map[string]string{"data": "public", "task": "t"}})
	w.expect(c.Policy, policy.Deny, policy.Read, "/srv/x")
	if got := c.Labels; len(got) != 3 || got["data"] != "secret" || got["team"] != "x" || got["task"] != "t" {
		t.Errorf("labels: %v", got)
	}
}

func TestBadFilesStopTheLoad(t *testing.T) {
	for want, prepare := range map[string]func(*world) Options{
		"no such file":           func(*world) Options { return Options{Policies: []string{"missing.yaml"}} },
		"is not a directory":     func(w *world) Options { return Options{Workspace: w.write("file", "")} },
		"unknown profile":        func(*world) Options { return Options{Profile: "x"} },
		"guard/policy.yaml:1":    func(w *world) Options { w.write(w.home+"/.config/guard/policy.yaml", "x: y"); return Options{} },
		"config.yaml:1: unknown": func(w *world) Options { w.write(w.root+"/etc/config.yaml", "x: y"); return Options{} },
		"not a regular file": func(w *world) Options {
			w.must(os.Mkdir(".guard", 0o755))
			w.must(unix.Mkfifo(policy.ProjectFile, 0o644))
			return Options{}
		},
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t)
			if _, err := load(prepare(w), w.root+"/etc", w.root+"/central"); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestReload(t *testing.T) {
	w := newWorld(t)
	file := w.write(w.root+"/p.yaml", rule("deny", "/a"))
	w.write(policy.ProjectFile, rule("deny", "/project"))
	w.write(w.home+"/.npmrc", "color=false")
	c := w.load(Options{Policies: []string{file}})
	current := c.Policy
	var reports []error
	watcher := c.watcher(func(p *policy.Policy, err error) {
		if reports = append(reports, err); err == nil {
			current = p
		}
	})
	// poll returns what the watcher reports once the files have settled.
	poll := func() []error {
		reports = nil
		if watcher.poll(); reports != nil {
			t.Error("reloaded a file that may be half written")
		}
		watcher.poll()
		watcher.poll()
		return reports
	}

	w.write(policy.ProjectFile, "")
	if reports := poll(); reports != nil {
		t.Errorf("the project's file was reloaded: %v", reports)
	}
	w.write(file, rule("deny", "/b"))
	w.write(w.home+"/.config/guard/policy.yaml", rule("deny", "/c"))
	w.write(w.home+"/.npmrc", "_authToken=x")
	if reports := poll(); len(reports) != 1 || reports[0] != nil || current.SHA256() == c.Policy.SHA256() {
		t.Errorf("got %v", reports)
	}
	w.expect(current, policy.Allow, policy.Read, "/a")
	w.expect(current, policy.Deny, policy.Read, "/b", "/c", "/project", w.home+"/.npmrc")

	for _, spoil := range []func(){func() { w.write(file, "rules: [") }, func() { w.must(os.Remove(file)) }} {
		spoil()
		if reports := poll(); len(reports) != 1 || reports[0] == nil {
			t.Errorf("got %v, want one error", reports)
		}
	}

	w.write(file, rule("deny", "/d"))
	ctx, stop := context.WithCancel(t.Context())
	c.Watch(ctx, func(p *policy.Policy, err error) {
		w.must(err)
		w.expect(p, policy.Deny, policy.Read, "/d")
		stop()
	})
}

func TestReloadIgnoresLinksMadeSinceLaunch(t *testing.T) {
	w := newWorld(t)
	t.Setenv("TMPDIR", w.root+"/tmp")
	c := w.load(Options{})
	w.must(os.Symlink("/srv", w.root+"/tmp"))
	p, _, err := c.compile()
	w.must(err)
	w.expect(p, policy.Ask, policy.Write, "/srv/x")
}

func BenchmarkLoad(b *testing.B) {
	w := newWorld(b)
	b.ReportAllocs()
	for b.Loop() {
		w.load(Options{})
	}
}

func TestPolicyFromAPipe(t *testing.T) {
	w := newWorld(t)
	w.must(unix.Mkfifo("pipe", 0o600))
	written := make(chan error)
	go func() { written <- os.WriteFile("pipe", []byte(rule("deny", "/a")), 0) }()
	c := w.load(Options{Policies: []string{"pipe", os.DevNull}})
	w.must(<-written)
	reloaded, _, err := c.compile()
	w.must(err)
	w.expect(reloaded, policy.Deny, policy.Read, "/a")
	w.expect(reloaded, policy.Allow, policy.Write, os.DevNull)
}
