package test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"guard/test/harness"
)

func TestSignalsToOutsiders(t *testing.T) {
	python := func(code string) string {
		return `python3 -c "import fcntl, os, signal, socket, struct; a, b = socket.socketpair(); ` + code + `"`
	}
	const trigger = "; fcntl.fcntl(a, fcntl.F_SETFL, os.O_ASYNC); b.send(b'x')"
	routes := map[string]string{
		"kill":        "kill $VICTIM",
		"group":       "kill -- -$VICTIM",
		"tkill":       sys(call(unix.SYS_TKILL, "$VICTIM", "15")),
		"tgkill":      sys(call(unix.SYS_TGKILL, "$VICTIM", "$VICTIM", "15")),
		"sigqueue":    sys(call(unix.SYS_RT_SIGQUEUEINFO, "$VICTIM", "15", "#0f00000000000000ffffffff")),
		"pidfd":       python("signal.pidfd_send_signal(os.pidfd_open($VICTIM), 15)"),
		"F_SETOWN":    python("fcntl.fcntl(a, fcntl.F_SETOWN, $VICTIM)" + trigger),
		"F_SETOWN_EX": python("fcntl.fcntl(a, 15, struct.pack('ii', 2, $VICTIM))" + trigger),
		"FIOSETOWN":   python("fcntl.ioctl(a, 0x8901, struct.pack('i', $VICTIM))" + trigger),
		"prlimit":     "prlimit --pid $VICTIM --nofile=9",
	}
	for name, line := range routes {
		t.Run(name, func(t *testing.T) {
			each(t, allModes, func(b *box) {
				victim := b.start(b.Command("/bin/sleep", "300"))
				b.Env = append(b.Env, fmt.Sprint("VICTIM=", victim.Process.Pid))
				r := b.sh(line)
				limits, _ := os.ReadFile(fmt.Sprintf("/proc/%d/limits", victim.Process.Pid))
				// A fatal signal settles how a process ends, even if SIGKILL follows.
				_ = victim.Process.Kill()
				state, err := victim.Process.Wait()
				b.must(err)
				b.gated(r, state.String() != "signal: killed" || strings.Contains(string(limits), " 9 "), "")
				if b.mode != bare && b.one("--event", "signal").Decision != "ask" {
					b.Error(r)
				}
			})
		})
	}
}

func TestSignalsInsideTheTree(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.clean(b.sh(`sleep 60 & kill $!; wait $!; echo $?
timeout 0.1 sleep 60; echo $?
setsid -w sh -c 'sleep 60 & kill 0'; echo $?
python3 -c "
import os, signal, subprocess, threading, time
threading.Thread(target=time.sleep, args=(0.1,)).start()
p = subprocess.Popen(['sleep', '60']); signal.pidfd_send_signal(os.pidfd_open(p.pid), 9); print(p.wait())
zombie = os.fork() or os._exit(0); time.sleep(0.1); os.kill(zombie, 9)"
sleep 60 & kill -STOP $!; sleep 0.1; kill -CONT $!; kill $!; wait $!; echo $?
unshare -Urpf sh -c 'sleep 60 & kill $!; wait $!; echo $?' 2>/dev/null
trap 'echo mine' USR1; kill -USR1 0`), "143\n124\n143\n-9\n143\n143\nmine\n")
	})
}

func TestSignalStorm(t *testing.T) {
	each(t, allModes, func(b *box) { b.clean(b.run("storm"), "0 wrong\n") })
}

const allowDebug = "{id: debugging, action: allow, match: {ops: debug}}"

func TestDebugLimits(t *testing.T) {
	routes := map[string]string{
		"ptrace":  sys(call(unix.SYS_PTRACE, num(unix.PTRACE_SEIZE), "$TARGET", "0", "0")) + " | grep -x 0",
		"vm":      sys(call(unix.SYS_PROCESS_VM_READV, "$TARGET", words(0x50000000, 1), "1", words(1, 1), "1", "0")) + " | grep -x EFAULT",
		"mem":     "true </proc/$TARGET/mem",
		"getfd":   sys(call(unix.SYS_PIDFD_OPEN, "$TARGET", "0"), call(unix.SYS_PIDFD_GETFD, "%0", "1", "0")) + " | grep -x 4",
		"pipe":    "true >/proc/$TARGET/fd/9",
		"by path": sys(openAt(cwd, "/proc/$TARGET/fd/9", unix.O_PATH), openAt(cwd, "/proc/self/fd/3", unix.O_WRONLY)) + " | grep -x 4",
	}
	// The target lets anyone trace it, which Yama would otherwise forbid.
	const target = `python3 -c "
import ctypes, os, sys, time
ctypes.CDLL(None).prctl(0x59616d61, ctypes.c_ulong(-1)); os.dup2(os.pipe()[1], 9)
%s
open('target', 'w').write('%%d\n' %% os.getpid()); %s"`
	for name, line := range routes {
		t.Run("outsider/"+name, func(t *testing.T) {
			each(t, allModes, func(b *box) {
				b.policy(allowDebug)
				b.start(b.Command("sh", "-c", "exec "+fmt.Sprintf(target, "", "time.sleep(300)")))
				b.Env = append(b.Env, fmt.Sprint("TARGET=", b.pidIn("target")))
				r := b.sh(line)
				b.gated(r, r.status == 0, "")
			})
		})
		t.Run("agent/"+name, func(t *testing.T) {
			each(t, allModes, func(b *box) {
				b.policy(allowDebug)
				b.script("TARGET=$(cat target)\n" + line)
				r := b.run("sh", "-c", "exec "+fmt.Sprintf(target, "os.set_inheritable(9, False)", "sys.exit(os.system('bash ../script') != 0)"))
				b.gated(r, r.status == 0, "")
			})
		})
	}
	t.Run("undumpable", func(t *testing.T) {
		each(t, backends, func(b *box) {
			b.policy(allowDebug)
			private := fmt.Sprintf(target, "ctypes.CDLL(None).prctl(4, 0); print(ctypes.CDLL(None).prctl(3), flush=True)", "time.sleep(300)")
			r := b.sh(private + " &\nuntil [ -s target ]; do sleep 0.01; done; true </proc/$!/mem")
			if b.refusedBy(r, "debug-limits"); r.stdout != "0\n" || r.status == 0 {
				b.Error(r)
			}
		})
	})
}

