package policy

import (
	"path"
	"slices"
	"strings"

	"guard/policy/shell"
	"guard/policy/tier"
)

// A KeyHelper is a command that an agent is configured to run for a credential.
type KeyHelper struct {
	// Setting names it, and Line is as configured.
	Setting, Line string
	// Argv is the command of that line which prints the credential, or nil.
	Argv []string
}

// is holds by whatever name or interpreter a script is run. A helper that is no
// more than a program prints its key whatever arguments follow.
func (h *KeyHelper) is(s *subject) bool {
	return h.Argv != nil && slices.ContainsFunc(s.suspected, func(id identity) bool {
		named := slices.Contains(id.paths, h.Argv[0]) || !path.IsAbs(h.Argv[0]) && slices.Contains(id.names, h.Argv[0])
		return named && len(id.args) >= len(h.Argv)-1 && slices.Equal(id.args[:len(h.Argv)-1], h.Argv[1:])
	})
}

// A recipient is who reads what a program prints.
type recipient uint8

const (
	toAnyone recipient = iota
	// toTool is a tool that fetches its own credential, such as git from gh.
	toTool
	// toAgent is the agent's own process, which keeps it from the model.
	toAgent
)

// assessPrinting marks a program that is a key helper, and unmarks one whose
// credential goes to the program that needs it.
func (p *Policy) assessPrinting(prog *Program, s, parent *subject) {
	if s.keyHelpers = parent.keyHelpers; prog.Parent != nil && prog.Parent.KeyHelpers != nil {
		s.keyHelpers = prog.Parent.KeyHelpers
	}
	if s.recipient = p.recipient(prog, s, parent); s.recipient != toAnyone {
		for stack := range s.risks {
			s.risks[stack].reaches[reachSecret] = tier.R0
		}
		return
	}
	for i := range s.keyHelpers {
		if h := &s.keyHelpers[i]; h.is(s) {
			printing := risk{Finding: tier.Finding{Tier: tier.R2, Part: path.Base(h.Argv[0]), Why: "prints the agent's own key, as its " + h.Setting}}
			printing.reaches[reachSecret] = tier.R2
			for stack := range s.risks {
				k := printing
				k.raise(s.risks[stack])
				s.risks[stack] = k
			}
		}
	}
}

func (p *Policy) recipient(prog *Program, s, parent *subject) recipient {
	by := prog.Parent
	switch {
	case by == nil || prog.Agent:
		return toAnyone
	case parent.recipient == toAgent:
		return toAgent
	case parent.recipient == toAnyone && !prog.Command && s.risks[stackMain].reaches[reachSecret] == tier.R0:
		return toAnyone
	}
	line, isShell := shell.Line(prog.Argv)
	if prog.Command && by.Client && by.Agent {
		// The model's lines come in a wrapper, so none is equal to a helper's.
		configured := slices.ContainsFunc(s.keyHelpers, func(h KeyHelper) bool { return h.Line == line })
		if isShell && configured || !isShell && s.risks[stackMain].reaches[reachSecret] > tier.R0 {
			return toAgent
		}
		return toAnyone
	}
	argv := prog.Argv
	if isShell {
		if strings.ContainsAny(line, ";&|<>#`(\n") {
			return toAnyone // it could send the output elsewhere
		}
		argv = strings.Fields(line)
	}
	receives := func(id identity) bool {
		return slices.ContainsFunc(id.names, func(name string) bool { return tier.Receives(name, argv) })
	}
	if p.Trusts(prog) && len(p.Tampered(prog)) == 0 && (parent.recipient == toTool || slices.ContainsFunc(parent.proven, receives)) {
		return toTool
	}
	return toAnyone
}
