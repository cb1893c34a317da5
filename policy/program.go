package policy

import (
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"guard/policy/tier"
)

// Program is one exec in a call chain. It must not change once a policy has
// decided on it, and is then safe for concurrent use.
type Program struct {
	// Path is the real path; for a script, that of the script.
	Path string
	// Argv is as given to execve.
	Argv []string
	Cwd  string
	// Env may be nil.
	Env []string
	// Parent is the previous program in the call chain, nil at the top.
	Parent *Program
	// Agent marks the agent, and Command the first exec of a child of it.
	Agent, Command bool
	// Client marks a known agent's own program, which holds its log-in, and Servers
	// is set if that is the agent. Only its children are judged by these, so they
	// may be set until it has one.
	Client  bool
	Servers Helpers
	// KeyHelpers are those of the agent, and may be set as late.
	KeyHelpers []KeyHelper

	// Links are the other paths that led to the file, the called one first.
	Links []string
	// Twins are installed programs with the same content. Only those that the
	// policy watches are needed.
	Twins []string
	// Fixed says that the system itself keeps the user from replacing the file
	// and its Links. It is needed only where the policy Doubts one.
	Fixed bool
	// MultiCall says that the file holds many programs, and runs the one that
	// OwnName names.
	MultiCall bool
	// Inner is what the program runs within its own process: busybox's applet,
	// the loader's program, an interpreter's script. Its Argv is a tail of
	// this one's.
	Inner *Program
	// Operands are the real paths of the path operands, if the policy
	// NeedsOperands.
	Operands []string
	// Line holds the commands that a shell's -c line would start, as far as
	// that can be told before it runs.
	Line []*Program

	cache atomic.Pointer[subject]

	mu sync.Mutex
	// overRate holds, for a command, what each rate said when it counted it.
	overRate map[*window]bool
}

// Helpers knows the servers that the user has configured an agent to start.
type Helpers interface {
	// Configured reports whether a command is one, and which variables it is given.
	Configured(*Program) (env map[string]bool, ok bool)
}

// ServerEnv is Helpers.Configured for the agent that started p.
func (p *Program) ServerEnv() (env map[string]bool, ok bool) {
	if !p.Command || p.Parent == nil || p.Parent.Servers == nil {
		return nil, false
	}
	return p.Parent.Servers.Configured(p)
}

// isServer reports whether p starts a configured server, which may be by way of a
// launcher. A script that names its interpreter by env takes two execs.
func (p *Program) isServer() bool {
	if script := p.Parent; script != nil && p.onlyRunsInner() && p.Inner.Path == script.Path && slices.Equal(p.Inner.args(), script.args()) {
		p = script
	}
	_, ok := p.ServerEnv()
	return ok || !p.Command && p.Parent != nil && p.Parent.launches() && p.Parent.isServer()
}

// launchers fetch a package, and start its program.
var launchers = []string{"npx", "npx-cli.js", "pnpx", "bunx", "uvx", "uv", "pipx"}

// launches reports whether a program's job is to start another.
func (p *Program) launches() bool {
	return p.runsLine() || slices.ContainsFunc(p.Layers(), func(layer *Program) bool { return slices.Contains(launchers, layer.OwnName()) })
}

// A role is a program's place in the tree, for the key `role`.
type role uint8

const (
	roleAgent role = iota
	roleCommand
	roleServer
)

var roleNames = []string{"agent", "command", "server"}

func (p *Program) plays(roles set[role]) bool {
	return roles == 0 || p.Agent && roles.has(roleAgent) || p.Command && roles.has(roleCommand) || roles.has(roleServer) && p.isServer()
}

func (p *Program) args() []string {
	if len(p.Argv) == 0 {
		return nil
	}
	return p.Argv[1:]
}

// OwnName is the name that a program finds in its first argument, which is
// what a multi-call binary acts as.
func (p *Program) OwnName() string {
	if len(p.Argv) == 0 {
		return path.Base(p.Path)
	}
	// A login shell's name starts with a dash.
	return strings.TrimPrefix(path.Base(p.Argv[0]), "-")
}

// onlyRunsInner reports whether the program was given nothing but Inner to
// run: an option could load other code first.
func (p *Program) onlyRunsInner() bool {
	return p.Inner != nil && len(p.Inner.Argv) == len(p.Argv)-1
}

// An identity is what a program, or one inside it, answers to.
type identity struct {
	names, paths []string
	args         []string
	// read keeps the arguments as read under the last name, for the next of many rules.
	read *atomic.Pointer[reading]
}

type reading struct {
	name  string
	words tier.Words
}

func (id identity) words(name string) tier.Words {
	last := id.read.Load()
	if last == nil || last.name != name {
		last = &reading{name, tier.Read(name, id.args)}
		id.read.Store(last)
	}
	return last.words
}

// suspected returns all that the program may be, for rules that refuse.
func (p *Program) suspected() []identity {
	var all []identity
	for ; p != nil; p = p.Inner {
		paths := slices.Concat([]string{p.Path}, p.Links, p.Twins)
		names := []string{p.OwnName()}
		for _, file := range paths {
			names = append(names, path.Base(file))
		}
		all = append(all, p.identity(names, paths))
	}
	return all
}

// proven returns what the program is sure to be, for rules that allow. A name
// counts only where the tree could not have put it.
func (p *Policy) proven(v view, prog *Program) []identity {
	var all []identity
	for ; ; prog = prog.Inner {
		paths := []string{prog.Path}
		var names []string
		trusted := p.trusts(v, prog, prog.Path)
		switch {
		case trusted && prog.MultiCall:
			names = []string{prog.OwnName()}
		case trusted:
			names = []string{path.Base(prog.Path)}
			for _, link := range slices.Backward(prog.Links) {
				if !p.trusts(v, prog, link) {
					break
				}
				paths, names = append(paths, link), append(names, path.Base(link))
			}
		}
		all = append(all, prog.identity(names, paths))
		if !trusted || !prog.onlyRunsInner() {
			return all
		}
	}
}

// trusts reports whether one of a program's paths is beyond the tree's reach.
// The program that the user launched is their own choice, wherever it lies.
func (p *Policy) trusts(v view, prog *Program, file string) bool {
	return prog.Agent && prog.Parent == nil || prog.Fixed || !p.everAllows(v, Action{Path: file})
}

func (p *Program) identity(names, paths []string) identity {
	args := p.args()
	// Git takes its subcommand from a name such as git-push.
	if sub, ok := strings.CutPrefix(p.OwnName(), "git-"); ok && len(names) > 0 {
		if slices.Contains(names, "git") || slices.Contains(names, p.OwnName()) {
			names, args = append(names, "git"), append([]string{sub}, args...)
		}
	}
	return identity{names, paths, args, new(atomic.Pointer[reading])}
}

// loadsCode lists the variables that make a program run code that is not its
// own.
var loadsCode = []string{
	"LD_PRELOAD", "LD_AUDIT", "LD_LIBRARY_PATH", "GCONV_PATH", "OPENSSL_CONF", "BASH_ENV",
	"NODE_OPTIONS", "NODE_PATH", "PYTHONPATH", "PYTHONHOME", "PYTHONSTARTUP", "PYTHONUSERBASE",
	"PERL5OPT", "PERL5LIB", "PERLLIB", "RUBYOPT", "RUBYLIB", "JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS",
}

// tampered reports whether the tree has set a variable that loads code.
func (p *Policy) tampered(v view, prog *Program) bool {
	return slices.ContainsFunc(prog.Env, func(entry string) bool { return p.envIn(v).planted(entry, loadsCode) })
}
