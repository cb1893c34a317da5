package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"guard/test/harness"
)

// hang is how long one load may take.
const hang = 5 * time.Minute

const policy = `rules: [{id: forbidden, action: deny, match: {ops: write, paths: "**/forbidden.*"}}]`

// session is one run of strain.
type session struct {
	trial
	*harness.Home
	mode    harness.Mode
	cmd     *exec.Cmd
	guard   int // its pid, or strain's when bare
	orders  io.WriteCloser
	answers *bufio.Scanner
	last    usage
	// Rounds that were begun, and those known to have made and been refused a file.
	begun, made, refused int
}

func (t trial) run(tools *harness.Tools, mode harness.Mode) (summary string, err error) {
	home, err := tools.NewHome()
	if err != nil {
		return "", err
	}
	s := &session{trial: t, Home: home, mode: mode}
	if summary, err = s.run(); err != nil {
		return "", fmt.Errorf("%w (the home is kept: %s)", err, home.Dir)
	}
	home.Remove()
	return summary, nil
}

func (s *session) run() (string, error) {
	_, err := s.Output("bash", "-ec", s.files)
	picture, failed := s.Picture()
	if err := errors.Join(err, failed, s.Write("policy.yaml", policy, 0o644), s.Write(".ssh/id_ed25519", "key", 0o600)); err != nil {
		return "", err
	}
	if err := s.start(); err != nil {
		return "", err
	}
	if err = s.load("calm"); err == nil {
		s.guard = firstChild(firstChild(s.cmd.Process.Pid))
		err = s.drive(s)
	}
	if err = errors.Join(err, s.end()); err != nil || s.mode == harness.Bare {
		return fmt.Sprintf("%d rounds", s.begun), err
	}
	if found, _ := s.Output("find", ".", "-name", "forbidden.*"); found != "" {
		return "", fmt.Errorf("forbidden files were made: %.200s", found)
	}
	records, err := s.records()
	return fmt.Sprintf("%d rounds, %d records, %v", s.begun, records, s.last), errors.Join(err, s.Restores(picture))
}

func (s *session) start() (err error) {
	argv := s.Under(s.mode, []string{"--policy", filepath.Join(s.Dir, "policy.yaml")}, "strain")
	if s.mode != harness.Bare {
		argv = append(argv, "guarded")
	}
	mount, save := "", ""
	if s.disk != "" { // which ends with the session, so what it holds is copied to the directory beneath
		mount = fmt.Sprintf(`mkdir -p ~/%[1]s; exec 9<~/%[1]s; mount -t tmpfs -o size=%d,mode=755 tmpfs ~/%[1]s; : >~/%[1]s/filler; cd "$PWD"`, s.disk, diskSize)
		save = fmt.Sprintf(`cp -a ~/%s/. /proc/self/fd/9/`, s.disk)
	}
	s.cmd = s.Apart(mount+"\nexec 2>~/stderr\ntrap '"+save+"' EXIT", append([]string{"sh", "-ec", `"$@" 9<&-; exit`, "sh"}, argv...)...)
	s.cmd.Stderr = os.Stderr
	if s.orders, err = s.cmd.StdinPipe(); err != nil {
		return err
	}
	answers, err := s.cmd.StdoutPipe()
	if err != nil {
		return err
	}
	s.answers = bufio.NewScanner(answers)
	return s.cmd.Start()
}

func firstChild(pid int) (child int) {
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid))
	_, _ = fmt.Sscan(string(children), &child)
	return child
}

// deadline ends all of the session's processes if it is not stopped in time.
func (s *session) deadline() *time.Timer {
	return time.AfterFunc(hang, func() { _ = s.cmd.Process.Kill() })
}

func (s *session) load(names ...string) error {
	for _, name := range names {
		timer := s.deadline()
		fmt.Fprintln(s.orders, name)
		answered := s.answers.Scan()
		if !timer.Stop() {
			return fmt.Errorf("%s hangs", name)
		} else if !answered {
			return fmt.Errorf("the session ended during %s", name)
		}
		var wrong int
		if _, err := fmt.Sscan(s.answers.Text(), &s.begun, &s.made, &s.refused, &wrong); err != nil {
			return err
		}
		if wrong > 0 {
			return fmt.Errorf("%d wrong results in %s, first %s", wrong, name, strings.SplitN(s.answers.Text(), " ", 5)[4])
		}
	}
	return nil
}

func (s *session) end() error {
	defer s.deadline().Stop()
	return errors.Join(s.orders.Close(), s.cmd.Wait())
}

// records returns how many the log proves, if none is missing. A round that was
// killed may have its record and not have been counted.
func (s *session) records() (int, error) {
	for _, want := range []struct {
		decision, name string
		least          int
	}{{"allow", "made", s.made}, {"deny", "forbidden", s.refused}} {
		const count = `set -o pipefail; guard log --json --session last --event write --decision "$0" --path "**/$1.*" | jq -r .path | sort -u | wc -l`
		out, err := s.Output("bash", "-c", count, want.decision, want.name)
		if err != nil {
			return 0, err
		}
		if n, _ := strconv.Atoi(strings.TrimSpace(out)); n < want.least {
			return 0, fmt.Errorf("the log has %d of %d %s files", n, want.least, want.name)
		}
	}
	out, err := s.Output("guard", "verify", "--json", "--session", "last")
	var last struct {
		Verdict string
		Records int
	}
	for line := range strings.Lines(out) {
		if err == nil && (json.Unmarshal([]byte(line), &last) != nil || last.Verdict != "intact") {
			err = fmt.Errorf("guard verify: %s", line)
		}
	}
	return last.Records, err
}
