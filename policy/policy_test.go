package policy

import (
	"io/fs"
	"path"
	"slices"
	"strings"
	"testing"
	"time"
)

// disk is a file system of links and file contents.
type disk struct{ links, contents map[string]string }

func (d disk) Resolve(file string) (string, []Hop) {
	file = path.Clean(file)
	for link, target := range d.links {
		if Within(file, link) {
			resolved, hops := d.Resolve(target + file[len(link):])
			return resolved, append([]Hop{{link, file[len(link):]}}, hops...)
		}
	}
	return file, nil
}

func (d disk) Read(file string) ([]byte, error) {
	if content, ok := d.contents[file]; ok {
		return []byte(content), nil
	}
	return nil, fs.ErrNotExist
}

// testEnv is the session of the user ann, of the group dev, in /home/ann/proj.
func testEnv() Env {
	const home = "/home/ann"
	return Env{
		Dirs: map[Variable][]string{
			Home: {home}, Workspace: {home + "/proj"}, GitDir: {home + "/proj/.git"}, Temp: {"/tmp", "/var/tmp", "/dev/shm"},
			SearchPath: {home + "/.npm/bin", "/usr/bin"}, ConfigHome: {home + "/.config"}, CacheHome: {home + "/.cache"},
			DataHome: {home + "/.local/share"}, StateHome: {home + "/.local/state"}, RuntimeDir: {"/run/user/1000"},
			CargoHome: {home + "/.cargo"}, GoPath: {home + "/go"}, ClaudeDir: {home + "/.claude"},
			ToolCaches: {home + "/go/pkg/mod", home + "/.npm", home + "/.cache/go-build"},
		},
		Servers: func(tool Tool, _ func(string) bool) Servers {
			return Servers{Listed: []Endpoint{{Host: string(tool) + ".example.org", Port: 22}}}
		},
		Files:     disk{},
		IsUser:    func(name string) bool { return name == "ann" || name == "@dev" },
		Now:       func() time.Time { return time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC) },
		Rates:     &Rates{},
		StateDirs: []string{home + "/.local/state/guard"},
		OwnFiles:  []string{"/opt/guard/bin/guard", "/etc/guard", home + "/.config/guard"},
	}
}

type layers map[Layer]string

func compileIn(t testing.TB, env Env, profile string, files layers) *Policy {
	t.Helper()
	var sources []Source
	for layer, text := range files {
		f, err := Parse(layer.String(), []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		sources = append(sources, Source{layer, f})
	}
	p, err := Compile(sources, profile, env)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func compile(t testing.TB, profile, text string) *Policy {
	t.Helper()
	return compileIn(t, testEnv(), profile, layers{LayerFlags: text})
}

// run returns the program of a command, installed in /usr/bin unless it is
// given by its path.
func run(t testing.TB, p *Policy, command string, parent *Program) *Program {
	t.Helper()
	argv, err := Words(command)
	if err != nil {
		t.Fatal(err)
	}
	start := func(argv []string, parent *Program) *Program {
		prog := &Program{Path: p.Expand(argv[0]), Argv: argv, Cwd: "/home/ann/proj", Parent: parent}
		if !path.IsAbs(prog.Path) {
			prog.Path = "/usr/bin/" + prog.Path
		}
		for _, arg := range argv[1:] {
			if arg = p.Expand(arg); path.IsAbs(arg) {
				prog.Operands = append(prog.Operands, arg)
			}
		}
		return prog
	}
	prog := start(argv, parent)
	prog.Command = parent != nil && parent.Agent
	for _, part := range p.Parts(prog) {
		prog.Line = append(prog.Line, start(part.Argv, prog))
	}
	return prog
}

func agent(name string) *Program {
	return &Program{Path: "/usr/bin/" + name, Argv: []string{name}, Agent: true}
}

// verbs are the file actions that a row can name.
var verbs = map[string]Action{
	"read": {Op: Read}, "write": {Op: Write}, "delete": {Op: Delete}, "list": {Op: Read, Directory: true},
	"mkdir": {Op: Write, Directory: true}, "symlink": {Op: Write, Beneath: true}, "chmod": {Op: Write, Metadata: true},
	"rmdir": {Op: Delete, Directory: true}, "unlink": {Op: Delete, Beneath: true}, "empty": {Op: Write, Empty: true},
	"signal": {Op: Signal}, "debug": {Op: Debug},
}

// action reads "VERB PATH", "exec COMMAND" or either with " by COMMAND" after
// it. The command "agent" is Claude Code's own process, and a relative path is
// in the workspace.
func action(t testing.TB, p *Policy, text string) Action {
	t.Helper()
	text, by, _ := strings.Cut(text, " by ")
	var actor *Program
	if by == "agent" {
		actor = agent("claude")
	} else if by != "" {
		actor = run(t, p, by, nil)
	}
	verb, object, _ := strings.Cut(text, " ")
	if verb == "exec" {
		return Action{Op: Exec, Program: run(t, p, object, actor)}
	}
	if slices.Contains([]string{"connect", "own", "listen", "lookup"}, verb) {
		a := networkAction(t, p, verb, object)
		a.Program = actor
		return a
	}
	a, ok := verbs[verb]
	if !ok {
		t.Fatalf("unknown verb in %q", text)
	}
	if a.Program, a.Path = actor, p.Expand(object); object != "" && !path.IsAbs(a.Path) {
		a.Path = p.Expand("${WORKSPACE}/" + object)
	}
	return a
}

// expect checks rows of "DECISION[/RULE] ACTION".
func expect(t *testing.T, p *Policy, rows string) {
	t.Helper()
	for row := range strings.Lines(strings.TrimSpace(rows)) {
		want, text, _ := strings.Cut(strings.TrimSpace(row), " ")
		if want == "" {
			continue
		}
		v := p.Decide(action(t, p, strings.TrimSpace(text)))
		got := v.Decision.String()
		if v.Quiet {
			got = "quiet"
		} else if v.Force {
			got = "force"
		}
		if got != want && got+"/"+v.Rule != want {
			t.Errorf("%s: got %s/%s, want %s", strings.TrimSpace(text), got, v.Rule, want)
		}
	}
}
