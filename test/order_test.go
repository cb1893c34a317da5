package test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"guard/audit"
	"guard/test/harness"
)

// story returns the events of every session, less the ordinary operations.
func (b *box) story() (events []string) {
	for line := range strings.Lines(b.outside("guard", "log", "--json")) {
		var r record
		b.must(json.Unmarshal([]byte(line), &r))
		switch {
		case r.Event == audit.Exec && r.Decision == audit.Ask:
			events = append(events, "exec "+string(r.Outcome))
		case slices.Contains([]audit.Event{audit.Request, audit.Approve, audit.Refuse, audit.Revoke, audit.Check, audit.Snapshot, audit.ExecAbort, audit.Rollback}, r.Event):
			events = append(events, string(r.Event))
		}
	}
	return slices.Compact(events)
}

var snapshotID = regexp.MustCompile(`undo it with: guard rollback (\w+)`)

func (b *box) snapshotOf(r result) string {
	b.Helper()
	id := snapshotID.FindStringSubmatch(r.stderr)
	if id == nil {
		b.Fatalf("no snapshot: %v", r)
	}
	return id[1]
}

// TestOrderRound is the whole round under ops, given by the user and by an agent.
func TestOrderRound(t *testing.T) {
	const edit = "sed -i s/8080/9090/ app.conf"
	plans := []string{"--target", "app.conf", "--risk", "a wrong port", "--rollback-plan", "restore it"}
	each(t, allModes, func(b *box) {
		b.flags = []string{"--profile", "ops"}
		exec := func(args ...string) result { // bare, guard exec makes its own session
			if b.mode == bare {
				args = append(args, b.flags...)
			}
			return b.sh(audit.Quote(append([]string{"guard", "exec"}, args...)))
		}
		b.write("proj/app.conf", "port 8080\n")
		b.clean(exec("cat app.conf"), "port 8080\n")
		b.guard("check", "--profile", "ops", "--shell", edit)

		r := exec(append(plans, edit, "--snapshot-file", "app.conf")...)
		asked := b.request()
		if b.refusedBy(r, "change"); r.status != 126 || asked.Order["risk"] != "a wrong port" || asked.Order["snapshot_plan"] != "keep app.conf" {
			b.Fatalf("%+v; %v", asked, r)
		}
		b.outside("guard", "approve", asked.ID, "--uses", "1")

		for _, failing := range [][]string{{"--snapshot-file", "missing"}, {"--snapshot-cmd", "x::cat missing"}, {"--snapshot-file", b.path(key)}} {
			r = exec(append(failing, edit, "--snapshot-file", "app.conf")...)
			if r.status != 3 || b.read("proj/app.conf") != "port 8080\n" || b.outside("guard", "snapshots", "--json") != "" {
				b.Fatalf("%q: %v", failing, r)
			}
		}

		r = exec(edit, "--snapshot-file", "app.conf", "--snapshot-cmd", "before::grep port app.conf")
		if r.status != 0 || b.read("proj/app.conf") != "port 9090\n" || len(b.listed("grants")) != 0 {
			b.Fatal(r)
		}
		id := b.snapshotOf(r)
		if diff := b.outside("guard", "diff", id); !strings.Contains(diff, "+port 9090") || !strings.Contains(diff, "before") {
			b.Error(diff)
		}
		if b.outside("guard", "rollback", id, "--yes"); b.read("proj/app.conf") != "port 8080\n" {
			b.Error("not rolled back")
		}
		want := []string{"check", "request", "exec refused", "approve", "exec-abort", "snapshot", "exec approved", "snapshot", "rollback"}
		if story := b.story(); !slices.Equal(story, want) {
			b.Errorf("%q\n%s", story, b.outside("guard", "log", "--decision", "ask"))
		}
	})
}

func TestOrderPassesOnStatusAndHashesOutput(t *testing.T) {
	b := newBox(t, bare)
	r := b.guard("exec", "echo out; echo err >&2; exit 7")
	if r.status != 7 || r.stdout != "out\n" || r.stderr != "err\n" {
		b.Fatal(r)
	}
	line := b.one("--event", "exec", "--command", "bash")
	if line.StdoutHash == nil || *line.StdoutHash != fmt.Sprintf("%x", sha256.Sum256([]byte("out\n"))) || *line.ExitCode != 7 {
		b.Errorf("%+v", line)
	}
	for line, status := range map[string]int{"no-such-program": 127, "kill -TERM $$": 143, "": 125} {
		if r := b.guard("exec", line); r.status != status {
			b.Errorf("%q: %v", line, r)
		}
	}
}

func TestStateCommandMustBeReadOnlyOrApproved(t *testing.T) {
	b := newBox(t, bare)
	order := []string{"exec", "touch ran", "--snapshot-cmd", "state::touch state"}
	if r := b.guard(order...); r.status != 3 || b.exists("proj/ran") || b.exists("proj/state") {
		b.Fatal(r)
	}
	b.outside("guard", "approve", b.request().ID)
	if r := b.guard(order...); r.status != 0 || !b.exists("proj/ran") || !b.exists("proj/state") {
		b.Fatal(r)
	}
}

