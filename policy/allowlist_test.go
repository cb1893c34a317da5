package policy

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// files is a Disk that tells of each path whether it is a directory.
type files map[string]bool

// filesOf takes a path with a closing slash for a directory.
func filesOf(paths ...string) files {
	f := files{"/": true}
	for _, file := range paths {
		for dir := path.Dir(file); dir != "/"; dir = path.Dir(dir) {
			f[dir] = true
		}
		f[path.Clean(file)] = f[path.Clean(file)]
	}
	return f
}

func (f files) Type(file string) (fs.FileMode, bool) {
	dir, exists := f[file]
	if dir {
		return fs.ModeDir, true
	}
	return 0, exists
}

func (f files) Names(dir string) (names []string) {
	for file := range f {
		if file != "/" && path.Dir(file) == dir {
			names = append(names, path.Base(file))
		}
	}
	return names
}

func (f files) Files(dir string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for file, isDir := range f {
			if !isDir && Within(file, dir) && !yield(file) {
				return
			}
		}
	}
}

var usualFiles = strings.Fields(`/usr/bin/cc /etc/passwd /etc/shadow /etc/ssh/ssh_config /etc/ssh/ssh_host_rsa_key /etc/ssl/private/k
	/opt/a/x /opt/b/x /srv/a/x /dev/null /dev/sda /dev/pts/1 /dev/shm/ /proc/cpuinfo /tmp/a/x /var/tmp/ /home/bob/x /home/ann/x
	/home/ann/.ssh/id_rsa /home/ann/.bashrc /home/ann/.local/state/guard/key /home/ann/.cargo/credentials.toml /home/ann/.claude/
	/home/ann/proj/a/x /home/ann/proj/node_modules/a/.env /home/ann/proj/.env.example /home/ann/proj/.git/HEAD`)

