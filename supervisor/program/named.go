package program

import (
	"path/filepath"
	"slices"
	"strings"

	"guard/policy"
	"guard/policy/shell"
)

// Reading is what can be told of a command before it runs.
type Reading struct {
	// Commands holds each simple command that would run here, a wrapper before
	// what it wraps. Expansions are left as written.
	Commands [][]string
	// Parts holds those of them that can be identified, as Program.Line would.
	Parts []*policy.Program
	// Inputs and Outputs are the files that its line redirects.
	Inputs, Outputs []string
	// Env is its environment, with the line's own settings first.
	Env []string
	// Dirs holds its working directory, and each that the line may change to.
	Dirs []string
}

// Read reads a program's arguments and, if it is a shell, its line.
func Read(p *policy.Policy, prog *policy.Program) Reading {
	r := Reading{Dirs: []string{prog.Cwd}}
	line, isShell := prog.PlainLine()
	if !isShell {
		r.Commands = [][]string{prog.Argv}
	}
	commands := p.Commands(prog)
	if r.Parts = prog.Line; r.Parts == nil {
		r.Parts = NewIdentifier().line(p, prog, commands, false)
	}
	for _, part := range commands {
		r.Commands = append(r.Commands, part.Argv)
	}
	script, _ := shell.Parse(line)
	for _, a := range script.Assignments {
		r.Env = append(r.Env, a.Word.Text)
	}
	r.Env = append(r.Env, prog.Env...)
	for _, redirect := range script.Redirects {
		if redirect.Writes {
			r.Outputs = append(r.Outputs, redirect.Path.Text)
		} else {
			r.Inputs = append(r.Inputs, redirect.Path.Text)
		}
	}
	const maxDirs = 16
	for _, argv := range r.Commands {
		if (argv[0] == "cd" || argv[0] == "pushd") && len(argv) > 1 && len(r.Dirs) < maxDirs {
			r.Dirs = append(r.Dirs, r.Paths(argv[len(argv)-1])...)
		}
	}
	return r
}

// Paths returns each absolute path that a word may stand for.
func (r *Reading) Paths(word string) (paths []string) {
	home, _ := LookupEnv(r.Env, "HOME")
	words, _ := expandHome([]string{word}, home)
	for _, dir := range r.Dirs {
		path := absolute(words[0], dir)
		if paths = append(paths, path); strings.ContainsAny(word, "*?[") {
			matches, _ := filepath.Glob(path)
			paths = append(paths, matches...)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}
