package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"guard/audit"
	"guard/supervisor/approval"
	"guard/supervisor/config"
	"guard/supervisor/service"
)

func init() {
	cmd := &cobra.Command{
		Use:   "approve (ID | --command LINE) [flags]",
		Short: "Say yes to a request, or to a command in advance",
		Long: `Say yes to a request, or in advance to a command in the current directory.

The grant holds for that command however it is spaced or quoted, and only while
the scripts and manifests that it names, and its cluster context, stay the same.`,
		Example: "  guard approve 3fa9c210\n  guard approve --command 'git push' --ttl 10m\n  guard approve --command 'kubectl delete ns old' --uses 1 --force",
		Args:    cobra.MaximumNArgs(1),
	}
	options, flags := policyFlags(cmd), cmd.Flags()
	var terms approval.Terms
	line := flags.String("command", "", "approve this shell `LINE`")
	durationFlag(cmd, &terms.TTL, "ttl", "how long the grant lasts, as a `TIME` (default 15m)")
	flags.Var((*config.Count)(&terms.Uses), "uses", "the grant ends after `N` uses (default: any number)")
	flags.BoolVar(&terms.Force, "force", false, "approve what cannot be undone")
	yes := flags.Bool("yes", false, "with --force: do not ask for confirmation")
	flags.BoolVar(&terms.Always, "always", false, "keep the grant, for this workspace, until it is revoked")
	flags.BoolVar(&terms.Everywhere, "everywhere", false, "with --always: in every workspace")
	asJSON := flags.Bool("json", false, "print the grant as a JSON object")
	cmd.MarkFlagsMutuallyExclusive("always", "ttl")
	cmd.ValidArgsFunction = completeRequests
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		switch {
		case flags.Changed("command") == (len(args) == 1):
			return errors.New("give a request's id or --command; `guard requests` lists the ids")
		case flags.Changed("uses") && terms.Uses < 1:
			return errors.New("--uses must be 1 or more")
		case terms.Everywhere && !terms.Always:
			return errors.New("--everywhere goes with --always")
		}
		office, err := openOffice()
		if err != nil {
			return err
		}
		r, err := requestFor(office, *options, *line, args)
		if err != nil {
			return err
		}
		terms.TTL = cmp.Or(terms.TTL, min(cmp.Or(r.TTL, approval.DefaultTTL), approval.DefaultTTL))
		g, err := r.Grant(config.User(), terms)
		if err == nil && r.Force && !*yes {
			err = confirmForce(r)
		}
		if err == nil {
			g, err = office.Approve(r, g)
		}
		if err != nil {
			return exitError{exitNo, err}
		}
		out := newPage()
		if *asJSON {
			_ = objects(out).Encode(g)
		} else {
			_ = out.line(audit.Printable(fmt.Sprintf("grant %s: %s (%s)", g.ID, approval.Brief(g.String()), g.Limits())))
		}
		return out.finish()
	}
	root.AddCommand(cmd)
}

func requestFor(office *service.Office, options config.Options, line string, args []string) (*approval.Request, error) {
	if len(args) == 1 {
		r, err := approval.FindRequest(office.Store, args[0])
		return &r, err
	}
	c, err := loadPolicy(options)
	if err != nil {
		return nil, err
	}
	r, err := service.InAdvance(c, line)
	if err != nil {
		return nil, exitError{exitNo, err}
	}
	return r, nil
}

// confirmForce has the user read the request and type a word.
func confirmForce(r *approval.Request) error {
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return errors.New("this cannot be undone: confirm it on a terminal, or add --yes")
	}
	out := newPage()
	out.Reset(os.Stderr)
	printRequest(out, r)
	_, _ = out.WriteString("This cannot be undone. Type yes to approve it: ")
	_ = out.Flush()
	if answer, _ := bufio.NewReader(os.Stdin).ReadString('\n'); !strings.EqualFold(strings.TrimSpace(answer), "yes") {
		return errors.New("not approved")
	}
	return nil
}

// openOffice is for the commands that only a human may give.
func openOffice() (*service.Office, error) {
	office, err := service.OpenOffice()
	if errors.Is(err, service.ErrInside) {
		return nil, exitError{exitNo, err}
	}
	return office, err
}
