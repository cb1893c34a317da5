package claude

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"guard/policy"
)

// The events that guard's hooks are for.
const (
	BeforeTool   = "PreToolUse"
	AfterFailure = "PostToolUseFailure"
	AfterBatch   = "PostToolBatch"
	OnPrompt     = "UserPromptSubmit"
)

// maxEvent is the most that is read of a hook's input.
const maxEvent = 32 << 20

// Event is what the client tells a hook.
type Event struct {
	Name    string          `json:"hook_event_name"`
	Session string          `json:"session_id"`
	Cwd     string          `json:"cwd"`
	Tool    string          `json:"tool_name"`
	CallID  string          `json:"tool_use_id"`
	Input   json.RawMessage `json:"tool_input"`
	// Calls are those of a batch, each with its Response.
	Calls    []Event         `json:"tool_calls"`
	Response json.RawMessage `json:"tool_response"`
}

// ReadEvent reads a hook's input.
func ReadEvent(r io.Reader) (*Event, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxEvent+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) > maxEvent:
		return nil, fmt.Errorf("it is larger than %d MiB", maxEvent>>20)
	}
	e := &Event{Name: BeforeTool}
	if err := unmarshal(data, e); err != nil {
		return nil, fmt.Errorf("it is not the JSON object of a tool call: %w", err)
	}
	return e, nil
}

// Unannounced reports whether a call of a batch was refused a file while the client
// checked its input, which is before any other hook.
func (e *Event) Unannounced() bool {
	return bytes.HasPrefix(e.Response, []byte(`"<tool_use_error>`)) && bytes.Contains(e.Response, []byte("EACCES"))
}

// Disallowed reports whether the client's own permission rules refused a call of a batch.
func (e *Event) Disallowed() bool {
	return bytes.HasPrefix(e.Response, []byte(`"<tool_use_error>`)) && bytes.Contains(e.Response, []byte("permission settings")) ||
		bytes.HasPrefix(e.Response, []byte(`"Permission to read `))
}

func unmarshal[T any](data []byte, into *T) error {
	return json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), into)
}

// Call is what a tool call would do. One of a tool that guard does not know has
// neither Line nor Path.
type Call struct {
	Line string
	// Ops are done to Path, which is absolute.
	Path string
	Ops  []policy.Op
	// Searches says that the client runs its rg for the call.
	Searches bool

	content *string
	edits   []edit
}

type edit struct {
	Old string `json:"old_string"`
	New string `json:"new_string"`
	All bool   `json:"replace_all"`
}

// Call reads the tool's input. home is what a path's ~ stands for.
func (e *Event) Call(home string) (c Call, err error) {
	var in struct {
		Command, Path, Pattern string
		File                   string `json:"file_path"`
		Notebook               string `json:"notebook_path"`
		Content                *string
		Edits                  []edit
		WS                     json.RawMessage
		edit
	}
	switch {
	case e.Tool == "":
		return c, errors.New("it names no tool_name")
	case !slices.Contains(strings.Split(judgedTools, "|"), e.Tool):
		return c, nil
	}
	if err := json.Unmarshal(e.Input, &in); err != nil {
		return c, fmt.Errorf("its tool_input is not that of %s: %w", e.Tool, err)
	}
	c.Path, c.Ops = in.File, []policy.Op{policy.Read, policy.Write}
	switch e.Tool {
	case "Bash", "Monitor":
		if strings.TrimSpace(in.Command) == "" && (e.Tool == "Bash" || in.WS == nil) {
			return c, errors.New("its command is empty")
		}
		return Call{Line: in.Command}, nil
	case "Read":
		c.Ops = c.Ops[:1]
	case "Write":
		c.Ops, c.content = c.Ops[1:], in.Content
	case "Edit":
		c.edits = []edit{in.edit}
	case "MultiEdit":
		c.edits = in.Edits
	case "NotebookEdit":
		c.Path = in.Notebook
	default:
		c.Path, c.Ops, c.Searches = cmp.Or(in.Path, "."), c.Ops[:1], true
		if e.Tool == "Glob" && filepath.IsAbs(in.Pattern) {
			c.Path = filepath.Dir(in.Pattern[:strings.IndexAny(in.Pattern+"*", "*?[{")])
		}
	}
	if strings.TrimSpace(c.Path) == "" || strings.Contains(c.Path, "\x00") {
		return c, errors.New("its path is empty or holds a NUL")
	}
	c.Path = e.absolute(c.Path, home)
	return c, nil
}

// Apply returns what a file would hold after the call, if that can be told. The
// client forgives an edit's quotes and line ends, so one that does not fit as it
// is written may still be made.
func (c *Call) Apply(old []byte) (_ []byte, known bool) {
	if c.content != nil {
		return []byte(*c.content), true
	}
	text := string(old)
	for _, e := range c.edits {
		count := 1
		if e.All {
			count = strings.Count(text, e.Old)
		}
		if !strings.Contains(text, e.Old) || e.Old == "" && text != "" || len(text)+count*len(e.New) > maxEvent {
			return nil, false
		}
		text = strings.Replace(text, e.Old, e.New, count)
	}
	return []byte(text), c.edits != nil
}

// Context returns a hook's output that gives the model a text to read.
func (e *Event) Context(text string) []byte {
	return e.output(map[string]string{"additionalContext": text})
}

func (e *Event) output(fields map[string]string) []byte {
	fields["hookEventName"] = e.Name
	return marshal(map[string]map[string]string{"hookSpecificOutput": fields})
}

// marshal is for values that cannot fail.
func marshal[T any](value T) json.RawMessage {
	data, _ := json.Marshal(value)
	return data
}
