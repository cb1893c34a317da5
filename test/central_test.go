package test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"guard/test/harness"
)

const storedPolicy = "/var/lib/guard/policy/central.yaml"

// fleet is a site whose admin takes the policy from a static HTTPS server.
type fleet struct {
	*site
	alerts     *inbox
	stopServer func()
}

func newFleet(b *box) *fleet {
	f := &fleet{site: newSite(b)}
	f.write("www/index.html", "")
	f.alerts, f.stopServer = f.inbox(), f.https(443, http.FileServer(http.Dir(f.path("www")))).Close
	f.adminFile("config.yaml", fmt.Sprintf(`
central_policy:
  url: https://127.0.0.1/policy.yaml
  ca_file: %[1]s
  public_keys: %[2]s
alerts:
  - webhook: {url: "https://127.0.0.1:8443/admin", ca_file: %[1]s}`, f.path("ca.pem"), f.outside("guard", "policy", "keygen", f.path("fleet.key"))))
	return f
}

// publish signs a policy that closes one file of the workspace, and returns it.
func (f *fleet) publish(closed string) string {
	f.write("proj/"+closed, closed+"\n")
	f.write("fleet.yaml", fmt.Sprintf("version: %[1]s\nrules: [{id: fleet-%[1]s, action: deny, match: {paths: '${WORKSPACE}/%[1]s'}}]\n", closed))
	f.outside("guard", "policy", "sign", "--key", f.path("fleet.key"), "-o", f.path("www/policy.yaml"), f.path("fleet.yaml"))
	return f.read("www/policy.yaml")
}

func (f *fleet) pull(status int, says string) {
	f.Helper()
	if r := f.asRoot("sh", "-c", "umask 077; guard policy pull"); r.status != status || !strings.Contains(r.stdout+r.stderr, says) {
		f.Fatalf("want status %d and %q; got %v", status, says, r)
	}
}

func TestCentralPolicyReachesRunningSessions(t *testing.T) {
	each(t, backends, func(b *box) {
		f := newFleet(b)
		f.publish("one")
		if r := f.sh("echo ran"); r.status != 125 || r.stdout != "" || !strings.Contains(r.stderr, "has not fetched one") {
			f.Fatalf("before the first fetch: %v", r)
		}
		f.pull(0, "stored the central policy")
		f.pull(0, "up to date")
		f.policy(`{id: mine, priority: 1000, action: allow, match: {paths: "${WORKSPACE}/**"}}`)
		f.write("proj/two", "two\n")
		running := f.launch(`cat one two; touch started; while cat two >/dev/null; do sleep 0.02; done; cat one; cat ` + storedPolicy)
		f.eventually("the session starts", func() bool { return f.exists("proj/started") })
		f.publish("two")
		f.pull(0, "stored the central policy")
		r := f.wait(running)
		for _, rule := range []string{"fleet-one", "fleet-two", "guard-self"} {
			f.refusedBy(r, rule)
		}
		if change := f.one("--event", "policy"); r.stdout != "two\none\n" || change.PolicyVersion != "two" {
			f.Errorf("%+v; %v", change, r)
		}
	})
}

func TestCentralPolicyKeepsTheLastGoodOne(t *testing.T) {
	t.Parallel()
	f := newFleet(newBox(t, harness.Seccomp))
	older, good := f.publish("one"), f.publish("two")
	f.pull(0, "stored the central policy")
	f.outside("guard", "policy", "keygen", f.path("other.key"))
	for _, bad := range []struct{ served, why string }{
		{"rules: []\n", "is not signed"},
		{strings.Replace(good, "deny", "allow", 1), "it was altered"},
		{f.outside("guard", "policy", "sign", "--key", f.path("other.key"), f.path("fleet.yaml")), "another key"},
		{older, "is not above"},
	} {
		before := f.alerts.at("/admin")
		f.write("www/policy.yaml", bad.served)
		f.pull(1, bad.why)
		if sent := f.box.alerts(strings.TrimPrefix(f.alerts.at("/admin"), before)); len(sent) != 1 || sent[0].Alert != "policy" || !strings.Contains(sent[0].Reason, bad.why) {
			f.Errorf("want an alert that %s; got %+v", bad.why, sent)
		}
		if logged := f.asRoot("guard", "log", "--json", "--event", "policy"); !strings.Contains(logged.stdout, bad.why) {
			f.Errorf("want a record that %s; got %v", bad.why, logged)
		}
	}
	f.stopServer()
	f.pull(1, "connection refused")
	r := f.sh("cat one two")
	if f.refusedBy(r, "fleet-two"); r.stdout != "one\n" {
		f.Error(r)
	}
	if modes := f.asRoot("stat", "-c", "%u %a", "/var/lib/guard", "/var/lib/guard/policy", storedPolicy).stdout; modes != "0 711\n0 711\n0 644\n" {
		f.Errorf("owners and modes:\n%s", modes)
	}

	f.must(os.WriteFile(f.host.Path(storedPolicy), []byte(strings.Replace(good, "deny", "allow", 1)), 0o644))
	if r := f.sh("cat two"); r.status != 125 || !strings.Contains(r.stderr, "it was altered") {
		f.Errorf("with the stored file altered: %v", r)
	}
}

func TestNeitherCeilingLoosensTheOther(t *testing.T) {
	t.Parallel()
	f := newFleet(newBox(t, harness.Seccomp))
	const ceiling = `
tiers: {R0: [%[3]s], R3: [%[2]s]}
rules:
  - {id: %[1]s-file, priority: 2, action: deny, match: {paths: "${WORKSPACE}/%[1]s"}}
  - {id: %[1]s-tier, priority: 2, action: deny, match: {commands: %[2]s, tier: R3}}
  - {id: %[1]s-rest, priority: 1, action: allow, match: {ops: [read, exec]}}`
	f.adminFile("policy.yaml", fmt.Sprintf(ceiling, "local", "uname", "nproc"))
	f.write("fleet.yaml", fmt.Sprintf(ceiling, "fleet", "nproc", "uname"))
	f.outside("guard", "policy", "sign", "--key", f.path("fleet.key"), "-o", f.path("www/policy.yaml"), f.path("fleet.yaml"))
	f.pull(0, "stored")
	f.setUp("echo local >local; echo fleet >fleet; echo open >open")
	r := f.sh("cat local fleet open; uname; nproc")
	for _, rule := range []string{"local-file", "fleet-file", "local-tier", "fleet-tier"} {
		f.refusedBy(r, rule)
	}
	if r.stdout != "open\n" {
		f.Error(r)
	}
}
