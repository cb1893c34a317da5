package claude

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"guard/policy"
)

// Servers knows the MCP servers that were configured when the client started.
type Servers struct {
	launch  *Launch
	since   time.Time
	initial func() []server
}

// server is one that the client starts as a child.
type server struct {
	argv []string
	env  map[string]bool
	// text is its whole entry.
	text string
}

// NewServers reads the configuration now, and parses it if it is ever needed.
func NewServers(l *Launch) *Servers {
	s := &Servers{launch: l, since: time.Now()}
	sources := s.read()
	s.initial = sync.OnceValue(func() []server { return s.parse(sources) })
	return s
}

// Configured implements policy.Helpers. A server whose entry or program has changed
// since the launch is none.
func (s *Servers) Configured(prog *policy.Program) (env map[string]bool, ok bool) {
	i := slices.IndexFunc(s.initial(), func(e server) bool { return e.is(prog) })
	if i < 0 {
		return nil, false
	}
	for _, now := range s.parse(s.read()) {
		if now.is(prog) && !slices.ContainsFunc(s.initial(), func(then server) bool { return then.text == now.text }) {
			return nil, false
		}
	}
	for _, layer := range prog.Layers() {
		var stat syscall.Stat_t
		if syscall.Stat(layer.Path, &stat) != nil || time.Unix(stat.Ctim.Unix()).After(s.since) {
			return nil, false
		}
	}
	return s.initial()[i].env, true
}

// is also holds for the interpreter that a script's first line names.
func (e *server) is(prog *policy.Program) bool {
	return slices.ContainsFunc(prog.Layers(), func(p *policy.Program) bool {
		return len(p.Argv) > 0 && slices.Equal(p.Argv[1:], e.argv[1:]) && (p.Argv[0] == e.argv[0] || filepath.Base(p.Argv[0]) == e.argv[0])
	})
}

// read returns the text of each file and flag that can name a server.
func (s *Servers) read() (sources [][]byte) {
	l := s.launch
	files := []string{cmp.Or(l.getenv("CLAUDE_CONFIG_DIR"), l.getenv("HOME")) + "/.claude.json", managedDir + "/managed-mcp.json"}
	for dir := l.Program.Cwd; len(dir) > 1; dir = filepath.Dir(dir) {
		files = append(files, dir+"/.mcp.json")
	}
	listing := false
	for _, arg := range l.flags() {
		if strings.HasPrefix(arg, "-") {
			var name string
			name, arg, _ = strings.Cut(arg, "=")
			listing = name == "--mcp-config"
		}
		switch {
		case !listing || arg == "":
		case strings.HasPrefix(strings.TrimSpace(arg), "{"):
			sources = append(sources, []byte(arg))
		default:
			files = append(files, l.absolute(arg))
		}
	}
	for _, file := range files {
		if data, err := ReadFile(file); err == nil {
			sources = append(sources, data)
		}
	}
	return sources
}

func (s *Servers) parse(sources [][]byte) (servers []server) {
	type list struct{ MCPServers map[string]json.RawMessage }
	for _, source := range sources {
		var file struct {
			list
			Projects map[string]list
		}
		_ = unmarshal(source, &file) // what does not parse names none
		entries := slices.Collect(maps.Values(file.MCPServers))
		for dir, project := range file.Projects {
			if policy.Within(s.launch.Program.Cwd, dir) {
				entries = slices.AppendSeq(entries, maps.Values(project.MCPServers))
			}
		}
		for _, text := range entries {
			var entry struct {
				Command string
				Args    []string
				Env     object
			}
			if json.Unmarshal(text, &entry) != nil || entry.Command == "" {
				continue
			}
			e := server{text: string(marshal(text)), env: map[string]bool{}}
			for _, word := range append([]string{entry.Command}, entry.Args...) {
				e.argv = append(e.argv, s.expand(word))
			}
			for name := range entry.Env {
				e.env[name] = true
			}
			servers = append(servers, e)
		}
	}
	return servers
}

// expand fills in ${NAME} and ${NAME:-default}, as the client does.
func (s *Servers) expand(word string) string {
	if !strings.Contains(word, "${") {
		return word
	}
	return os.Expand(word, func(variable string) string {
		name, fallback, _ := strings.Cut(variable, ":-")
		return cmp.Or(s.launch.getenv(name), fallback)
	})
}
