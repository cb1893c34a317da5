// Package program finds out what a file that is being executed is, so that a
// rule's `commands` holds under any name.
//
// It also makes actions of what a person asks about, and of what a log holds. It
// may import policy and the packages beneath it, audit, claude, raw and resolve.
package program

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"guard/policy"
)

// Exec is one call of execve.
type Exec struct {
	// Path is the real path; for a script, that of the script.
	Path string
	// Called is the path as given to execve.
	Called string
	// File is open for reading on the pinned file, and stays the caller's. It
	// may be nil.
	File *os.File
	// Argv is as given to execve.
	Argv, Env []string
	Cwd       string
	Parent    *policy.Program
}

// Identifier identifies programs. It is safe for concurrent use.
type Identifier struct {
	// dirs is where programs are installed: guard's PATH, and the system's.
	dirs  []string
	twins twins
}

var systemDirs = []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}

// NewIdentifier returns an Identifier that knows the programs on guard's PATH.
func NewIdentifier() *Identifier {
	id := &Identifier{}
	for _, dir := range append(filepath.SplitList(os.Getenv("PATH")), systemDirs...) {
		if filepath.IsAbs(dir) && !slices.Contains(id.dirs, dir) {
			id.dirs = append(id.dirs, dir)
		}
	}
	return id
}

// Identify returns the program of an exec, with all that p needs to judge it.
func (id *Identifier) Identify(p *policy.Policy, e Exec) *policy.Program {
	prog := id.identify(p, e)
	prog.Line = id.line(p, prog, p.Parts(prog), false)
	return prog
}

// identify is Identify without a shell's line.
func (id *Identifier) identify(p *policy.Policy, e Exec) *policy.Program {
	prog := id.describe(p, e, maxInner)
	if p.NeedsOperands(prog) {
		prog.Operands = Operands(prog)
	}
	return prog
}

func (id *Identifier) describe(p *policy.Policy, e Exec, depth int) *policy.Program {
	prog := &policy.Program{Path: e.Path, Argv: e.Argv, Cwd: e.Cwd, Env: e.Env, Parent: e.Parent}
	prog.Links = links(absolute(e.Called, e.Cwd), e.Path)
	if paths := append([]string{e.Path}, prog.Links...); slices.ContainsFunc(paths, p.Doubts) {
		prog.Fixed = !slices.ContainsFunc(paths, replaceable)
	}
	var stat unix.Stat_t
	if statProgram(e, &stat) == nil {
		prog.MultiCall = multiCall(e.Path, &stat)
		prog.Twins = id.twins.of(p, id.dirs, e, &stat)
	}
	if depth > 0 {
		if run, ok := id.inner(prog, e); ok {
			prog.Inner = id.describe(p, run, depth-1)
			// An applet is its binary's own part, and is what its name says.
			prog.Inner.MultiCall = prog.Inner.MultiCall || run.Path == e.Path
		}
	}
	return prog
}

func statProgram(e Exec, stat *unix.Stat_t) error {
	if e.File != nil {
		return unix.Fstat(int(e.File.Fd()), stat)
	}
	return unix.Stat(e.Path, stat)
}

// multiCallNames are binaries that act as the program they are called as.
var multiCallNames = []string{
	"busybox", "toybox", "coreutils", "uutils", "rustup", "snap", "mise", "volta-shim", "kmod", "lvm",
	"xtables-nft-multi", "xtables-legacy-multi", "pg_wrapper",
}

func multiCall(path string, stat *unix.Stat_t) bool {
	name := filepath.Base(path)
	if slices.Contains(multiCallNames, name) {
		return true
	}
	// Some systems install one as a hard link under each name.
	return stat.Nlink > 4 && slices.ContainsFunc([]string{"busybox", "toybox", "coreutils", "rustup", "["}, func(sibling string) bool {
		var other unix.Stat_t
		return unix.Stat(filepath.Dir(path)+"/"+sibling, &other) == nil && other.Dev == stat.Dev && other.Ino == stat.Ino
	})
}

// find returns the exec that a shell in cwd would make of argv, and whether
// there is such a program. If not, the exec is of where it would be.
func (id *Identifier) find(argv, env []string, cwd string) (Exec, bool) {
	candidates := []string{argv[0]}
	if !strings.Contains(argv[0], "/") {
		dirs := id.dirs
		if path, ok := LookupEnv(env, "PATH"); ok {
			dirs = filepath.SplitList(path)
		}
		candidates = nil
		for _, dir := range dirs {
			candidates = append(candidates, filepath.Join(dir, argv[0]))
		}
	}
	for _, called := range candidates {
		called = absolute(called, cwd)
		if info, err := os.Stat(called); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return Exec{Path: RealPath(called), Called: called, Argv: argv, Env: env, Cwd: cwd}, true
		}
	}
	called := "/usr/bin/" + argv[0]
	if strings.Contains(argv[0], "/") {
		called = absolute(argv[0], cwd)
	}
	return Exec{Path: RealPath(called), Called: called, Argv: argv, Env: env, Cwd: cwd}, false
}

// LookupEnv returns a variable of an environment.
func LookupEnv(env []string, name string) (string, bool) {
	for _, entry := range env {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value, true
		}
	}
	return "", false
}
