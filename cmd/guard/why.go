package main

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"guard/audit"
	"guard/policy"
)

// whyFlags are the flags of guard why.
type whyFlags struct {
	from      sourceFlags
	all, json bool
}

func init() {
	var f whyFlags
	cmd := &cobra.Command{
		Use:   "why PATH|HOST|PID",
		Short: "Say which process touched something, by which chain and under which rule",
		Long: `Say which process touched a file or a host, or what one process did: by which chain,
under which rule, approved by whom, and which snapshot undoes it.

A directory stands for all that is in it. A relative path that does not exist here is looked
for at any depth. The exit status is 1 if the log has nothing on it.`,
		Example: `  guard why src/main.go
  guard why ~/.ssh --session last
  guard why example.org:443
  guard why 4312`,
		Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error { return f.show(args[0]) },
	}
	cmd.Flags().BoolVar(&f.json, "json", false, "print one JSON object for each answer, and leave none out")
	cmd.Flags().BoolVarP(&f.all, "all", "a", false, "every answer, and not only the latest")
	f.from.add(cmd, "")
	root.AddCommand(cmd)
}

func (f *whyFlags) show(thing string) error {
	source, err := f.from.open()
	if err != nil {
		return err
	}
	filters, err := meanings(thing)
	if err != nil {
		return err
	}
	var queries []audit.Query
	for _, filter := range filters {
		queries = append(queries, audit.Query{Session: f.from.session, Filter: filter})
	}
	limit := 10
	if f.all || f.json {
		limit = 0
	}
	out := newPage()
	story := audit.Why(source, queries, limit, out.problem)
	if story.Earlier > 0 {
		_ = out.line(out.faint("+ "+english.Plural(story.Earlier, "earlier operation", "")+"  [--all]"), "\n")
	}
	for i, t := range story.Touches {
		if f.json {
			_ = out.json.Touch(t)
			continue
		}
		if i > 0 {
			_ = out.line()
		}
		out.touch(t, i > 0 && sameActor(story.Touches[i-1], t))
	}
	if err := out.finish(); err != nil || len(story.Touches) > 0 {
		return err
	}
	return exitError{exitNo, fmt.Errorf("nothing about %s in %s", thing, source)}
}

// meanings returns a filter for each thing that a word may name.
func meanings(word string) ([]audit.Filter, error) {
	if word == "" {
		return nil, errors.New("give a path, a host or a pid")
	}
	if pid, err := strconv.ParseUint(word, 10, 31); err == nil && pid > 0 {
		return []audit.Filter{{PIDs: []int{int(pid)}}}, nil
	}
	if u, err := url.Parse(word); err == nil && u.Scheme != "" && u.Host != "" {
		return []audit.Filter{hostFilter(u.Hostname())}, nil
	}
	paths, here, err := realPaths(word)
	filters := []audit.Filter{{}}
	for _, path := range paths {
		filters[0].Paths = append(filters[0].Paths, strings.TrimSuffix(literalGlob(audit.MaskPath(path)), "/")+"/**")
	}
	if !here {
		name := literalGlob(filepath.Clean(word))
		filters[0].Paths = append(filters[0].Paths, "**/"+name+"/**")
		if strings.HasPrefix(word, "@") {
			filters[0].Paths = append(filters[0].Paths, name) // an abstract socket
		} else if !strings.Contains(word, "/") && word[0] != '.' {
			filters = append(filters, hostFilter(word))
		}
	}
	return filters, err
}

func hostFilter(host string) audit.Filter {
	return audit.Filter{Hosts: []string{policy.HostName(host)}}
}

// realPaths returns what the log, which resolves links, may call a path. It also
// reports whether the path is certain to be meant from the working directory.
func realPaths(word string) (paths []string, here bool, err error) {
	first, rest, _ := strings.Cut(word, "/")
	if first == "~" {
		home, err := os.UserHomeDir()
		if err != nil {
			return nil, true, err
		}
		word = filepath.Join(home, rest)
	}
	path, err := filepath.Abs(word)
	if err != nil {
		return nil, true, err
	}
	_, missing := os.Lstat(path)
	// The file may be gone, or be a link that was itself changed.
	paths = []string{path, filepath.Join(resolved(filepath.Dir(path)), filepath.Base(path)), resolved(path)}
	return slices.Compact(paths), missing == nil || slices.Contains([]string{"", "~", ".", ".."}, first), nil
}

// resolved follows the links in as much of a path as exists.
func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil || path == "/" {
		return target
	}
	return filepath.Join(resolved(filepath.Dir(path)), filepath.Base(path))
}

func sameActor(a, b *audit.Touch) bool {
	return a.Session.ID == b.Session.ID && a.Process != nil && b.Process != nil && a.Process.ID == b.Process.ID && a.PID == b.PID
}

// touch prints one answer: a headline, and a labelled line for each fact.
func (p *page) touch(t *audit.Touch, sameActor bool) {
	fact := func(label string, text ...string) {
		if joined := strings.Join(text, ""); joined != "" {
			_ = p.line("  ", p.faint(padded(label, 10)), joined)
		}
	}
	what, _ := p.whatText(t.Entry)
	_ = p.line(t.Time.Local().Format(time.DateTime), "  ", p.alarm(&t.Record, deedText(t.Entry, what)), resultText(t.Result), timesText(t.Times))
	if sameActor {
		fact("chain", "the same")
	} else {
		fact("session", shortID(t.Session.ID), audit.Printable(", "+t.Session.User+" on "+t.Session.Hostname))
		label := "chain"
		for _, link := range p.chain(t.Entry) {
			fact(label, link)
			label = ""
		}
	}
	if t.Rule != "" && t.Reason != "" {
		fact("rule", audit.Printable(t.Rule+": "+t.Reason))
	} else {
		fact("rule", audit.Printable(t.Rule))
		fact("reason", audit.Printable(t.Reason))
	}
	fact("tool call", audit.Printable(strings.TrimSpace(t.Tool+" "+t.ToolCallID)))
	fact("request", audit.Printable(t.RequestID))
	fact("approver", audit.Printable(t.Approver))
	fact("grant", audit.Printable(t.GrantID))
	if t.SnapshotID != "" && t.Event != audit.Rollback && t.Event != audit.Prune {
		fact("undo", audit.Quote([]string{"guard", "rollback", t.SnapshotID}))
	} else {
		fact("snapshot", audit.Printable(t.SnapshotID))
	}
}

// chain returns a line for each program from the agent down, less the middle of very many.
func (p *page) chain(e *audit.Entry) (lines []string) {
	const ends = 8
	chain, between := e.Process.Outline(ends)
	for i, link := range chain {
		if i == ends && between > 0 {
			lines = append(lines, p.faint("+ "+english.Plural(between, "program", "")))
		}
		command := p.command(link.Command())
		if link.Line != "" {
			command = "$ " + command
		}
		lines = append(lines, padded(strconv.Itoa(link.PID), 8)+command+bracketed(link.Caveats()...))
	}
	if len(chain) > 0 && e.PID != 0 && e.PID != e.Process.PID {
		lines = append(lines, padded(strconv.Itoa(e.PID), 8)+p.faint("a fork of it"))
	}
	return lines
}
