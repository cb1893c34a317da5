package program

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"guard/policy"
	"guard/policy/shell"
)

// maxInner bounds a stack such as the loader, busybox, its sh, and a script.
const maxInner = 4

// loaderOptions take a value.
var loaderOptions = []string{
	"--library-path", "--preload", "--audit", "--argv0", "--inhibit-rpath", "--glibc-hwcaps-prepend", "--glibc-hwcaps-mask",
}

var interpreters = []string{"python", "pypy", "node", "nodejs", "perl", "ruby", "php", "lua", "bun", "tclsh"}

// inner returns what a program has been told to run within its own process.
func (id *Identifier) inner(prog *policy.Program, e Exec) (Exec, bool) {
	if len(e.Argv) < 2 {
		return Exec{}, false
	}
	args := e.Argv[1:]
	names := []string{prog.OwnName(), filepath.Base(e.Path)}
	for _, twin := range prog.Twins {
		names = append(names, filepath.Base(twin))
	}
	switch {
	// Busybox takes an applet's name under any name that starts with its own.
	case strings.HasPrefix(names[0], "busybox"), names[0] == "toybox", names[0] == "coreutils":
		e.Argv = append([]string{strings.TrimPrefix(args[0], "--coreutils-prog=")}, args[1:]...)
		return e, true
	// This is how many scripts name their interpreter.
	case names[0] == "env" && len(args) > 1 && isInterpreter(args[0]) && !strings.HasPrefix(args[1], "-"):
		return id.find(args, e.Env, e.Cwd)
	case slices.ContainsFunc(names, isLoader):
		return loaded(e, args)
	case slices.ContainsFunc(names, isInterpreter):
		return script(e, args)
	}
	return Exec{}, false
}

func isLoader(name string) bool {
	return strings.HasPrefix(name, "ld") && strings.Contains(name, ".so")
}

func isInterpreter(name string) bool {
	return shell.IsShell(name) || slices.Contains(interpreters, strings.TrimRight(name, "0123456789."))
}

func loaded(e Exec, args []string) (Exec, bool) {
	name := ""
	for len(args) > 1 && strings.HasPrefix(args[0], "--") {
		if args[0] == "--argv0" {
			name = args[1]
		}
		if slices.Contains(loaderOptions, args[0]) {
			args = args[1:]
		}
		args = args[1:]
	}
	if len(args) == 0 {
		return Exec{}, false
	}
	inner, ok := fileRun(e, args)
	if ok && name != "" {
		inner.Argv = append([]string{name}, args[1:]...)
	}
	return inner, ok
}

// script takes the first argument that is a file. One that is not may be an
// option's value, if it follows an option.
func script(e Exec, args []string) (Exec, bool) {
	for i, arg := range args {
		if strings.HasPrefix(arg, "-") {
			continue
		}
		if inner, ok := fileRun(e, args[i:]); ok || i == 0 || !strings.HasPrefix(args[i-1], "-") {
			return inner, ok
		}
	}
	return Exec{}, false
}

// fileRun returns the exec of the file that argv starts with, if there is one.
func fileRun(e Exec, argv []string) (Exec, bool) {
	called := absolute(argv[0], e.Cwd)
	if info, err := os.Stat(called); err != nil || !info.Mode().IsRegular() {
		return Exec{}, false
	}
	e.Path, e.Called, e.File, e.Argv = RealPath(called), called, nil, argv
	return e, true
}
