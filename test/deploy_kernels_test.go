package test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"guard/test/harness"
)

// TestOlderKernels does without each feature that 5.14 and 5.15 lack, and then without all.
func TestOlderKernels(t *testing.T) {
	// A thread's descriptor is what PIDFD_THREAD is for.
	const threaded = `import os, socket, threading
def work():
    s = socket.socket(socket.AF_UNIX); s.bind('sock'); print(s.getsockname())
    fd = os.open('file', os.O_RDONLY); os.fchmod(fd, 0o600)
    os.chmod('other', 0o640, follow_symlinks=False)
t = threading.Thread(target=work); t.start(); t.join()`
	const state = "stat -c '%n %a' *; cat file"
	for feature, lacks := range map[string][]string{
		"WAIT_KILLABLE_RECV": {"limited  uninterrupted calls"},
		"SYNC_WAKE_UP":       {"limited  fast wake-ups"},
		"PIDFD_THREAD":       nil,
		"calls":              nil,
		"all":                {"limited  uninterrupted calls", "limited  fast wake-ups"},
	} {
		t.Run(feature, func(t *testing.T) {
			each(t, []harness.Mode{harness.Seccomp, harness.Ptrace}, func(b *box) {
				older := func(argv ...string) result {
					return b.wait(b.start(b.Command(append([]string{"older", feature}, argv...)...)))
				}
				b.write("threaded.py", threaded)
				b.setUp("echo old >file; touch other; chmod 755 file other")
				before := b.outside("sh", "-c", state)
				r := older(b.argv(b.script("python3 ~/threaded.py; echo new >file; rm sock; cat ~/" + key + "; " + state)...)...)
				if b.refusedBy(r, "secrets"); r.stdout != "sock\nfile 600\nother 640\nnew\n" {
					b.Error(r)
				}
				b.ok(older("guard", "rollback", "--session", "last", "--yes"))
				if after := b.outside("sh", "-c", state); after != before {
					b.Errorf("rolled back to %q, not %q", after, before)
				}
				if b.mode == harness.Seccomp {
					b.shows(b.ok(older("guard", "doctor")), lacks...)
				}
			})
		})
	}
}

// TestKernelListIsCurrent: a test that was renamed would drop out of test-kernels unseen.
func TestKernelListIsCurrent(t *testing.T) {
	files, _ := filepath.Glob("*_test.go")
	var source strings.Builder
	for _, file := range files {
		data, _ := os.ReadFile(file)
		source.Write(data)
	}
	list, err := os.ReadFile("kernels/tests")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(list)) {
		if strings.HasPrefix(line, "Test") {
			if name := line[:strings.IndexAny(line, "/ \n")]; !strings.Contains(source.String(), "func "+name+"(") {
				t.Errorf("kernels/tests names %s, which is no test", name)
			}
		}
	}
}
