package policy

// This file answers what the holder of an approval needs to know of a program.

import (
	"slices"
	"strings"

	"guard/policy/shell"
)

// PlainLine returns the line of a shell that is given nothing else, without what
// the agent wraps around it.
func (p *Program) PlainLine() (string, bool) {
	return shell.Plain(append([]string{p.OwnName()}, judgedArgs(p)...))
}

// Layers returns the program and each that runs within it.
func (p *Program) Layers() (layers []*Program) {
	for ; p != nil; p = p.Inner {
		layers = append(layers, p)
	}
	return layers
}

// Trusts reports whether the tree could not have written a program's own file.
func (p *Policy) Trusts(prog *Program) bool { return p.trusts(sessionView, prog, prog.Path) }

// namesHelper lists the variables by which a tool that reaches a server is told
// to run another program.
var namesHelper = []string{"GIT_SSH", "GIT_SSH_COMMAND", "GIT_PROXY_COMMAND", "SSH_ASKPASS", "RSYNC_RSH"}

// Tampered returns the settings by which the tree makes a program load or run
// other code.
func (p *Policy) Tampered(prog *Program) (settings []string) {
	for _, entry := range prog.Env {
		if p.env.planted(entry, loadsCode) || p.env.planted(entry, namesHelper) {
			settings = append(settings, entry)
		}
	}
	return settings
}

func (e *Env) planted(entry string, names []string) bool {
	name, value, _ := strings.Cut(entry, "=")
	return value != "" && slices.Contains(names, name) && !slices.Contains(e.Environ, entry)
}

// AllowsItself reports whether a shell would be allowed but for the commands in
// its line.
func (p *Policy) AllowsItself(prog *Program, line []*Program) bool {
	t := p.tallyExec(prog, p.ownRisks(prog, line), false, [stacks]bool{})
	return !t.refuses()
}

// Misnamed reports whether an installed program is run under a name that is not its own.
func (p *Policy) Misnamed(prog *Program) bool {
	return p.Trusts(prog) && !slices.Contains(p.subject(prog).proven[0].names, prog.OwnName())
}
