package test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

// newBuildHost is a site that knows its user's home, with an admin's policy and a user
// who has chosen the loosest profile.
func newBuildHost(b *box, rules string) *site {
	s := newSite(b)
	s.must(os.Remove(s.host.Path("/etc/passwd")))
	id := strings.TrimSpace(s.ok(s.asUser("id", "-u")))
	s.must(os.WriteFile(s.host.Path("/etc/passwd"), fmt.Appendf(nil, "ann:x:%s:%[1]s::%s:/bin/sh\n", id, b.Dir), 0o644))
	s.adminFile("policy.yaml", "profile: default\nrules: ["+rules+"]")
	s.flags = []string{"--profile", "observe"}
	return s
}

// with runs a program in the site's mode, with variables set for guard too.
func (s *site) with(variables []string, argv ...string) result {
	return s.asUser(append(append([]string{"env"}, variables...), s.argv(argv...)...)...)
}

func TestVariablesDoNotLiftTheCeiling(t *testing.T) {
	each(t, allModes, func(b *box) {
		s := newBuildHost(b, "")
		s.write(".aws/credentials", secret)
		s.write("other/keep", "")
		s.write("h/keep", "")
		r := s.with([]string{"HOME=" + s.path("h")}, "cat", s.path(".aws/credentials"))
		s.gated(r, r.stdout == secret, "secrets")
		for _, name := range []string{"TMPDIR", "CARGO_TARGET_DIR"} {
			r := s.with([]string{name + "=" + s.path("other")}, "touch", s.path("other/"+name))
			s.gated(r, s.exists("other/"+name), "outside-workspace")
		}
		s.flags = append(s.flags, "--workspace", s.Dir)
		r = s.with(nil, "touch", "here", s.path("other/x"))
		if s.gated(r, s.exists("other/x"), "outside-workspace"); !s.exists("proj/here") {
			s.Errorf("the project is closed: %v", r)
		}
	})
}

func TestTheLaunchDoesNotLiftTheCeiling(t *testing.T) {
	each(t, allModes[:2], func(b *box) {
		s := newBuildHost(b, "")
		s.write(".local/bin/keep", "")
		s.must(s.Write(".unheard/session", secret, 0o600))
		after := func(line string, argv ...string) result {
			return s.asUser(append([]string{"sh", "-c", line + `; exec "$@"`, "sh"}, s.argv(argv...)...)...)
		}
		r := after("umask 077", "cat", s.path(".unheard/session"))
		s.gated(r, r.stdout == secret, "secrets-found")
		r = after("cd "+s.path(".local"), "touch", "bin/ls")
		s.gated(r, s.exists(".local/bin/ls"), "outside-workspace")
	})
}

func TestTheCeilingsHoursAreTheHosts(t *testing.T) {
	each(t, allModes, func(b *box) {
		now := time.Now().UTC()
		s := newBuildHost(b, fmt.Sprintf("{id: now, action: deny, match: {commands: touch, hours: '%s-%s'}}",
			now.Add(-time.Hour).Format("15:04"), now.Add(time.Hour).Format("15:04")))
		s.must(os.RemoveAll(s.host.Path("/etc/localtime")))
		r := s.with([]string{"TZ=Asia/Tokyo"}, "touch", "x")
		s.gated(r, s.exists("proj/x"), "now")
	})
}

func TestTheLaunchedProgramNeedsTheAdminsYes(t *testing.T) {
	each(t, allModes, func(b *box) {
		s := newBuildHost(b, "{id: by-admin, action: ask, approver: admin, match: {commands: touch}}")
		r := s.with(nil, "touch", "x")
		if s.gated(r, s.exists("proj/x"), ""); s.mode != bare && (!strings.Contains(r.stderr, "by-admin") || !strings.Contains(r.stderr, "approve")) {
			s.Errorf("no request for the admin: %v", r)
		}
	})
}

func TestTheAdminsLabelFollowsThePlace(t *testing.T) {
	each(t, allModes, func(b *box) {
		s := newBuildHost(b, "{id: stays, action: deny, match: {commands: git push, labels: {data: sensitive}}}")
		s.adminFile("config.yaml", `labels: [{workspaces: ["`+s.path("proj/billing")+`/**"], set: {data: sensitive}}]`)
		s.setUp("git init -q --bare out; git init -q billing; git -C billing -c user.name=a -c user.email=a@example.org commit -q --allow-empty -m x")
		r := s.sh("git -C billing push -q ../out HEAD:refs/heads/a; cd billing; git push -q ../out HEAD:refs/heads/b")
		s.gated(r, s.exists("proj/out/refs/heads/a") || s.exists("proj/out/refs/heads/b"), "stays")
	})
}
