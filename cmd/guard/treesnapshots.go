package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"guard/audit"
	"guard/supervisor/gate"
	"guard/supervisor/service"
	"guard/supervisor/snapshot"
)

// treeSnapshots is the store as a program in a session has it.
type treeSnapshots struct {
	*service.Channel
	session service.Session
}

func openTreeSnapshots() (snapshots, error) {
	channel, err := service.Dial(os.Stdout, os.Stderr)
	if err != nil {
		return nil, err
	}
	session, err := channel.Session()
	return treeSnapshots{channel, session}, err
}

func (s treeSnapshots) Session(name string, _ bool) (string, error) {
	if name != audit.Last && !strings.HasPrefix(s.session.ID, name) {
		return "", errors.New("inside a session, only its own snapshots can be reached")
	}
	return s.session.ID, nil
}

func (s treeSnapshots) Workspace() (string, error) { return string(s.session.Workspace), nil }

// runUndos runs the rollback commands of orders, newest first, each as an order
// of its own. It stops at the first that fails.
func runUndos(infos []snapshot.Info) error {
	self, err := os.Executable()
	for _, info := range slices.Backward(infos) {
		if info.Undo == nil || err != nil {
			continue
		}
		say("running the order's rollback command: " + audit.MaskLine(string(info.Undo.Line)))
		cmd := exec.Command(self, "exec", "--undoes", info.ID)
		if info.Workspace != "" && !gate.InSession() {
			cmd.Args = append(cmd.Args, "--workspace", string(info.Workspace))
		}
		cmd.Args = append(cmd.Args, "--", string(info.Undo.Line))
		cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = string(info.Undo.Cwd), os.Stdin, os.Stderr, os.Stderr
		if err = cmd.Run(); err != nil {
			err = exitError{exitNo, fmt.Errorf("the rollback command of %s failed: %w", info.ID, err)}
		}
	}
	return err
}
