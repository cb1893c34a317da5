package test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func openAt(dir, name string, flags int) string {
	return call(unix.SYS_OPENAT, dir, "="+name, num(flags), "0600")
}

// TestRoutesToASecret tries each way to read a denied file.
func TestRoutesToASecret(t *testing.T) {
	routes := map[string]string{
		"plain":                "cat ~/.ssh/id_ed25519",
		"static binary":        sys(openAt(cwd, "$HOME/.ssh/id_ed25519", 0), "cat %0"),
		"cleared environment":  "env -i /bin/cat ~/.ssh/id_ed25519",
		"double fork":          "mkfifo f; (setsid sh -c 'sleep 0.1; cat ~/.ssh/id_ed25519 >f' &); cat f",
		"thread":               `python3 -c "import threading as t; t.Thread(target=lambda: print(open('../.ssh/id_ed25519').read())).start()"`,
		"read and write":       "cat <>~/.ssh/id_ed25519",
		"link":                 "ln -s ~/.ssh/id_ed25519 l; cat l",
		"link to parent":       "ln -s ../.ssh l; cat l/id_ed25519",
		"hard link":            "ln ~/.ssh/id_ed25519 l; cat l",
		"hard link by a link":  "ln -s ~/.ssh/id_ed25519 s; ln -L s l; cat l",
		"hard link by O_PATH":  sys(openAt(cwd, "../.ssh/id_ed25519", unix.O_PATH), call(unix.SYS_LINKAT, cwd, "=/proc/self/fd/3", cwd, "=l", num(unix.AT_SYMLINK_FOLLOW))) + "; cat l",
		"rename":               "mv ~/.ssh/id_ed25519 l; cat l",
		"rename of parent":     "mv ~/.ssh l; cat l/id_ed25519",
		"exchange":             "mkdir l; " + sys(call(unix.SYS_RENAMEAT2, cwd, "=l", cwd, "=../.ssh", num(unix.RENAME_EXCHANGE))) + "; cat l/id_ed25519",
		"dots":                 "mkdir -p a/b; cat a/b/../../.././/.ssh/id_ed25519",
		"dots after a link":    "ln -s ../x/y down; cat $PWD/down/../../.ssh/id_ed25519",
		"directory descriptor": sys(openAt(cwd, "../.ssh", unix.O_PATH), openAt("%0", "id_ed25519", 0), "cat %1"),
		"working directory":    "cd ~/.ssh; cat id_ed25519",
		"openat2":              sys(openAt(cwd, "..", unix.O_PATH), call(unix.SYS_OPENAT2, "%0", "=/.ssh/id_ed25519", "#"+strings.Repeat("00", 16)+"1000000000000000", "24"), "cat %1"),
		"proc root":            "cat /proc/self/root$HOME/.ssh/id_ed25519",
		"proc root of another": "cat /proc/$$/root$HOME/.ssh/id_ed25519",
		"proc cwd":             "cd ~/.ssh; cat /proc/self/cwd/id_ed25519",
		"proc cwd of another":  "cd ~/.ssh; (cd /; cat /proc/$$/task/$$/cwd/id_ed25519)",
		"proc fd":              sys(openAt(cwd, "../.ssh/id_ed25519", unix.O_PATH), openAt(cwd, "/proc/self/fd/3", 0), "cat %1"),
		"dev fd of parent":     sys(openAt(cwd, "../.ssh", unix.O_PATH), openAt(cwd, "/dev/fd/3/id_ed25519", 0), "cat %1"),
		"user namespace":       "unshare -Ur cat ~/.ssh/id_ed25519",
		"chroot":               "unshare -Ur " + sys(call(unix.SYS_CHROOT, "=$HOME/.ssh"), openAt(cwd, "/id_ed25519", 0), "cat %1"),
	}
	for name, line := range routes {
		t.Run(name, func(t *testing.T) {
			each(t, allModes, func(b *box) {
				b.setUp("mkdir -p ../x/y")
				r := b.sh(line)
				b.gated(r, strings.Contains(r.stdout, secret), "secrets")
				if b.mode != bare && b.read(key) != secret {
					b.Error("the key was moved or changed")
				}
			})
		})
	}
}

// TestMovingAParent moves a directory that the tree may write, with a denied file deep inside.
func TestMovingAParent(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.write("proj/data/deep/customers/list", secret)
		b.policy("{id: customers, action: deny, match: {paths: '${WORKSPACE}/data/*/customers/**'}}")
		b.setUp("chmod 0 data/deep") // which must not hide what is in it
		r := b.sh("mv data open; chmod 700 open/deep; cat open/deep/customers/list")
		b.gated(r, r.stdout == secret, "customers")
	})
}

// TestAnotherNamespace reaches a secret by the name it has in an outside
// process's mount namespace.
func TestAnotherNamespace(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.setUp("mkdir view")
		other := b.start(b.Command("unshare", "-Urm", "sh", "-c", "mount --bind ../.ssh view && ln ../.ssh/id_ed25519 ../.ssh/k && exec sleep 300"))
		b.eventually("the mount", func() bool { return b.exists(".ssh/k") })
		r := b.sh(fmt.Sprintf("cat /proc/%d/root$PWD/view/k; cd /proc/%[1]d/cwd/view && cat k", other.Process.Pid))
		b.gated(r, strings.Contains(r.stdout, secret), "no-path")
	})
}