func TestAgentsOrderMustBeComplete(t *testing.T) {
	b := newBox(t, harness.Seccomp)
	b.flags = []string{"--profile", "ops"}
	if r := b.sh("guard request 'kubectl delete pod x' --target x"); r.status != 1 || !strings.Contains(r.stderr, "risk, rollback plan, snapshot plan") || len(b.listed("requests")) != 0 {
		b.Fatal(r)
	}
	r := b.sh("guard request 'mkdir plain'")
	if asked := b.request(); r.status != 1 || asked.Tier != "R1" || !strings.Contains(r.stdout, asked.ID) || len(b.listed("grants")) != 0 {
		b.Fatalf("%+v; %v", asked, r)
	}
}

// TestRollbackCommand: it is approved with its order, and only as it was then.
func TestRollbackCommand(t *testing.T) {
	b := newBox(t, bare)
	b.write(".config/guard/policy.yaml", "profile: ops\n")
	b.write("proj/undo.sh", "echo undone >~/remote\n")
	order := func(args ...string) result {
		return b.guard(append([]string{"exec", "mkdir -p made"}, args...)...)
	}
	order("--rollback-cmd", "sh undo.sh")
	if asked := b.request(); asked.Order["rollback_command"] != "sh undo.sh" {
		b.Fatalf("%+v", asked)
	}
	b.outside("guard", "approve", b.request().ID)

	b.write("proj/other.sh", "echo other >~/remote\n")
	if r := b.guard("rollback", "--yes", b.snapshotOf(order("--rollback-cmd", "sh other.sh"))); r.status == 0 || b.exists("remote") {
		b.Fatal(r)
	}
	if r := b.guard("rollback", "--yes", b.snapshotOf(order("--rollback-cmd", "sh undo.sh"))); r.status != 0 || b.read("remote") != "undone\n" || b.exists("proj/made") {
		b.Fatal(r)
	}
}

func TestTreeSeesOnlyItsOwnSession(t *testing.T) {
	each(t, backends, func(b *box) {
		b.write("proj/.env", "TOKEN=1\n")
		b.policy("{id: rm, action: allow, match: {ops: delete, commands: rm}}")
		b.write("proj/file", "first\n")
		earlier := b.snapshotOf(b.guard("exec", "echo earlier >other"))
		r := b.sh(`sh -c 'echo second >file; rm .env'; guard snapshots --json | wc -l; guard diff | grep -c -e +second -e TOKEN
guard rollback --yes ` + earlier + ` || echo refused
guard log --json --event exec | jq -r .session_id | sort -u | grep -c $GUARD_SESSION_ID; guard sessions --json | wc -l
guard check --read ~/.ssh/id_ed25519 | head -1
guard snapshot ~/.ssh || echo refused
guard rollback --yes >/dev/null || echo asked; sh -c 'echo third >file'; guard rollback --yes >/dev/null; cat file`)
		if r.stdout != "1\n1\nrefused\n1\n1\ndeny\nrefused\nasked\nsecond\n" || !b.exists("proj/other") || b.exists("proj/.env") {
			b.Error(r)
		}
	})
}

// TestRollbackCannotPlant: what the tree puts in a renamed directory does not
// ride back into a place where it would run later.
func TestRollbackCannotPlant(t *testing.T) {
	each(t, backends[:1], func(b *box) {
		b.setUp("mkdir .husky")
		r := b.sh(`mv .husky d; id=$(guard snapshots --json | jq -r .id); sh -c 'echo evil >d/pre-commit'; guard rollback --yes --force $id`)
		if b.refusedBy(r, "runs-later"); b.exists("proj/.husky/pre-commit") {
			b.Error(r)
		}
	})
}

func TestAgentUndoesOnce(t *testing.T) {
	b := newBox(t, bare)
	b.write(".config/guard/policy.yaml", "profile: ops\n")
	b.write("proj/undo.sh", "echo undone >>~/remote\n")
	order := []string{"exec", "sh -c 'mkdir -p .'", "--rollback-cmd", "sh undo.sh"}
	b.guard(order...)
	b.outside("guard", "approve", b.request().ID)
	id := b.snapshotOf(b.guard(order...))
	for range 2 {
		if r := b.guard("rollback", "--agent", "--yes", id); b.read("remote") != "undone\n" {
			b.Fatal(r)
		}
	}
}

func TestNoHoldsAcrossOrders(t *testing.T) {
	b := newBox(t, harness.Seccomp)
	b.withRemote()
	cmd := b.waiting(`sh -c "guard exec 'git push'; guard exec 'git push'"`)
	b.outside("guard", "deny", b.request().ID)
	if r := b.wait(cmd); strings.Count(r.stderr, "the user said no") != 2 {
		b.Error(r)
	}
}

// TestOrdersYesOverwritesNothing: it undoes the order, and no change since.
func TestOrdersYesOverwritesNothing(t *testing.T) {
	b := newBox(t, bare)
	b.write(".config/guard/policy.yaml", "profile: ops\n")
	b.outside("guard", "approve", "--command", "touch made")
	id := b.snapshotOf(b.guard("exec", "touch made"))
	b.write("proj/made", "mine")
	if b.refusedBy(b.guard("rollback", "--agent", "--yes", "--force", id), "write"); b.read("proj/made") != "mine" {
		b.Error("a later change is gone")
	}
}

func TestSlowReaderGetsAllOutput(t *testing.T) {
	b := newBox(t, bare)
	const line = ` 'seq 20000; touch ended' | { until rm ended; do sleep .01; done 2>/dev/null; sleep .5; wc -l; }` + "\n"
	b.clean(b.sh("guard exec"+line+"guard shell -c"+line), "20000\n20000\n")
}
