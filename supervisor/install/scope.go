package install

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/claude"
	"guard/supervisor/config"
)

// scope is where the client keeps the settings of a project, or of the user.
type scope struct {
	// project is empty for the user.
	project string
	// dir holds the settings and the sub-agents, and servers is the file of MCP servers.
	dir, servers string
	serversMode  fs.FileMode
}

func findScope(o *Options) (scope, error) {
	if !o.User {
		project, err := config.FindWorkspace(o.Policy.Workspace)
		if err == nil && project == "" {
			err = errors.New("there is no project here, in or above the home directory; start in one, or add --user")
		}
		return scope{project, filepath.Join(project, ".claude"), filepath.Join(project, ".mcp.json"), 0o644}, err
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return scope{}, err
	}
	own := os.Getenv("CLAUDE_CONFIG_DIR")
	if own != "" && !filepath.IsAbs(own) {
		return scope{}, fmt.Errorf("CLAUDE_CONFIG_DIR is %s; make it an absolute path", own)
	}
	s := scope{"", filepath.Clean(cmp.Or(own, home+"/.claude")), filepath.Join(cmp.Or(own, home), ".claude.json"), 0o600}
	if _, err := os.Stat(s.dir + "/.config.json"); err == nil { // its older name, which the client prefers
		s.servers = s.dir + "/.config.json"
	}
	return s, nil
}

// program returns how the settings name guard. A project's get committed, so they
// leave it to PATH. The user's take the link on PATH, which outlives an upgrade.
func (s *scope) program(o *Options) (string, error) {
	if o.Program != "" {
		if _, err := exec.LookPath(o.Program); err != nil || !strings.Contains(o.Program, "/") {
			return o.Program, err
		}
		return filepath.Abs(o.Program)
	}
	self, err := os.Executable()
	onPath, missing := exec.LookPath("guard")
	resolved, _ := filepath.EvalSymlinks(onPath)
	switch {
	case s.project == "" && resolved == self:
		return onPath, nil
	case s.project == "":
		return self, err
	case missing != nil && !o.Uninstall:
		return "", fmt.Errorf("guard is not on PATH, and a project's files name it without a path so that they can be committed; put it there, or add --program %s", self)
	}
	return "guard", nil
}

// commands returns the hook, and the server's flags. A file of the project is
// named relative to it, for the sake of other clones.
func (s *scope) commands(guard string, o config.Options) (hook claude.HookGroup, flags, notes []string) {
	if s.project != "" {
		o.Workspace = "" // it has chosen the project
	}
	o = o.Anchored()
	policies := o.Policies
	o.Policies = nil
	hook, flags = claude.GuardHook(guard, o.Flags()...), o.Flags()
	for _, path := range policies {
		word := audit.Quote([]string{path})
		if s.project != "" {
			if dir, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil && policy.Within(dir, s.project) {
				path, _ = filepath.Rel(s.project, filepath.Join(dir, filepath.Base(path)))
				word = `"$CLAUDE_PROJECT_DIR"/` + audit.Quote([]string{path}) // a hook runs wherever the agent's shell has gone
			} else {
				notes = append(notes, path+" is outside the project, so other machines need it at the same path")
			}
		}
		hook.Hooks[0].Command += " --policy " + word
		flags = append(flags, "--policy", path)
	}
	return hook, flags, notes
}

// obstacles names the settings with which the client would ignore guard's.
func (s *scope) obstacles() (notes []string) {
	for _, name := range []string{"settings.json", "settings.local.json"} {
		f, err := load(filepath.Join(s.dir, name), 0)
		if err != nil {
			continue
		}
		d, err := parse(content(f.before))
		if err != nil {
			continue
		}
		if read[bool](d, address{"disableAllHooks"}) {
			notes = append(notes, f.name+" sets disableAllHooks, so the hook will not run")
		}
		if listed(address{"disabledMcpjsonServers"}, serverName).find(d) != nil {
			notes = append(notes, f.name+" lists guard in disabledMcpjsonServers, so the server will not start")
		}
	}
	return notes
}