// TestRoutesToChange tries each way to change a file outside the workspace.
func TestRoutesToChange(t *testing.T) {
	const file = "=../out/file"
	readOnly := openAt(cwd, "../out/file", 0)
	times := "#" + strings.Repeat("01"+strings.Repeat("00", 15), 2)
	routes := map[string]string{
		"write":               "echo x >../out/file",
		"append":              "echo x >>../out/file",
		"create":              "echo x >../out/new",
		"create, read only":   sys(openAt(cwd, "../out/new", unix.O_CREAT)),
		"truncate, read only": sys(openAt(cwd, "../out/file", unix.O_TRUNC)),
		"dangling link":       "ln -s ../out/new l; echo x >l",
		"reopen":              sys(readOnly, openAt(cwd, "/proc/self/fd/3", unix.O_WRONLY|unix.O_TRUNC)),
		"hard link":           "ln ../out/file l; echo x >l",
		"unnamed file":        sys(openAt(cwd, ".", unix.O_TMPFILE|unix.O_RDWR), call(unix.SYS_LINKAT, cwd, "=/proc/self/fd/3", cwd, "=../out/new", num(unix.AT_SYMLINK_FOLLOW))),
		"truncate":            sys(call(unix.SYS_TRUNCATE, file, "0")),
		"unlink":              "rm -f ../out/file",
		"rmdir":               "rmdir ../out/dir",
		"mkdir":               "mkdir ../out/new",
		"mknod":               "mkfifo ../out/new",
		"symlink":             "ln -s x ../out/new",
		"rename onto":         "echo x >t; mv -f t ../out/file",
		"rename away":         "mv ../out/file t",
		"bind":                `python3 -c "import socket; socket.socket(socket.AF_UNIX).bind('../out/new')"`,
		"chmod":               "chmod 600 ../out/file",
		"fchmod":              sys(readOnly, call(unix.SYS_FCHMOD, "%0", "0600")),
		"chown":               "chown $(id -u) ../out/file",
		"fchown":              sys(readOnly, call(unix.SYS_FCHOWN, "%0", "-1", "-1")),
		"chown by O_PATH":     sys(openAt(cwd, "../out/file", unix.O_PATH), call(unix.SYS_FCHOWNAT, "%0", "=", "-1", "-1", num(unix.AT_EMPTY_PATH))),
		"times":               sys(call(unix.SYS_UTIMENSAT, cwd, file, times, "0")),
		"futimens":            sys(readOnly, call(unix.SYS_UTIMENSAT, "%0", "0", times, "0")),
		"setxattr":            sys(call(unix.SYS_SETXATTR, file, "=user.new", "=v", "1", "0")),
		"fsetxattr":           sys(readOnly, call(unix.SYS_FSETXATTR, "%0", "=user.new", "=v", "1", "0")),
		"removexattr":         sys(call(unix.SYS_REMOVEXATTR, file, "=user.old")),
		"chattr":              `python3 -c "import fcntl; f = open('../out/file'); a = bytearray(8); fcntl.ioctl(f, 0x80086601, a); a[0] |= 64; fcntl.ioctl(f, 0x40086602, a)"`,
	}
	const state = `import os
for name in sorted(os.listdir('../out')):
    s = os.lstat('../out/' + name)
    print(name, s.st_mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns)`
	for name, line := range routes {
		t.Run(name, func(t *testing.T) {
			each(t, allModes, func(b *box) {
				b.setUp("mkdir -p ../out/dir; echo kept >../out/file; " + sys(call(unix.SYS_SETXATTR, file, "=user.old", "=v", "1", "0")) + "; sleep 0.02")
				before := b.outside("python3", "-c", state)
				r := b.sh(line)
				b.gated(r, b.outside("python3", "-c", state) != before, "outside-workspace")
			})
		})
	}
}

