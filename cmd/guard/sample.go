package main

import (
	"os"

	"github.com/spf13/cobra"

	"guard/supervisor/trial"
)

func init() {
	root.AddCommand(&cobra.Command{
		Use:               "sample",
		Short:             "Show guard at work on a small script, in a temporary directory",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(*cobra.Command, []string) error { return trial.Sample(os.Stdout) },
	})
}
