package harness

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Host is a machine of a test's own: namespaces with only a loopback network, and
// with an /etc/guard, /var/lib and /run that start empty and vanish with it.
//
// If the tests run as root, its root and its users are different users. If not,
// all are the one who runs the tests, and file modes do not tell them apart.
type Host struct {
	home   *Home
	keeper *exec.Cmd
	hold   io.Closer
}

// An overlay would be simpler than links, but is refused where /etc has mounts
// in it, as in a container.
const hostScript = `
ip link set lo up
mount -t tmpfs -o mode=755 tmpfs /run
mount -t tmpfs -o mode=755 tmpfs /var/lib
mkdir /run/etc /run/etc.real /run/root
mount --rbind /etc /run/etc.real
find /etc -mindepth 1 -maxdepth 1 ! -name guard -type l -exec cp -P -t /run/etc {} +
find /run/etc.real -mindepth 1 -maxdepth 1 ! -name guard ! -type l -exec ln -s -t /run/etc {} +
mkdir /run/etc/guard
mount --bind /run/etc /etc
echo ready
read -r _`

// NewHost starts a host, whose root has its home in /run/root.
func (h *Home) NewHost() (*Host, error) {
	keeper := exec.Command("/bin/sh", "-ec", "umask 022"+hostScript)
	keeper.Env, keeper.Stderr = h.Env, os.Stderr
	ids := func(own int) []syscall.SysProcIDMap {
		if os.Getuid() == 0 {
			return []syscall.SysProcIDMap{{Size: nobody + 1}}
		}
		return []syscall.SysProcIDMap{{HostID: own, Size: 1}}
	}
	keeper.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWNET,
		UidMappings: ids(h.UID), GidMappings: ids(h.GID), GidMappingsEnableSetgroups: os.Getuid() == 0,
	}
	hold, err := keeper.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := keeper.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := keeper.Start(); err != nil {
		return nil, err
	}
	host := &Host{h, keeper, hold}
	if _, err := bufio.NewReader(output).ReadString('\n'); err != nil {
		host.Close()
		return nil, errors.New("the host's namespaces could not be set up")
	}
	return host, nil
}

// Close lets the host go, once the commands on it have ended.
func (h *Host) Close() {
	_ = h.hold.Close()
	_ = h.keeper.Wait()
}

func (h *Host) enter(env []string, argv ...string) *exec.Cmd {
	cmd := exec.Command("/usr/bin/nsenter", append([]string{"-t", strconv.Itoa(h.keeper.Process.Pid), "-U", "-m", "-n", "--preserve-credentials"}, argv...)...)
	cmd.Env, cmd.SysProcAttr = env, &syscall.SysProcAttr{Setsid: true}
	return cmd
}

// Root returns argv as a command of the host's root.
func (h *Host) Root(argv ...string) *exec.Cmd {
	return h.enter(h.home.Env, append([]string{"env", "HOME=/run/root"}, argv...)...)
}

// User returns argv as a command of a home's user, in its workspace.
func (h *Host) User(home *Home, argv ...string) *exec.Cmd {
	become := "unshare --map-user=1000 --map-group=1000"
	if os.Getuid() == 0 {
		become = fmt.Sprintf("setpriv --reuid=%d --regid=%d --clear-groups", home.UID, home.GID)
	}
	return h.enter(home.Env, append(append(strings.Fields(become), "env", "-C", home.Workspace), argv...)...)
}

// Path returns the name by which the test reaches a file of the host's.
func (h *Host) Path(name string) string {
	return fmt.Sprintf("/proc/%d/root%s", h.keeper.Process.Pid, name)
}

// Listen returns a TCP socket on the host's 127.0.0.1, for the test to serve.
func (h *Host) Listen(port int) (net.Listener, error) {
	// A Go program has threads, and so cannot enter a user namespace itself.
	const pass = `import socket as s, sys; l = s.create_server(("127.0.0.1", int(sys.argv[1]))); s.send_fds(s.socket(fileno=0), [b"."], [l.fileno()])`
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(pair[0])
	theirs := os.NewFile(uintptr(pair[1]), "pair")
	defer theirs.Close()
	cmd := h.Root("python3", "-Ic", pass, strconv.Itoa(port))
	cmd.Stdin = theirs
	if out, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("listen on the host: %w\n%s", err, out)
	}
	control := make([]byte, unix.CmsgSpace(4))
	if _, _, _, _, err := unix.Recvmsg(pair[0], []byte{0}, control, unix.MSG_CMSG_CLOEXEC); err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control)
	if err != nil {
		return nil, err
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	socket := os.NewFile(uintptr(fds[0]), "listener")
	defer socket.Close()
	return net.FileListener(socket)
}
