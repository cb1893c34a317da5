package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"guard/policy"
	"guard/supervisor/config"
)

// policyFlags adds the flags that choose a policy.
func policyFlags(cmd *cobra.Command) *config.Options {
	options := &config.Options{}
	addPolicyFlags(cmd, options)
	return options
}

func addPolicyFlags(cmd *cobra.Command, options *config.Options) {
	options.Labels = map[string]string{}
	flags := cmd.Flags()
	flags.StringVar(&options.Profile, "profile", "", "the profile `NAME` that decides when no rule does: "+strings.Join(policy.Profiles(), ", "))
	flags.StringArrayVar(&options.Policies, "policy", nil, "a policy `FILE`, tried before all others (repeatable)")
	flags.StringVar(&options.Workspace, "workspace", "", "the `DIR` to work on (default: the git top level, else the current directory)")
	flags.Func("label", "a `KEY=VALUE` for rules to match and the log to carry (repeatable)", func(label string) error {
		key, value, ok := strings.Cut(label, "=")
		if !ok || key == "" {
			return errors.New("write it as KEY=VALUE")
		}
		options.Labels[key] = value
		return nil
	})
	cobra.CheckErr(errors.Join(
		cmd.RegisterFlagCompletionFunc("profile", cobra.FixedCompletions(policy.Profiles(), cobra.ShellCompDirectiveNoFileComp)),
		cmd.MarkFlagFilename("policy", "yaml", "yml"),
		cmd.MarkFlagDirname("workspace"),
	))
}

// choosesPolicy reports whether any of those flags was given.
func choosesPolicy(o *config.Options) bool {
	return o.Profile != "" || o.Policies != nil || o.Workspace != "" || len(o.Labels) > 0 || o.Now != nil
}
