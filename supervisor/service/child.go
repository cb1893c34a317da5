package service

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// run stands back as a shell does: the terminal's signals reach the program by
// themselves, and the others are passed on.
func run(cmd *exec.Cmd) (int, error) {
	cmd.Stderr = os.Stderr
	signals := make(chan os.Signal, 4)
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE} {
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	defer close(signals)
	defer signal.Stop(signals)
	if err := cmd.Start(); errors.Is(err, syscall.EACCES) {
		return ExitRefused, nil // the gate has said why
	} else if err != nil {
		return 0, err
	}
	go func() {
		for sig := range signals {
			if sig == syscall.SIGTERM || sig == syscall.SIGHUP {
				_ = cmd.Process.Signal(sig)
			}
		}
	}()
	_ = cmd.Wait() // its status says it all
	return ExitStatus(cmd.ProcessState), nil
}

// lingering is how long output is waited for after its program has ended. What is
// left in the background may hold it open for good.
const lingering = 200 * time.Millisecond

// runPiped is run with the output copied to out. What jobs write later goes to this
// process's standard output, if the program had its input too.
func runPiped(cmd *exec.Cmd, out io.Writer) (int, error) {
	from, to, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer from.Close()
	copied := make(chan error)
	go func() {
		_, err := io.Copy(out, from)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			from.Close() // the writers must feel a reader that has gone
		}
		copied <- err
	}()
	cmd.Stdout = to
	status, err := run(cmd)
	to.Close()
	_ = from.SetReadDeadline(time.Now().Add(lingering))
	if !errors.Is(<-copied, os.ErrDeadlineExceeded) {
		return status, err
	}
	// A slow reader must still get all that the pipe holds.
	fd := int(from.Fd())
	_, _ = from.SetReadDeadline(time.Time{}), unix.SetNonblock(fd, false)
	held, _ := unix.IoctlGetInt(fd, unix.TIOCINQ)
	_, _ = io.CopyN(out, from, int64(held))
	pipe := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
	if _, _ = unix.Poll(pipe, 0); pipe[0].Revents != unix.POLLHUP && cmd.Stdin != nil {
		rest := exec.Command("cat")
		rest.Stdin, rest.Stdout = from, os.Stdout
		_ = rest.Start() // or the jobs find their reader gone
	}
	return status, err
}

// ExitStatus returns the status of a process as a shell gives it.
func ExitStatus(state *os.ProcessState) int {
	if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}
