package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"guard/audit"
	"guard/supervisor/config"
	"guard/supervisor/logbook"
	"guard/supervisor/snapshot"
)

func init() {
	var options snapshot.PruneOptions
	var keep config.Count
	var asJSON bool
	cmd := &cobra.Command{
		Use:               "prune",
		Short:             "Remove the snapshots beyond the limits; of a live session, only in-between states",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			store, err := openStore(func(limits *snapshot.Limits) {
				if cmd.Flags().Changed("keep") {
					limits.Keep, options.All = int(keep), options.All || keep == 0
				}
			})
			if err != nil {
				return err
			}
			return pruneSnapshots(store, options, asJSON)
		},
	}
	flags := cmd.Flags()
	flags.Var(&keep, "keep", "keep only the newest `N`")
	flags.Func("older-than", "also remove those older than `AGE`, such as 7d", func(text string) error {
		age, err := audit.ParseRetention(text)
		options.Before = time.Now().Add(-age)
		return err
	})
	flags.BoolVar(&options.All, "all", false, "remove all")
	flags.BoolVarP(&options.DryRun, "dry-run", "n", false, "list what would go, and remove nothing")
	flags.BoolVar(&asJSON, "json", false, "print one JSON object for each snapshot that goes")
	root.AddCommand(cmd)
}

func pruneSnapshots(store *snapshot.Store, options snapshot.PruneOptions, asJSON bool) error {
	var pruned snapshot.Pruned
	store.OnPrune = pruned.Add
	err := store.Prune(options)
	if records := pruned.Records(); records != nil && !options.DryRun {
		say(pruned.Notice())
		err = errors.Join(err, logbook.Desk(records...))
	}
	out := newPage()
	listed := 0
	for _, info := range pruned.Snapshots {
		if info.Empty() {
			continue
		}
		if listed++; asJSON {
			_ = objects(out).Encode(info)
		} else if options.DryRun {
			_ = out.line(snapshotHeading(out, &info))
		}
	}
	if !asJSON {
		verb := "removed"
		if options.DryRun {
			verb = "would remove"
		}
		what := count(listed, "snapshot")
		if pruned.Thinned != nil {
			what += " and contents of " + count(len(pruned.Thinned), "other")
		}
		_ = out.line(fmt.Sprintf("%s %s, %s", verb, what, humanize.Bytes(uint64(pruned.Bytes))))
	}
	if err != nil {
		out.problem(err)
	}
	return out.finish()
}
