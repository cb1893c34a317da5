package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/spf13/cobra"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/config"
)

// logFlags are the flags of guard log, as typed.
type logFlags struct {
	from              sourceFlags
	filter            audit.Filter
	format            string
	events, decisions []string
	since, until      string
	tail              int
	follow, json      bool
}

var logFormats = []string{"text", "json", "csv", "ocsf"}

func init() {
	var f logFlags
	cmd := &cobra.Command{
		Use:   "log",
		Short: "Show what sessions did, one line for each operation",
		Long: `Show what sessions did, one line for each operation, oldest first.

An operation must pass every filter. A filter given twice passes either value.`,
		Example: `  guard log --session last --refused
  guard log --event write,delete --path '*.go' --since 2h
  guard log --json --command 'git push' | jq .chain
  guard log --follow --tail 10
  guard log --format csv --since yesterday > operations.csv`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.parse(time.Now()); err != nil {
				return err
			}
			return f.show(cmd.Flags().Changed("tail"))
		},
	}
	flags, filter := cmd.Flags(), &f.filter
	f.from.add(cmd, "")
	flags.StringVar(&f.format, "format", "text", "print in this `form`: "+strings.Join(logFormats, ", "))
	flags.BoolVar(&f.json, "json", false, "print one JSON object for each operation")
	flags.VarP((*config.Count)(&f.tail), "tail", "n", "only the last `N` operations that pass the filters")
	flags.BoolVarP(&f.follow, "follow", "f", false, "go on as the log grows; with --session, until that ends")
	flags.StringSliceVar(&f.events, "event", nil, "only these `events`: exec, read, write, delete and so on")
	flags.StringSliceVar(&f.decisions, "decision", nil, "only these `decisions`: allow, ask, deny")
	flags.BoolVar(&filter.Refused, "refused", false, "only what was denied, or asked and not approved")
	flags.StringSliceVar(&filter.Rules, "rule", nil, "only what these `rules` decided")
	flags.StringArrayVar(&filter.Paths, "path", nil, "only paths that match a `glob`, at any depth unless it starts with /, ./ or ~")
	flags.StringArrayVar(&filter.Hosts, "host", nil, "only names or addresses that match a `glob`: '*.example.org', '10.*', '*:443'")
	flags.StringArrayVar(&filter.Commands, "command", nil, "only the program of this name, or commands with these `words`")
	flags.IntSliceVar(&filter.PIDs, "pid", nil, "only these `pids`")
	flags.StringSliceVar(&filter.Users, "user", nil, "only the sessions of these `users`")
	flags.StringSliceVar(&filter.ToolCalls, "tool-call", nil, "only the agent's tool calls with these `ids`")
	flags.StringSliceVar(&filter.Snapshots, "snapshot", nil, "only the changes that these `snapshots` keep, and what became of them")
	flags.StringVar(&f.since, "since", "", "only from this `time`: 10m, '2 hours ago', yesterday, 14:30, 2027-01-02")
	flags.StringVar(&f.until, "until", "", "only up to this `time`, or to the end of this day")
	_ = cmd.RegisterFlagCompletionFunc("event", cobra.FixedCompletions(spellings(audit.Events()), cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("decision", cobra.FixedCompletions(spellings(audit.Decisions()), cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(logFormats, cobra.ShellCompDirectiveNoFileComp))
	root.AddCommand(cmd)
}

// parse completes the search. A filter that can match nothing is an error, or
// a typing mistake would look like a clean log.
func (f *logFlags) parse(now time.Time) (err error) {
	filter := &f.filter
	if _, err := spelled("--format", []string{f.format}, logFormats); err != nil {
		return err
	}
	if f.json && f.format != "text" && f.format != "json" {
		return fmt.Errorf("--json and --format %s disagree; give one of them", f.format)
	}
	if filter.Events, err = spelled("--event", f.events, audit.Events()); err != nil {
		return err
	}
	if filter.Decisions, err = spelled("--decision", f.decisions, audit.Decisions()); err != nil {
		return err
	}
	for i, glob := range filter.Paths {
		if filter.Paths[i], err = anchorGlob(glob); err != nil {
			return fmt.Errorf("--path %q: %w", glob, err)
		}
	}
	for i, glob := range filter.Hosts {
		if filter.Hosts[i] = policy.HostName(glob); glob == "" || strings.Contains(glob, "/") || !doublestar.ValidatePattern(glob) {
			return fmt.Errorf("--host %q: not a glob over a name or an address, such as '*.example.org' or '10.*'; for a socket use --path", glob)
		}
	}
	if f.since != "" {
		if filter.Since, _, err = audit.ParseTime(f.since, now); err != nil {
			return fmt.Errorf("--since: %w", err)
		}
	}
	if f.until != "" {
		if _, filter.Until, err = audit.ParseTime(f.until, now); err != nil {
			return fmt.Errorf("--until: %w", err)
		}
		if filter.Until.Before(filter.Since) {
			return errors.New("--until is before --since; swap them")
		}
	}
	return nil
}

func spellings[T ~string](values []T) (words []string) {
	for _, value := range values {
		words = append(words, string(value))
	}
	return words
}

func spelled[T ~string](flag string, words []string, known []T) (values []T, _ error) {
	for _, word := range words {
		if !slices.Contains(known, T(word)) {
			return nil, fmt.Errorf("%s: %q is unknown; use one of %s", flag, word, strings.Join(spellings(known), ", "))
		}
		values = append(values, T(word))
	}
	return values, nil
}

// anchorGlob makes a glob fit the log's paths, which are absolute.
func anchorGlob(glob string) (anchored string, err error) {
	if glob == "" || !doublestar.ValidatePattern(glob) {
		return "", errors.New(`not a glob; write \[ or \{ for the character itself`)
	}
	if len(glob) > 1 && strings.HasSuffix(glob, "/") {
		glob += "**"
	}
	if strings.HasPrefix(glob, "@") {
		return "{,**/}" + glob, nil // an abstract socket, or a directory such as @types
	}
	base := "**"
	switch first, rest, _ := strings.Cut(glob, "/"); first {
	case "":
		return glob, nil
	case "~":
		glob = rest
		base, err = os.UserHomeDir()
	case ".", "..":
		base, err = os.Getwd()
	default:
		return base + "/" + glob, nil
	}
	if resolved, err := filepath.EvalSymlinks(base); err == nil {
		base = resolved
	}
	return filepath.Join(literalGlob(base), glob), err
}

// literalGlob returns the glob that matches only path.
func literalGlob(path string) string {
	return strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `{`, `\{`).Replace(path)
}

func (f *logFlags) show(tail bool) error {
	source, err := f.from.open()
	if err != nil {
		return err
	}
	out := newPage()
	write, err := f.writer(out)
	if err != nil {
		return err
	}
	query := audit.Query{Session: f.from.session, Filter: f.filter}
	if tail {
		query.Tail = &f.tail
	}
	if f.follow {
		query.Follow = func() bool {
			const pollInterval = 100 * time.Millisecond
			defer time.Sleep(pollInterval)
			return out.Flush() == nil
		}
	}
	for e := range audit.Readable(source.Entries(query), out.problem) {
		if err := write(e); err != nil {
			return err
		}
	}
	return out.finish()
}

func (f *logFlags) writer(out *page) (func(*audit.Entry) error, error) {
	switch {
	case f.json || f.format == "json":
		return out.json.Entry, nil
	case f.format == "ocsf":
		return out.json.OCSF, nil
	case f.format == "csv":
		table, err := audit.NewCSV(out)
		return table.Entry, err
	}
	return out.entry, nil
}

// entry prints when, in which session, the verdict, the event, who, and what.
func (p *page) entry(e *audit.Entry) error {
	who := e.Session.User
	if e.PID != 0 {
		who = strconv.Itoa(e.PID)
	}
	if e.Process != nil {
		who += " " + filepath.Base(e.Process.Exe)
	}
	what, grounds := p.whatText(e)
	switch s := e.Session; {
	case e.Event != audit.SessionStart && e.Event != audit.SessionEnd:
	case s.Kind == audit.Desk:
		what = p.faint("of guard's own commands")
	case e.Event == audit.SessionStart:
		what += bracketed("in "+s.Cwd, cmp.Or(s.Backend, string(s.Kind)))
	default:
		who, what = "", fmt.Sprintf("commands: %d, files changed: %d, refusals: %d", e.Summary.Commands, e.Summary.FilesChanged, e.Summary.Refusals)
	}
	return p.line(
		e.Time.Local().Format(time.DateTime+".000 "), shortID(e.Session.ID), " ",
		p.alarm(&e.Record, padded(verdictWord(&e.Record), 9)), padded(audit.Printable(string(e.Event)), 14), padded(audit.Printable(who), 18),
		what, grounds, bracketed(e.Tags()...), resultText(e.Result),
	)
}
