package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/config"
)

func init() {
	cmd := &cobra.Command{
		Use:   "policy",
		Short: "Show, lint, test, draft, trust and sign policies",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(policyShow(), policyLint(), policyTest(), policyLearn(), policyTrust(), policyKeygen(), policySign(), policyPull(), &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of a policy file, for editors",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := io.WriteString(os.Stdout, policy.Schema)
			return err
		},
	})
	root.AddCommand(cmd)
}

// loadPolicy is config.Load for a command that does not launch.
func loadPolicy(options config.Options) (*config.Config, error) {
	c, err := config.Load(options)
	if err != nil {
		return nil, err
	}
	for _, note := range c.Notes {
		say(note)
	}
	sayMisfits(c.Policy)
	return c, nil
}

// objects returns an encoder of one JSON object a line.
func objects(out io.Writer) *json.Encoder {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder
}

// answer finishes a page, and then says no unless yes is set.
func answer(out *page, yes bool) error {
	if err := out.finish(); err != nil || yes {
		return err
	}
	return exitError{status: exitNo}
}

func policyShow() *cobra.Command {
	cmd := &cobra.Command{Use: "show", Short: "Print the merged policy, in the order in which it is tried", Args: cobra.NoArgs}
	options := policyFlags(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print one JSON object for each rule")
	cmd.RunE = func(*cobra.Command, []string) error {
		c, err := loadPolicy(*options)
		if err != nil {
			return err
		}
		if !*asJSON {
			return errors.Join(c.Policy.Show(os.Stdout), showAllowlist(c.Policy))
		}
		out := newPage()
		for _, rule := range c.Policy.Rules() {
			_ = objects(out).Encode(rule)
		}
		return out.finish()
	}
	return cmd
}

func policyLint() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lint [FILE...]",
		Short: "Find rules that are shadowed, never hit, change nothing or open a secret",
		Long: "Find rules that are shadowed, never hit, change nothing or open a secret.\n" +
			"A FILE is taken as --policy. The exit status is 1 if there is a finding other than stays-protected.",
	}
	options := policyFlags(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print one JSON object for each finding")
	cmd.RunE = func(_ *cobra.Command, files []string) error {
		options.Policies = append(options.Policies, files...)
		c, err := config.Load(*options)
		if err != nil {
			return err
		}
		findings, err := c.Policy.Lint()
		if err != nil {
			return err
		}
		_, misfits := allowlist(c.Policy)
		findings = append(findings, misfits...)
		out := newPage()
		for _, f := range slices.Concat(findings, c.Policy.Notes()) {
			if *asJSON {
				_ = objects(out).Encode(f)
			} else {
				_ = out.line(audit.Printable(fmt.Sprintf("%s: rule %s: %s: %s", policy.Place(f.File, f.Line), f.Rule, f.Kind, f.Message)))
			}
		}
		return answer(out, findings == nil)
	}
	return cmd
}

func policyTrust() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "trust",
		Short: "Let this project's " + policy.ProjectFile + ", as it is now, allow things",
		Args:  cobra.NoArgs,
	}
	var options config.Options
	cmd.Flags().StringVar(&options.Workspace, "workspace", "", "the project's `DIR`")
	revoke := cmd.Flags().Bool("revoke", false, "withdraw the trust")
	cmd.RunE = func(*cobra.Command, []string) error {
		c, err := config.Load(options)
		if err != nil {
			return err
		}
		if *revoke {
			return c.Distrust()
		}
		file, err := c.Trust()
		if err != nil {
			return err
		}
		out := newPage()
		_ = out.line("trusted ", audit.Printable(file.Name), " (sha256 ", file.SHA256, ") until it changes")
		return out.finish()
	}
	return cmd
}