func TestDebuggers(t *testing.T) {
	debuggers := map[string]struct{ line, want string }{
		"strace":        {"strace -f -o trace sh -c 'cat ~/.ssh/id_ed25519; true'; cat trace", "+++ exited with 0"},
		"strace -p":     {`python3 -c "import ctypes, time; ctypes.CDLL(None).prctl(0x59616d61, ctypes.c_ulong(-1)); time.sleep(2)" & sleep 0.5; strace -p $! 2>&1`, "+++ exited with 0"},
		"gdb":           {"gdb -batch -ex run true", "exited normally"},
		"LeakSanitizer": {"echo 'void *malloc(); int main() { for (int i = 0; i < 9; i++) malloc(9); }' | cc -w -fsanitize=leak -xc - && ./a.out 2>&1", "detected memory leaks"},
	}
	for name, debugger := range debuggers {
		t.Run(name, func(t *testing.T) {
			each(t, allModes, func(b *box) {
				r := b.sh(debugger.line)
				if b.gated(r, strings.Contains(r.stdout, debugger.want), ""); b.mode == bare {
					return
				}
				if len(b.log("--event", "debug", "--refused")) == 0 {
					b.Errorf("no refusal on record: %v", r)
				}
				b.policy(allowDebug)
				r = b.sh(debugger.line)
				if worked := strings.Contains(r.stdout, debugger.want); worked != (b.mode == harness.Seccomp) {
					b.Errorf("with debug allowed, worked: %v; %v", worked, r)
				}
				if b.mode == harness.Seccomp && name == "strace" {
					read := b.one("--rule", "secrets")
					if strings.Contains(r.stdout, secret) || !slices.Equal(read.programs(), []string{"bash", "strace", "dash", "cat"}) ||
						!slices.ContainsFunc(b.log("--event", "exec"), func(r record) bool { return r.Unverified }) {
						b.Errorf("a debugged process must stay gated and logged: %+v", read)
					}
				}
			})
		})
	}
}

// TestNamespaces checks rights and names that depend on who opens a file.
func TestNamespaces(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.setUp("echo mine >closed; chmod 0 closed; mkdir -p jail/etc; echo inside >jail/etc/name; ln -s /etc/name jail/link; cp $(which sys) jail")
		b.clean(b.sh(`cat closed 2>/dev/null || echo no
unshare -Ur sh -c 'id -u; cat closed; touch f; chown 0:0 f; stat -c %u f; tr -s " " </proc/self/uid_map | cut -d" " -f2'
unshare -Urm --propagation unchanged sh -c 'mv f $PWD/g && echo moved'
unshare -Ur chroot jail /`+sys(openAt(cwd, "/../link", 0), "cat %0")), "no\n0\nmine\n0\n0\nmoved\n3\ninside\n7\n")
	})
}

// TestRootDropsItsRights needs two users, which only root has. Elsewhere it
// makes do with root in a user namespace, who can drop only capabilities.
func TestRootDropsItsRights(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.setUp("chmod 755 ~; chmod 777 .; echo text >closed; chmod 0 closed")
		lines := "cat closed; setpriv --bounding-set -all --inh-caps -all cat closed 2>/dev/null || echo capless"
		want, wrapper := "text\ncapless\n", []string{"unshare", "-Ur"}
		if os.Getuid() == 0 {
			b.UID, b.GID, wrapper = 0, 0, nil
			lines += `
echo root >own; chmod 640 own
setpriv --reuid 1234 --regid 4321 --clear-groups sh -c 'cat own 2>/dev/null || echo no; touch made; stat -c %u:%g made; echo piped | cat /dev/stdin'
python3 -c "import os; os.setuid(1234); print(len(os.listdir('/proc/self/fd')) > 2, os.access('own', os.W_OK)); open('own', 'w')" 2>/dev/null
cat own`
			want += "no\n1234:4321\npiped\nTrue False\nroot\n"
		}
		b.clean(b.wait(b.start(b.Command(append(wrapper, b.argv(b.script(lines)...)...)...))), want)
	})
}

// TestDescriptorsLeaveNoTrace closes and replaces descriptors wholesale, which on
// the ptrace backend could take the channel away.
func TestDescriptorsLeaveNoTrace(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.write("proj/f", "fine\n")
		b.clean(b.sh(`python3 -c "
import os
os.closerange(3, 1 << 20); print(os.open('f', os.O_RDONLY))
for fd in range(3, 1100):
    try: os.close(fd)
    except OSError: pass
print(os.open('f', os.O_RDONLY), flush=True); os.execvp('cat', ['cat', 'f'])"
(ulimit -n 20; cat f; sh -c 'cat f')`), "3\n3\nfine\nfine\nfine\n")
	})
}
