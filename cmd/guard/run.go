package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"guard/audit"
	"guard/supervisor"
)

func init() {
	options := supervisor.Options{Backend: supervisor.Auto, Version: version, Say: say}
	var quiet, failOnRefusal bool
	cmd := &cobra.Command{
		Use:   "run [flags] -- PROGRAM [ARG...]",
		Short: "Run a program, and all that it starts, under the policy",
		Long: `Run a program, and all that it starts, under the policy.

The exit status is the program's own, or 128+N if signal N ended it. It is 125
if guard failed, 126 if the program was refused, and 127 if it was not found.`,
		Example: "  guard run -- claude\n  guard run --profile observe -- make test",
	}
	policy := policyFlags(cmd)
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.Var(&options.Backend, "backend", "how calls reach the gate; auto falls back to ptrace and says why")
	askFlags(cmd, &options)
	flags.BoolVar(&options.Wait, "wait", false, "keep supervising until the last descendant ends, instead of ending those left")
	flags.BoolVar(&failOnRefusal, "fail-on-refusal", false, "exit 126 if the program succeeded but something was refused")
	flags.BoolVar(&quiet, "quiet", false, "print no closing summary")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("backend", cobra.FixedCompletions(strings.Split(options.Backend.Type(), "|"), cobra.ShellCompDirectiveNoFileComp)))
	cmd.SetFlagErrorFunc(failed)
	cmd.RunE = func(cmd *cobra.Command, argv []string) error {
		if len(argv) == 0 {
			return failed(cmd, errors.New("name the program to run, as in: guard run -- claude"))
		}
		options.Argv, options.Policy = argv, *policy
		result, err := supervisor.Run(options)
		if result.ID != "" && !quiet {
			summarise(&result)
		}
		if failOnRefusal && result.Status == 0 && result.Refusals > 0 {
			result.Status = supervisor.ExitRefused
		}
		return exitError{result.Status, err}
	}
	root.AddCommand(cmd)
}

func summarise(r *supervisor.Result) {
	fmt.Fprint(os.Stderr, strings.Join(r.Withheld, ""))
	elsewhere := ""
	if r.ChangedElsewhere > 0 {
		elsewhere = fmt.Sprintf(" (and %d outside the workspace)", r.ChangedElsewhere)
	}
	say(fmt.Sprintf("%s run, %s changed%s, %s; session %s",
		count(r.Commands, "command"), count(r.FilesChanged, "file"), elsewhere, count(r.Refusals, "refusal"), r.ID))
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

func askFlags(cmd *cobra.Command, options *supervisor.Options) {
	cmd.Flags().Var(&options.Ask, "ask", "how an ask is answered: on the terminal, by guard approve while the caller waits, or by a refusal that leaves a request (default: prompt on a terminal, else deny)")
	durationFlag(cmd, &options.AskTimeout, "ask-timeout", "refuse what is not answered within this `TIME` (default 5m)")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("ask", cobra.FixedCompletions(strings.Split(options.Ask.Type(), "|"), cobra.ShellCompDirectiveNoFileComp)))
}

func durationFlag(cmd *cobra.Command, into *time.Duration, name, usage string) {
	cmd.Flags().Func(name, usage, func(text string) (err error) {
		*into, err = audit.ParseDuration(text)
		return err
	})
}
