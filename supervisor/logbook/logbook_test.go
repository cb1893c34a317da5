package logbook

import (
	"testing"
	"testing/synctest"
	"time"

	"guard/audit"
)

func TestDeskHasOneSessionADay(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("HOME", dir)
	t.Setenv("XDG_CONFIG_HOME", dir)
	t.Setenv("GUARD_STATE_DIR", dir)
	synctest.Test(t, func(t *testing.T) {
		for _, pause := range []time.Duration{0, time.Second, 24 * time.Hour} {
			time.Sleep(pause)
			if err := Desk(audit.Record{Event: audit.Revoke}); err != nil {
				t.Fatal(err)
			}
		}
	})
	v, err := audit.Verify(dir, "", "")
	// A start, and a record and a leave for each command.
	if err != nil || !v.OK() || len(v.Sessions) != 2 || v.Sessions[0].Records != 5 || v.Sessions[1].Records != 3 {
		t.Errorf("%+v, %v", v, err)
	}
}
