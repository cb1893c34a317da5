package service

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"guard/audit"
	"guard/supervisor/rpc"
)

// outsideEnv is the environment of a line that runs outside the tree: guard's own,
// with a PATH on which the tree can have put nothing.
func outsideEnv() []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "PATH=") })
	return append(env, "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
}

// runOutside runs an approved line as guard's own child, where sudo works. With
// a terminal, the user sees it run there and types the password.
func (g *guest) runOutside(ctx context.Context, j *judged, judge func() (*judged, error), main bool) (status int, err error) {
	// The tree may be held meanwhile, so its client gets the output afterwards.
	stdout, stderr := &capped{}, &capped{}
	defer func() {
		_, _ = io.Copy(g.server.Output(rpc.Stdout), io.LimitReader(&stdout.Buffer, maxOutput+1))
		_, _ = io.Copy(g.server.Output(rpc.Stderr), io.LimitReader(&stderr.Buffer, maxOutput+1))
	}()
	hash := sha256.New()
	cmd := exec.CommandContext(ctx, j.program.Path, j.program.Argv[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = j.program.Cwd, j.program.Env, io.MultiWriter(stdout, hash), stderr
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, time.Second
	run := func() {
		if now, err := judge(); err != nil || now.request == nil || now.request.Key() != j.request.Key() {
			cmd.Err = errors.Join(err, errors.New("a file that it names has changed since it was approved"))
		}
		status, err = g.supervise(cmd, j, func() string { return hex.EncodeToString(hash.Sum(nil)) })
	}
	hold := func(*os.File) error {
		g.client.Exclusively(run) // or the tree could put a script in place while the password is typed
		return err
	}
	if g.Terminal == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // the tree could read a password typed on a shared terminal
		err = hold(nil)
		return status, err
	}
	err = g.Terminal.Lend(ctx, "running OUTSIDE guard: "+audit.MaskLine(j.line), func(tty *os.File) error {
		if main {
			cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, io.MultiWriter(cmd.Stdout, tty), io.MultiWriter(cmd.Stderr, tty)
		}
		return hold(tty)
	})
	return status, err
}

// supervise logs a command, runs it, and logs its end.
func (g *guest) supervise(cmd *exec.Cmd, j *judged, hash func() string) (int, error) {
	if cmd.Err != nil {
		return 0, g.reject(j, cmd.Err.Error())
	}
	log := g.Host.Desk.Log
	j.record.Program.ID, j.record.Program.Outside = log.NextProgram(), true
	if err := g.Record(j.record); err != nil {
		return 0, err
	}
	runtime.LockOSThread() // if this thread ended, the tracer would take the child for one of the tree
	defer runtime.UnlockOSThread()
	began := time.Now()
	if err := cmd.Run(); cmd.ProcessState == nil {
		return 0, err
	}
	status := ExitStatus(cmd.ProcessState)
	return status, log.Exit(j.record.Program.ID, cmd.Process.Pid, status, time.Since(began), hash())
}

// capped keeps what is written to it, until that is over maxOutput.
type capped struct{ Buffer bytes.Buffer }

func (c *capped) Write(data []byte) (int, error) {
	c.Buffer.Write(data[:max(0, min(len(data), maxOutput+1-c.Buffer.Len()))])
	return len(data), nil
}
