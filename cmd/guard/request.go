package main

import (
	"errors"

	"github.com/spf13/cobra"

	"guard/audit"
	"guard/supervisor/service"
)

func init() {
	cmd := &cobra.Command{
		Use:   "request LINE [flags]",
		Short: "Put a change order before a human; run nothing",
		Long:  "Put a change order before a human. Nothing is run, and nothing is granted by asking.\nThe exit status is 0 if the line may run now, and 1 if it is refused or the request waits.",
		Example: `  guard request 'kubectl delete pod web-1' --target pod/web-1 --risk 'drops its connections' \
    --rollback-plan 'the deployment replaces it' --snapshot-cmd 'pod::kubectl get pod web-1 -o yaml'`,
	}
	order, session := orderFlags(cmd), sessionFlags(cmd, audit.Order)
	askFlags(cmd, session)
	durationFlag(cmd, &order.TTL, "ttl", "how long the grant should last, as a `TIME` (default 15m)")
	asJSON := cmd.Flags().Bool("json", false, "print one JSON object")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if order.Line = lineOf(args); order.Line == "" {
			return errors.New("give the command as one quoted line, as in: guard request 'git push'")
		}
		return inSession(session, func(channel *service.Channel) error {
			receipt, err := channel.Request(cmd.Context(), *order)
			if err != nil {
				return exitError{exitNo, err}
			}
			out := newPage()
			if *asJSON {
				_ = objects(out).Encode(receipt)
			} else {
				_ = out.line(audit.Printable(receipt.Message))
			}
			return answer(out, receipt.Passes())
		})
	}
	root.AddCommand(cmd)
}
