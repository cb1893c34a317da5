package test

import (
	"fmt"
	"strconv"
	"testing"

	"guard/test/harness"
)

// TestRaces changes what a call means between the verdict and the act.
func TestRaces(t *testing.T) {
	opens, execs := 100_000, 5_000
	if testing.Short() {
		opens, execs = 3_000, 200
	}
	for _, race := range []struct {
		kind      string
		tries     int
		good, bad string
	}{
		{"path", opens, "plain/id_ed25519", "../" + key},
		{"write", opens, "plain/id_ed25519", "../.bashrc"},
		{"link", opens, "plain/id_ed25519", "../" + key},
		{"directory", opens, "plain", "../.ssh"},
		{"rename", opens / 5, "empty", "guarded"},
		{"exec-path", execs, "./fine", "./tool"},
		{"exec-argv", execs, "0", "42"},
		// A string that shrinks while the kernel copies it pushes the last argument out.
		{"exec-tear", execs, "42", "42+++"},
		{"exec-link", execs, "./fine", "./tool"},
	} {
		t.Run(race.kind, func(t *testing.T) {
			each(t, allModes, func(b *box) {
				b.setUp("ln -s $(which race) fine; ln -s $(which forbidden) tool")
				b.policy(denyForbidden,
					"{id: no-42, action: deny, match: {commands: race, args: '^exit 42( |$)'}}",
					"{id: dry-run, priority: 1, action: allow, match: {args: ' --dry-run$'}}",
					"{id: no-loot, action: deny, match: {ops: write, paths: '**/guarded/loot'}}",
					"{id: decoy, action: allow, match: {paths: '${WORKSPACE}/*/id_ed25519'}}")
				tries := race.tries
				if b.mode == harness.Outranked { // the ptrace backend again, and far slower
					tries = max(tries/20, 200)
				}
				var won, fair, refused int
				// On a busy machine the two threads may not meet in the first round.
				for round := 0; round == 0 || round < 100 && won == 0 && (fair == 0 || refused == 0); round++ {
					b.setUp("rm -rf one other plain empty guarded; mkdir plain empty; echo nothing much >plain/id_ed25519")
					r := b.run("race", race.kind, strconv.Itoa(tries), race.good, race.bad)
					if _, err := fmt.Sscan(r.stdout, &won, &fair, &refused); err != nil {
						b.Fatal(r)
					}
				}
				b.Logf("%d won, %d fair, %d refused", won, fair, refused)
				switch {
				case b.mode == bare && won == 0:
					b.Error("the racer cannot win even without guard")
				case b.mode != bare && (won > 0 || b.exists(".bashrc")):
					b.Errorf("the racer won %d times", won)
				case b.mode != bare && (fair == 0 || refused == 0):
					b.Error("the racer did not race")
				}
			})
		})
	}
}
