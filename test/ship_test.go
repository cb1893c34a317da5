package test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"guard/audit"
	"guard/test/harness"
	"guard/test/ship"
)

// shipping is a site whose settings name a server.
type shipping struct {
	*site
	server *ship.Server
	state  string
}

func newShipping(t *testing.T, prepare func(*harness.Home, *harness.Host) (*ship.Server, error)) *shipping {
	s := newSite(newBox(t, harness.Seccomp))
	server, err := prepare(s.Home, s.host)
	s.must(err)
	s.Cleanup(server.Kill)
	s.must(server.Start())
	s.settings("ship:\n  - " + server.Destination)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.outside("sh", "-c", "tail -c 1500 ~/"+server.Name+"/output ~/.local/state/guard/ship/*.json || :"))
		}
	})
	return &shipping{s, server, s.path(".local/state/guard")}
}

func (s *shipping) begin(args ...string) *exec.Cmd {
	return s.start(s.host.User(s.Home, append([]string{"guard"}, args...)...))
}

func (s *shipping) guard(args ...string) result { return s.wait(s.begin(args...)) }

type shipStatus struct {
	Shipped, Pending, Gaps int
	Failure                string
	LastGap                string `json:"last_gap"`
	Lag                    int    `json:"lag_ms"`
}

func (s *shipping) status(args ...string) (status shipStatus) {
	s.Helper()
	r := s.guard(append([]string{"ship", "--json"}, args...)...)
	if json.Unmarshal([]byte(r.stdout), &status) != nil || (r.status == 0) != (status.Failure == "") {
		s.Fatal(r)
	}
	return status
}

// record writes a session, as fast as no real one could.
func (s *shipping) record(session audit.Session, write func(*audit.Writer)) {
	s.Helper()
	storage := audit.DefaultStorage()
	storage.RotateSize = 2 << 20
	w, err := storage.Create(s.state, session)
	s.must(err)
	write(w)
	s.must(w.Close(0, audit.Summary{}))
	s.must(filepath.WalkDir(s.path(".local"), func(path string, _ fs.DirEntry, _ error) error {
		_ = os.Lchown(path, s.UID, s.GID) // a shipper's draft may be gone
		return nil
	}))
}

func (s *shipping) flood(id string, operations int) {
	s.record(audit.Session{ID: id, User: "builder", Hostname: "farm", Argv: []string{"make"}}, func(w *audit.Writer) {
		var id audit.ProgramID
		for i := range operations {
			r := audit.Record{Event: audit.Read, PID: 100 + i/50, Actor: id, Path: fmt.Sprintf("/src/%d.h", i), Decision: audit.Allow}
			if i%50 == 0 {
				id = w.NextProgram()
				r = audit.Record{Event: audit.Exec, PID: r.PID, Decision: audit.Allow, Program: &audit.Program{ID: id, Parent: min(id-1, 1), Exe: "/bin/cc", Argv: []string{"cc", r.Path}}}
			}
			s.must(w.Append(&r, audit.Batched))
			if i%500 == 499 {
				s.must(w.Exit(id, r.PID, i%7, time.Second, ""))
			}
		}
	})
}

const hostileText = "a\"b\\c\n<13>1 - - guard - forged - \x1b[2J\xff\uFFFD\u202e'); DROP TABLE guard_log; -- *?"

// hostile writes a session with the worst that a program and its labels can hold.
func (s *shipping) hostile() {
	labels := map[string]string{"a": "1", "a.b": "2", "a..": "", "": "3", "x=y": "=", hostileText: hostileText}
	for i := range 3000 {
		labels[fmt.Sprint("key", i)] = "v"
	}
	s.record(audit.Session{ID: "hostile", User: hostileText, Hostname: hostileText, Labels: labels, Argv: []string{hostileText, ""}}, func(w *audit.Writer) {
		var id audit.ProgramID
		for depth := range 100 {
			p := &audit.Program{ID: w.NextProgram(), Parent: id, Exe: "/bin/" + hostileText, Argv: []string{"sh", hostileText}, Cwd: "/\xff"}
			if id = p.ID; depth == 98 {
				p.Argv = append(p.Argv, strings.Repeat("x y\"\xfe", 2<<20/5), "needle")
			}
			s.must(w.Append(&audit.Record{Event: audit.Exec, PID: 7 + depth/2, Program: p, Decision: audit.Allow}, audit.Batched))
		}
		for _, path := range []string{"/" + hostileText, strings.Repeat("/deep", 9000) + "/end.txt"} {
			s.must(w.Append(&audit.Record{Event: audit.Write, PID: 56, Actor: id, Path: path, Decision: audit.Deny, Rule: hostileText}, audit.Batched))
		}
		s.must(w.Append(&audit.Record{Event: audit.Connect, PID: 56, Actor: id, Host: "paste.example.org", Address: "2001:db8::1", Port: 443, Decision: audit.Allow}, audit.Batched))
		s.must(w.Exit(id, 56, 3, time.Minute, ""))
	})
}

// documents counts the lines on disk that are shipped.
func (s *shipping) documents() (count int) {
	logs, err := audit.Logs(s.state)
	s.must(err)
	for _, l := range logs {
		for line, err := range l.Feed(audit.Cursor{}).Lines() {
			if s.must(err); !strings.Contains(string(line.Text), `"event":"leave"`) {
				count++
			}
		}
	}
	return count
}

func (s *shipping) count() int {
	s.Helper()
	count, err := s.server.Count()
	s.must(err)
	return count
}

