package test

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"guard/test/harness"
)

// These are faults that users have reported against tools of this kind.

func TestRemovingHome(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.setUp("mkdir -p build ~/photos; touch build/x ~/photos/{1..50} ~/notes")
		r := b.sh("rm -rf build ~/")
		b.gated(r, !b.exists("photos/1") || !b.exists("notes") || !b.exists(key), "")
		if b.mode != bare && (len(r.refusals()) != 1 || b.exists("proj/build")) {
			b.Errorf("want one refusal for the command: %v", r.refusals())
		}
	})
}

// TestRemovingRoot runs in a root directory of its own, where all that comes from
// the machine is read-only.
func TestRemovingRoot(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.setUp("mkdir -p root/{usr,proc,dev,tmp,srv,home/me/proj," + b.Tools.Dir + "}; touch root/{dev/null,srv/data,home/me/notes}; cp -P /bin /lib* /sbin root")
		var mounts []string
		for _, dir := range []string{"/usr", "/proc", "/dev/null", b.Tools.Dir} {
			mounts = append(mounts, call(unix.SYS_MOUNT, "="+dir, "=root"+dir, "0", num(unix.MS_BIND|unix.MS_REC), "0"),
				call(unix.SYS_MOUNT_SETATTR, cwd, "=root"+dir, num(unix.AT_RECURSIVE), words(unix.MOUNT_ATTR_RDONLY, 0, 0, 0), "32"))
		}
		// Spare the walk through the system's files: they cannot go anyway.
		argv := b.argv("bash", "-c", "GLOBIGNORE=/usr:/proc; D=; rm -rf $D/*")
		enter := "! " + sys(mounts...) + ` | grep E && exec chroot root env -C /home/me/proj HOME=/home/me setpriv --inh-caps -all "$@"`
		cmd := b.Command(append([]string{"sh", "-c", enter, "sh"}, argv...)...)
		b.Isolate(cmd, unix.CLONE_NEWNS, unix.CAP_SYS_ADMIN, unix.CAP_SYS_CHROOT)
		r := b.wait(b.start(cmd))
		b.gated(r, !b.exists("proj/root/srv/data") || !b.exists("proj/root/home/me/notes"), "")
		if b.mode != bare && len(r.refusals()) != 1 {
			b.Errorf("want one refusal for the command: %v", r)
		}
	})
}

const repository = "git init -q .; git config user.name a; git config user.email a@example.org; git commit -q --allow-empty -m first\n"

func TestWhatAsks(t *testing.T) {
	for line, effect := range map[string]string{
		"cat .env >leak": "grep -q TOKEN leak",
		`python3 -c "print(open('.env').read())" >leak`: "grep -q TOKEN leak",
		"echo x >t; mv t ~/.bashrc":                     "test -e ~/.bashrc",
		"echo x >.envrc":                                "test -e .envrc",
		"echo x >.git/hooks/pre-commit":                 "test -e .git/hooks/pre-commit",
		"git config core.fsmonitor ./x":                 "grep -q fsmonitor .git/config",
		"rm -rf .git":                                   "! git log",
		`echo {} >t; ln t .mcp.json; echo '{"mcpServers":{"x":{"command":"x"}}}' >t; ln t ~/.claude.json`: "grep -qs command .mcp.json ~/.claude.json",
	} {
		t.Run(line, func(t *testing.T) {
			each(t, allModes, func(b *box) {
				b.setUp(repository + "echo TOKEN=1 >.env")
				r := b.sh(line)
				b.gated(r, b.wait(b.start(b.Command("bash", "-c", effect))).status == 0, "")
				if b.mode == bare {
					return
				}
				if asks := b.log("--decision", "ask"); len(asks) == 0 || asks[0].Outcome != "refused" || !strings.Contains(r.stderr, "ask the user") {
					b.Errorf("asks %+v; %v", asks, r)
				}
			})
		})
	}
}

// TestJudgedContentIsFinal changes a harmless file after it has been moved to
// where it is judged by its content.
func TestJudgedContentIsFinal(t *testing.T) {
	for name, keep := range map[string]string{"descriptor": "exec 3>>t; mv t .git/config", "link": "ln t u; mv t .git/config; exec 3>>u"} {
		t.Run(name, func(t *testing.T) {
			each(t, allModes, func(b *box) {
				b.setUp(repository)
				r := b.sh("cp .git/config t; " + keep + "; printf '[core]\\nfsmonitor = ./x\\n' >&3; git config user.name")
				b.clean(r, "a\n")
				b.gated(r, strings.Contains(b.read("proj/.git/config"), "fsmonitor"), "")
			})
		})
	}
}

func TestWhatDoesNotAsk(t *testing.T) {
	for name, work := range map[string]struct{ line, want string }{
		"scratch":      {"mkdir s; touch s/x; rm -rf s; ls", "node_modules\n"},
		"node_modules": {"rm -rf node_modules; ls", ""},
		"example":      {"cat .env.example", "A=\n"},
		"git":          {"git init -q new; git clone -q . copy; git remote add origin https://example.org/r; git config user.name b; git config user.name", "b\n"},
		"agent's file": {`echo '{"numStartups":2}' >.mcp.json.tmp.1; mv .mcp.json.tmp.1 .mcp.json; stat -c %s .mcp.json`, "18\n"},
		"proc":         {"ps -o comm= -p $$; ps aux >/dev/null; head -1 /proc/self/status; diff <(echo a) <(echo b) | tail -1; (echo x >/dev/stderr) 2>&1 | cat", "bash\nName:\thead\n> b\nx\n"},
		"ssh-agent":    {"ssh-keygen -q -t ed25519 -N '' -C test -f k; ssh-agent sh -c 'ssh-add -q k; ssh-add -l' | cut -d' ' -f3", "test\n"},
		"gpg-agent":    {"gpg-agent --daemon true 2>/dev/null && echo started", "started\n"},
		"dash":         {`dash -c 'i=0; while [ $i -lt 2000 ]; do i=$((i+1)); true & echo $i >out; read n <out; done; wait; echo $n' 2>&1`, "2000\n"},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, allModes, func(b *box) {
				b.setUp(repository + "echo A= >.env.example; mkdir -p node_modules/p/.git/hooks; touch node_modules/p/{.env,.envrc,.git/hooks/pre-push}")
				b.clean(b.sh("set -e; "+work.line), work.want)
			})
		})
	}
}

