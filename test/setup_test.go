package test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func (b *box) shows(text string, wanted ...string) {
	b.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			b.Errorf("want %q in:\n%s", want, text)
		}
	}
}

func TestSample(t *testing.T) {
	b := newBox(t, bare)
	b.shows(b.outside("guard", "sample"), "cc -o tidy tidy.c  [exit 0", "✗ denied read", "(rule secrets)", "✗ denied exec rm", "2 refusals")
	if left := b.outside("ls", "-A", ".", ".."); left != ".:\n\n..:\n.ssh\nproj\n" {
		t.Errorf("left behind: %s", left)
	}
}

func TestDoctor(t *testing.T) {
	b := newBox(t, bare)
	b.shows(b.outside("guard", "doctor", "--json"), `{"check":"allow, deny, approve and roll back on seccomp","status":"ok"}`, `{"check":"allow, deny, approve and roll back on ptrace","status":"ok"}`)
	b.shows(b.outside("outer", "listen", "guard", "doctor"), "limited  seccomp-notify: seccomp-notify is taken by another listener")

	b.write(".config/guard/policy.yaml", "rule: []\n")
	r := b.run("outer", fmt.Sprint(unix.SYS_PTRACE), "guard", "doctor")
	if b.shows(r.stdout, "ptrace_scope", "policy.yaml:1"); r.status != 1 {
		t.Error(r)
	}
}

func TestDoctorTriesTheDaemon(t *testing.T) {
	s := serve(parallelBox(t), "")
	s.shows(s.ok(s.asUser("guard", "doctor")), "the daemon\n", "roll back on seccomp\n")
	s.endDaemon(unix.SIGKILL)
	r := s.asUser("guard", "doctor", "--json")
	if s.shows(r.stdout, `{"check":"the daemon","status":"failed"`, "an admin must start it"); r.status != 1 {
		t.Error(r)
	}
}

func TestVersionAndCompletion(t *testing.T) {
	b := newBox(t, bare)
	b.shows(b.outside("guard", "--version"), "guard version ")
	b.shows(b.outside("guard", "__complete", "run", "--backend", ""), "ptrace\n")
	b.outside("sh", "-c", "guard completion bash | bash -n")
	if libraries := b.outside("ldd", b.Path("guard")); strings.Contains(libraries, "seccomp") {
		t.Errorf("libseccomp should be linked statically: %s", libraries)
	}
}

func TestManual(t *testing.T) {
	b := newBox(t, bare)
	b.outside("guard", "manual", ".", "2027-01-02")
	b.shows(b.read("proj/guard.1"), `.BR guard\-run (1)`, `\fB\-v, \-\-version\fR`)
	b.shows(b.read("proj/guard-run.1"), `.TH GUARD-RUN 1 "2027-01-02"`, `\fB\-\-policy FILE\fR`, "(default auto)")
	if !b.exists("proj/guard-policy-lint.1") || b.exists("proj/guard-manual.1") {
		t.Errorf("the pages are %s", b.outside("ls"))
	}
}

func TestInSession(t *testing.T) {
	each(t, allModes, func(b *box) {
		forged := b.run("env", "GUARD_SESSION_ID=1", "guard", "in-session")
		if cleared := b.run("env", "-i", b.Path("guard"), "in-session"); forged.status != cleared.status || (forged.status == 0) == (b.mode == bare) {
			b.Errorf("%v\n%v", forged, cleared)
		}
	})
}