func TestAllowlist(t *testing.T) {
	rule := func(action, match string) string {
		return fmt.Sprintf("rules: [{id: mine, action: %s, match: {%s}}]", action, match)
	}
	for name, c := range map[string]struct {
		layers       layers
		state, files string
		// open and closed are files, or else a misfit names the rule and says these words.
		open, closed, misfit, says string
	}{
		"as it comes": {
			open:   "/usr/new /etc/passwd /etc/ssh/ssh_config /dev/null /dev/shm/new /proc/1/status /tmp/new ~/.bashrc ~/proj/node_modules/a/.env ~/.npm/new ~/.claude/new",
			closed: "/etc/shadow /etc/new /etc/ssh/ssh_host_rsa_key /etc/ssl/private/k /dev/sda /dev/pts/1 /srv/a/x ~/x ~/.ssh/id_rsa ~/.cargo/credentials.toml ~/.local/state/guard/key",
		},
		"a log-in":             {files: "~/.claude/.credentials.json ~/.claude/x", open: "~/.claude/x", closed: "~/.claude/.credentials.json"},
		"a virtualenv":         {files: "~/proj/.env/bin/python", open: "~/proj/.env/bin/python ~/proj/new"},
		"state in temp":        {state: "/tmp/s", open: "/tmp/a/new /var/tmp/new", closed: "/tmp/s/key /tmp/new"},
		"an allow":             {layers: layers{LayerUser: rule("allow", "paths: /srv/**")}, open: "/srv/new"},
		"a broad allow":        {layers: layers{LayerUser: rule("allow", "ops: read, paths: ~/**")}, open: "~/x", closed: "~/.ssh/id_rsa ~/.cargo/credentials.toml"},
		"a named secret":       {layers: layers{LayerUser: rule("allow", "ops: read, paths: [~/**, ~/.ssh/**]")}, open: "~/x ~/.ssh/id_rsa", closed: "~/.cargo/credentials.toml"},
		"a deny in /opt":       {layers: layers{LayerAdmin: rule("deny", "paths: /opt/a/**")}, open: "/opt/b/new", closed: "/opt/a/x"},
		"a deny elsewhere":     {layers: layers{LayerUser: rule("deny", "paths: /srv/**/*.key, hours: 01:00-02:00")}, closed: "/srv/a/x"},
		"an allowed .env":      {layers: layers{LayerUser: rule("allow", `paths: "${WORKSPACE}/.env"`)}, files: "~/proj/.env", open: "~/proj/.env"},
		"build as the ceiling": {layers: layers{LayerAdmin: "profile: build", LayerUser: rule("allow", "paths: /srv/**")}, open: "~/proj/new", closed: "/srv/a/x"},

		"an .env":                {files: "~/proj/.env.local", misfit: "secrets-build-env", says: "closes /home/ann/proj/.env.local"},
		"a nested .env":          {files: "~/proj/a/b/.env", misfit: "secrets-build-env", says: "closes /home/ann/proj/a/b/.env"},
		"state in the workspace": {state: "/home/ann/proj/s", misfit: SelfRule, says: "GUARD_STATE_DIR"},
		"default as the ceiling": {layers: layers{LayerCentral: "profile: default"}, misfit: "secrets-other-env", says: "`profile:` in the central policy"},
		"an ask in the workspace": {
			layers: layers{LayerUntrusted: rule("ask", `paths: "${WORKSPACE}/absent/**"`)}, misfit: "mine", says: "only as a whole",
		},
		"a deny in /proc":     {layers: layers{LayerUser: rule("deny", "paths: /proc/cpuinfo")}, misfit: "mine", says: "only as a whole"},
		"a deny at any depth": {layers: layers{LayerUser: rule("deny", `paths: "**/*.pem"`)}, misfit: "mine", says: "any depth"},
		"an allow with holes": {layers: layers{LayerUser: rule("allow", `paths: /srv/**, paths_not: "**/*.pem"`)}, misfit: "mine", says: "any depth"},
		"an allow by suffix":  {layers: layers{LayerUser: rule("allow", `paths: /srv/**/*.c`)}, misfit: "mine", says: "any depth"},
		"by program":          {layers: layers{LayerUser: rule("allow", "ops: read, commands: ssh, paths: ~/.ssh/**")}, misfit: "mine", says: "the program or the time"},
		"by time":             {layers: layers{LayerUser: rule("deny", "paths: /opt/a/x, days: sun")}, misfit: "mine", says: "the program or the time"},
		"no temp left":        {layers: layers{LayerUser: rule("deny", `paths: "${TMP}/x"`)}, misfit: "mine", says: "TMPDIR"},
	} {
		t.Run(name, func(t *testing.T) {
			env := testEnv()
			if c.state != "" {
				env.StateDirs = append(env.StateDirs, c.state)
			}
			paths := func(text string) []string { return strings.Fields(strings.ReplaceAll(text, "~", "/home/ann")) }
			list, err := compileIn(t, env, BuildProfile, c.layers).Allowlist(filesOf(append(paths(c.files), usualFiles...)...))
			if m, _ := errors.AsType[*Misfit](err); err != nil || c.misfit != "" {
				if m == nil || m.Rule != c.misfit || !strings.Contains(m.Message, c.says) {
					t.Errorf("want a misfit of %q that says %q; got %v", c.misfit, c.says, err)
				}
				return
			}
			for _, file := range paths(c.open + " " + c.closed) {
				if got := list.Opens(file, false); got != slices.Contains(paths(c.open), file) {
					t.Errorf("%s is open: %v", file, got)
				}
			}
		})
	}
}

