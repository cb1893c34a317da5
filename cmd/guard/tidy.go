package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"guard/supervisor/logbook"
)

func init() {
	logbook.TidyArgs = []string{"tidy"}
	root.AddCommand(&cobra.Command{
		Use:               "tidy",
		Short:             "Compress closed logs and remove expired ones now, as guard does hourly by itself",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(*cobra.Command, []string) error { return tidyLogs() },
	})
}

func tidyLogs() error {
	done, err := logbook.Tidy()
	fmt.Printf("files compressed: %d, sessions removed: %d\n", done.Compressed, done.Pruned)
	if done.Overdue > 0 {
		say(fmt.Sprintf("sessions kept past log.keep, as they are not yet delivered: %d; see guard ship --status and guard daemon flush", done.Overdue))
	}
	return err
}
