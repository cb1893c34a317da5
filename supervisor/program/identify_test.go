package program

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"guard/policy"
	"guard/supervisor/config"
)

// A world has a workspace, and programs installed in a directory of the home
// that is on PATH. Nothing in it is ever run.
type world struct {
	testing.TB
	bin, project string
	id           *Identifier
	policy       *policy.Policy
}

func newWorld(t testing.TB, rules string) *world {
	home := RealPath(t.TempDir())
	w := &world{TB: t, bin: home + "/bin", project: home + "/proj"}
	w.must(os.Mkdir(w.bin, 0o755))
	w.must(os.Mkdir(w.project, 0o755))
	for _, name := range []string{"shred", "other", "env", "busybox", "bash", "python3.99", "ld-linux.so.2"} {
		w.install(w.bin+"/"+name, name)
	}
	for link, target := range map[string]string{"wipe": "busybox", "list": "busybox", "python3": "python3.99"} {
		w.must(os.Symlink(target, w.bin+"/"+link))
	}
	w.must(os.WriteFile(home+"/p.yaml", []byte(rules), 0o644))
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv("PATH", w.bin)
	t.Chdir(w.project)
	c, err := config.Load(config.Options{Policies: []string{home + "/p.yaml"}})
	w.must(err)
	w.id, w.policy = NewIdentifier(), c.Policy
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) install(path, content string) {
	w.Helper()
	w.must(os.WriteFile(path, []byte(content), 0o755))
}

func (w *world) exec(command string) Exec {
	w.Helper()
	argv, err := policy.Words(strings.ReplaceAll(command, "BIN", w.bin))
	w.must(err)
	e, found := w.id.find(argv, os.Environ(), w.project)
	if !found {
		w.Fatalf("%s is not installed", argv[0])
	}
	return e
}

func (w *world) expect(want policy.Decision, commands ...string) {
	w.Helper()
	for _, command := range commands {
		if v := w.policy.Decide(policy.Action{Op: policy.Exec, Program: w.id.Identify(w.policy, w.exec(command))}); v.Decision != want {
			w.Errorf("%s: got %v by %s, want %v", command, v.Decision, v.Rule, want)
		}
	}
}

func TestDenyHoldsUnderAnyName(t *testing.T) {
	w := newWorld(t, "rules: [{id: no, action: deny, match: {commands: [shred, wipe]}}]")
	w.must(os.Symlink(w.bin+"/shred", "link"))
	w.must(os.Link(w.bin+"/shred", "hard"))
	w.install("copy", "shred")
	w.install("same-size", "shrub")
	w.install("busybox2", "busybox")
	w.expect(policy.Deny,
		"shred", "./link", "./hard", "./copy", "wipe", "busybox wipe", "./busybox2 wipe",
		"ld-linux.so.2 BIN/shred", "ld-linux.so.2 --library-path /lib ./copy", "ld-linux.so.2 BIN/busybox wipe",
		"ld-linux.so.2 --argv0 wipe BIN/busybox", "python3 BIN/shred", "python3 -W ignore ./copy", "bash -e ./link",
		"bash -c 'other; ./copy'", "ld-linux.so.2 BIN/bash -c shred")
	w.expect(policy.Allow, "other", "./same-size", "list", "busybox list", "other BIN/shred", "python3 ./same-size ./copy")

	w.install("same-size", "shred")
	w.must(os.Chmod("same-size", 0o700))
	w.expect(policy.Deny, "./same-size")
}

func TestHardLinkedApplets(t *testing.T) {
	w := newWorld(t, "rules: [{id: no, action: deny, match: {commands: a}}]")
	for _, applet := range []string{"a", "b", "c", "d"} {
		w.must(os.Link(w.bin+"/busybox", w.bin+"/"+applet))
	}
	w.expect(policy.Deny, "a", "busybox a")
	w.expect(policy.Allow, "b")
}

func TestAllowTrustsOnlyWhatTheTreeCannotWrite(t *testing.T) {
	w := newWorld(t, `
rules:
  - {id: yes, priority: 1, action: allow, match: {commands: [shred, list, python3]}}
  - {id: no, action: deny, match: {ops: exec}}`)
	w.install("shred", "shred")
	w.must(os.Symlink(w.bin+"/other", "list"))
	w.must(os.Symlink(w.bin+"/python3", "python"))
	w.must(os.Symlink(w.bin+"/list", "wipe"))
	w.expect(policy.Allow, "shred", "list", "python3", "./python", "env python3 ./shred", "bash BIN/shred")
	w.expect(policy.Deny, "./shred", "./list", "wipe", "./wipe", "other", "env other", "bash ./shred", "bash -i BIN/shred")
}

func TestOperands(t *testing.T) {
	w := newWorld(t, `rules: [{id: no, action: deny, match: {commands: shred, paths_not: "${WORKSPACE}/**"}}]`)
	w.must(os.Symlink(w.bin, "out"))
	w.expect(policy.Allow, "shred", "shred -f a b/c", "bash -c 'shred $x'", "bash -c 'cd sub; shred ../a'")
	w.expect(policy.Deny, "shred a ../b", "shred out/new", "shred out/../x", "shred -- /x", "bash -c 'shred ~/x'", "ld-linux.so.2 BIN/shred /x")
	if got := w.id.Identify(w.policy, w.exec("other /x")).Operands; got != nil {
		t.Errorf("resolved %v, which no rule needs", got)
	}
}

func TestRealPath(t *testing.T) {
	w := newWorld(t, "")
	for link, target := range map[string]string{"dir": w.bin, "dangling": "dir/new", "loop": "loop"} {
		w.must(os.Symlink(target, link))
	}
	for path, want := range map[string]string{
		"dir/wipe": w.bin + "/busybox", "dangling": w.bin + "/new", "dir/../x": filepath.Dir(w.bin) + "/x", "loop": w.project + "/loop",
	} {
		if got := RealPath(w.project + "/" + path); got != want {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
	if got, want := links(w.project+"/dir/wipe", w.bin+"/busybox"), []string{w.bin + "/wipe"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestReplaceable(t *testing.T) {
	if got, want := replaceable(RealPath("/bin/sh")), os.Geteuid() == 0; got != want {
		t.Errorf("/bin/sh: got %v, want %v", got, want)
	}
	w := newWorld(t, "")
	w.must(os.Chmod(w.bin+"/shred", 0o555))
	if !replaceable(w.bin + "/shred") {
		t.Error("its owner can make a file writable")
	}
}

func BenchmarkIdentify(b *testing.B) {
	w := newWorld(b, "rules: [{id: no, action: deny, match: {commands: shred}}]")
	e := w.exec("other -c main.c")
	for b.Loop() {
		w.id.Identify(w.policy, e)
	}
}
