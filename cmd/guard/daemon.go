package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"guard/audit"
	"guard/supervisor/config"
	"guard/supervisor/daemon"
	"guard/supervisor/daemon/link"
	"guard/supervisor/logbook"
)

func init() {
	cmd := &cobra.Command{
		Use:   "daemon",
		Short: "Run the host service, which keeps every user's log and approvals",
		Long: `Run the host service, which keeps every user's log and approvals.

It listens on ` + config.DaemonSocket + ` or takes that socket from systemd, keeps its
state in ` + config.DaemonStateDir + `, and reads ` + config.AdminDir + `/config.yaml, again on SIGHUP.`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(*cobra.Command, []string) error { return daemon.Run(version) },
	}
	logbook.FlushArgs = []string{"daemon", "flush"}
	cmd.AddCommand(&cobra.Command{
		Use:               "status",
		Short:             "Say whether the daemon answers, and who it takes you for",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(*cobra.Command, []string) error { return daemonStatus() },
	}, &cobra.Command{
		Use:               "flush",
		Short:             "Deliver now what your sessions could not, as your next session would",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			delivered, err := logbook.Flush(cmd.Context())
			if fmt.Println("logs delivered:", delivered); err != nil {
				return exitError{exitNo, err}
			}
			return nil
		},
	})
	root.AddCommand(cmd)
}

func daemonStatus() error {
	welcome, err := link.Host.Hello()
	if err != nil {
		return exitError{exitNo, err}
	}
	role := "no admin"
	if welcome.Admin {
		role = "an admin"
	}
	if fmt.Printf("the daemon answers; you are %s, %s\n", audit.Printable(welcome.User), role); welcome.Full != "" {
		return exitError{exitNo, errors.New(welcome.Full)}
	}
	return nil
}

// everyUsersLogs returns the daemon's state directory, if this user may read its logs.
func everyUsersLogs() (string, error) {
	dir, err := os.Open(audit.LogDir(config.DaemonStateDir))
	if errors.Is(err, fs.ErrNotExist) {
		return "", errors.New("--all-users reads the daemon's copies, and no daemon has run on this host")
	} else if err != nil {
		return "", fmt.Errorf("--all-users is for root and the daemon's admin group: %w", err)
	}
	return config.DaemonStateDir, dir.Close()
}

// daemonKey verifies the copies. Unlike a copied log's, only the daemon can have written it.
func daemonKey() (audit.PublicKey, error) {
	text, err := os.ReadFile(config.DaemonStateDir + "/" + daemon.PublicKeyFile)
	if err != nil {
		return "", err
	}
	return audit.ParsePublicKey(string(text))
}
