package main

// The rules for all that guard prints:
//
//   - Results go to standard output, and guard's own messages to standard error.
//   - Text that the tree chose is printed through audit.Printable.
//   - Text is cut short, and coloured, only for a terminal.
//   - Times are local, but in JSON.

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/term"

	"guard/audit"
)

// say writes a message of guard's own, which never goes to standard output.
func say(message string) {
	for line := range strings.Lines(message) {
		fmt.Fprintln(os.Stderr, "guard:", audit.Printable(strings.TrimSuffix(line, "\n")))
	}
}

// page is the standard output of a command that lists. A failed write is
// remembered, and finish reports it.
type page struct {
	*bufio.Writer
	json     *audit.JSON
	terminal bool
	colour   bool
	problems int
}

func newPage() *page {
	p := &page{Writer: bufio.NewWriterSize(os.Stdout, 64<<10), terminal: term.IsTerminal(int(os.Stdout.Fd()))}
	p.json = audit.NewJSON(p)
	p.colour = p.terminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	return p
}

// line prints parts that are already printable.
func (p *page) line(parts ...string) error {
	for _, part := range parts {
		_, _ = p.WriteString(part)
	}
	return p.WriteByte('\n')
}

// table prints rows in columns.
func (p *page) table(rows [][]string) {
	columns := tabwriter.NewWriter(p, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = audit.Printable(cell)
		}
		_, _ = fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	_ = columns.Flush()
}

// shownProblems keeps a file of rubbish from burying the rest.
const shownProblems = 10

// problem reports what could not be read, while the listing goes on.
func (p *page) problem(err error) {
	if p.problems++; p.problems <= shownProblems {
		_ = p.Flush() // so that it appears in its place
		say(err.Error())
	}
}

// finish returns how the command ends.
func (p *page) finish() error {
	switch err := p.Flush(); {
	case err != nil:
		return err
	case p.problems > shownProblems:
		return errors.New("and " + strconv.Itoa(p.problems-shownProblems) + " more that could not be read")
	case p.problems > 0:
		return exitError{status: exitUsage}
	}
	return nil
}

// command makes a command printable, and on a terminal no longer than two lines or so.
func (p *page) command(command string) string {
	if p.terminal {
		command = audit.Shorten(command, 200)
	}
	return audit.Printable(command)
}

// alarm marks the text of a refusal, and less loudly that of an approval.
func (p *page) alarm(r *audit.Record, text string) string {
	switch {
	case r.Refused() && !r.Quiet:
		return p.paint("31", text)
	case r.Outcome == audit.Approved:
		return p.paint("33", text)
	}
	return text
}

// faint marks text that is guard's own aside.
func (p *page) faint(text string) string { return p.paint("2", text) }

func (p *page) paint(style, text string) string {
	if !p.colour {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}

// verdictWord is one word for what was decided.
func verdictWord(r *audit.Record) string { return audit.Printable(r.Verdict()) }

// groundsText gives the rule and reason as a refusal's own line does.
func groundsText(r *audit.Record) (text string) {
	if r.Decision == audit.Allow {
		return ""
	}
	if r.Rule != "" {
		text = " (rule " + r.Rule + ")"
	}
	if r.Reason != "" {
		text += ": " + r.Reason
	}
	if r.Quiet {
		text += " [quiet]"
	}
	return audit.Printable(text)
}

// objectText is what an operation touched.
func objectText(r *audit.Record) string { return audit.Printable(r.Object()) }

// whatText is what an entry is about, and on what grounds it was decided.
func (p *page) whatText(e *audit.Entry) (what, grounds string) {
	if what = e.What(); e.Program == nil && e.Subject == "" && e.Event != audit.SessionStart {
		what = objectText(&e.Record) // a path is never cut
	} else {
		what = p.command(what)
	}
	if grounds = groundsText(&e.Record); what == "" {
		grounds = strings.TrimLeft(grounds, ": ")
	}
	return what, grounds
}

func bracketed(words ...string) string {
	if len(words) == 0 {
		return ""
	}
	return "  [" + audit.Printable(strings.Join(words, ", ")) + "]"
}

func timesText(times int) string {
	if times < 2 {
		return ""
	}
	return bracketed(strconv.Itoa(times) + " times")
}

// resultText is how a program ended, or nothing if that is unknown.
func resultText(r *audit.Result) string {
	if r == nil {
		return ""
	}
	return "  [exit " + strconv.Itoa(r.ExitCode) + ", " + durationText(r.Duration) + "]"
}

func durationText(d time.Duration) string {
	switch {
	case d < time.Second:
		return strconv.FormatInt(d.Milliseconds(), 10) + "ms"
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

// shortID is enough of a session's id to name it by.
func shortID(id string) string { return audit.Printable(id[:min(len(id), 8)]) }

// padded fills a column of a listing that streams, and so cannot be a table.
func padded(text string, width int) string {
	return text + strings.Repeat(" ", max(1, width-len(text)))
}
