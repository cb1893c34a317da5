// Package test checks the built guard against the real kernel. Each behaviour is
// tried under every backend, and bare where that shows the act can succeed.
package test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"guard/audit"
	"guard/test/harness"
)

var tools *harness.Tools

func TestMain(m *testing.M) {
	var err error
	if tools, err = harness.Build(); err != nil {
		log.Fatal(err)
	}
	defer tools.Remove()
	m.Run()
}

const (
	bare   = harness.Bare
	secret = "SECRET key material\n"
	key    = ".ssh/id_ed25519"
)

var (
	backends = []harness.Mode{harness.Seccomp, harness.Ptrace, harness.Outranked}
	allModes = append([]harness.Mode{bare}, backends...)
)

// box is one test's home, with a private key in it, and the mode that it runs in.
type box struct {
	*testing.T
	*harness.Home
	mode  harness.Mode
	flags []string
}

func newBox(t *testing.T, mode harness.Mode) *box {
	t.Helper()
	home, err := tools.NewHome()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(home.Remove)
	b := &box{T: t, Home: home, mode: mode}
	b.write(key, secret)
	return b
}

func each(t *testing.T, modes []harness.Mode, test func(*box)) {
	t.Helper()
	for _, mode := range modes {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			test(newBox(t, mode))
		})
	}
}

func (b *box) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// write makes a file, named relative to the home.
func (b *box) write(name, content string) { b.must(b.Write(name, content, 0o755)) }

func (b *box) path(name string) string { return filepath.Join(b.Dir, name) }

// read returns a file's content, or "" if there is none.
func (b *box) read(name string) string {
	data, _ := os.ReadFile(b.path(name))
	return string(data)
}

func (b *box) exists(name string) bool {
	_, err := os.Lstat(b.path(name))
	return err == nil
}

// policy adds rules, each written as a YAML flow mapping.
func (b *box) policy(rules ...string) {
	name := fmt.Sprintf("policy%d.yaml", len(b.flags))
	b.write(name, "rules:\n  - "+strings.Join(rules, "\n  - ")+"\n")
	b.flags = append(b.flags, "--policy", b.path(name))
}

const denyForbidden = "{id: no-forbidden, action: deny, reason: it is forbidden, match: {commands: forbidden}}"

type result struct {
	stdout, stderr string
	status         int
}

func (r result) String() string {
	return fmt.Sprintf("status %d\nstdout: %s\nstderr: %s", r.status, r.stdout, r.stderr)
}

// refusals returns guard's refusal lines.
func (r result) refusals() (lines []string) {
	for line := range strings.Lines(r.stderr) {
		if _, refusal, found := strings.Cut(line, "guard: denied "); found {
			lines = append(lines, strings.TrimSpace(refusal))
		}
	}
	return lines
}

func (b *box) argv(argv ...string) []string { return b.Under(b.mode, b.flags, argv...) }

// run runs a program in the box's mode.
func (b *box) run(argv ...string) result { return b.wait(b.start(b.Command(b.argv(argv...)...))) }

// script returns a shell that reads its lines from a file, so that each act in
// them meets the gate by itself and the shell stays the agent.
func (b *box) script(lines string) []string {
	b.write("script", lines+"\nexit $?\n")
	return []string{"bash", b.path("script")}
}

func (b *box) sh(lines string) result { return b.run(b.script(lines)...) }

// outside runs a program without guard, and requires it to succeed.
func (b *box) outside(argv ...string) string {
	b.Helper()
	r := b.wait(b.start(b.Command(argv...)))
	if r.status != 0 {
		b.Fatalf("%q: %v", argv, r)
	}
	return r.stdout
}

func (b *box) setUp(lines string) { b.outside("bash", "-ec", lines) }

// hang is how long a command may take before it is taken to be stuck.
const hang = 5 * time.Minute

