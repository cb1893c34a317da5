package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"guard/audit/ship"
	"guard/supervisor/config"
	"guard/supervisor/logbook"
)

// shipFlags are the flags of guard ship.
type shipFlags struct{ follow, status, schema, background, json bool }

func init() {
	logbook.ShipArgs = []string{"ship", "--background"}
	var f shipFlags
	cmd := &cobra.Command{
		Use:   "ship",
		Short: "Copy to the central servers what they lack of the log",
		Long: `Copy what they lack of the log to the servers under ship: in config.yaml, and say how
each stands. Sessions do this by themselves; run it to catch up, or to see why one fails.

The exit status is 1 if a server is failing.`,
		Example: `  guard ship
  guard ship --status --json
  guard ship --schema > schema.sql`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return f.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	flags.BoolVarP(&f.follow, "follow", "f", false, "go on as the log grows, and try again after a failure")
	flags.BoolVar(&f.status, "status", false, "only say how each server stands, without connecting")
	flags.BoolVar(&f.schema, "schema", false, "print the index template or table that guard installs on each server")
	flags.BoolVar(&f.json, "json", false, "print one JSON object for each server")
	flags.BoolVar(&f.background, "background", false, "ship for as long as sessions call for it")
	_ = flags.MarkHidden("background")
	cmd.MarkFlagsMutuallyExclusive("follow", "status", "schema", "background")
	cmd.MarkFlagsMutuallyExclusive("follow", "schema", "json")
	root.AddCommand(cmd)
}

func (f *shipFlags) run(ctx context.Context) error {
	stateDir, err := config.StateDir()
	if err != nil {
		return err
	}
	if f.background {
		return logbook.ShipInBackground(ctx, stateDir)
	}
	settings, err := config.LoadSettings()
	if err != nil {
		return err
	}
	all := ship.Targets(settings.Ship)
	if len(all) == 0 {
		return errors.New("there is no server to ship to; name one under ship: in ~/.config/guard/config.yaml or " + config.AdminDir + "/config.yaml")
	}
	if f.schema {
		for _, d := range all {
			fmt.Print(d.Schema())
		}
		return nil
	}
	own, err := logbook.OwnDestinations()
	if err != nil {
		return err
	} else if len(own) < len(all) {
		say("the daemon ships to the admin's servers, and its metrics say how they stand")
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	switch {
	case f.follow:
		ship.Run(ctx, stateDir, own, sayChanges())
		return nil
	case !f.status:
		return f.show(ship.Drain(ctx, stateDir, own))
	}
	var statuses []ship.Status
	for _, d := range own {
		status, err := ship.Look(stateDir, &d)
		if err != nil {
			status.Failure = err.Error()
		}
		statuses = append(statuses, status)
	}
	return f.show(statuses)
}

// sayChanges tells of each new failure, recovery and gap.
func sayChanges() func(ship.Status) {
	var mu sync.Mutex
	told := map[string]ship.Status{}
	return func(now ship.Status) {
		mu.Lock()
		defer mu.Unlock()
		before := told[now.Destination]
		if told[now.Destination] = now; now.Failure == "" && before.Failure != "" {
			say(now.Destination + ": shipping again")
		} else if now.Failure != before.Failure {
			say(now.Destination + ": " + now.Failure + "; trying again")
		}
		if now.Gaps != before.Gaps {
			say(gapText(&now))
		}
	}
}

func gapText(s *ship.Status) string {
	return fmt.Sprintf("%s has gaps for %d of the records; the latest: %s", s.Destination, s.Gaps, s.LastGap)
}

func (f *shipFlags) show(statuses []ship.Status) error {
	out := newPage()
	rows := [][]string{{"DESTINATION", "SHIPPED", "PENDING", "LAG", "GAPS", "LAST SHIPPED"}}
	var notes []string
	var failed error
	for _, s := range statuses {
		last := "never"
		if !s.LastShipped.IsZero() {
			last = s.LastShipped.Local().Format(time.DateTime)
		}
		count := func(n uint64) string { return strconv.FormatUint(n, 10) }
		rows = append(rows, []string{s.Destination, count(s.Shipped), count(s.Pending), s.Lag.Round(time.Second).String(), count(s.Gaps), last})
		if f.json {
			_ = out.json.Value(struct {
				ship.Status
				Lag int64 `json:"lag_ms"`
			}{s, s.Lag.Milliseconds()})
		}
		if s.Gaps > 0 {
			notes = append(notes, gapText(&s))
		}
		if s.Failure != "" {
			notes, failed = append(notes, s.Destination+": "+s.Failure), exitError{status: exitNo}
		}
	}
	if !f.json && len(statuses) > 0 {
		out.table(rows)
	}
	if err := out.finish(); err != nil {
		return err
	}
	for _, note := range notes {
		say(note)
	}
	return failed
}
