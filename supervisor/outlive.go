package supervisor

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"guard/supervisor/approval"
	"guard/supervisor/service"
	"guard/supervisor/terminal"
)

// A shell ends before its background jobs do, and a session cannot. So the process
// that the agent waits for only stands in front of the session's:
//
//	front                          session
//	starts itself again ---------> runs the line
//	passes signals on              if the front dies, so does the tree
//	exits with the status <------- the line has ended
//	                               supervises what is left
const frontVariable = "GUARD_FRONT"

// StandBack sets up the session of a line, under an id that all lines of this process's
// parent share. With done, another process has run it. A line that may ask on the terminal
// needs that to its end, so its jobs end with it.
func StandBack(options *Options) (status int, done bool, err error) {
	if number, id, behind := strings.Cut(os.Getenv(frontVariable), " "); behind {
		fd, _ := strconv.Atoi(number)
		options.ID, options.Wait, options.Outlived = id, true, reportTo(fd)
		return 0, false, os.Unsetenv(frontVariable)
	}
	options.ID = service.ParentSession()
	if options.Ask == approval.Prompt || options.Ask == "" && terminal.Attended() {
		return 0, false, nil
	}
	if status, err = front(options.ID); err != nil {
		return ExitFailed, true, fmt.Errorf("start the line's session: %w", err)
	}
	return status, true, nil
}

func front(id string) (status int, err error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET, 0)
	if err != nil {
		return 0, err
	}
	unix.CloseOnExec(ends[0])
	signals := make(chan os.Signal, len(forwardable))
	for _, sig := range forwardable {
		if !stops(sig) && !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: append([]string{"guard"}, os.Args[1:]...),
		Env:   append(os.Environ(), fmt.Sprintf("%s=%d %s", frontVariable, ends[1], id)),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
	}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	unix.Close(ends[1])
	go func() {
		for sig := range signals {
			_ = cmd.Process.Signal(sig)
		}
	}()
	var told [1]byte
	if n, _ := os.NewFile(uintptr(ends[0]), "session").Read(told[:]); n == 1 {
		return int(told[0]), nil
	}
	_ = cmd.Wait() // its status says it all
	return service.ExitStatus(cmd.ProcessState), nil
}

// reportTo returns what lets the front go.
func reportTo(fd int) func(status int) {
	unix.CloseOnExec(fd)
	front := os.NewFile(uintptr(fd), "front")
	var reported atomic.Bool
	go func() {
		if _, _ = front.Read(make([]byte, 1)); !reported.Load() {
			os.Exit(ExitFailed)
		}
	}()
	return func(status int) {
		reported.Store(true)
		_ = unix.Dup3(unix.Stdout, unix.Stderr, unix.O_CLOEXEC) // which is null by now; the agent may wait for the pipe's end
		_, _ = front.Write([]byte{byte(status)})
	}
}
