package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/config"
	"guard/supervisor/program"
	"guard/supervisor/service"
)

func policyTest() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "test (FILE... | --session ID)",
		Short: "Run files of cases, or list what the policy would change in a recorded session",
		Long: "Run files of cases, or list what the policy would change in a recorded session.\n" +
			"The exit status is 1 if a case fails or a decision would change.",
	}
	options := policyFlags(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print one JSON object for each case or change")
	var session string
	addSessionFlag(cmd, &session, "")
	cmd.RunE = func(_ *cobra.Command, files []string) error {
		switch {
		case (session == "") == (len(files) == 0):
			return errors.New("give either files of cases or --session")
		case session != "":
			return listChanges(*options, session, *asJSON)
		}
		return runCases(*options, files, *asJSON)
	}
	return cmd
}

// caseResult is what policy test prints of a case.
type caseResult struct {
	Name     string `json:"name"`
	Case     string `json:"case"`
	Passed   bool   `json:"passed"`
	Expected string `json:"expected"`
	service.Explanation
}

func runCases(options config.Options, files []string, asJSON bool) error {
	out, id := newPage(), program.NewIdentifier()
	total, failed := 0, 0
	for _, file := range files {
		err := config.Cases(file, options, func(c *policy.Case, p *policy.Policy) error {
			action, err := id.Action(p, c.Query)
			if err != nil {
				return err
			}
			v := p.Decide(action)
			result := caseResult{cmp.Or(c.Name, c.Actions()[0]), policy.Place(file, c.Line), c.Met(v), c.Expect.String(), service.Explain(p, action, v)}
			if total++; !result.Passed {
				failed++
			}
			if asJSON {
				return objects(out).Encode(result)
			}
			if result.Passed {
				return nil
			}
			return out.line(audit.Printable(fmt.Sprintf("%s: %s: expected %s, got %s",
				result.Case, result.Name, outcomeText(c.Expect, c.Rule, c.Tier), outcomeText(v.Decision, v.Rule, v.Tier))))
		})
		if err != nil {
			return errors.Join(out.Flush(), err)
		}
	}
	if !asJSON {
		_ = out.line(fmt.Sprintf("%d passed, %d failed", total-failed, failed))
	}
	return answer(out, failed == 0)
}

func outcomeText(decision policy.Decision, rule, tier string) string {
	if rule != "" {
		rule = "by rule " + rule
	}
	return strings.Join(strings.Fields(decision.String()+" "+rule+" "+tier), " ")
}
