package test

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"guard/test/harness"
)

// The calls work deep in the workspace, and no path has enough dots
// to leave it.
const arena = "proj/1/2/3/4/5/6/arena"

const furniture = `mkdir -p d/sub locked; printf data >f; printf inner >d/f; printf x >readonly; chmod 400 readonly; chmod 500 locked
ln -s f link; ln -s d dirlink; ln -s new dangling; ln -s loop loop; ln -s d/ slashlink; ln -s /proc/self/fd/4 fdlink`

func oneOf[T any](values ...T) *rapid.Generator[T] { return rapid.SampledFrom(values) }

// draw makes the arguments of random calls.
type draw struct {
	*rapid.T
}

func (d draw) pick(values ...string) string { return oneOf(values...).Draw(d.T, "choice") }

func (d draw) fd() string { return d.pick("3", "3", "4", "4", "5", "6", "99") }

func (d draw) dir() string { return d.pick(cwd, cwd, cwd, cwd, "3", d.fd()) }

func (d draw) path() string {
	name := func() string {
		return d.pick("f", "f", "d", "d", "new", "new", "g", "sub", "link", "dirlink", "dangling", "loop", "slashlink", "fdlink", "readonly", "locked", ".")
	}
	path := d.pick("", "", "", "", "", "", "d/", "dirlink/", name()+"/", "d/../", "ARENA/", "/proc/self/cwd/", "/dev/fd/3/", "/proc/thread-self/root/ARENA/") + name() + d.pick("", "", "", "", "", "", "", "/", "/.", "//")
	return d.pick("="+path, "="+path, "="+path, "="+path, "="+path, "="+path, "="+path, "="+path, "="+path, "="+path,
		d.pick("=", "0", "1", "=/proc/self/fd/"+d.fd(), "=d/..", "="+strings.Repeat("n", 256), "="+strings.Repeat("./", 2048)))
}

// name is a path to remove or rename. For /proc/self/fd/N that fails either way,
// with EPERM bare and EACCES under guard.
func (d draw) name() string { return strings.Replace(d.path(), "=/proc/self/fd/", "=", 1) }

func (d draw) bits(choices ...int) (bits int) {
	for _, bit := range choices {
		if oneOf(false, false, false, true).Draw(d.T, "bit") {
			bits |= bit
		}
	}
	return bits
}

func (d draw) openFlags() int {
	return oneOf(0, 0, 1, 2, 2, 3).Draw(d.T, "access") | unix.O_NONBLOCK | d.bits(unix.O_CREAT, unix.O_CREAT, unix.O_EXCL, unix.O_TRUNC, unix.O_APPEND, unix.O_NOFOLLOW, unix.O_CLOEXEC) |
		oneOf(0, 0, 0, 0, 0, 0, unix.O_DIRECTORY, unix.O_TMPFILE, unix.O_PATH).Draw(d.T, "kind")
}

func (d draw) mode() string { return d.pick("0777", "0755", "0700", "0644", "0400", "0", "04755") }

func (d draw) atFlags() string { return num(d.bits(unix.AT_SYMLINK_NOFOLLOW, unix.AT_EMPTY_PATH)) }

func words(values ...int) string {
	var data []byte
	for _, v := range values {
		data = binary.NativeEndian.AppendUint64(data, uint64(v))
	}
	return "#" + hex.EncodeToString(data)
}

