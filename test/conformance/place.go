package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"guard/test/harness"
)

// hang is how long a part may take.
const hang = 20 * time.Minute

// place is the home in which a suite runs in one mode.
type place struct {
	*harness.Home
	suite *suite
	mode  harness.Mode
	logs  string
}

// run is how a part went in one mode.
type run struct {
	results
	// err is a fault of the run as a whole.
	err error
}

func (c *comparison) newPlace(s *suite, mode harness.Mode, cache string) (*place, error) {
	home, err := c.tools.NewHome()
	if err != nil {
		return nil, err
	}
	const fill = `cp -a "$0/." "$1" && mkdir "$1/proj/tmp" && chown -hR "$2" "$1"`
	if out, err := exec.Command("sh", "-c", fill, cache, home.Dir, fmt.Sprint(home.UID, ":", home.GID)).CombinedOutput(); err != nil {
		home.Remove()
		return nil, fmt.Errorf("fill a home: %w: %s", err, out)
	}
	return &place{home, s, mode, c.logs}, nil
}

// run runs a part as a session of its own, whose log must then verify and whose
// rollback must restore the workspace.
func (p *place) run(part string) run {
	picture, err := p.Picture()
	if err != nil {
		return run{err: err}
	}
	// The shell stays the agent, so that the suite is a command of it.
	cmd := p.Apart("", p.Under(p.mode, p.suite.flags, "bash", "-c", p.suite.command+"; exit", part)...)
	timer := time.AfterFunc(hang, func() { _ = cmd.Process.Kill() })
	out, failed := cmd.CombinedOutput()
	r := run{results: p.suite.parse(string(out))}
	r.results["exit"] = map[bool]result{true: pass, false: fail}[failed == nil]
	name := strings.ReplaceAll(fmt.Sprintf("%s.%s.%s.log", p.suite.name, part, p.mode), "/", "_")
	r.err = os.WriteFile(filepath.Join(p.logs, name), out, 0o644)
	switch {
	case !timer.Stop():
		r.err = errors.New("it hangs")
	case cmd.ProcessState.ExitCode() == 125:
		r.err = errors.New("guard failed")
	case p.mode != harness.Bare:
		_, altered := p.Output("guard", "verify", "--session", "last")
		r.err = errors.Join(r.err, altered, p.Restores(picture))
	}
	return r
}
