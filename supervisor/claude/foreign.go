package claude

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"guard/policy"
)

// The client gains tools every month, and MCP servers bring their own. A call of
// one that guard does not know is read by the names of its parameters.

var (
	codeWords = []string{"command", "commands", "cmd", "cmdline", "argv", "script", "code"}
	pathWords = []string{
		"path", "paths", "filepath", "file", "files", "filename", "dir", "directory", "folder", "cwd",
		"source", "src", "destination", "dest", "target",
	}
	// A tool only reads if its name has one of the first and none of the second.
	readWords  = []string{"read", "get", "list", "ls", "search", "find", "grep", "glob", "view", "show", "stat", "info", "tree", "lsp", "send", "upload"}
	writeWords = []string{"write", "edit", "replace", "create", "update", "save", "download", "move", "copy", "delete", "remove"}
)

// ownTools starts the names of guard's MCP tools, which judge for themselves.
const ownTools = "mcp__guard__"

var word = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+`)

// words splits a name in snake, kebab or camel case.
func words(name string) []string {
	return strings.Fields(strings.ToLower(strings.Join(word.FindAllString(name, -1), " ")))
}

// Foreign is what the call of an unknown tool says that it would do.
type Foreign struct {
	// Code is what it would run, in a language that guard cannot parse.
	Code  []string
	Files []Call
}

// Foreign reads the input of a tool for which Call finds neither a line nor a path.
func (e *Event) Foreign(home string) (f Foreign, err error) {
	if len(e.Input) == 0 || strings.HasPrefix(e.Tool, ownTools) {
		return f, nil
	}
	var input any
	if err := json.Unmarshal(e.Input, &input); err != nil {
		return f, fmt.Errorf("its tool_input is not JSON: %w", err)
	}
	name := words(e.Tool[strings.LastIndex(e.Tool, "__")+1:])
	says := func(list []string) bool {
		return slices.ContainsFunc(name, func(w string) bool { return slices.Contains(list, w) })
	}
	visit(input, "", func(key, text string) {
		if address, err := url.Parse(text); err == nil && address.Scheme == "file" {
			key, text = "path", address.Path
		}
		switch {
		case strings.TrimSpace(text) == "":
		case slices.Contains(codeWords, key):
			f.Code = append(f.Code, text)
		case slices.Contains(pathWords, key) && !strings.ContainsAny(text, "\x00\n"):
			c := Call{Path: e.absolute(text, home)}
			info, err := os.Stat(c.Path)
			if err == nil {
				c.Ops = append(c.Ops, policy.Read)
			}
			// A directory is most often where a tool works, and not what it changes.
			if (says(writeWords) || !says(readWords) && (err != nil || !info.IsDir())) && isLocal(c.Path) {
				c.Ops = append(c.Ops, policy.Write)
			}
			if c.Ops != nil {
				f.Files = append(f.Files, c)
			}
		}
	})
	return f, nil
}

// visit calls do with each string in a value, and the last word of its key.
func visit(value any, key string, do func(key, text string)) {
	switch value := value.(type) {
	case string:
		do(key, value)
	case []any:
		for _, member := range value {
			visit(member, key, do)
		}
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			parts := append([]string{""}, words(strings.TrimSuffix(strings.TrimSuffix(name, "_name"), "Name"))...)
			visit(value[name], parts[len(parts)-1], do)
		}
	}
}

// isLocal tells a path on this machine from one of an API, such as /repos/a/b.
func isLocal(path string) bool {
	top, _, _ := strings.Cut(path[1:], "/")
	_, err := os.Lstat("/" + top)
	return err == nil
}

// absolute reads a path as the client does: it trims it, and drops its .. before
// it follows any link.
func (e *Event) absolute(path, home string) string {
	switch path = strings.TrimSpace(path); {
	case path == "~" || strings.HasPrefix(path, "~/"):
		path = home + path[1:]
	case !filepath.IsAbs(path):
		path = e.Cwd + "/" + path
	}
	return filepath.Clean(path)
}
