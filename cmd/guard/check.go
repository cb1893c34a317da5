package main

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/config"
	"guard/supervisor/gate"
	"guard/supervisor/logbook"
	"guard/supervisor/service"
)

func init() {
	cmd := &cobra.Command{
		Use:   "check [flags] (-- PROGRAM [ARG...] | --shell LINE | --read PATH | --write PATH | --delete PATH | --connect HOST:PORT | --listen PORT)",
		Short: "Say what would be decided, and why; run nothing",
		Long:  "Say what would be decided, and why. Nothing is run.\nThe exit status is 0 for allow, or an ask that a grant answers, and 1 for ask or deny.",
		Example: `  guard check -- git push
  guard check --profile ops --shell 'kubectl get pods | grep web'
  guard check --json --read ~/.ssh/id_ed25519
  guard check --connect example.org:443 --by curl`,
	}
	options := policyFlags(cmd)
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	var query policy.Query
	flags.StringVar(&query.Shell, "shell", "", "judge a whole shell `LINE`")
	flags.StringVar(&query.Read, "read", "", "judge reading `PATH`")
	flags.StringVar(&query.Write, "write", "", "judge writing `PATH`")
	flags.StringVar(&query.Delete, "delete", "", "judge deleting `PATH`")
	flags.StringVar(&query.Connect, "connect", "", "judge connecting to `HOST:PORT`, a socket's path, or @NAME")
	flags.StringVar(&query.Address, "address", "", "the `ADDRESS` that the name of --connect resolves to")
	flags.BoolVar(&query.Own, "own", false, "the server of --connect is one that the agent started")
	flags.StringVar(&query.Listen, "listen", "", "judge listening on `[ADDRESS:]PORT`")
	flags.BoolVar(&query.Agent, "agent", false, "the agent's own process does it: --by, else claude")
	flags.StringVar(&query.By, "by", "", "the `COMMAND` that does it, or starts it")
	flags.Func("at", "judge as if at `TIME`, such as 2027-01-02T22:00:00Z", func(text string) error {
		at, err := policy.ParseTime(text)
		options.Now = func() time.Time { return at }
		return err
	})
	asJSON := flags.Bool("json", false, "print one JSON object")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if query.Argv = args; len(query.Actions()) != 1 {
			return errors.New("give exactly one of -- PROGRAM, --shell, --read, --write, --delete, --connect and --listen")
		}
		return check(cmd.Context(), *options, query, *asJSON)
	}
	root.AddCommand(cmd)
}

func check(ctx context.Context, options config.Options, query policy.Query, asJSON bool) error {
	adviser, done, err := openAdviser(options)
	if err != nil {
		return err
	}
	defer done()
	e, err := adviser.Check(ctx, query)
	if err != nil {
		return err
	}
	out := newPage()
	if asJSON {
		_ = objects(out).Encode(e)
	} else {
		printExplanation(out, &e)
	}
	return answer(out, e.Passes())
}

// openAdviser returns the session's guard or, outside one, the policy that the
// options choose.
func openAdviser(options config.Options) (_ service.Adviser, done func(), err error) {
	if gate.InSession() && !choosesPolicy(&options) {
		channel, err := service.Dial(os.Stdout, os.Stderr)
		return channel, func() { channel.Close() }, err
	}
	c, err := loadPolicy(options)
	if err != nil {
		return nil, nil, err
	}
	if gate.InSession() { // the store and the log are out of reach
		return service.Local(c, nil, func(audit.Record) error { return nil }), func() {}, nil
	}
	return service.Local(c, service.NewDesk(c, nil), func(record audit.Record) error {
		if err := logbook.Desk(record); err != nil {
			say("the check is not logged: " + err.Error())
		}
		return nil
	}), func() {}, nil
}

func printExplanation(out *page, e *service.Explanation) {
	var rows [][]string
	row := func(name string, parts ...string) {
		if parts[0] != "" {
			rows = append(rows, []string{"  " + name, strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")})
		}
	}
	row("path", e.Path)
	row("host", (&audit.Record{Host: e.Host, Address: e.Address, Port: int(e.Port)}).Endpoint())
	row("rule", e.MatchedRule+" ("+policy.Place(e.File, e.Line)+")")
	row("reason", e.Reason)
	row("part", e.Part)
	row("tier", e.Tier, e.TierPart, e.TierReason)
	if e.Force {
		row("needs", "a forced approval")
	}
	row("approver", e.Approver)
	row("approved", e.GrantID)
	_ = out.line(string(e.Decision))
	out.table(rows)
}