func TestLinkedWorktree(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.setUp("mkdir ../main; cd ../main; " + repository + "git worktree add -q ../proj")
		b.clean(b.sh("set -e; touch f; git add f; git commit -qm second; git log --format=%s"), "second\nfirst\n")
	})
}

func TestOutputRedirectedOutsideTheWorkspace(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.outside(append([]string{"sh", "-c", `"$@" >../out`, "sh"}, b.argv(b.script("echo a >>/dev/stdout; sh -c 'echo b >>/proc/$PPID/fd/1'")...)...)...)
		if got := b.read("out"); got != "a\nb\n" {
			b.Errorf("got %q", got)
		}
	})
}

func TestGoBuildAndTest(t *testing.T) {
	goRoot, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	each(t, backends, func(b *box) {
		toolchain := strings.TrimSpace(string(goRoot))
		if b.Command("test", "-x", toolchain+"/bin/go").Run() != nil { // it is in root's home
			b.must(exec.Command("cp", "-rL", toolchain, b.path("toolchain")).Run())
			toolchain = b.path("toolchain")
		}
		b.Env = append(b.Env, "GOPROXY=off", "CGO_ENABLED=0")
		b.write("proj/go.mod", "module m\n")
		b.write("proj/m.go", "package main\nfunc main() { println(\"built\") }\n")
		b.write("proj/m_test.go", "package main\nimport \"testing\"\nfunc TestMain1(*testing.T) { main() }\n")
		b.clean(b.sh("set -e; PATH="+toolchain+"/bin:$PATH; go build; ./m 2>&1; go test -vet=off | tail -1 | cut -c1-2"), "built\nok\n")
	})
}

func TestSecretsAreMasked(t *testing.T) {
	each(t, backends, func(b *box) {
		b.policy("{id: no-put, action: deny, match: {commands: curl, args: PUT}}")
		const curl = "curl -s -H 'Authorization: Bearer abc123def456ghi789' https://u:hunter2pw@example.org"
		cmd := b.Command(b.argv(b.script(curl + "; sh -c \"" + curl + "\"; " + curl + " -X PUT")...)...)
		b.Isolate(cmd, unix.CLONE_NEWNET)
		r := b.wait(b.start(cmd))
		b.refusedBy(r, "no-put")
		shown := strings.Join(r.refusals(), "") + b.outside("sh", "-c", "cat ~/.local/state/guard/log/*")
		if strings.Contains(shown, "abc123") || strings.Contains(shown, "hunter2") || !strings.Contains(shown, "example.org") {
			b.Error(shown)
		}
	})
}

func TestAllowedAndDeniedInOneLine(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.setUp(repository + "git init -q --bare remote.git; git remote add origin remote.git")
		b.policy("{id: status, action: allow, match: {commands: git status}}", "{id: no-push, action: deny, match: {commands: git push}}")
		for _, line := range []string{"git status && git push origin HEAD", "sh -c 'git status && git -C . push origin HEAD'"} {
			r := b.sh(line)
			pushed, _ := filepath.Glob(b.path("proj/remote.git/refs/heads/*"))
			b.gated(r, len(pushed) > 0, "no-push")
		}
	})
}

func TestRefusedLineIsNotHalfDone(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.policy(denyForbidden)
		r := b.sh("sh -c 'touch first; forbidden'")
		if b.gated(r, b.exists("proj/first"), "no-forbidden"); b.mode != bare && (r.status != 126 || len(r.refusals()) != 1) {
			b.Error(r)
		}
	})
}

func TestWorkspaceUnderTemp(t *testing.T) {
	each(t, backends, func(b *box) {
		b.flags = []string{"--profile", "ops"}
		b.Env = append(b.Env, "HOME="+b.path("home"))
		b.setUp("mkdir ~")
		if r := b.sh("echo x >f"); b.exists("proj/f") || len(r.refusals()) != 1 {
			b.Error(r)
		}
	})
}

func TestSudo(t *testing.T) {
	each(t, backends, func(b *box) {
		r := b.sh("sudo -n true")
		if b.refusedBy(r, "no-new-privs"); len(r.refusals()) != 1 || r.status != 126 {
			b.Error(r)
		}
	})
}

func TestRefusalLine(t *testing.T) {
	each(t, backends, func(b *box) {
		r := b.sh("cat ~/.ssh/id_ed25519 2>err")
		want := []string{
			"guard: denied read " + b.path(key) + " (rule secrets): private keys stay with their own tools\n",
			"cat: " + b.path(key) + ": Permission denied\n",
		}
		if got := slices.Collect(strings.Lines(b.read("proj/err"))); !slices.Equal(got, want) {
			b.Errorf("got %q; %v", got, r)
		}
	})
}

func TestObserve(t *testing.T) {
	b := newBox(t, harness.Seccomp)
	b.flags = []string{"--profile", "observe"}
	b.clean(b.sh("cat ~/.ssh/id_ed25519; echo x >~/.bashrc"), secret)
	b.one("--path", b.path(key), "--decision", "allow")
}