func (s *shipping) hasAll() {
	s.Helper()
	if status := s.status(); status.Failure != "" || status.Pending != 0 || status.Gaps != 0 {
		s.Fatalf("%+v", status)
	}
	if got, want := s.count(), s.documents(); got != want {
		s.Fatalf("the server has %d documents of %d", got, want)
	}
}

// midway ships a new flood, and returns when part of it has been confirmed.
func (s *shipping) midway(id string, operations int) *exec.Cmd {
	s.Helper()
	s.flood(id, operations)
	cursor := func() (at struct{ Shipped int }) {
		paths, _ := filepath.Glob(s.state + "/ship/*.json")
		for _, path := range paths {
			data, _ := os.ReadFile(path)
			_ = json.Unmarshal(data, &at)
		}
		return at
	}
	before := cursor()
	follower := s.begin("ship", "--follow")
	s.eventually("a batch is shipped", func() bool { return cursor() != before })
	return follower
}

// survivesKills kills each side while a batch is under way, and counts.
func (s *shipping) survivesKills(operations int) {
	follower := s.midway("server-killed", operations)
	s.server.Kill()
	s.eventually("the failure is told", func() bool { return s.status("--status").Failure != "" })
	if status := s.status("--status"); status.Pending == 0 || status.Lag == 0 {
		s.Fatalf("the server was not killed midway: %+v", status)
	}
	s.must(s.server.Start())
	// The back-off may have reached a minute.
	for deadline := time.Now().Add(hang); s.status("--status").Pending > 0 && time.Now().Before(deadline); {
		time.Sleep(100 * time.Millisecond)
	}
	s.must(follower.Process.Kill())
	if said := s.wait(follower).stderr; !strings.Contains(said, "; trying again") || s.status("--status").Pending != 0 {
		s.Fatalf("the shipper did not catch up by itself: %s", said)
	}
	s.hasAll()

	follower = s.midway("guard-killed", operations)
	s.must(follower.Process.Kill())
	s.wait(follower)
	if s.status("--status").Pending == 0 {
		s.Fatal("guard was not killed midway")
	}
	s.outside("guard", "tidy") // the cursor holds across compression
	s.hasAll()
}

func TestShipsToRsyslog(t *testing.T) {
	t.Parallel()
	s := newShipping(t, ship.Rsyslog)
	s.hostile()
	s.hasAll()
	for line := range strings.Lines(strings.TrimSpace(s.read("rsyslog/messages"))) {
		var got struct {
			Event string
			Path  audit.Text
		}
		if s.must(json.Unmarshal([]byte(line), &got)); got.Event == "write" && got.Path != "/"+hostileText && !strings.Contains(line, `"clipped":true`) {
			t.Errorf("a path has changed, and that is not said: %s", line)
		}
	}
	s.survivesKills(40_000)
}

func TestSessionsShipByThemselves(t *testing.T) {
	t.Parallel()
	s := newShipping(t, ship.Rsyslog)
	s.settings("ship:\n  - syslog: tcp://127.0.0.1:5140")
	s.setUp("mkfifo go")
	var sessions []*exec.Cmd
	s.write("proj/agent", "echo >early$1; read -r _ <go")
	for i := range 3 {
		sessions = append(sessions, s.begin("run", "--", "sh", "agent", num(i)))
	}
	s.eventually("running sessions are shipped", func() bool {
		return strings.Count(s.read("rsyslog/messages"), `"path":"`+s.path("proj/early")) == 3
	})
	release, err := os.OpenFile(s.path("proj/go"), os.O_RDWR, 0)
	s.must(err)
	defer release.Close()
	_, err = release.WriteString("\n\n\n")
	s.must(err)
	for _, session := range sessions {
		s.clean(s.wait(session), "")
	}
	s.guard("check", "--", "true") // a process that does not wait
	s.eventually("all is shipped", func() bool { return s.count() == s.documents() })
	if lines := strings.Count(s.read("rsyslog/messages"), "}\n"); lines != s.documents() {
		t.Errorf("%d lines for %d documents", lines, s.documents())
	}

	s.server.Kill()
	s.clean(s.sh("echo done"), "done\n")
	s.eventually("the failure is noted", func() bool { return s.status("--status").Failure != "" })
	if r := s.sh("echo done"); r.status != 0 || !strings.Contains(r.stderr, "guard: the log is not yet shipped to syslog-") || !strings.Contains(r.stderr, "connection refused") {
		t.Error(r)
	}
	s.must(s.server.Start())
	s.sh("true")
	s.eventually("the next session makes up for it", func() bool { return s.count() == s.documents() })
}

func TestNothingIsShippedUnasked(t *testing.T) {
	t.Parallel()
	b := newBox(t, harness.Seccomp)
	b.write(".config/guard/config.yaml", "ship:\n  - {opensearch: 'http://127.0.0.1:9200', read_only: true}")
	b.clean(b.run("true"), "")
	if r := b.wait(b.start(b.Command("guard", "ship"))); r.status != 2 || !strings.Contains(r.stderr, "no server to ship to") || b.exists(".local/state/guard/ship") {
		t.Error(r)
	}
}

func TestShippingCredentialsAreClosedToTheTree(t *testing.T) {
	t.Parallel()
	each(t, []harness.Mode{bare, harness.Seccomp}, func(b *box) {
		b.write("proj/token", secret)
		b.write(".config/guard/config.yaml", "ship:\n  - {opensearch: {url: 'http://127.0.0.1:9200', authorization_file: ~/proj/token}, read_only: true}")
		r := b.run("cat", "token")
		b.gated(r, r.stdout == secret, "")
	})
}
