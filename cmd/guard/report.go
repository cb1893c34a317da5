package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"guard/audit"
	"guard/audit/report"
	"guard/supervisor/incident"
)

// reportFlags are the flags of guard report.
type reportFlags struct {
	verifyFlags
	output string
}

func init() {
	var f reportFlags
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Make a session into one HTML file, for a review or an incident ticket",
		Long: `Make a session into one HTML file that works offline: findings, a timeline, the process
tree, the files changed with their diffs, the hosts reached, and whether the log verifies.

It never holds the contents of a secret file. Only you can read it until you pass it on.`,
		Example: `  guard report
  guard report --session 3f2a --output incident.html
  guard report --json | jq 'select(.severity == "high")'`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(*cobra.Command, []string) error { return f.report() },
	}
	f.from.add(cmd, audit.Last)
	cmd.Flags().StringVarP(&f.output, "output", "o", "", "write to this `file`, or - for standard output (default guard-report-ID.html)")
	cmd.Flags().StringVar(&f.key, "key", "", "verify with the public `key` of whoever wrote the log, or a file that holds it (default your own)")
	cmd.Flags().BoolVar(&f.json, "json", false, "print one JSON object for each finding, and make no page")
	cmd.MarkFlagsMutuallyExclusive("json", "output")
	root.AddCommand(cmd)
}

func (f *reportFlags) report() (err error) {
	request := incident.Request{Version: version}
	if request.Dir, err = f.from.dir(); err != nil {
		return err
	}
	f.from.session = cmp.Or(f.from.session, audit.Last)
	if err = f.from.resolveLast(audit.Dir(request.Dir)); err != nil {
		return err
	}
	request.Session = f.from.session
	if request.Key, err = f.trustedKey(); err != nil {
		return err
	}
	out := newPage()
	r, err := incident.Report(request, out.problem)
	switch {
	case err != nil:
		return err
	case f.json:
		for _, finding := range r.Findings {
			_ = out.json.Value(finding) // finish reports a failed write
		}
	case f.output == "-":
		err = r.WriteHTML(out)
	default:
		// The id is the log's word, and must not choose a directory.
		name := cmp.Or(f.output, "guard-report-"+url.PathEscape(shortID(string(r.Session.ID)))+".html")
		if err = saveReport(r, name); err == nil {
			say("wrote " + name + ", with " + english.Plural(len(r.Findings), "finding", ""))
		}
	}
	return cmp.Or(err, out.finish())
}

// saveReport follows no link, as the agent may have left one in the workspace.
func saveReport(r *report.Report, name string) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0o600)
	if errors.Is(err, unix.ELOOP) {
		return fmt.Errorf("write the report: %s is a symbolic link; name a file with --output, or - for standard output", name)
	} else if err != nil {
		return fmt.Errorf("write the report: %w", err)
	}
	info, err := file.Stat()
	if err == nil && info.Mode().IsRegular() {
		err = file.Chmod(0o600) // it may have been there before
	}
	if err == nil {
		err = r.WriteHTML(file)
	}
	return cmp.Or(err, file.Close())
}
