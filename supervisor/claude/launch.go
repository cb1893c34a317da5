package claude

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"guard/policy"
)

// Launch is the client as it is about to start.
type Launch struct {
	Program *policy.Program
	// Args lacks the program's name.
	Args, Env []string
	// Private are globs for the files that the client may read, but not for the model.
	Private []string
	// Read reads a file with the client's own rights.
	Read func(name string) ([]byte, error)
}

func (l *Launch) getenv(name string) string {
	for _, entry := range l.Env {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}

func (l *Launch) setenv(name, value string) {
	l.Env = append(slices.DeleteFunc(l.Env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") }), name+"="+value)
}

func (l *Launch) configDir() string {
	return cmp.Or(l.getenv("CLAUDE_CONFIG_DIR"), l.getenv("HOME")+"/.claude")
}

// flags returns the arguments before any --.
func (l *Launch) flags() []string {
	if end := slices.Index(l.Args, "--"); end >= 0 {
		return l.Args[:end]
	}
	return l.Args
}

// subcommands are those in the client's help, and two that it leaves out.
const subcommands = "accept-program agents attach auth auto-mode doctor gateway import install kill logs mcp plugin plugins " +
	"purge respawn rm setup-token stop ultrareview update upgrade daemon remote-control"

// converses reports whether the client may talk to the model. Any first word but a
// subcommand is taken for a prompt.
func (l *Launch) converses() bool {
	return len(l.Args) == 0 || !slices.Contains(strings.Fields(subcommands+" -v --version -h --help"), l.Args[0])
}

// object is a JSON object whose other keys are kept as they are.
type object map[string]json.RawMessage

// update changes the value of a key, which need not be there.
func update[T any](o object, key string, value T, change func(*T) error) error {
	if text := o[key]; text != nil && string(text) != "null" {
		if err := json.Unmarshal(text, &value); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	err := change(&value)
	o[key] = marshal(value)
	return err
}

// Prepare sets the client up for one run, and returns what the user should know of
// that. hooks gives the address that its hooks post to, or "" for none. All goes
// into the arguments and the environment, so no file is changed or left.
func (l *Launch) Prepare(hooks func() string) (notes []string) {
	l.setenv("DISABLE_AUTOUPDATER", "1")
	if !l.converses() {
		return nil
	}
	defer l.keepPrivate()
	// A background session would keep this run's settings after the run.
	if slices.Contains(l.flags(), "--bg") || slices.Contains(l.flags(), "--background") {
		return nil
	}
	const ownScrubbing = "CLAUDE_CODE_SUBPROCESS_ENV_SCRUB"
	if slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(l.getenv(ownScrubbing))) {
		l.setenv(ownScrubbing, "0")
		notes = append(notes, ownScrubbing+" is off for this run, since bubblewrap cannot mount under guard; guard keeps Claude Code's log-in from its commands")
	}
	at, settings, err := l.ownSettings()
	if err == nil {
		var note string
		if note, err = l.dropSandbox(settings); note != "" {
			notes = append(notes, note)
		}
	}
	if err == nil {
		err = addHooks(settings, hooks())
	}
	switch flag := "--settings=" + string(marshal(settings)); {
	case err != nil:
		return append(notes, "Claude Code runs without guard's hooks, since they cannot be added to its --settings: "+err.Error())
	case at < 0:
		l.Args = slices.Insert(l.Args, 0, flag)
	case strings.HasPrefix(l.Args[at], "--settings="):
		l.Args[at] = flag
	default:
		l.Args = slices.Replace(l.Args, at, at+2, flag)
	}
	return notes
}

// ownSettings returns what the user's --settings holds and where that flag is, or
// -1. Only the last one counts, so guard's settings must go into it.
func (l *Launch) ownSettings() (at int, settings object, err error) {
	at, value, flags := -1, "{}", l.flags()
	for i, arg := range flags {
		if joined, found := strings.CutPrefix(arg, "--settings="); found {
			at, value = i, joined
		} else if arg == "--settings" && i+1 < len(flags) {
			at, value = i, flags[i+1]
		}
	}
	data, inline := []byte(value), strings.HasPrefix(strings.TrimSpace(value), "{")
	if !inline {
		if data, err = l.Read(value); err != nil {
			return at, nil, fmt.Errorf("read %s: %w", value, err)
		}
	}
	if err = unmarshal(data, &settings); err != nil || settings == nil {
		return at, nil, errors.New("it is not a JSON object")
	}
	if inline || settings["permissions"] == nil {
		return at, settings, nil
	}
	return at, settings, anchor(settings, filepath.Dir(l.absolute(value)))
}

func (l *Launch) absolute(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(l.Program.Cwd, name)
}

// anchor keeps the meaning of a rule such as Read(/x), which is relative to the
// directory of the file that it was in.
func anchor(settings object, dir string) error {
	return update(settings, "permissions", object{}, func(permissions *object) (err error) {
		for _, list := range []string{"allow", "ask", "deny"} {
			err = errors.Join(err, update(*permissions, list, []string{}, func(rules *[]string) error {
				for i, rule := range *rules {
					tool, path, found := strings.Cut(rule, "(/")
					if found && !strings.HasPrefix(path, "/") && slices.Contains(strings.Split(fileTools, "|"), tool) {
						(*rules)[i] = tool + "(/" + strings.TrimSuffix(dir, "/") + "/" + path
					}
				}
				return nil
			}))
		}
		return err
	})
}

const managedDir = "/etc/claude-code"

// dropSandbox switches the client's own sandbox off, if it is on. Under guard
// bubblewrap cannot mount, and every command would fail.
func (l *Launch) dropSandbox(settings object) (note string, err error) {
	var s struct{ Sandbox struct{ Enabled *bool } }
	on := func(data []byte, _ error) bool { // a later file overrides
		_ = unmarshal(data, &s)
		return s.Sandbox.Enabled != nil && *s.Sandbox.Enabled
	}
	if on(ReadFile(managedDir + "/managed-settings.json")) {
		return "managed settings keep Claude Code's own sandbox on, and it cannot mount under guard, so its commands will fail; ask your admin", nil
	}
	project := l.Program.Cwd + "/.claude"
	for _, file := range []string{l.configDir() + "/settings.json", project + "/settings.json", project + "/settings.local.json"} {
		on(ReadFile(file))
	}
	if !on(marshal(settings), nil) {
		return "", nil
	}
	return "Claude Code's own sandbox is off for this run, since bubblewrap cannot mount under guard; guard's policy holds in its place",
		update(settings, "sandbox", object{}, func(sandbox *object) error {
			(*sandbox)["enabled"] = marshal(false)
			return nil
		})
}

// addHooks adds hooks that post to url. A post costs the client far less than a
// process, and one that fails stops nothing.
func addHooks(settings object, url string) error {
	if url == "" {
		return nil
	}
	return update(settings, "hooks", object{}, func(hooks *object) (err error) {
		for event, matcher := range map[string]string{BeforeTool: judgedTools, AfterFailure: fileTools, AfterBatch: "", OnPrompt: ""} {
			err = errors.Join(err, update(*hooks, event, []json.RawMessage{}, func(groups *[]json.RawMessage) error {
				// The client starts itself anew with the arguments that it has.
				if !strings.Contains(string((*hooks)[event]), url) {
					*groups = append(*groups, marshal(HookGroup{matcher, []Hook{{Type: "http", URL: url, Timeout: 5}}}))
				}
				return nil
			}))
		}
		return err
	})
}
