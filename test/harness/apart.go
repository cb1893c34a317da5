package harness

import (
	"fmt"
	"os/exec"

	"github.com/aymanbagabas/go-udiff"
	"golang.org/x/sys/unix"
)

// The shell stays, as the process that reaps orphans.
const apartScript = `
umask 022
ip link set lo up
mount -t proc proc /proc
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /dev/shm
echo "user:x:$(id -u):$(id -g)::$HOME:/bin/bash" | cat - /etc/passwd >/run/passwd
echo "user:x:$(id -g):" | cat - /etc/group >/run/group
mount --bind /run/passwd /etc/passwd
mount --bind /run/group /etc/group
chmod 555 /run
%s
env --default-signal setpriv --inh-caps -all prlimit --nproc=8192 --core=0 "$@"
exit`

// Apart returns argv as the user's command, with only a loopback network and a
// bounded number of processes. It sees no other process, and all that it starts
// ends with it. setUp is shell code that runs first, and may mount.
func (h *Home) Apart(setUp string, argv ...string) *exec.Cmd {
	cmd := h.Command(append([]string{"/bin/sh", "-ec", fmt.Sprintf(apartScript, setUp), "sh"}, argv...)...)
	h.Isolate(cmd, unix.CLONE_NEWNET|unix.CLONE_NEWNS|unix.CLONE_NEWPID, unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN)
	cmd.SysProcAttr.Pdeathsig = unix.SIGKILL
	return cmd
}

// Output runs a command apart, where files have the same owners as for the
// others, and returns what it printed.
func (h *Home) Output(argv ...string) (string, error) {
	out, err := h.Apart("", argv...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w: %.2000s", argv[:min(2, len(argv))], err, out)
	}
	return string(out), err
}

// Picture describes all that is in the workspace, however deep.
func (h *Home) Picture() (string, error) {
	return h.Output("bash", "-c", `set -o pipefail; find . -printf '%p %y %m %l\n' -type f -printf '%p %s %T@\n' | sort`)
}

// Restores rolls the last session back, and requires the workspace to be as pictured.
func (h *Home) Restores(picture string) error {
	said, err := h.Output("guard", "rollback", "--session", "last", "--yes")
	now, failed := h.Picture()
	switch {
	case failed != nil:
		return failed
	case now == picture:
		return nil // also where there was nothing to roll back
	case err != nil:
		return err
	}
	return fmt.Errorf("the workspace is not as it was: %.2000s\n%.2000s", said, udiff.Unified("before", "after", picture, now))
}
