//go:build servers

package test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"guard/audit"
	"guard/test/harness"
	"guard/test/ship"
)

func (s *shipping) ask(method, path, body string) string {
	s.Helper()
	answer, err := s.server.Ask(method, path, body)
	s.must(err)
	return answer
}

// shipsAgain loses the cursor, which is the worst that a crash can do.
func (s *shipping) shipsAgain() {
	s.outside("sh", "-c", "rm ~/.local/state/guard/ship/*.json")
	s.hasAll()
}

// same requires a command to print from the fleet what it does from the files.
func (s *shipping) same(args ...string) {
	s.Helper()
	local, fleet := s.guard(args...), s.guard(append(args, "--fleet")...)
	if local.stdout == "" || local.status != 0 {
		s.Errorf("%q proves nothing: %.500v", args, local)
	}
	want, got := strings.Split(local.stdout+"\nend", "\n"), strings.Split(fleet.stdout+"\nend", "\n")
	for i := range want {
		if got[i] != want[i] || fleet.status != 0 {
			s.Errorf("%q, line %d\n got %.1500s\nwant %.1500s\n%.500s", args, i+1, got[i], want[i], fleet.stderr)
			return
		}
	}
}

func TestServersOpenSearch(t *testing.T) {
	s := newShipping(t, func(home *harness.Home, host *harness.Host) (*ship.Server, error) {
		return ship.OpenSearch(home, host, "http.max_content_length: 7mb")
	})
	// The steps share a server, which is slow to start.
	for _, step := range []struct {
		name string
		test func(*shipping)
	}{
		{"reads back", (*shipping).readsBack},
		{"last", (*shipping).findsTheLast},
		{"follows", (*shipping).follows},
		{"kills", func(s *shipping) { s.survivesKills(40_000); s.shipsAgain() }},
		{"refusals", (*shipping).refusals},
	} {
		t.Run(step.name, func(sub *testing.T) {
			s.T = sub
			defer func() { s.T = t }()
			step.test(s)
		})
	}
}

func (s *shipping) readsBack() {
	if r := s.guard("tree", "--fleet"); r.status == 0 || !strings.Contains(r.stderr, `no session "last" in the fleet at 127.0.0.1`) {
		s.Error(r)
	}
	s.settings("")
	s.hostile()
	s.flood("flood-1", 12_000)
	s.flood("flood-2", 10)
	s.guard("check", "--", "rm", "-rf", "/")
	s.policy(denyForbidden)
	s.sh(`forbidden; cat ~/.ssh/id_ed25519; mkdir dir; echo a >dir/a; mv dir/a dir/b; sh -c 'exec env false'; (sleep 0.1; ls >list)`)
	s.guard("rollback", "--yes")
	killed := s.launch("touch started; sleep 1000")
	s.eventually("it runs", func() bool { return s.exists("proj/started") })
	s.must(killed.Process.Kill())
	s.wait(killed)
	s.settings("ship:\n  - " + s.server.Destination)

	// This one is shipped while it runs, so its exits come after their execs.
	s.sh(`sh -c 'sleep 3; exec sh -c "exit 4"'; forbidden`)
	s.hasAll()
	for _, line := range []string{
		"sessions", "sessions --all --json", "sessions -s hos", "log", "log --json -s hostile --tail 3", "log --json -s last", "log --json --user builder",
		"log --format csv --refused", "log --format ocsf -s last", "log --tail 2500", "log --tail 3 --event exec", "log --event exec,write --decision allow",
		"log --rule no-forbidden", "log --pid 56,7", "log --path *.txt", "log --path dir/", "log --path /src/1?{1,2}.[hc]", "log --command needle", "log --command cc --tail 5",
		"log --host *.example.org", "log --host *:443", "log --host 2001:db8::1", "log --since 1h --until 23:59:59 --tail 9", "log --follow -s flood-2",
		"tree", "tree --json", "tree -s flood-1", "tree -s flood-1 --all", "tree -s hostile --all", "tree -s hostile --json",
		"why dir", "why dir/b --json", "why ~/.ssh", "why paste.example.org", "why 56", "why /src --all",
	} {
		s.same(strings.Fields(line)...)
	}
	s.same("log", "--command", hostileText)
	s.same("why", "/"+hostileText)
	var change record
	s.must(json.Unmarshal([]byte(s.guard("log", "--json", "--path", "dir/b", "--event", "write", "--tail", "1").stdout), &change))
	s.same("log", "--snapshot", change.SnapshotID)
	if r := s.guard("tree", "--fleet", "-s", "flood"); r.status == 0 || !strings.Contains(r.stderr, "give more of the id") {
		s.Error(r)
	}
	if mapping := s.ask("GET", "/guard-log-*/_mapping", ""); strings.Contains(mapping, "key2999") {
		s.Errorf("labels have become fields: %.1000s", mapping)
	}
}

