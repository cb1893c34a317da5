package alert

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"go.yaml.in/yaml/v3"

	"guard/audit/wire"
)

// Command is a program and its arguments. It gets an alert on its standard input.
type Command []string

// UnmarshalYAML implements yaml.Unmarshaler.
func (c *Command) UnmarshalYAML(n *yaml.Node) error {
	if n.Kind == yaml.ScalarNode {
		if *c = (Command{n.Value}); strings.Contains(n.Value, " ") {
			return fmt.Errorf("line %d: no shell reads this; write the command as a list, such as [/usr/bin/logger, -t, guard]", n.Line)
		}
	} else if err := n.Decode((*[]string)(c)); err != nil {
		return err
	}
	for i, word := range *c {
		if file, err := wire.ParseFile(word); err == nil && word[0] == '~' {
			(*c)[i] = string(file)
		}
	}
	return nil
}

func (c Command) check() error {
	if len(c) == 0 || !strings.HasPrefix(c[0], "/") {
		return errors.New("name the command by its full path, from / or ~/, since the agent may be able to add programs to PATH")
	}
	return nil
}

func (c Command) send(ctx context.Context, a *alert) error {
	// The tracer must not find the child among those of its own thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// guard's umask is that of the tree's last call, and Go cannot set a child's.
	cmd := exec.CommandContext(ctx, "/bin/sh", append([]string{"-c", `umask 077 && exec "$@"`, "sh"}, c...)...)
	cmd.Dir, cmd.Env, cmd.Stdin = "/", environment(), bytes.NewReader(a.json())
	// Ctrl-C and the terminal are the tree's.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", c[0], err)
	}
	return nil
}

// environment has nothing that could lead into the workspace, as PATH and
// PYTHONPATH may. It is enough for a desktop notification.
func environment() []string {
	env := []string{"PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"}
	for name := range strings.FieldsSeq(`HOME USER LOGNAME LANG TZ DISPLAY WAYLAND_DISPLAY XDG_RUNTIME_DIR DBUS_SESSION_BUS_ADDRESS
		http_proxy https_proxy no_proxy HTTP_PROXY HTTPS_PROXY NO_PROXY`) {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}

func (Command) close() {}
