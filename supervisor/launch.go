package supervisor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"guard/seccomp"
	"guard/supervisor/raw"
	"guard/tracer"
)

// launch is the first process, between its fork and its exec:
//
//	guard                          child
//	fork ------------------------> waits, and dies if guard does
//	attach with ptrace
//	"go" ------------------------> takes back the signals and limits that guard was given
//	                               loads the filter
//	takes the listener <---------- "loaded"
//	judges it like any other <---- execve
//
// Until the exec the two share their descriptors on the notify backend, so the
// listener that the child makes is guard's.
type launch struct {
	*raw.Child
	guardEnd, childEnd int
	load               int // the index of the call that loads the filter
	channel            tracer.Channel
	execed             bool
}

const sessionVariable = "GUARD_SESSION_ID="

// forker starts a child as [raw.Fork] does.
type forker func(flags uintptr, calls ...raw.Call) (*raw.Child, error)

func fork(start forker, path string, argv []string, id string, p *plan) (*launch, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("make a socket pair: %w", err)
	}
	l := &launch{guardEnd: ends[0], childEnd: ends[1]}
	prctl := func(option, value int) raw.Call { return raw.New(unix.SYS_PRCTL, raw.Int(option), raw.Int(value)) }
	handshake := func(nr uintptr) raw.Call { return raw.New(nr, raw.Int(l.childEnd), raw.String(""), raw.Int(1)) }
	calls := []raw.Call{prctl(unix.PR_SET_PDEATHSIG, int(unix.SIGKILL)), handshake(unix.SYS_READ), prctl(unix.PR_SET_PDEATHSIG, 0)}

	flags := uintptr(unix.SIGCHLD | unix.CLONE_FILES)
	if p.backend == Ptrace {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return nil, fmt.Errorf("make a socket pair: %w", err)
		}
		defer unix.Close(pair[1])
		flags, l.channel = uintptr(unix.SIGCHLD), tracer.Channel{Guard: pair[0], Tracee: p.channel}
		calls = append(calls, raw.New(unix.SYS_DUP3, raw.Int(pair[1]), raw.Int(p.channel)))
	}
	inherited := raw.Inherited()
	calls = append(append(calls, restore(inherited)...), prctl(unix.PR_SET_NO_NEW_PRIVS, 1))
	calls = append(calls, p.confinement...)

	l.load = len(calls)
	filter := unix.SockFprog{Len: uint16(len(p.filter)), Filter: &p.filter[0]}
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, sessionVariable) })
	environment := raw.Strings(append(env, sessionVariable+id))
	calls = append(calls,
		raw.New(unix.SYS_SECCOMP, raw.Int(unix.SECCOMP_SET_MODE_FILTER), raw.Int(p.features.Flags(p.transport)), raw.Pointer(&filter)),
		handshake(unix.SYS_WRITE),
		raw.Mask(inherited.Blocked, nil),
		raw.New(unix.SYS_EXECVE, raw.String(path), raw.Strings(argv), environment),
		// A file with no #! line is a shell script, as it is to execvp.
		raw.New(unix.SYS_EXECVE, raw.String("/bin/sh"), raw.Strings(append([]string{"/bin/sh", path}, argv[1:]...)), environment).Only(unix.ENOEXEC))
	if l.Child, err = start(flags, calls...); err != nil {
		return nil, fmt.Errorf("fork: %w", err)
	}
	// Only now: the child must stay readable. This shuts guard's memory and
	// descriptors to the user's other processes, and so to the tree.
	return l, unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
}

// restore undoes what the Go runtime did to the state that guard was started in.
func restore(state raw.State) (calls []raw.Call) {
	for sig := unix.Signal(1); sig <= 64; sig++ {
		var action raw.Action
		if state.Ignored.Has(sig) {
			action = raw.Ignore
		}
		if sig != unix.SIGKILL && sig != unix.SIGSTOP {
			calls = append(calls, raw.Handle(sig, &action, nil))
		}
	}
	for fd, closed := range state.Closed {
		if closed {
			unix.CloseOnExec(fd)
		}
	}
	limit := func(resource int, value unix.Rlimit) raw.Call {
		return raw.New(unix.SYS_PRLIMIT64, raw.Int(0), raw.Int(resource), raw.Pointer(&value))
	}
	// The kernel would write a core file where no gate sees it.
	return append(calls, limit(unix.RLIMIT_NOFILE, state.Files), limit(unix.RLIMIT_CORE, unix.Rlimit{}))
}

// start lets the child go, and waits until it is under the filter.
func (l *launch) start() (seccomp.Listener, error) {
	message := []byte{0}
	_, err := unix.Write(l.guardEnd, message)
	if err == nil {
		_, err = unix.Read(l.guardEnd, message)
	}
	if err != nil {
		return -1, fmt.Errorf("start the program: %w", err)
	}
	listener, _ := l.Result(l.load)
	return seccomp.Listener(listener), nil
}

// filtered reports whether the child is past its own preparations, which a
// tracer that stops at every call must not judge.
func (l *launch) filtered() bool {
	if l.execed {
		return true
	}
	n, _ := l.Result(l.load)
	return n >= 0
}

// err returns the error at which the child gave up. Precondition: it has exited.
func (l *launch) err() error {
	if _, err := l.Result(l.load); err != nil {
		return fmt.Errorf("put the program under the filter: %v", err) //nolint:errorlint // not the program's own error
	}
	return l.Err()
}

// letGo closes guard's copies of what the program inherited, so that a pipe ends
// when the program closes it. Standard error stays, for the summary.
func letGo() {
	if null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0); err == nil {
		_ = unix.Dup3(null, unix.Stdin, unix.O_CLOEXEC)
		_ = unix.Dup3(null, unix.Stdout, unix.O_CLOEXEC)
		unix.Close(null)
	}
	raw.CloseInherited()
}

var errNotFound = errors.New("command not found")

// findProgram searches PATH as a shell would.
func findProgram(name string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	path, err := exec.LookPath(name)
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return "", errNotFound
	}
	return path, nil
}

func launchStatus(err error) int {
	var errno unix.Errno
	switch {
	case errors.Is(err, errNotFound), errors.Is(err, fs.ErrNotExist):
		return ExitNotFound
	case errors.As(err, &errno):
		return ExitRefused
	}
	return ExitFailed
}