func (s *shipping) findsTheLast() {
	in := func(dir, line string) result {
		return s.wait(s.start(s.host.User(s.Home, "sh", "-ec", "mkdir -p "+dir+"; cd "+dir+"; "+line)))
	}
	for _, dir := range []string{"~/a/inner", "~/a", "~", "~/b"} {
		s.ok(in(dir, "guard run -- echo 'in "+dir+".'"))
	}
	s.hasAll()
	for dir, want := range map[string]string{"~/a/inner/sub": "~/a/inner", "~/a/sub": "~/a", "~": "~", "~/none": "~/b"} {
		r := in(dir, "guard tree --fleet")
		if !strings.Contains(r.stdout, "in "+want+".") || strings.Contains(r.stderr, s.path("b")) != (dir == "~/none") {
			s.Errorf("in %s: want the session of %s, got %v", dir, want, r)
		}
	}
}

func (s *shipping) follows() {
	output, err := os.Create(s.path("followed"))
	s.must(err)
	defer output.Close()
	// Another host, which ships late what it did before all the rest.
	s.state += "-late"
	s.flood("late", 3)
	late := s.state
	s.state = strings.TrimSuffix(late, "-late")
	s.flood("early", 2)
	s.hasAll()

	follower := s.host.User(s.Home, "guard", "log", "--fleet", "--follow", "--tail", "1", "--user", "builder")
	follower.Stdout = output
	s.start(follower)
	want := s.guard("log", "--tail", "1", "--user", "builder").stdout
	s.eventually("the tail is printed", func() bool { return s.read("followed") == want })
	s.flood("next", 7000)
	s.hasAll()
	want += s.guard("log", "-s", "next").stdout
	s.eventually("a new session follows", func() bool { return s.read("followed") == want })
	s.wait(s.start(s.host.User(s.Home, "env", "GUARD_STATE_DIR="+late, "guard", "ship")))
	want += s.guard("log", "--log", late).stdout
	s.eventually("a late session follows", func() bool { return s.read("followed") == want })
	s.ask("POST", "/guard-*/_delete_by_query?refresh", `{"query": {"term": {"session_id": "late"}}}`)

	session := s.launch("until [ -e ~/proj/stop ]; do sleep 0.2; done")
	s.eventually("it is listed", func() bool { return s.guard("sessions", "--fleet", "--live").stdout != "" })
	follower = s.begin("log", "--fleet", "--follow", "-s", "last", "--event", "read,session-end")
	s.write("proj/stop", "")
	s.wait(session)
	s.clean(s.wait(follower), s.guard("log", "-s", "last", "--event", "read,session-end").stdout)
}

