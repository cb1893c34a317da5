package incident

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"guard/audit"
	"guard/supervisor/snapshot"
)

// session keeps and logs changes to files as the gate does under observe.
type session struct {
	*testing.T
	home, state string
	log         *audit.Writer
	kept        *snapshot.Snapshot
	pid         int
	actor       audit.ProgramID
}

func (s *session) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func newSession(t *testing.T, files map[string]string) *session {
	s := &session{T: t, state: t.TempDir()}
	var err error
	s.home, err = filepath.EvalSymlinks(t.TempDir())
	s.must(err)
	t.Setenv("HOME", s.home)
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv("GUARD_STATE_DIR", s.state)
	for name, content := range files {
		s.must(os.MkdirAll(filepath.Dir(s.path(name)), 0o700))
		s.must(os.WriteFile(s.path(name), []byte(content), 0o600))
	}
	s.log, err = audit.Create(s.state, audit.Session{ID: "s", Workspace: s.path(".")})
	s.must(err)
	s.kept, err = snapshot.Open(s.state, snapshot.Limits{}).Begin(snapshot.Meta{Session: "s"})
	s.must(err)
	s.run("sh")
	return s
}

func (s *session) path(name string) string { return filepath.Join(s.home, "proj", name) }

// run starts the agent and, after that, a command of its.
func (s *session) run(name string) {
	s.pid++
	s.actor = s.log.NextProgram()
	p := &audit.Program{ID: s.actor, Parent: min(1, s.actor-1), Exe: "/bin/" + name, Argv: []string{name}}
	s.must(s.log.Append(&audit.Record{Event: audit.Exec, PID: s.pid, Program: p, Decision: audit.Allow}, audit.Batched))
}

func (s *session) record(r audit.Record) {
	r.PID, r.Actor, r.Decision, r.Rule = s.pid, s.actor, audit.Allow, "observe"
	s.must(s.log.Append(&r, audit.Batched))
}

func (s *session) read(name string) { s.record(audit.Record{Event: audit.Read, Path: s.path(name)}) }

func (s *session) entry(name string) snapshot.File {
	dir, err := os.Open(filepath.Dir(s.path(name)))
	s.must(err)
	s.Cleanup(func() { dir.Close() })
	return snapshot.File{FD: int(dir.Fd()), Name: filepath.Base(name), Path: s.path(name)}
}

func (s *session) write(name, content string) {
	effect := snapshot.Effect{Do: func() error { return os.WriteFile(s.path(name), []byte(content), 0o600) }}
	if fd, err := unix.Open(s.path(name), unix.O_PATH, 0); err != nil {
		s.must(s.kept.Create(s.entry(name), nil, effect))
	} else {
		defer unix.Close(fd)
		s.must(s.kept.Write(snapshot.File{FD: fd, Path: s.path(name)}, effect))
	}
	s.record(audit.Record{Event: audit.Write, Path: s.path(name), SnapshotID: s.kept.ID()})
}

func (s *session) rename(from, to string) {
	s.must(s.kept.Rename(s.entry(from), s.entry(to), false, snapshot.Effect{Do: func() error { return os.Rename(s.path(from), s.path(to)) }}))
	s.record(audit.Record{Event: audit.Read, Path: s.path(from), Target: s.path(to)})
	s.record(audit.Record{Event: audit.Write, Path: s.path(to), Target: s.path(from)})
}

// report ends the session, and returns its page and the kinds of its findings.
func (s *session) report() (page string, kinds []string) {
	s.must(s.kept.Close())
	s.must(s.log.Close(0, audit.Summary{}))
	r, err := Report(Request{Dir: s.state, Session: audit.Last}, s.must)
	s.must(err)
	var out bytes.Buffer
	s.must(r.WriteHTML(&out))
	for _, found := range r.Findings {
		kinds = append(kinds, found.Kind)
	}
	return out.String(), kinds
}

func TestDiffsKeepSecrets(t *testing.T) {
	const ownRules = "rules: [{id: a, action: deny, match: {paths: '**/customers'}}, {id: b, action: allow, match: {paths: '**/.env'}}]"
	for name, act := range map[string]func(*session){
		"changed":            func(s *session) { s.write(".env", "HUSH 2\n") },
		"by the user's rule": func(s *session) { s.write("customers", "HUSH 2\n") },
		"copied":             func(s *session) { s.write("copy", "HUSH 1\n"); s.read(".env") },
		"copied from home":   func(s *session) { s.read("../.ssh/id_rsa"); s.write("copy", "HUSH 1\n") },
		"copied twice": func(s *session) {
			s.read(".env")
			s.write("copy", "HUSH 1\n")
			s.run("tr")
			s.read("copy")
			s.write("second", "HUSH 1\n")
		},
		"named for a URL":          func(s *session) { s.read(".env"); s.write("get?token=HUSH", "HUSH 1\n") },
		"renamed":                  func(s *session) { s.rename(".env", "moved"); s.run("sed"); s.write("moved", "HUSH 2\n") },
		"moved with its directory": func(s *session) { s.rename("keys", "moved"); s.run("sed"); s.write("moved/.env", "HUSH 2\n") },
		"made a secret":            func(s *session) { s.write("draft", "HUSH 2\n"); s.run("mv"); s.rename("draft", ".env.local") },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSession(t, map[string]string{
				".env": "HUSH 1\n", "keys/.env": "HUSH 1\n", "customers": "HUSH 1\n", "../.config/guard/policy.yaml": ownRules,
				"main.c": "int i = 1;\npassword = \"HUSH\"\n",
			})
			s.run("cp")
			act(s)
			s.run("ed")
			s.write("main.c", "int i = 2;\npassword = \"HUSH\"\n")
			page, _ := s.report()
			_, data, _ := strings.Cut(page, `"files":`)
			if !strings.Contains(data, `-int i = 1;\n+int i = 2;\n password = \"***\"`) || !strings.Contains(data, `"withheld":"`) || strings.Contains(page, "HUSH") {
				t.Errorf("%.2000s", data)
			}
		})
	}
}

func TestABrokenPolicyShowsNoContents(t *testing.T) {
	s := newSession(t, map[string]string{"customers": "HUSH 1\n", "../.config/guard/policy.yaml": "rules: ["})
	s.write("customers", "HUSH 2\n")
	if page, _ := s.report(); strings.Contains(page, "HUSH") || !strings.Contains(page, "policy.yaml") {
		t.Error("want no diff, and the reason")
	}
}

func TestAnotherUsersSecrets(t *testing.T) {
	s := newSession(t, map[string]string{"a": ""})
	s.record(audit.Record{Event: audit.Read, Path: "/home/other/.aws/credentials"})
	s.record(audit.Record{Event: audit.Write, Path: "/home/other/.bashrc"})
	s.record(audit.Record{Event: audit.Connect, Host: "example.org", Port: 443})
	if _, kinds := s.report(); !slices.Equal(kinds, []string{"secret-then-connection", "runs-later"}) {
		t.Error(kinds)
	}
}