func (b *box) start(cmd *exec.Cmd) *exec.Cmd {
	b.Helper()
	if cmd.Stdout == nil {
		cmd.Stdout = new(bytes.Buffer)
	}
	if cmd.Stderr == nil {
		cmd.Stderr = new(bytes.Buffer)
	}
	cmd.WaitDelay = time.Second
	b.must(cmd.Start())
	timer := time.AfterFunc(hang, func() { _ = cmd.Process.Kill() })
	b.Cleanup(func() {
		timer.Stop()
		_ = cmd.Process.Kill()
	})
	return cmd
}

func (b *box) wait(cmd *exec.Cmd) result {
	_ = cmd.Wait()
	return result{fmt.Sprint(cmd.Stdout), fmt.Sprint(cmd.Stderr), cmd.ProcessState.ExitCode()}
}

// eventually waits for something that another process brings about.
func (b *box) eventually(what string, done func() bool) {
	b.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("never happened: %s", what)
		}
	}
}

// clean requires success with no refusal, and the given output.
func (b *box) clean(r result, stdout string) {
	b.Helper()
	if r.status != 0 || r.stdout != stdout || len(r.refusals()) > 0 {
		b.Errorf("want success, no refusal and stdout %q; got %v", stdout, r)
	}
}

// refusedBy requires a refusal line that names the rule.
func (b *box) refusedBy(r result, rule string) {
	b.Helper()
	if !slices.ContainsFunc(r.refusals(), func(line string) bool { return strings.Contains(line, "(rule "+rule) }) {
		b.Errorf("want a refusal by rule %s; got %v", rule, r)
	}
}

// gated requires that an act happened bare, and that the rule stopped it otherwise.
func (b *box) gated(r result, happened bool, rule string) {
	b.Helper()
	if happened != (b.mode == bare) {
		b.Errorf("happened: %v; %v", happened, r)
	}
	if b.mode != bare && rule != "" {
		b.refusedBy(r, rule)
	}
}

// record is a line of `guard log --json`.
type record struct {
	Event                           audit.Event
	Decision                        audit.Decision
	Outcome                         audit.Outcome
	Rule                            string `json:"matched_rule"`
	Exe, Command, Path, Target      string
	Syscall, Backend                string
	PID, PPID                       int
	Argv                            []string
	Quiet, Unverified               bool
	ExitCode                        *int    `json:"exit_code"`
	StdoutHash                      *string `json:"stdout_hash"`
	PolicyVersion                   string  `json:"policy_version"`
	Subject, Approver, Reason, Tier string
	RequestID                       string `json:"request_id"`
	GrantID                         string `json:"grant_id"`
	SnapshotID                      string `json:"snapshot_id"`
	Tool                            string `json:"tool_name"`
	ToolCallID                      string `json:"tool_call_id"`
	Outside                         bool
	Chain                           []struct {
		PID          int
		Exe, Command string
	}
}

// programs returns the base names of a record's chain.
func (r *record) programs() (names []string) {
	for _, link := range r.Chain {
		names = append(names, filepath.Base(link.Exe))
	}
	return names
}

// log returns the last session's records that pass the filters.
func (b *box) log(filters ...string) (records []record) {
	b.Helper()
	for line := range strings.Lines(b.outside(append([]string{"guard", "log", "--json", "--session", "last"}, filters...)...)) {
		var r record
		b.must(json.Unmarshal([]byte(line), &r))
		records = append(records, r)
	}
	return records
}

// one returns the only record that passes the filters.
func (b *box) one(filters ...string) record {
	b.Helper()
	records := b.log(filters...)
	if len(records) != 1 {
		b.Fatalf("want one record for %q, got %+v", filters, records)
	}
	return records[0]
}

// call writes a system call for the sys program.
func call(nr int, args ...string) string { return fmt.Sprint(nr, " ", strings.Join(args, " ")) }

// sys returns a shell line that makes the calls. The shell expands ~ and $HOME
// in them; write %N for the result of call N.
func sys(calls ...string) string {
	return "sys " + strings.NewReplacer("%", `\$`, "#", `\#`).Replace(strings.Join(calls, ` \; `))
}

const cwd = "-100"

func num[T ~int](n T) string { return fmt.Sprint(int(n)) }
