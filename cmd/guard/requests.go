package main

import (
	"strings"
	"time"

	"github.com/spf13/cobra"

	"guard/audit"
	"guard/supervisor/approval"
)

func init() {
	list := &cobra.Command{Use: "requests [ID]", Short: "List the requests that wait for an answer", Args: cobra.MaximumNArgs(1), ValidArgsFunction: completeRequests}
	asJSON := list.Flags().Bool("json", false, "print one JSON object for each request")
	list.RunE = func(_ *cobra.Command, args []string) error {
		requests, err := pending(args)
		if err != nil {
			return err
		}
		out := newPage()
		for i := range requests {
			if r := &requests[i]; *asJSON {
				_ = objects(out).Encode(r)
			} else {
				_ = out.line(r.ID, "  ", audit.Printable(r.User), ", ", durationText(time.Since(r.Created).Round(time.Second)), " ago, session ", shortID(r.Session))
				printRequest(out, r)
				_ = out.line("  Answer with `", r.Remedy(), "` or `guard deny ", r.ID, "`.\n")
			}
		}
		if len(requests) == 0 && !*asJSON {
			say("no request waits")
		}
		return out.finish()
	}

	deny := &cobra.Command{Use: "deny ID...", Short: "Say no to a request", Args: cobra.MinimumNArgs(1), ValidArgsFunction: completeRequests}
	deny.RunE = func(_ *cobra.Command, ids []string) error {
		office, err := openOffice()
		for i := 0; err == nil && i < len(ids); i++ {
			err = office.Deny(ids[i])
		}
		return err
	}
	root.AddCommand(list, deny)
}

func pending(ids []string) ([]approval.Request, error) {
	office, err := openOffice()
	if err != nil {
		return nil, err
	}
	if len(ids) == 0 {
		return approval.Pending(office.Store)
	}
	r, err := approval.FindRequest(office.Store, ids[0])
	return []approval.Request{r}, err
}

// printRequest cuts nothing short, since a human approves by it.
func printRequest(out *page, r *approval.Request) {
	var rows [][]string
	for _, row := range r.Rows() {
		rows = append(rows, []string{"  " + row.Label, row.Text})
	}
	out.table(rows)
	for line := range strings.Lines(string(r.Diff)) {
		_ = out.line("    ", audit.Printable(strings.TrimSuffix(line, "\n")))
	}
}

func completeRequests(*cobra.Command, []string, string) (ids []string, _ cobra.ShellCompDirective) {
	requests, _ := pending(nil)
	for _, r := range requests {
		ids = append(ids, r.ID+"\t"+audit.Printable(approval.Brief(r.String())))
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}