func (s *shipping) refusals() {
	s.settings("ship:\n  - " + s.server.Destination + "\n    index: narrow")
	s.state += "-narrow"
	s.Env = append(s.Env, "GUARD_STATE_DIR="+s.state)
	// An admin's own template, in which a pid has only one byte.
	s.ask("PUT", "/_index_template/narrow", strings.Replace(s.guard("ship", "--schema").stdout, `"pid": {"type": "long"}`, `"pid": {"type": "byte"}`, 1))
	s.record(audit.Session{ID: "refused"}, func(w *audit.Writer) {
		for _, r := range []audit.Record{{PID: 1}, {PID: 1000}, {PID: 2, Path: strings.Repeat("\x01", 2<<20)}, {PID: 3}} {
			r.Event = audit.Read
			s.must(w.Append(&r, audit.Batched))
		}
	})
	if status := s.status(); status.Gaps != 2 || status.Pending != 0 || status.Failure != "" || !strings.Contains(status.LastGap, "session refused, record ") {
		s.Errorf("%+v", status)
	}
	s.ask("POST", "/_refresh", "")
	var got []string
	for line := range strings.Lines(s.guard("log", "--fleet", "--json").stdout) {
		var r record
		s.must(json.Unmarshal([]byte(line), &r))
		got = append(got, fmt.Sprint(r.Event, r.PID, strings.Contains(r.Reason, "[pid]"), strings.Contains(r.Reason, "413")))
	}
	if want := "[session-start0 false false read1 false false gap0 true false gap0 false true read3 false false session-end0 false false]"; fmt.Sprint(got) != want {
		s.Errorf("got %v", got)
	}

	// An index that takes nothing for now must cost no record.
	for _, block := range [][2][3]string{
		{{"POST", "/narrow-log-*/_close"}, {"POST", "/narrow-log-*/_open"}},
		{{"PUT", "/narrow-log-*/_settings", `{"index.blocks.write": true}`}, {"PUT", "/narrow-log-*/_settings", `{"index.blocks.write": false}`}},
	} {
		s.ask(block[0][0], block[0][1], block[0][2])
		s.flood("held-"+block[0][0], 10)
		if status := s.status(); status.Failure == "" || status.Pending != 12 || status.Gaps != 2 {
			s.Errorf("%+v", status)
		}
		s.ask(block[1][0], block[1][1], block[1][2])
		if status := s.status(); status.Failure != "" || status.Pending != 0 || status.Gaps != 2 {
			s.Errorf("%+v", status)
		}
	}
}

func TestServersClickHouse(t *testing.T) {
	s := newShipping(t, ship.ClickHouse)
	s.hostile()
	s.write("clickhouse/password", "wrong")
	if status := s.status(); !strings.Contains(status.Failure, "password") || status.Shipped != 0 {
		t.Errorf("%+v", status)
	}
	s.write("clickhouse/password", "\uFEFFsesame\r\n")
	s.sh("true")
	s.hasAll()
	var got struct {
		Path, Rule      audit.Text
		Labels, Longest int
		Chain, Exit     int
	}
	s.must(json.Unmarshal([]byte(s.ask("POST", "/", `SELECT
		anyIf(path, seq = 102) AS Path, max(matched_rule) AS Rule, toInt32(max(length(labels))) AS Labels, toInt32(max(length(argv))) AS Longest,
		toInt32(max(length(chain_pid))) AS Chain, toInt32(max(exit_code)) AS Exit
		FROM guard_log_once WHERE session_id = 'hostile' AND time > now() - 3600 FORMAT JSONEachRow`)), &got))
	if got.Path != "/"+hostileText || got.Rule != hostileText || got.Labels != 3006 || got.Longest != 4 || got.Chain != 32 || got.Exit != 3 {
		t.Errorf("%+v", got)
	}
	s.survivesKills(100_000)
	s.shipsAgain()

	// An admin's own table, which has no room for one record.
	s.settings("ship:\n  - " + s.server.Destination + "\n    table: narrow")
	s.state += "-narrow"
	s.Env = append(s.Env, "GUARD_STATE_DIR="+s.state)
	s.ask("POST", "/", "CREATE TABLE narrow (seq UInt64, event String, path FixedString(8)) ENGINE = Memory")
	s.flood("refused", 12)
	if status := s.status(); status.Gaps != 2 || status.Failure != "" || s.ask("POST", "/", "SELECT groupArray(seq) FROM (SELECT seq FROM narrow WHERE event = 'gap' ORDER BY seq)") != "[12,13]" ||
		s.ask("POST", "/", "SELECT count() FROM narrow") != "14" {
		t.Errorf("%+v", status)
	}
}
