package program

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"guard/policy"
	"guard/policy/shell"
)

// Query is an action as a person describes it. Exactly one of Argv, Shell,
// Read, Write and Delete must be set.
type Query struct {
	Argv                       []string
	Shell, Read, Write, Delete string
	// By is the command that acts on the file, or that starts the program.
	By string
}

// ErrQuery says that a query names no action, or several.
var ErrQuery = errors.New("not exactly one action")

// Action returns what the gate would put to the policy for a query, made in the
// current directory.
func (id *Identifier) Action(p *policy.Policy, q Query) (policy.Action, error) {
	cwd, err := os.Getwd()
	if err != nil {
		return policy.Action{}, err
	}
	cwd = RealPath(cwd)
	var by *policy.Program
	if q.By != "" {
		argv, err := Words(q.By)
		if err != nil {
			return policy.Action{}, err
		}
		by = id.Suppose(p, argv, cwd, nil)
	}
	var actions []policy.Action
	if len(q.Argv) > 0 && q.Argv[0] != "" {
		actions = append(actions, policy.Action{Op: policy.Exec, Program: id.Suppose(p, q.Argv, cwd, by)})
	}
	if q.Shell != "" {
		actions = append(actions, policy.Action{Op: policy.Exec, Program: id.Suppose(p, []string{"bash", "-c", q.Shell}, cwd, by)})
	}
	for op, path := range map[policy.Op]string{policy.Read: q.Read, policy.Write: q.Write, policy.Delete: q.Delete} {
		if path != "" {
			actions = append(actions, fileAction(op, path, cwd, by))
		}
	}
	if len(actions) != 1 {
		return policy.Action{}, ErrQuery
	}
	return actions[0], nil
}

func fileAction(op policy.Op, path, cwd string, by *policy.Program) policy.Action {
	if first, rest, _ := strings.Cut(path, "/"); first == "~" {
		path = os.Getenv("HOME") + "/" + rest
	}
	a := policy.Action{Op: op, Program: by, Path: RealPlace(absolute(path, cwd))}
	// Deleting a link does not touch its target.
	if op != policy.Delete {
		a.Path = RealPath(a.Path)
	}
	info, err := os.Lstat(a.Path)
	a.Directory = err == nil && info.IsDir()
	return a
}

// Words splits one simple command as a shell would.
func Words(command string) ([]string, error) {
	script, err := shell.Parse(command)
	if err != nil || len(script.Commands) != 1 || len(script.Redirects) > 0 {
		return nil, fmt.Errorf("%q is not one simple command", command)
	}
	argv, literal := shell.Texts(script.Commands[0].Words)
	if !literal {
		argv, _ = expandHome(argv, os.Getenv("HOME"))
	}
	return argv, nil
}
