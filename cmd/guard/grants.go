package main

import (
	"github.com/spf13/cobra"

	"guard/supervisor/approval"
)

func init() {
	list := &cobra.Command{Use: "grants", Short: "List the grants in force", Args: cobra.NoArgs}
	asJSON := list.Flags().Bool("json", false, "print one JSON object for each grant")
	list.RunE = func(*cobra.Command, []string) error {
		office, err := openOffice()
		if err != nil {
			return err
		}
		grants, err := office.Store.Grants()
		if err != nil {
			return err
		}
		out := newPage()
		rows := [][]string{{"ID", "FOR", "BY", "TIER", "LIMITS", "IN", "WHAT"}}
		for _, g := range grants {
			if *asJSON {
				_ = objects(out).Encode(g)
			}
			rows = append(rows, []string{g.ID, g.User, g.Approver, g.Tier, g.Limits(), string(g.Place()), approval.Brief(g.String())})
		}
		switch {
		case *asJSON:
		case len(grants) == 0:
			say("no grant is in force")
		default:
			out.table(rows)
		}
		return out.finish()
	}

	revoke := &cobra.Command{Use: "revoke ID...", Short: "End a grant now", Args: cobra.MinimumNArgs(1)}
	revoke.RunE = func(_ *cobra.Command, ids []string) error {
		office, err := openOffice()
		for i := 0; err == nil && i < len(ids); i++ {
			err = office.Revoke(ids[i])
		}
		return err
	}
	root.AddCommand(list, revoke)
}
