// Package hook answers Claude Code's hooks. With no session it judges each tool
// call by what the call plainly says, which prevents mistakes and binds nobody.
// In a session the gate judges, and a hook only labels.
//
// It may import the rest of supervisor but its root.
package hook

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/google/uuid"

	"guard/audit"
	"guard/supervisor/claude"
	"guard/supervisor/config"
	"guard/supervisor/gate"
	"guard/supervisor/logbook"
	"guard/supervisor/service"
)

// Options describes one run of the hook.
type Options struct {
	Policy  config.Options
	Version string
	// ForHumans reports whether arguments name a command of guard's that is not the agent's to run.
	ForHumans func(args []string) bool
}

// Run judges the tool call that input describes. Any error is a refusal.
func Run(input io.Reader, o Options) error {
	inside := gate.InSession()
	if !inside {
		audit.WarmUp()
	}
	e, call, err := read(input)
	if err != nil {
		return fmt.Errorf("refused, since the hook cannot use its input: %w", err)
	}
	if inside {
		// Without the label the gate judges all the same.
		if channel, err := service.Dial(io.Discard, io.Discard); err == nil {
			defer channel.Close()
			_ = channel.Announce(toolCall(e, &call))
		}
		return nil
	}
	var foreign claude.Foreign
	if call.Line == "" && call.Path == "" {
		if foreign, err = e.Foreign(os.Getenv("HOME")); err != nil || foreign.Code == nil && foreign.Files == nil {
			return err
		}
	}
	refusal, err := decide(e, &call, &foreign, &o)
	switch {
	case err != nil:
		return fmt.Errorf("refused, since the hook cannot judge this call; tell the user: %w", err)
	case refusal != "":
		return errors.New(refusal)
	}
	return nil
}

func read(input io.Reader) (e *claude.Event, call claude.Call, err error) {
	if e, err = claude.ReadEvent(input); err != nil {
		return nil, call, err
	}
	if e.Name != claude.BeforeTool {
		return nil, call, fmt.Errorf("it is a %.40q event; register the hook for %s only", e.Name, claude.BeforeTool)
	}
	if e.Cwd, err = filepath.Abs(e.Cwd); err == nil {
		call, err = e.Call(os.Getenv("HOME"))
	}
	return e, call, err
}

// toolCall returns what the gate will know a call by.
func toolCall(e *claude.Event, call *claude.Call) service.ToolCall {
	told := service.ToolCall{Tool: e.Tool, ID: e.CallID, Line: audit.Text(call.Line), Path: audit.Text(call.Path)}
	if call.Searches {
		told.Line = claude.Searcher
	}
	return told
}

// load reads the policy of the project that the agent was started in. Its shell
// may have gone elsewhere since.
func load(e *claude.Event, options config.Options) (*config.Config, error) {
	project := os.Getenv("CLAUDE_PROJECT_DIR")
	paths := []*string{&options.Workspace}
	for i := range options.Policies {
		paths = append(paths, &options.Policies[i])
	}
	here, _ := os.Getwd()
	for _, path := range paths {
		if *path != "" && !filepath.IsAbs(*path) {
			*path = filepath.Join(cmp.Or(project, here), *path)
		}
	}
	if err := os.Chdir(cmp.Or(project, e.Cwd)); err != nil {
		return nil, err
	}
	return config.Load(options)
}

func decide(e *claude.Event, call *claude.Call, foreign *claude.Foreign, o *Options) (refusal string, err error) {
	c, err := load(e, o.Policy)
	if err != nil {
		return "", err
	}
	log, err := logbook.Open(c.StateDir, &c.Settings, audit.Session{
		Kind: audit.Hook, ID: sessionID(e, c), User: c.User, Workspace: c.Workspace, Version: o.Version, Labels: c.Labels,
		Argv: []string{"claude"}, PolicyVersion: c.Policy.Version(), PolicySHA256: c.Policy.SHA256(),
	})
	if err != nil {
		return "", err
	}
	j := newJudge(c, e, o, log)
	switch {
	case call.Line != "":
		refusal, err = j.line(call.Line)
	case call.Path != "":
		agent := j.client()
		agent.Agent = true
		refusal, err = j.file(call, agent)
	default:
		refusal, err = j.foreign(foreign)
	}
	return refusal, errors.Join(err, log.Close(0, j.summary))
}

// sessionID is the same for all calls of one conversation or, if they name none,
// of one day in the workspace.
func sessionID(e *claude.Event, c *config.Config) string {
	name := cmp.Or(e.Session, time.Now().Format(time.DateOnly))
	return uuid.NewSHA1(uuid.NameSpaceURL, fmt.Appendf(nil, "guard://%s%s?hook=%s", c.User, c.Workspace, name)).String()
}
