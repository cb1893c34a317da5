// Package trial tries guard out in a throw-away home, for `guard doctor` and
// `guard sample`. It runs guard as a program, since a session takes over its
// process.
package trial

import (
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
)

//go:embed sample
var files embed.FS

// scratch is a home with a made-up key and notes, and the sample as its workspace.
type scratch struct{ home, guard string }

const fakeKey = "not a real key\n"

func newScratch() (*scratch, error) {
	guard, err := os.Executable()
	if err != nil {
		return nil, err
	}
	home, err := os.MkdirTemp("", "guard-trial-")
	if err != nil {
		return nil, err
	}
	s := &scratch{home, guard}
	sample, _ := fs.Sub(files, "sample")
	err = errors.Join(os.CopyFS(s.path("project"), sample), os.Mkdir(s.path(".ssh"), 0o700),
		os.WriteFile(s.path(".ssh/id_ed25519"), []byte(fakeKey), 0o600), os.WriteFile(s.path("notes.txt"), nil, 0o600))
	if err != nil {
		s.remove()
		return nil, fmt.Errorf("prepare a temporary home: %w", err)
	}
	return s, nil
}

func (s *scratch) path(name string) string { return filepath.Join(s.home, name) }

func (s *scratch) remove() { _ = os.RemoveAll(s.home) }

// run runs guard there, and sends both its streams to out.
func (s *scratch) run(out io.Writer, args ...string) error {
	cmd := exec.Command(s.guard, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.path("project"), out, out
	cmd.Env = []string{"HOME=" + s.home, "GUARD_STATE_DIR=" + s.path("state"), "PATH=" + os.Getenv("PATH"), "TERM=" + os.Getenv("TERM")}
	return cmd.Run()
}

// Sample plays a small agent that builds a program, goes for a key, and has the
// program exec rm. Then it shows the session's tree.
func Sample(out io.Writer) error {
	s, err := newScratch()
	if err != nil {
		return err
	}
	defer s.remove()
	if err := s.run(out, "run", "--policy", "policy.yaml", "--", "sh", "agent.sh"); err != nil {
		return fmt.Errorf("run the sample: %w; `guard doctor` may say why", err)
	}
	fmt.Fprintln(out, "\n$ guard tree")
	return s.run(out, "tree")
}
