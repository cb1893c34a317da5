package audit

import (
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
)

// Filter selects the entries that match all its fields. A list matches when
// any of its values does, and a field left empty matches everything.
type Filter struct {
	Events       []Event
	Decisions    []Decision
	Rules, Users []string
	PIDs         []int
	Paths        []string // globs, for the path, the target or an exec's program
	Hosts        []string // globs, for the name or the address, with or without the port
	Commands     []string // a program's name, or whole words of a command
	ToolCalls    []string
	Snapshots    []string
	Mentions     []string // ids of requests, grants or snapshots, sorted, as there can be thousands
	Refused      bool
	Notable      bool      // what Tree needs: all but the plain allows of other ops than exec
	Since, Until time.Time // both included
}

// Match reports whether the filter selects e.
func (f *Filter) Match(e *Entry) bool {
	return among(f.Events, e.Event) && among(f.Decisions, e.Decision) && among(f.Rules, e.Rule) &&
		among(f.Users, e.Session.User) && among(f.PIDs, e.PID) &&
		among(f.ToolCalls, e.ToolCallID) && among(f.Snapshots, e.SnapshotID) &&
		(len(f.Mentions) == 0 || f.mentions(e.RequestID) || f.mentions(e.GrantID) || f.mentions(e.SnapshotID)) &&
		(!f.Refused || e.Refused()) && (!f.Notable || e.notable()) &&
		!e.Time.Before(f.Since) && (f.Until.IsZero() || !e.Time.After(f.Until)) &&
		(len(f.Paths) == 0 || slices.ContainsFunc(f.Paths, e.touches)) &&
		(len(f.Hosts) == 0 || slices.ContainsFunc(f.Hosts, e.reaches)) &&
		(len(f.Commands) == 0 || slices.ContainsFunc(f.Commands, e.isBy))
}

func (f *Filter) mentions(id string) bool {
	_, found := slices.BinarySearch(f.Mentions, id)
	return found
}

func among[T comparable](wanted []T, value T) bool {
	return len(wanted) == 0 || slices.Contains(wanted, value)
}

func (e *Entry) isAt(glob string) bool { return matchPath(glob, e.Path) }

func (e *Entry) touches(glob string) bool {
	return e.isAt(glob) || matchPath(glob, e.Target) || e.Program != nil && matchPath(glob, e.Program.Exe)
}

func (e *Entry) reaches(glob string) bool {
	byAddress := Record{Address: e.Address, Port: e.Port}
	return matchPath(glob, e.Host) || matchPath(glob, e.Address) || matchPath(glob, e.Endpoint()) || matchPath(glob, byAddress.Endpoint())
}

// matchPath also takes the glob as it stands, for a path like app/[id].tsx.
func matchPath(glob, path string) bool {
	if path == "" || path == glob {
		return path != ""
	}
	// A glob's literal end rules out most paths at a small part of the cost.
	end := len(glob)
	for end > 0 && (isNameByte(glob[end-1]) || glob[end-1] == '.') {
		end--
	}
	return strings.HasSuffix(path, glob[end:]) && doublestar.MatchUnvalidated(glob, path)
}

func (e *Entry) isBy(words string) bool {
	p := e.Process
	return hasWords(e.Subject, words) || p != nil && (p.Exe == words || filepath.Base(p.Exe) == words || hasWords(p.Command(), words))
}

// hasWords finds "rm" in "/bin/rm -r", but not in "terraform" or "run --rm".
func hasWords(command, words string) bool {
	for from := 0; from < len(command); {
		i := strings.Index(command[from:], words)
		if i < 0 {
			break
		}
		start, end := from+i, from+i+len(words)
		if (start == 0 || !isNameByte(command[start-1])) && (end == len(command) || !isNameByte(command[end])) {
			return true
		}
		from = start + 1
	}
	return false
}