func (d draw) call() string {
	open := func() string { return call(unix.SYS_OPENAT, d.dir(), d.path(), num(d.openFlags()), d.mode()) }
	return oneOf(open, open, open, open,
		func() string {
			flags := d.openFlags() &^ unix.O_PATH
			resolve := d.bits(unix.RESOLVE_BENEATH, unix.RESOLVE_NO_SYMLINKS, unix.RESOLVE_NO_MAGICLINKS, unix.RESOLVE_NO_XDEV) | oneOf(0, 0, 0, unix.RESOLVE_IN_ROOT).Draw(d.T, "root")
			return call(unix.SYS_OPENAT2, d.dir(), d.path(), words(flags, oneOf(0, 0, 0o640).Draw(d.T, "mode"), resolve), d.pick("24", "24", "24", "32", "8"))
		},
		func() string { return "describe " + d.fd() },
		func() string { return "cat " + d.fd() },
		func() string { return call(unix.SYS_WRITE, d.fd(), "=more", "4") },
		func() string { return call(unix.SYS_CLOSE, d.pick("4", "5", "6")) },
		func() string { return call(unix.SYS_CHDIR, d.pick("=d", "=dirlink", "=new", "=ARENA", "=ARENA")) },
		func() string { return call(unix.SYS_UMASK, d.pick("0", "022", "077", "0277")) },
		func() string { return call(unix.SYS_MKDIRAT, d.dir(), d.path(), d.mode()) },
		func() string {
			return call(unix.SYS_MKNODAT, d.dir(), d.path(), d.pick("010644", "0100600", "040755", "0170000"), "0")
		},
		func() string {
			return call(unix.SYS_UNLINKAT, d.dir(), d.name(), d.pick("0", "0", "0x200", "0x200", "1"))
		},
		func() string {
			return call(unix.SYS_SYMLINKAT, d.pick("=f", "=d", "=new", "=g/", "=", "=d/new", "=ARENA/g"), d.dir(), d.path())
		},
		func() string {
			return call(unix.SYS_LINKAT, d.dir(), d.path(), d.dir(), d.path(), d.pick("0", "0", "0x400", "1"))
		},
		func() string {
			return call(unix.SYS_RENAMEAT2, d.dir(), d.name(), d.dir(), d.name(), d.pick("0", "0", "0", "1", "2", "3"))
		},
		func() string { return call(unix.SYS_TRUNCATE, d.path(), d.pick("0", "2", "100", "-1")) },
		func() string { return call(unix.SYS_FCHMODAT, d.dir(), d.path(), d.mode()) },
		func() string { return call(unix.SYS_FCHMOD, d.fd(), d.mode()) },
		func() string { return call(unix.SYS_FCHOWNAT, d.dir(), d.path(), d.pick("-1", "0"), "-1", d.atFlags()) },
		func() string { return call(unix.SYS_FCHOWN, d.fd(), "-1", d.pick("-1", "0")) },
		func() string {
			return call(unix.SYS_UTIMENSAT, d.dir(), d.path(), d.pick("0", "1", words(1, 0, 2, 0), words(1, unix.UTIME_OMIT, 2, unix.UTIME_OMIT), words(1, 2e9, 2, 0)), d.atFlags())
		},
		func() string {
			return call(oneOf(unix.SYS_SETXATTR, unix.SYS_LSETXATTR).Draw(d.T, "call"), d.path(), d.pick("=user.a", "=user.a", "=bad"), "=v", "1", d.pick("0", "1", "2"))
		},
		func() string { return call(unix.SYS_FSETXATTR, d.fd(), "=user.a", "=v", "1", "0") },
		func() string { return call(unix.SYS_REMOVEXATTR, d.path(), "=user.a") },
	).Draw(d.T, "call")()
}

// perform makes the calls in a new arena, and returns their results and what is left.
func perform(t *testing.T, mode harness.Mode, calls []string) []string {
	b := newBox(t, mode)
	defer b.Remove()
	b.flags = []string{"--workspace", b.Workspace}
	b.setUp("mkdir -p ../" + arena + "; cd ../" + arena + "\n" + furniture)
	argv := []string{"sys"}
	for _, c := range append([]string{openAt(cwd, "d", 0), openAt(cwd, "f", unix.O_RDWR)}, calls...) {
		argv = append(append(argv, strings.Fields(strings.ReplaceAll(c, "ARENA", b.path(arena)))...), ";")
	}
	cmd := b.Command(b.argv(argv...)...)
	cmd.Dir = b.path(arena)
	r := b.wait(b.start(cmd))
	lines := slices.Concat(strings.Split(r.stdout, "\n")[2:], r.refusals())
	_ = filepath.WalkDir(b.Workspace, func(path string, entry fs.DirEntry, _ error) error {
		info, err := entry.Info()
		b.must(err)
		if entry.Type() != fs.ModeSymlink {
			b.must(os.Chmod(path, 0o700))
		}
		content, _ := os.Readlink(path)
		if entry.Type().IsRegular() {
			content = b.read(strings.TrimPrefix(path, b.Dir))
		}
		attribute, _ := unix.Lgetxattr(path, "user.a", nil)
		stat := info.Sys().(*syscall.Stat_t)
		lines = append(lines, strings.ReplaceAll(fmt.Sprintf("%s %v %d %q %d %v", path, info.Mode(), stat.Nlink, content, attribute, stat.Mtim.Sec == 2), b.Dir, ""))
		return nil
	})
	return lines
}

