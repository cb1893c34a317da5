package program

import (
	"os"
	"strings"

	"guard/policy"
)

// Action returns what the gate would put to the policy for a query, made in the
// current directory. Preconditions: the query names one action.
func (id *Identifier) Action(p *policy.Policy, q policy.Query) (policy.Action, error) {
	cwd, err := os.Getwd()
	if err != nil {
		return policy.Action{}, err
	}
	cwd = RealPath(cwd)
	var by *policy.Program
	if q.Agent && q.By == "" {
		q.By = "claude"
	}
	if q.By != "" {
		argv, err := policy.Words(q.By)
		if err != nil {
			return policy.Action{}, err
		}
		by = id.suppose(p, argv, cwd, nil)
		by.Agent = q.Agent
	}
	if q.Connect != "" || q.Listen != "" || q.Address != "" || q.Own {
		a, err := q.Network()
		if a.Program = by; a.Path != "" && !strings.HasPrefix(a.Path, "@") {
			a.Path = RealPath(absolute(p.Expand(a.Path), cwd))
		}
		return a, err
	}
	file := func(op policy.Op, path string) (policy.Action, error) {
		a := policy.Action{Op: op, Program: by, Path: RealPlace(absolute(p.Expand(path), cwd))}
		// Deleting a link does not touch its target.
		if op != policy.Delete {
			a.Path = RealPath(a.Path)
		}
		a.Directory = isDirectory(a.Path)
		return a, nil
	}
	argv := []string{"bash", "-c", q.Shell}
	switch {
	case q.Read != "":
		return file(policy.Read, q.Read)
	case q.Write != "":
		return file(policy.Write, q.Write)
	case q.Delete != "":
		return file(policy.Delete, q.Delete)
	case q.Shell == "":
		argv = nil
		for _, arg := range q.Argv {
			argv = append(argv, p.Expand(arg))
		}
	}
	prog := id.suppose(p, argv, cwd, by)
	prog.Command = q.Agent
	return policy.Action{Op: policy.Exec, Program: prog}, nil
}

func isDirectory(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

// suppose identifies what a command would be if it were run from cwd, with
// guard's environment. A program that is not installed is taken to be, so that
// a policy can be checked away from the machines that it is for.
func (id *Identifier) suppose(p *policy.Policy, argv []string, cwd string, parent *policy.Program) *policy.Program {
	e, _ := id.find(argv, os.Environ(), cwd)
	e.Parent = parent
	prog := id.identify(p, e)
	prog.Line = id.line(p, prog, true)
	return prog
}