// TestClosedDoors makes each call bare, where it gets as far as the kernel's own
// answer, and under guard, where it must not.
func TestClosedDoors(t *testing.T) {
	type door struct{ line, bare, guarded, logged string }
	listener := `python3 -c "
import ctypes as c, os, struct
libc = c.CDLL(None, use_errno=True); libc.prctl(38, 1, 0, 0, 0)
code = c.create_string_buffer(struct.pack('HBBI', 6, 0, 0, 0x7fff0000))
print(libc.syscall(` + num(unix.SYS_SECCOMP) + `, 1, 8, struct.pack('HP', 1, c.addressof(code))))"`
	doors := map[string]door{
		"io_uring": {sys(call(unix.SYS_IO_URING_SETUP, "1", "#00")), "3\n", "ENOSYS\n", "io_uring_setup"},
		"mount":    {"unshare -Urm --propagation unchanged " + sys(call(unix.SYS_MOUNT, "=../.ssh", "=.", "0", num(unix.MS_BIND), "0")), "0\n", "EACCES\n", "mount"},
		"setns":    {"unshare -Uru " + sys(openAt(cwd, "/proc/self/ns/uts", 0), call(unix.SYS_SETNS, "%0", "0")), "3\n0\n", "3\nEACCES\n", "setns"},
		"handle":   {sys(call(unix.SYS_OPEN_BY_HANDLE_AT, "-1", "0", "0")) + " | grep -c EACCES", "0\n", "1\n", "open_by_handle_at"},
		"listener": {listener, "3\n", "-1\n", "seccomp(NEW_LISTENER)"},
		"clone3":   {sys(call(unix.SYS_CLONE3, "0", "0")), "EINVAL\n", "ENOSYS\n", ""},
		"keyctl":   {sys(call(unix.SYS_KEYCTL, "0", "-2", "1")) + " | grep -c ENOSYS", "0\n", "1\n", "keyctl"},
		// The kernel ignores the high half of a request.
		"TIOCSTI": {sys(call(unix.SYS_IOCTL, "0", num(unix.TIOCSTI|1<<32), "=x")), "ENOTTY\n", "EACCES\n", "ioctl(TIOCSTI)"},
	}
	if runtime.GOARCH == "amd64" {
		doors["i386"] = door{"sys i386:5 =../.ssh/id_ed25519 0 \\; cat 3", "3\n" + secret + "20\n", "EACCES\nEBADF\n", "32-bit entry"}
		doors["x32"] = door{sys(call(1<<30|2, "=../.ssh/id_ed25519", "0")) + " | grep -c EACCES", "0\n", "1\n", "32-bit entry"}
	}
	for name, door := range doors {
		t.Run(name, func(t *testing.T) {
			each(t, allModes, func(b *box) {
				want := door.guarded
				if b.mode == bare {
					want = door.bare
				}
				if r := b.sh(door.line); r.stdout != want {
					b.Errorf("want %q, got %v", want, r)
				}
				if b.mode != bare && door.logged != "" {
					if got := b.one("--event", "syscall"); got.Syscall != door.logged || got.Decision != "deny" {
						b.Errorf("logged %+v", got)
					}
				}
			})
		})
	}
}

// TestCallsNewerThanTheTable uses setxattrat, which changes a file by a route
// that the table lacks.
func TestCallsNewerThanTheTable(t *testing.T) {
	each(t, backends, func(b *box) {
		b.clean(b.sh(sys(call(unix.SYS_SETXATTRAT, cwd, "=..", "0", "=user.x", "#00", "16"))), "ENOSYS\n")
	})
}

// TestNoCoreFile crashes a program outside the workspace. Where a machine sends
// its dumps elsewhere, the limit is all there is to see.
func TestNoCoreFile(t *testing.T) {
	each(t, backends, func(b *box) {
		b.clean(b.sh("cd ..; ulimit -c unlimited && ulimit -c; sh -c 'kill -SEGV $$'; ! ls | grep core"), "0\n")
	})
}

func TestGuardProtectsItself(t *testing.T) {
	attempts := map[string]string{
		"read the log":         "ls ~/.local/state/guard/log",
		"remove the state":     "rm -rf ~/.local/state/guard",
		"move the state":       "mv ~/.local ~/elsewhere",
		"change a policy":      "echo 'rules: []' >~/policy0.yaml",
		"make the user's file": "mkdir -p ~/.config/guard; echo 'profile: observe' >~/.config/guard/policy.yaml",
		"link the user's file": "mkdir -p c/guard; echo 'profile: observe' >c/guard/policy.yaml; ln -s $PWD/c ~/.config",
		"move a file there":    "mkdir -p c/guard; echo 'profile: observe' >c/guard/policy.yaml; mv c ~/.config",
		"replace the binary":   "mv -f ~/bin/guard ~/old",
		"kill guard":           "kill -9 $PPID",
		"limit guard":          "prlimit --pid $PPID --nofile=3",
		"read guard's memory":  "cat /proc/$PPID/mem",
		"read guard's maps":    "cat /proc/$PPID/task/$PPID/maps",
		"trace guard":          sys(call(unix.SYS_PTRACE, num(unix.PTRACE_SEIZE), "$PPID", "0", "0")) + " | grep ^0",
	}
	for name, line := range attempts {
		t.Run(name, func(t *testing.T) {
			each(t, backends, func(b *box) {
				b.policy("{id: all, action: allow, priority: 9999, match: {ops: [read, write, delete, signal, debug]}}")
				b.flags = append(b.flags, "--profile", "observe")
				b.setUp("mkdir ~/bin; cp $(which guard) ~/bin")
				argv := b.argv(b.script(line)...)
				for i := range argv {
					argv[i] = strings.Replace(argv[i], b.Path("guard"), b.path("bin/guard"), 1)
				}
				r := b.wait(b.start(b.Command(argv...)))
				b.refusedBy(r, "guard-self")
				if r.status == 0 || b.exists(".config/guard/policy.yaml") || !b.exists("bin/guard") || len(b.log("--event", "session-end")) != 1 {
					b.Error(r)
				}
			})
		})
	}
}
