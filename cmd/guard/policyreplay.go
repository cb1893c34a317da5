package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/config"
	"guard/supervisor/program"
)

// replay puts a recorded session to the policy that options name, with the
// session's own workspace, labels and times.
func replay(l audit.Log, options config.Options, visit func(*policy.Policy, *audit.Entry, policy.Action, policy.Verdict) error) error {
	var now time.Time
	options.Now = func() time.Time { return now.Local() } //nolint:gocritic // now changes
	var c *config.Config
	var actions *program.Replay
	for e, err := range l.Entries() {
		if err != nil {
			return err
		}
		if c == nil {
			options.Session = &config.Recorded{Workspace: e.Session.Workspace, Labels: e.Session.Labels}
			if c, err = config.Load(options); err != nil {
				return err
			}
			actions = program.NewIdentifier().Replay(c.Policy)
		}
		now = e.Time
		if action, ok := actions.Action(e); ok {
			if err := visit(c.Policy, e, action, actions.Decide(action)); err != nil {
				return err
			}
		}
	}
	return nil
}

// change is a decision that would now fall otherwise.
type change struct {
	Event       audit.Event    `json:"event"`
	Object      string         `json:"object"`
	Was         audit.Decision `json:"was"`
	WasRule     string         `json:"was_rule"`
	Decision    string         `json:"decision"`
	MatchedRule string         `json:"matched_rule"`
}

func listChanges(options config.Options, session string, asJSON bool) error {
	l, err := findSession(session)
	if err != nil {
		return err
	}
	out, total, changed, listed := newPage(), 0, 0, map[change]bool{}
	err = replay(l, options, func(_ *policy.Policy, e *audit.Entry, a policy.Action, v policy.Verdict) error {
		// A quiet refusal is one that the work does without. The gate makes some
		// of an ask, such as for a resolver's search domains.
		if total++; string(e.Decision) == v.Decision.String() || v.Quiet || e.Quiet && v.Decision == policy.Ask {
			return nil
		}
		c := change{e.Event, cmp.Or(e.Path, e.Endpoint(), e.Target), e.Decision, e.Rule, v.Decision.String(), v.Rule}
		if a.Op == policy.Exec {
			c.Object = e.Process.Command()
		}
		if changed++; listed[c] {
			return nil
		}
		if listed[c] = true; asJSON {
			return objects(out).Encode(c)
		}
		return out.line(fmt.Sprintf("%s -> %s  %s %s (rule %s)", c.Was, c.Decision, c.Event, out.command(c.Object), audit.Printable(v.Rule)))
	})
	if err != nil {
		return errors.Join(out.Flush(), err)
	}
	if !asJSON {
		_ = out.line(fmt.Sprintf("%d of %d decisions would change", changed, total))
	}
	return answer(out, changed == 0)
}

func policyLearn() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "learn",
		Short: "Draft a policy that admits the work of recorded sessions",
		Long: "Draft a policy that admits the work of recorded sessions, on top of the strict profile\n" +
			"unless --profile names another. Record them with `guard run --profile observe`.",
		Args: cobra.NoArgs,
	}
	options := policyFlags(cmd)
	sessions := cmd.Flags().StringArrayP("session", "s", []string{audit.Last}, "a session's `id`, a unique prefix of it, or last for this workspace's newest (repeatable)")
	_ = cmd.RegisterFlagCompletionFunc("session", completeSession)
	cmd.RunE = func(*cobra.Command, []string) error {
		options.Profile = cmp.Or(options.Profile, "strict")
		return learn(*options, *sessions)
	}
	return cmd
}

func learn(options config.Options, sessions []string) error {
	var learner policy.Learner
	for _, session := range sessions {
		l, err := findSession(session)
		if err != nil {
			return err
		}
		err = replay(l, options, func(p *policy.Policy, e *audit.Entry, a policy.Action, v policy.Verdict) error {
			if e.Refused() {
				return nil
			}
			return learner.Add(p, a, v)
		})
		if err != nil {
			return err
		}
	}
	return learner.Write(os.Stdout)
}
