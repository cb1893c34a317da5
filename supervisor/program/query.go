package program

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"guard/policy"
)

// Action returns what the gate would put to the policy for a query, made in the
// current directory. Preconditions: the query names one action.
func (id *Identifier) Action(p *policy.Policy, q policy.Query) (policy.Action, error) {
	return id.ActionAt(p, q, Here())
}

// Here returns this process's place.
func Here() Place {
	cwd, _ := unix.Getwd()
	return Place{Cwd: cwd, Env: os.Environ()}
}

// Place is where a query is made.
type Place struct {
	Cwd string
	Env []string
	// By is the program that acts, unless the query names one. It may be nil.
	By *policy.Program
}

// ActionAt is Action for a query that another process makes.
func (id *Identifier) ActionAt(p *policy.Policy, q policy.Query, at Place) (policy.Action, error) {
	cwd, by := at.Cwd, at.By
	if q.Agent && q.By == "" {
		q.By = "claude"
	}
	if q.By != "" {
		argv, err := policy.Words(q.By)
		if err != nil {
			return policy.Action{}, err
		}
		by = id.Suppose(p, argv, Place{Cwd: cwd, Env: at.Env})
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
		a.Directory, a.Beneath = isDirectory(a.Path), op == policy.Delete && isLink(a.Path)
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
	prog := id.Suppose(p, argv, Place{cwd, at.Env, by})
	prog.Command = q.Agent
	return policy.Action{Op: policy.Exec, Program: prog}, nil
}

func isDirectory(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

func isLink(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().Type() == os.ModeSymlink
}

// Suppose identifies what a command would be if it were run at a place.
// A program that is not installed is taken to be, so that
// a policy can be checked away from the machines that it is for.
func (id *Identifier) Suppose(p *policy.Policy, argv []string, at Place) *policy.Program {
	e, _ := id.find(argv, at.Env, at.Cwd)
	e.Parent = at.By
	prog := id.identify(p, e)
	prog.Line = id.line(p, prog, p.Parts(prog), true)
	return prog
}
