package main

import (
	"errors"

	"github.com/spf13/cobra"

	"guard/audit"
	"guard/supervisor/service"
)

func init() {
	cmd := &cobra.Command{
		Use:     "snapshot [PATH...] [flags]",
		Short:   "Keep files, or the output of a state command, to go back to later",
		Long:    "Keep files, or the output of a state command, to go back to later.\nIt prints the snapshot's id. If any part fails, nothing is kept.",
		Example: "  guard snapshot /etc/nginx --snapshot-cmd 'pods::kubectl get pods -o yaml'",
	}
	order, session := snapshotFlags(cmd), sessionFlags(cmd, audit.Order)
	askFlags(cmd, session)
	asJSON := cmd.Flags().Bool("json", false, "print one JSON object")
	cmd.RunE = func(_ *cobra.Command, paths []string) error {
		for _, path := range paths {
			order.Files = append(order.Files, audit.Text(path))
		}
		if len(order.Files)+len(order.Commands) == 0 {
			return errors.New("name what to keep, as in: guard snapshot app.conf")
		}
		session.ForAgent = order.ByAgent
		return inSession(session, func(channel *service.Channel) error {
			outcome, err := channel.Exec(*order)
			if err != nil {
				return exitError{exitNo, err}
			}
			out := newPage()
			if *asJSON {
				_ = objects(out).Encode(map[string]string{"id": outcome.SnapshotID, "rollback": outcome.Rollback})
			} else {
				_ = out.line(outcome.SnapshotID)
			}
			return out.finish()
		})
	}
	root.AddCommand(cmd)
}
