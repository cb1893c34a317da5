package main

import (
	"encoding/json"
	"strings"

	"github.com/spf13/cobra"

	"guard/supervisor/trial"
)

func init() {
	var asJSON bool
	cmd := &cobra.Command{
		Use:               "doctor",
		Short:             "Try what guard needs from this machine, and say what to fix",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			out, exit := newPage(), exitError{}
			var rows [][]string
			for _, f := range trial.Doctor() {
				if f.Status == trial.Failed {
					exit.status = exitNo
				}
				if asJSON {
					_ = json.NewEncoder(out).Encode(f)
				} else {
					rows = append(rows, []string{string(f.Status), strings.TrimSuffix(f.Check+": "+f.Advice, ": ")})
				}
			}
			out.table(rows)
			if err := out.finish(); err != nil {
				return err
			}
			return exit
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object for each check")
	root.AddCommand(cmd)
}
