package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"guard/supervisor/central"
	"guard/supervisor/config"
	"guard/supervisor/logbook"
)

func policyPull() *cobra.Command {
	return &cobra.Command{
		Use:   "pull",
		Short: "Fetch the fleet's policy once, on a host without the daemon",
		Long: "Fetch the fleet's policy once, on a host without the daemon. Run it as root, from a timer.\n" +
			"The exit status is 1 if the policy was refused or could not be fetched; the last good one then holds.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, err := config.LoadAdminSettings()
			if err != nil {
				return err
			}
			if settings.Central == nil {
				return fmt.Errorf("%s/config.yaml has no central_policy; give it a url and public_keys", config.AdminDir)
			}
			changed, err := central.Fetch(cmd.Context(), settings.Central, central.Dir)
			record, news := central.Record(changed, err)
			if news {
				err = errors.Join(err, logbook.Desk(record))
			}
			out := newPage()
			if changed != nil {
				_ = out.line(fmt.Sprintf("stored the central policy with serial %d (sha256 %s)", changed.Serial, changed.SHA256))
			} else if err == nil {
				_ = out.line("the central policy is up to date")
			}
			if err = errors.Join(err, out.finish()); err != nil {
				return exitError{exitNo, err}
			}
			return nil
		},
	}
}
