// Package harness runs programs bare and under guard, as an unprivileged user
// with a throw-away home. The tests and the benchmarks share it. It may import
// audit, and reaches the rest of guard only through the built binary.
package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Tools is a directory that anyone may read, holding guard and the test programs.
type Tools struct{ Dir string }

// Build compiles the tools. If GUARD_TEST_TOOLS names a directory that holds
// them already, as on a machine with no compiler, it copies those.
func Build() (*Tools, error) {
	dir, err := os.MkdirTemp("", "guard-tools-")
	if err != nil {
		return nil, err
	}
	t := &Tools{Dir: dir}
	if built := os.Getenv("GUARD_TEST_TOOLS"); built != "" {
		err = os.CopyFS(dir, os.DirFS(built))
	} else {
		err = t.compile()
	}
	if err != nil {
		return nil, err
	}
	return t, run("chmod", "-R", "a+rX", dir)
}

func (t *Tools) compile() error {
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return fmt.Errorf("find the source: %w", err)
	}
	return run("make", "-s", "-j2", "-C", strings.TrimSpace(string(module)), "tools", "TOOLS="+t.Dir)
}

// Path returns where a tool is.
func (t *Tools) Path(name string) string { return filepath.Join(t.Dir, name) }

// Remove deletes the tools.
func (t *Tools) Remove() { _ = os.RemoveAll(t.Dir) }

func run(name string, args ...string) error {
	if out, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w\n%s", name, strings.Join(args, " "), err, out)
	}
	return nil
}