// TestAllowlistAgreesWithDecide: of the files that exist, the list opens just
// those that the policy allows; of later ones, none that it refuses to anyone.
func TestAllowlistAgreesWithDecide(t *testing.T) {
	roots := []string{"/srv", "/opt", "/tmp", "/tmp/h", "/home/ann", "/home/ann/proj", "/home/ann/.cache", "/home/ann/.ssh"}
	under := func(rt *rapid.T, names ...string) string {
		parts := rapid.SliceOfN(rapid.SampledFrom(names), 0, 3).Draw(rt, "names")
		return path.Join(append([]string{rapid.SampledFrom(roots).Draw(rt, "root")}, parts...)...)
	}
	pick := func(rt *rapid.T, choices ...string) string { return rapid.SampledFrom(choices).Draw(rt, "choice") }
	glob := func(rt *rapid.T) string {
		return under(rt, "a", "a", "b", "b", "x.k", "*", "*.k", "**") + pick(rt, "", "/**", "/**")
	}
	derived := 0
	rapid.Check(t, func(rt *rapid.T) {
		env, texts := testEnv(), layers{}
		env.Dirs[Workspace] = []string{pick(rt, "/home/ann/proj", "/tmp/h")}
		env.StateDirs = append(env.StateDirs, pick(rt, "/run/guard", "/tmp/b", "/home/ann/.cache/a/b"))
		for i := range rapid.IntRange(0, 4).Draw(rt, "rules") {
			layer := rapid.SampledFrom([]Layer{LayerAdmin, LayerUntrusted, LayerFlags, LayerUser, LayerUser}).Draw(rt, "layer")
			if texts[layer] == "" {
				texts[layer] = "rules:\n"
			}
			texts[layer] += fmt.Sprintf("  - {id: r%d, priority: %s, action: %s, match: {ops: %s, paths: %q%s}}\n",
				i, pick(rt, "0", "1"), pick(rt, "allow", "allow", "ask", "deny"), pick(rt, "read", "[read, write]"), glob(rt),
				pick(rt, "", "", "", "", ", kinds: file", ", kinds: directory", ", commands: cat", ", days: sun", fmt.Sprintf(", paths_not: %q", glob(rt))))
		}
		present := slices.Clone(usualFiles)
		for range 20 {
			present = append(present, under(rt, "a", "b", "c", "x.k")+"/"+pick(rt, "a", "b", "x.k"))
		}
		disk, now := filesOf(present...), env.Now()
		env.Now = func() time.Time { return now }
		p := compileIn(t, env, BuildProfile, texts)
		list, err := p.Allowlist(disk)
		if m, _ := errors.AsType[*Misfit](err); m != nil && (m.Rule[0] == 'r' || len(texts) > 0) {
			return
		} else if err != nil {
			rt.Fatal(err)
		}
		derived++
		allowed := func(file string, dir bool) bool {
			for day := range 7 {
				now = time.Date(2027, 1, 1+day, 12, 0, 0, 0, time.UTC)
				for _, by := range []string{"cat", "ls"} {
					if p.Decide(Action{Op: Read, Path: file, Directory: dir, Program: &Program{Path: "/usr/bin/" + by, Argv: []string{by}}}).Decision != Allow {
						return false
					}
				}
			}
			return true
		}
		for _, file := range slices.Sorted(maps.Keys(disk)) {
			// A directory is not listed if one beneath it must not be.
			if open, want := list.Opens(file, disk[file]), allowed(file, disk[file]); open != want && (open || !disk[file]) {
				rt.Fatalf("%s is open: %v, under %q", file, open, texts)
			}
		}
		for range 50 {
			file := under(rt, "a", "b", "c", "x.k", "new")
			for _, dir := range []bool{false, true} {
				if _, exists := disk[file]; !exists && list.Opens(file, dir) && !allowed(file, dir) {
					rt.Fatalf("%s would be open, under %q", file, texts)
				}
			}
		}
	})
	if derived < 25 && !testing.Short() {
		t.Errorf("only %d policies had an allowlist", derived)
	}
}

func BenchmarkAllowlist(b *testing.B) {
	p, disk := compile(b, BuildProfile, ""), filesOf(usualFiles...)
	for b.Loop() {
		if _, err := p.Allowlist(disk); err != nil {
			b.Fatal(err)
		}
	}
}