// TestSameAsBare compares random sequences of file calls with the kernel's own
// results. Pass -rapid.seed and -rapid.checks to search further.
func TestSameAsBare(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		calls := rapid.SliceOfN(rapid.Custom(func(rt *rapid.T) string { return draw{rt}.call() }), 60, 120).Draw(rt, "calls")
		want := perform(t, bare, calls)
		for _, mode := range backends {
			got := perform(t, mode, calls)
			for i := range max(len(want), len(got)) {
				if i >= len(want) || i >= len(got) || want[i] != got[i] {
					rt.Fatalf("%s differs at %d, call %.200q:\nbare:    %q\nguarded: %q", mode, i, calls[min(i, len(calls)-1)], want[min(i, len(want)-1)], got[min(i, len(got)-1)])
				}
			}
		}
	})
}

// TestOutOfDescriptors also checks that the failed opens changed nothing.
func TestOutOfDescriptors(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.write("proj/f", "kept\n")
		read := openAt(cwd, "f", 0)
		b.clean(b.sh(sys(read, call(unix.SYS_PRLIMIT64, "0", num(unix.RLIMIT_NOFILE), words(4, 4), "0"), read,
			openAt(cwd, "f", unix.O_WRONLY|unix.O_TRUNC), openAt(cwd, "new", unix.O_CREAT), call(unix.SYS_CLOSE, "3"), read)+"; ls; cat f"),
			"3\n0\nEMFILE\nEMFILE\nEMFILE\n0\n3\nf\nkept\n")
	})
}

// TestClosedIsClosed opens a file again as soon as it is closed, when guard's own
// copy of it could still hold a lock or an end of a FIFO.
func TestClosedIsClosed(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.write("proj/again.py", `import fcntl, os, struct, threading
open("lock", "w").close()
for i in range(3000):
    fd = os.open("lock", os.O_RDWR if i % 3 else os.O_RDONLY)
    if i % 3 == 2: fcntl.fcntl(fd, fcntl.F_OFD_SETLK, struct.pack("hhqqi", fcntl.F_WRLCK, 0, 0, 0, 0))
    else: fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    os.close(fd)

os.mkfifo("fifo")
for i in range(500):
    os.close(os.open("fifo", os.O_RDONLY | os.O_NONBLOCK))
    try: os.open("fifo", os.O_WRONLY | os.O_NONBLOCK); print("a reader is left"); break
    except OSError: pass

def send(text):
    with open("fifo", "w") as fifo: fifo.write(text)
for i in range(300):
    writer = threading.Thread(target=send, args=["x" * (i % 2)]); writer.start()
    with open("fifo") as fifo: assert fifo.read() == "x" * (i % 2)
    writer.join()
print("done")`)
		b.clean(b.run("python3", "again.py"), "done\n")
	})
}

// TestFIFOs lets each end come first, by a relative and by an absolute path.
func TestFIFOs(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.clean(b.sh(`mkfifo a b
for dir in . $PWD; do
  (sleep 0.1; echo reader first >$dir/a) & cat $dir/a; wait
  echo writer first >$dir/a & sleep 0.1; cat $dir/a; wait
  : >$dir/a & sleep 0.1; cat $dir/a; wait
  (exec 3>$dir/a; cat $dir/b) & (exec 3<$dir/a; echo silent writer >$dir/b); wait
  timeout 0.1 cat $dir/a; echo $?
done`), strings.Repeat("reader first\nwriter first\nsilent writer\n124\n", 2))
	})
}
