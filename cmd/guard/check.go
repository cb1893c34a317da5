package main

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/config"
	"guard/supervisor/program"
)

func init() {
	cmd := &cobra.Command{
		Use:   "check [flags] (-- PROGRAM [ARG...] | --shell LINE | --read PATH | --write PATH | --delete PATH | --connect HOST:PORT | --listen PORT)",
		Short: "Say what would be decided, and why; run nothing",
		Long:  "Say what would be decided, and why. Nothing is run.\nThe exit status is 0 for allow, and 1 for ask or deny.",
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
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if query.Argv = args; len(query.Actions()) != 1 {
			return errors.New("give exactly one of -- PROGRAM, --shell, --read, --write, --delete, --connect and --listen")
		}
		return check(*options, query, *asJSON)
	}
	root.AddCommand(cmd)
}

// explanation is what check prints.
type explanation struct {
	Decision      string `json:"decision"`
	MatchedRule   string `json:"matched_rule"`
	Tier          string `json:"tier"`
	Reason        string `json:"reason"`
	Force         bool   `json:"force,omitempty"`
	Approver      string `json:"approver,omitempty"`
	Path          string `json:"path"`
	Host          string `json:"host,omitempty"`
	Address       string `json:"address,omitempty"`
	Port          uint16 `json:"port,omitempty"`
	RunsPrograms  bool   `json:"runs_programs,omitempty"`
	Part          string `json:"part,omitempty"`
	TierPart      string `json:"tier_part,omitempty"`
	TierReason    string `json:"tier_reason,omitempty"`
	File          string `json:"file"`
	Line          int    `json:"line"`
	PolicyVersion string `json:"policy_version"`
	PolicySHA256  string `json:"policy_sha256"`
}

func check(options config.Options, query policy.Query, asJSON bool) error {
	c, err := loadPolicy(options)
	if err != nil {
		return err
	}
	action, err := program.NewIdentifier().Action(c.Policy, query)
	if err != nil {
		return err
	}
	v := c.Policy.Decide(action)
	e := explain(c.Policy, action, v)
	out := newPage()
	if asJSON {
		_ = objects(out).Encode(e)
	} else {
		e.print(out)
	}
	return answer(out, v.Decision == policy.Allow)
}

func explain(p *policy.Policy, action policy.Action, v policy.Verdict) explanation {
	e := explanation{
		Decision: v.Decision.String(), MatchedRule: v.Rule, Tier: v.Tier, Reason: v.Reason, Force: v.Force,
		Path: action.Path, Part: v.Part, File: v.File, Line: v.Line, PolicyVersion: v.Version, PolicySHA256: v.SHA256,
		Host: action.Host, Port: action.Port, RunsPrograms: v.RunsPrograms,
	}
	if action.Address.IsValid() {
		e.Address = action.Address.String()
	}
	if v.Admin {
		e.Approver = "admin"
	}
	if action.Op == policy.Exec {
		finding := p.Risk(action.Program)
		e.Path, e.TierPart, e.TierReason = action.Program.Path, finding.Part, finding.Why
	}
	return e
}

func (e explanation) print(out *page) {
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
	_ = out.line(e.Decision)
	out.table(rows)
}
