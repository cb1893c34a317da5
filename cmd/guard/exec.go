package main

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"guard/audit"
	"guard/supervisor"
	"guard/supervisor/service"
)

func init() {
	cmd := &cobra.Command{
		Use:   "exec LINE [flags]",
		Short: "Carry out a change order: check its grant, snapshot, run, record",
		Long: `Carry out a change order: check its grant, take its snapshots, run it, record it.

The exit status is the line's own; 3 if a snapshot failed and nothing ran; 126 if
it was refused; 125 if guard failed. Inside a session, that session's policy holds.`,
		Example: `  guard exec --profile ops 'sed -i s/8080/9090/ app.conf' --snapshot-file app.conf
  guard exec 'kubectl scale deploy/web --replicas 5' --snapshot-cmd 'web::kubectl get deploy/web -o yaml' \
    --target deploy/web --risk 'more load on the database' --rollback-cmd 'kubectl scale deploy/web --replicas 3'`,
	}
	order, session := orderFlags(cmd), sessionFlags(cmd, audit.Order)
	askFlags(cmd, session)
	result := cmd.Flags().String("result", "", "write how it went to `FILE`, as a JSON object")
	cmd.Flags().StringVar(&order.Undoes, "undoes", "", "the line is the rollback command of snapshot `ID`")
	cobra.CheckErr(cmd.Flags().MarkHidden("undoes"))
	cmd.SetFlagErrorFunc(failed)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if order.Line = lineOf(args); order.Line == "" {
			return failed(cmd, errors.New("give the command as one quoted line, as in: guard exec 'git push'"))
		}
		session.ForAgent = order.ByAgent
		return inSession(session, func(channel *service.Channel) error {
			// The line itself must not be able to say how it went.
			if fd, err := strconv.Atoi(strings.TrimPrefix(*result, "/dev/fd/")); err == nil && fd > unix.Stderr {
				unix.CloseOnExec(fd)
			}
			outcome, err := channel.Exec(*order)
			if err != nil {
				outcome.ExitCode, outcome.Error = service.Status(err), err.Error()
			}
			if outcome.SnapshotID != "" {
				say("snapshot " + outcome.SnapshotID + "; undo it with: " + outcome.Rollback)
			}
			if *result != "" {
				unwritten := writeResult(*result, outcome)
				if err = errors.Join(err, unwritten); unwritten != nil && outcome.ExitCode == 0 {
					outcome.ExitCode = supervisor.ExitFailed
				}
			}
			return exitError{outcome.ExitCode, err}
		})
	}
	root.AddCommand(cmd)
}

func failed(_ *cobra.Command, err error) error { return exitError{supervisor.ExitFailed, err} }

// lineOf takes one argument for a line, and several for the words of a command.
func lineOf(args []string) audit.Text {
	if len(args) == 1 {
		return audit.Text(strings.TrimSpace(args[0]))
	}
	return audit.Text(audit.Quote(args))
}

func writeResult(name string, outcome service.Outcome) error {
	file, err := os.Create(name)
	if err != nil {
		return err
	}
	return errors.Join(objects(file).Encode(outcome), file.Close())
}
