package install

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"guard/audit"
	"guard/supervisor/claude"
)

// entry is one thing that guard keeps in a settings file.
type entry struct {
	name string
	// in is the object or the array that holds it, and empty the text of a new one.
	in    address
	empty string
	// find returns where it is, in whatever version, or nil.
	find func(*document) address
	// put adds it, or brings it up to date.
	put func(*document) error
}

// serverName makes the tools' names mcp__guard__*.
const serverName = "guard"

func toolName(tool string) string { return "mcp__" + serverName + "__" + tool }

// listed is a string in a list.
func listed(in address, value string) entry {
	e, quoted := entry{name: in.String() + "=" + value, in: in, empty: "[]"}, encode(value)
	e.find = func(d *document) address {
		for _, member := range d.members(in) {
			text := d.text[member.value:member.end]
			if strings.Contains(text, `\u`) && read[string](&document{text: text}, nil) == value || text == quoted {
				return in.to(member.name)
			}
		}
		return nil
	}
	e.put = func(d *document) error {
		if e.find(d) == nil {
			d.add(in, "", quoted)
		}
		return nil
	}
	return e
}

// isGuard reports whether a program, as settings name it, is this guard or
// one that an earlier set-up named.
func isGuard(program, guard string) bool {
	return program == guard || program == audit.Quote([]string{guard}) ||
		!strings.ContainsAny(program, ";&|") && filepath.Base(strings.Trim(program, `'"`)) == "guard"
}

func hookEntry(guard string, group claude.HookGroup) entry {
	e := entry{name: "hook", in: address{"hooks", "PreToolUse"}, empty: "[]"}
	e.find = func(d *document) address {
		for i, other := range read[[]claude.HookGroup](d, e.in) {
			for j, hook := range other.Hooks {
				program, rest, found := strings.Cut(hook.Command+" ", " hook ")
				if !found || !isGuard(program, guard) || rest != "" && !strings.HasPrefix(rest, "--") {
					continue
				}
				at := e.in.to(strconv.Itoa(i))
				if len(other.Hooks) > 1 { // the group is the user's too
					at = at.to("hooks", strconv.Itoa(j))
				}
				return at
			}
		}
		return nil
	}
	e.put = func(d *document) error {
		switch at := e.find(d); len(at) {
		case 0:
			d.add(e.in, "", encode(group))
		case len(e.in) + 1:
			d.set(at, encode(group))
		default:
			d.set(at, encode(group.Hooks[0]))
		}
		return nil
	}
	return e
}

type server struct {
	Type    string   `json:"type"`
	Command string   `json:"command"`
	Args    []string `json:"args"`
}

func serverEntry(guard string, flags []string) entry {
	e := entry{name: "server", in: address{"mcpServers"}, empty: "{}"}
	at, args := e.in.to(serverName), append([]string{"mcp"}, flags...)
	e.find = func(d *document) address {
		if s := read[server](d, at); len(s.Args) > 0 && s.Args[0] == "mcp" && isGuard(s.Command, guard) {
			return at
		}
		return nil
	}
	e.put = func(d *document) error {
		switch s, taken := d.find(at); {
		case !taken:
			d.set(at, encode(server{"stdio", guard, args}))
		case e.find(d) == nil:
			return fmt.Errorf("%d: another MCP server is named %s; rename it", d.line(s), serverName)
		default: // its env, if it has one, is the user's
			d.set(at.to("command"), encode(guard))
			d.set(at.to("args"), encode(args))
		}
		return nil
	}
	return e
}

// prior is what a file had before guard came: the names of guard's entries, and
// the text of each empty object or array on the way to them, by its address. A
// file that was empty has the empty address.
type prior map[string]string

// survey returns what a file has now. text is nil if there is no file.
func survey(text *string, entries []entry) prior {
	had := prior{}
	if text == nil {
		return had
	}
	d, err := parse(*text)
	if err != nil {
		return had // merge says why
	}
	if d.isEmpty(nil) {
		had[""] = *text
	}
	for _, e := range entries {
		if e.find(d) != nil {
			had[e.name] = ""
		}
		for at := e.in; len(at) > 0; at = at.parent() {
			if d.isEmpty(at) {
				had[at.String()] = d.raw(at)
			}
		}
	}
	return had
}

// merge returns a file's text with the entries in it.
func merge(text string, entries []entry) (string, error) {
	d, err := parse(text)
	if err != nil {
		return "", err
	}
	for _, e := range entries {
		if err := d.ensure(e.in, e.empty); err != nil {
			return "", err
		}
		if err := e.put(d); err != nil {
			return "", err
		}
	}
	return d.text, nil
}

// withdraw undoes merge. It returns nil if the file held nothing else, and was
// not there before.
func withdraw(text string, entries []entry, had prior) (*string, error) {
	d, err := parse(text)
	if err != nil {
		return nil, err
	}
	parsed := d.text
	for _, e := range slices.Backward(entries) {
		if _, theirs := had[e.name]; theirs || e.find(d) == nil {
			continue
		}
		for at := e.find(d); at != nil; at = e.find(d) {
			d.remove(at)
		}
		for at := e.in; len(at) > 0 && d.isEmpty(at); at = at.parent() {
			if empty, theirs := had[at.String()]; theirs {
				s, _ := d.find(at)
				d.splice(s.value, s.end, empty)
				break
			}
			d.remove(at)
		}
	}
	switch empty, theirs := had[""]; {
	case d.text == parsed:
		return &text, nil
	case !d.isEmpty(nil):
		return &d.text, nil
	case theirs:
		return &empty, nil
	}
	return nil, nil
}
