package mcp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// guard runs guard's own commands.
type guard struct {
	path string
	// policy holds the flags with which a command that acts starts its own session.
	policy []string
}

// grace is how long a command has to close its snapshot and its log once it is told to end.
const grace = 5 * time.Second

// command returns a child that has neither the server's input and output nor its
// terminal. So a session that it starts asks nobody, and leaves a request.
func (g *guard) command(ctx context.Context, dir string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, g.path, args...)
	cmd.Dir, cmd.WaitDelay = dir, grace
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGTERM}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	return cmd
}

// acting returns a command that acts for the agent, under the policy.
func (g *guard) acting(ctx context.Context, dir, verb string, args ...string) *exec.Cmd {
	return g.command(ctx, dir, slices.Concat([]string{verb, "--agent"}, g.policy, args)...)
}

// run waits for a child. It fails only if that could not start.
func run(ctx context.Context, cmd *exec.Cmd) error {
	runtime.LockOSThread() // the child's signal comes when this thread ends
	defer runtime.UnlockOSThread()
	if err := cmd.Run(); cmd.ProcessState == nil {
		return fmt.Errorf("start guard %s: %w", cmd.Args[1], err)
	}
	if ctx.Err() != nil {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
	}
	return nil
}

// complaint says why a child gave no answer.
func complaint(cmd *exec.Cmd, stderr *clipped) error {
	return errors.New(cmp.Or(strings.TrimSpace(stderr.String()), "guard "+cmd.Args[1]+": "+cmd.ProcessState.String()))
}

// answer runs a command that prints one JSON object, whatever its exit status.
func answer[T any](ctx context.Context, cmd *exec.Cmd) (value T, _ error) {
	var stdout bytes.Buffer
	var stderr clipped
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := run(ctx, cmd); err != nil {
		return value, err
	}
	if json.Unmarshal(stdout.Bytes(), &value) != nil {
		return value, complaint(cmd, &stderr)
	}
	return value, nil
}

// listing runs a command that prints JSON objects, and visits each. It returns
// what the command could not read, and fails if that was everything.
func listing[T any](ctx context.Context, cmd *exec.Cmd, visit func(*T)) (problem string, _ error) {
	var stderr clipped
	objects, stdout := io.Pipe()
	cmd.Stdout, cmd.Stderr = stdout, &stderr
	go func() { stdout.CloseWithError(run(ctx, cmd)) }()
	decoder := json.NewDecoder(objects)
	for visited := false; ; visited = true {
		var value T
		switch err := decoder.Decode(&value); {
		case err == nil:
			visit(&value)
		case !errors.Is(err, io.EOF):
			objects.Close()
			return "", err
		case cmd.ProcessState.Success():
			return "", nil
		case visited:
			return complaint(cmd, &stderr).Error(), nil
		default:
			return "", complaint(cmd, &stderr)
		}
	}
}

// flags is a command line in which no value can pass for a flag.
type flags []string

func (f *flags) add(name string, values ...string) {
	for _, value := range values {
		if value != "" {
			*f = append(*f, "--"+name+"="+value)
		}
	}
}
