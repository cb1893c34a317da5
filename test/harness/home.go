package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// Mode is a way to run a program.
type Mode string

// The modes.
const (
	Bare    Mode = "bare"
	Seccomp Mode = "seccomp"
	Ptrace  Mode = "ptrace"
	// Outranked is the ptrace backend as guard falls back to it, under another
	// listener that continues every openat.
	Outranked Mode = "outranked"
)

// nobody is who runs the programs when the tests are run by root.
const nobody = 65534

// Home is a throw-away home directory with a workspace in it.
type Home struct {
	*Tools
	Dir, Workspace string
	UID, GID       int
	Env            []string
}

// NewHome makes a home.
func (t *Tools) NewHome() (*Home, error) {
	dir, err := os.MkdirTemp("", "guard-home-")
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, err
	}
	h := &Home{Tools: t, Dir: dir, Workspace: filepath.Join(dir, "proj"), UID: os.Getuid(), GID: os.Getgid()}
	if h.UID == 0 {
		h.UID, h.GID = nobody, nobody
	}
	h.Env = []string{"HOME=" + dir, "PATH=" + t.Dir + ":/usr/bin:/bin:/usr/sbin:/sbin:/usr/local/bin", "LC_ALL=C.UTF-8", "SHELL=/bin/bash"}
	if err := os.Mkdir(h.Workspace, 0o755); err != nil {
		return nil, err
	}
	return h, h.own(h.Workspace)
}

// own gives the user a path and the directories above it.
func (h *Home) own(path string) error {
	for ; len(path) >= len(h.Dir); path = filepath.Dir(path) {
		if err := os.Lchown(path, h.UID, h.GID); err != nil {
			return err
		}
	}
	return nil
}

// Write makes a file of the user's, named relative to the home.
func (h *Home) Write(name, content string, mode os.FileMode) error {
	path := filepath.Join(h.Dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	// A fork elsewhere in this process would keep the file busy for an exec.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := os.WriteFile(path, []byte(content), mode); err != nil {
		return err
	}
	return h.own(path)
}

// Remove deletes the home, whatever modes a test has left in it.
func (h *Home) Remove() {
	if os.RemoveAll(h.Dir) != nil {
		_ = run("chmod", "-R", "u+rwX", h.Dir)
		_ = os.RemoveAll(h.Dir)
	}
}

// Under returns argv as it is run in a mode, with flags for guard run.
func (t *Tools) Under(mode Mode, flags []string, argv ...string) []string {
	prefix := []string{t.Path("guard"), "run", "--backend", string(mode)}
	switch mode {
	case Bare:
		return argv
	case Outranked:
		prefix = []string{t.Path("outer"), "listen", t.Path("guard"), "run"}
	}
	return append(append(append(prefix, flags...), "--"), argv...)
}

// Command returns argv as the user's command, in the workspace and in a session
// of its own.
func (h *Home) Command(argv ...string) *exec.Cmd {
	cmd := exec.Command("/usr/bin/env", argv...)
	if filepath.IsAbs(argv[0]) {
		cmd = exec.Command(argv[0], argv[1:]...)
	}
	cmd.Dir, cmd.Env = h.Workspace, h.Env
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if h.UID != os.Getuid() {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(h.UID), Gid: uint32(h.GID)}
	}
	return cmd
}

// Isolate puts cmd in new namespaces, still as the user. It starts with caps
// there, for setting them up.
func (h *Home) Isolate(cmd *exec.Cmd, namespaces uintptr, caps ...uintptr) {
	const inside = 1000 // programs take nobody for an id that has no mapping
	attr := cmd.SysProcAttr
	attr.Cloneflags, attr.AmbientCaps = syscall.CLONE_NEWUSER|namespaces, caps
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: inside, HostID: h.UID, Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: inside, HostID: h.GID, Size: 1}}
	if attr.Credential != nil {
		attr.Credential, attr.GidMappingsEnableSetgroups = &syscall.Credential{Uid: inside, Gid: inside}, true
	}
}
