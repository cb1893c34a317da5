package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"guard/supervisor/config"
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
	stateDir, err := config.StateDir()
	if err != nil {
		return err
	}
	settings, err := config.LoadSettings()
	if err != nil {
		return err
	}
	done, err := settings.Log.Storage().Tidy(stateDir)
	fmt.Printf("files compressed: %d, sessions removed: %d\n", done.Compressed, done.Pruned)
	return err
}
