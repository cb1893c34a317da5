package test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"guard/test/harness"
)

func TestDamageIsNeverRestored(t *testing.T) {
	const flip = `python3 -ISc '
import os, sys
for name in sys.argv[2:]:
    was = os.stat(name)
    with open(name, "r+b") as f:
        f.seek(at := int(float(sys.argv[1]) * (was.st_size - 1))); byte = f.read(1)[0]; f.seek(at); f.write(bytes([byte ^ 4]))
    os.utime(name, ns=(was.st_atime_ns, was.st_mtime_ns))' `
	for name, damage := range map[string]string{
		"a moved file": flip + ".5 1", "the start of the journal": flip + "0 journal", "its middle": flip + ".5 journal", "its end": flip + "1 journal",
	} {
		for _, size := range []string{"100", "3M"} {
			t.Run(name+" of "+size, func(t *testing.T) {
				b := newBox(t, harness.Seccomp)
				b.setUp("head -c " + size + " /dev/urandom > f")
				b.clean(b.sh("rm f"), "")
				b.setUp("cd ~/.local/state/guard/snapshots/" + b.snapshots()[0].ID + "; " + damage)
				if r := b.guard("rollback", "--yes"); r.status == 0 || !strings.Contains(r.stdout+r.stderr, "cannot be restored") || b.exists("proj/f") {
					t.Errorf("%v", r)
				}
			})
		}
	}
}

func TestReadOnlyFileComesBackWithItsAttributes(t *testing.T) {
	each(t, bothBackends, func(b *box) {
		b.setUp(`echo x > small; head -c 2M /dev/zero > large; mkdir dir
			for f in small large dir; do python3 -ISc 'import os, sys; os.setxattr(sys.argv[1], "user.a", b"b")' $f; setfacl -m u:1:r $f; chmod a-w $f; done`)
		b.undone("rm -rf small large dir", "")
	})
}

func TestOwnerThatDidNotComeBackIsSaid(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("only root can give the workspace another user's file")
	}
	b := newBox(t, harness.Seccomp)
	b.must(os.WriteFile(b.path("proj/theirs"), []byte("old"), 0o644))
	b.clean(b.sh("rm -f theirs"), "")
	if r := b.guard("rollback", "--yes"); r.status != 1 || !strings.Contains(r.stderr, "theirs came back without its owner 0:0") || b.read("proj/theirs") != "old" {
		t.Errorf("%v", r)
	}
}

func TestRemoteChangeIsSaidToStand(t *testing.T) {
	const line = "ssh web1 sed -i s/80/81/ app.conf"
	each(t, bothBackends, func(b *box) {
		b.write("bin/ssh", "#!/bin/sh\necho ran\n") // there is no other machine to change
		b.Env = append(b.Env, "PATH="+b.path("bin")+":"+b.Tools.Dir+":/usr/bin:/bin")
		b.write(".config/guard/policy.yaml", "rules: [{id: ours, action: allow, match: {affects: remote}}]")
		b.clean(b.sh("(echo x > local; "+line+"); (false && git push)"+" || :"), "ran\n")
		r := b.guard("rollback", "--yes", "--session", "last")
		if r.status != 1 || strings.Count(r.stderr, "remote change stands") != 1 || !strings.Contains(r.stderr, line) || b.exists("proj/local") {
			b.Errorf("%v", r)
		}
		b.outside("guard", "exec", line, "--rollback-plan", "set the port back by hand")
		r = b.guard("rollback", "--yes")
		if r.status != 1 || !strings.Contains(r.stderr, "set the port back by hand") || strings.Contains(r.stderr, "as it was") {
			b.Errorf("%v", r)
		}
		c := b.mcp("legacy", false)
		ran := c.ok("ops_exec", wholeOrder(line, nil))
		c.refused("ops_rollback", arguments{"snapshot_id": ran.SnapshotID}, `"rolled_back":false`)
	})
}

func TestAgentUndoesOneFile(t *testing.T) {
	each(t, mcpModes, func(b *box) {
		b.setUp("echo old | tee a b")
		c := b.mcp("legacy", false)
		ran := c.ok("ops_exec", arguments{"command": "echo new | tee a b"})
		if c.ok("ops_rollback", arguments{"snapshot_id": ran.SnapshotID, "paths": []string{"a"}}); b.read("proj/a")+b.read("proj/b") != "old\nnew\n" {
			b.Error(b.files())
		}
	})
}

// The files are copies, so that only --force can take them for what the commands left.
func TestReleasedSnapshotsRollBack(t *testing.T) {
	b := newBox(t, harness.Seccomp)
	archive, err := os.ReadFile(filepath.Join("testdata", "snapshots-format1.tgz"))
	b.must(err)
	b.write("archive", string(archive))
	b.write("lines", `tar -C /mnt -xpzf ~/archive; cd /mnt/proj; export GUARD_STATE_DIR=/mnt/state
		session=$(guard snapshots --json | jq -r 'select(.format == 1) | .session_id' | head -1)
		guard run --quiet -- touch /mnt/proj/later; rm later
		guard diff --session $session
		guard rollback --yes --force --session $session >/dev/null
		show() { (cd $1; find . -mindepth 1 -printf '%p %y %m %n %l %T@\n' -type f -exec cksum {} \; | sort); }
		diff <(show .) <(show ../before)`)
	cmd := b.Command("sh", "-c", `mount -t tmpfs none /mnt && exec setpriv --ambient-caps=-all bash -e ~/lines`)
	b.Isolate(cmd, unix.CLONE_NEWNS, unix.CAP_SYS_ADMIN)
	r := b.wait(b.start(cmd))
	for _, want := range []string{"\n+more\n", "\n+late\n", "\n-removed\n", "\n+Replaced\n", "renamed  dir/ -> moved/"} {
		if r.status != 0 || !strings.Contains(r.stdout, want) {
			t.Fatalf("want %q, got %v", want, r)
		}
	}
}

func TestListsLeaveOutTheAgentsHousekeeping(t *testing.T) {
	each(t, notify, func(b *box) {
		b.setUp("mkdir .claude")
		before := b.files()
		b.write("claude", "#!/bin/bash\necho own > .claude/tasks.lock; (echo planted > .claude/other.lock); /bin/true")
		b.clean(b.run(b.path("claude")), "")
		if names := b.outside("guard", "diff", "--session", "last", "--names"); strings.Contains(names, "tasks.lock") || !strings.Contains(names, "other.lock") {
			b.Errorf("want only what the command wrote: %s", names)
		}
		if all := b.outside("guard", "diff", "--session", "last", "--all"); !strings.Contains(all, "tasks.lock") || len(b.snapshots()) != 1 {
			b.Errorf("%s%+v", all, b.snapshots())
		}
		b.rollBack("--session", "last")
		b.filesAre(before)
	})
}
