package program

import (
	"slices"
	"strings"

	"guard/policy"
	"guard/policy/tier"
)

// maxParts bounds the work on one line. The commands past it are still judged
// as they run.
const maxParts = 256

// builtins are a shell's own commands that have no program of the same name.
var builtins = strings.Fields(`. : alias bg bind break builtin caller cd command compgen complete continue declare
	dirs disown enable eval exec exit export fc fg getopts hash help history jobs let local logout mapfile popd pushd
	read readarray readonly return set setopt shift shopt source suspend times trap type typeset ulimit umask unalias
	unset wait`)

// line identifies the commands that a shell or wrapper would start. It leaves
// out those of which too little is known yet, since each is judged again as it
// runs. With suppose set, a program that is not installed is taken to be.
func (id *Identifier) line(p *policy.Policy, prog *policy.Program, commands []tier.Command, suppose bool) (parts []*policy.Program) {
	home, _ := LookupEnv(prog.Env, "HOME")
	moved := false
	for _, command := range commands {
		argv, known := command.Argv, true
		if !command.Literal {
			argv, known = expandHome(argv, home)
		}
		moved = moved || argv[0] == "cd" || argv[0] == "pushd"
		if slices.Contains(builtins, argv[0]) || strings.ContainsAny(argv[0], "$`") {
			continue
		}
		e, found := id.find(argv, prog.Env, prog.Cwd)
		if !found && !suppose || moved && strings.Contains(argv[0], "/") && argv[0][0] != '/' {
			continue
		}
		e.Parent = prog
		part := id.identify(p, e)
		if (known && !moved || !p.NeedsOperands(part)) && len(parts) < maxParts {
			parts = append(parts, part)
		}
	}
	return parts
}

// expandHome fills in the home directory, and reports whether that leaves no
// other substitution.
func expandHome(words []string, home string) (expanded []string, known bool) {
	known = true
	for _, word := range words {
		first, _, _ := strings.Cut(word, "/")
		if home != "" && (first == "~" || first == "$HOME" || first == "${HOME}") {
			word = home + word[len(first):]
		}
		known = known && !strings.ContainsAny(word, "$`") && !strings.HasPrefix(word, "~")
		expanded = append(expanded, word)
	}
	return expanded, known
}
