package test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"guard/test/harness"
)

const daemonSocket = "/run/guard/guard.sock"

// served is a site that can have a daemon.
type served struct {
	*site
	daemon *exec.Cmd
	// as is what the daemon's command begins with.
	as []string
}

func newServed(b *box, settings string) *served {
	s := &served{site: newSite(b)}
	s.adminFile("config.yaml", settings)
	return s
}

func serve(b *box, settings string) *served {
	s := newServed(b, settings)
	s.startDaemon()
	return s
}

func parallelBox(t *testing.T) *box {
	t.Parallel()
	return newBox(t, harness.Seccomp)
}

func (s *served) startDaemon() {
	s.Helper()
	log, err := os.OpenFile(s.path("daemon.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	s.must(err)
	defer log.Close()
	before := strings.Count(s.read("daemon.log"), `"ready"`)
	s.daemon = s.host.Root(append(s.as, "guard", "daemon")...)
	s.daemon.Stderr = log
	s.start(s.daemon)
	s.eventually("the daemon is ready", func() bool {
		if text := s.read("daemon.log"); strings.Contains(text, "guard: ") {
			s.Fatal(text)
		}
		return strings.Count(s.read("daemon.log"), `"ready"`) > before
	})
}

func (s *served) endDaemon(sig syscall.Signal) {
	s.must(s.daemon.Process.Signal(sig))
	if r := s.wait(s.daemon); sig == syscall.SIGTERM && r.status != 0 {
		s.Fatalf("the daemon's end: %v\n%s", r, s.read("daemon.log"))
	}
}

// reload gives the daemon new settings, and waits for it to say something.
func (s *served) reload(settings, says string) {
	s.Helper()
	before := strings.Count(s.read("daemon.log"), says)
	s.adminFile("config.yaml", settings)
	s.must(s.daemon.Process.Signal(syscall.SIGHUP))
	s.eventually(says, func() bool { return strings.Count(s.read("daemon.log"), says) > before })
}

func (s *site) asUser(argv ...string) result { return s.wait(s.start(s.host.User(s.Home, argv...))) }

// ok returns the output of a command that must succeed.
func (b *box) ok(r result) string {
	b.Helper()
	if r.status != 0 {
		b.Fatal(r)
	}
	return r.stdout
}

func (b *box) fails(r result, status int, says string) {
	b.Helper()
	if r.status != status || !strings.Contains(r.stderr, says) {
		b.Fatalf("want status %d and %q; got %v", status, says, r)
	}
}

// listed is a line of any listing.
type listed struct {
	ID, User, Status, Approver, Subject string
	Session                             string `json:"session_id"`
}

func (b *box) listing(r result) (all []listed) {
	b.Helper()
	for line := range strings.Lines(b.ok(r)) {
		all = append(all, listed{})
		b.must(json.Unmarshal([]byte(line), &all[len(all)-1]))
	}
	return all
}

// copied waits until the daemon's copies hold exactly the operations of the user's
// own log, and requires that they verify.
func (s *served) copied() {
	s.Helper()
	stamped := regexp.MustCompile(`,"(user|received)":"[^"]*"`) // by the daemon
	lines := func(r result) []string { return slices.Sorted(strings.Lines(stamped.ReplaceAllString(r.stdout, ""))) }
	own := lines(s.asUser("guard", "log", "--json"))
	if len(own) == 0 {
		s.Fatal("the user has no log")
	}
	s.eventually("the copies are whole", func() bool {
		copies := lines(s.asRoot("guard", "log", "--json", "--all-users"))
		return slices.Equal(own, slices.DeleteFunc(copies, regexp.MustCompile(`"session_id":"[^"]{14}8`).MatchString))
	})
	s.ok(s.asRoot("guard", "verify", "--all-users"))
	s.eventually("the outbox is empty", func() bool {
		files, _ := os.ReadDir(s.path(".local/state/guard/outbox"))
		return len(files) == 0
	})
}

func TestDaemonKeepsASealedCopy(t *testing.T) {
	each(t, backends, func(b *box) {
		s := serve(b, "")
		s.refusedBy(s.sh("cat ~/"+key+"; echo made > file"), "secrets")
		s.ok(s.asUser("guard", "approve", "--command", "git push"))
		s.ok(s.asUser("guard", "approve", "--command", "git push origin"))
		s.copied()
		if own, daemons := s.ok(s.asUser("guard", "verify", "--print-key")), s.ok(s.asRoot("guard", "verify", "--print-key", "--all-users")); own == daemons {
			s.Errorf("both have the key %s", own)
		}
		s.must(os.RemoveAll(s.path(".local/state/guard")))
		if got := s.ok(s.asRoot("guard", "log", "--all-users", "--refused")); !strings.Contains(got, key) {
			s.Errorf("the refusal went with the user's log: %s", got)
		}
	})
}

func TestDaemonGetsTheShortLogs(t *testing.T) {
	s := serve(parallelBox(t), "")
	for _, line := range []string{"ls", "cat ~/" + key, "pwd"} {
		hook := s.host.User(s.Home, "guard", "hook")
		hook.Stdin = s.HookCall(tool("Bash", "command", line)).Stdin
		s.wait(s.start(hook))
		s.asUser("guard", "shell", "-c", line)
	}
	s.ok(s.asUser("guard", "exec", "ls"))
	s.ok(s.asUser("guard", "approve", "--command", "git push"))
	s.copied()
	sessions := s.ok(s.asRoot("guard", "sessions", "--all-users", "--all"))
	for _, kind := range []string{"[hook]", "[shell]", "[exec]", "[desk]"} {
		if !strings.Contains(sessions, kind) {
			s.Errorf("no %s in:\n%s", kind, sessions)
		}
	}
	s.reload("daemon: {require: true}", "reloaded")
	s.ok(s.asUser("guard", "doctor"))
	s.endDaemon(syscall.SIGTERM)
	hook := s.host.User(s.Home, "guard", "hook")
	hook.Stdin = s.HookCall(tool("Bash", "command", "ls")).Stdin
	s.fails(s.wait(s.start(hook)), 2, "without the daemon")
	s.fails(s.asUser("guard", "shell", "-c", "ls"), 125, "without the daemon")
	s.fails(s.asUser("guard", "exec", "ls"), 125, "without the daemon")
}

func TestDaemonShipsAndMeasures(t *testing.T) {
	s := newServed(parallelBox(t), `
daemon: {metrics: "127.0.0.1:9464"}
ship: [{syslog: {address: "tcp://127.0.0.1:6514"}}]`)
	s.startDaemon()
	var page string
	defer func() { s.Log(page, s.read("daemon.log")) }()
	metric := func(pattern string) {
		s.Helper()
		s.eventually(pattern, func() bool {
			page = s.asUser("curl", "-s", "127.0.0.1:9464/metrics").stdout
			return regexp.MustCompile("(?m)^guard_" + pattern).MatchString(page)
		})
	}
	s.refusedBy(s.sh("for i in {1..3000}; do : < /etc/passwd; done; cat ~/"+key), "secrets")
	metric(`decisions_total{decision="deny"} 1`)
	metric(`gate_latency_seconds_count [1-9]`)
	metric(`ship_failing{.*} 1`)
	metric(`ship_pending_records{.*} [1-9]`)

	server, err := s.host.Listen(6514)
	s.must(err)
	defer server.Close()
	s.reload(s.ok(s.asRoot("cat", "/etc/guard/config.yaml")), "reloaded") // which ends the back-off
	var shipped bytes.Buffer
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := server.Accept(); err == nil; conn, err = server.Accept() {
			_, _ = io.Copy(&shipped, conn)
			_ = conn.Close()
		}
	})
	metric(`ship_lag_seconds{.*} 0$`)
	s.endDaemon(syscall.SIGTERM)
	s.must(server.Close())
	if serving.Wait(); !strings.Contains(shipped.String(), `"matched_rule":"secrets"`) || s.exists(".local/state/guard/ship") {
		s.Errorf("want the refusal shipped, by the daemon alone: %.2000s", &shipped)
	}
}

func TestDaemonRestartsLoseAndDoubleNothing(t *testing.T) {
	s := serve(parallelBox(t), "log: {rotate_size: 200KB}")
	running := s.launch(`while [ ! -e done ]; do cat /etc/passwd ~/script > /dev/null; echo >> laps; sleep 0.005; done`)
	for _, sig := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, syscall.SIGKILL} {
		s.eventually("the daemon has the session", func() bool {
			return len(s.listing(s.asRoot("guard", "sessions", "--all-users", "--live", "--json"))) == 1
		})
		s.endDaemon(sig)
		laps := len(s.read("proj/laps"))
		s.eventually("the session goes on", func() bool { return len(s.read("proj/laps")) > laps+10 })
		s.startDaemon()
	}
	s.write("proj/done", "")
	s.clean(s.wait(running), "")
	s.copied()
}

func TestNextSessionDeliversWhatOthersCouldNot(t *testing.T) {
	s := serve(parallelBox(t), "")
	s.endDaemon(syscall.SIGTERM)
	s.fails(s.sh("true"), 0, "a later session will deliver")
	killed := s.launch("touch started; sleep 600")
	s.eventually("the session starts", func() bool { return s.exists("proj/started") })
	s.must(killed.Process.Kill())
	s.wait(killed)
	s.startDaemon()
	s.clean(s.sh("true"), "")
	s.copied()
}

func TestRetentionWaitsForTheDaemon(t *testing.T) {
	s := serve(parallelBox(t), "")
	s.endDaemon(syscall.SIGTERM)
	s.fails(s.sh("true"), 0, "a later session will deliver")
	s.settings("log: {keep: 1ms}")
	s.fails(s.asUser("guard", "tidy"), 0, "not yet delivered: 1;")
	s.startDaemon()
	s.ok(s.asUser("guard", "daemon", "flush"))
	s.copied()
	if out := s.ok(s.asUser("guard", "tidy")); !strings.Contains(out, "sessions removed: 1") {
		s.Error(out)
	}
}

func TestRequiredDaemon(t *testing.T) {
	s := newServed(parallelBox(t), "daemon: {require: true}")
	s.adminFile("policy.yaml", "rules: [{id: ceiling, action: deny, match: {paths: '${WORKSPACE}/closed'}}]")
	s.write("proj/closed", "closed\n")
	s.policy("{id: mine, priority: 1000, action: allow, match: {paths: '/**'}}")
	s.write("elsewhere/guard/policy.yaml", s.read("policy0.yaml"))
	elsewhere := s.path("elsewhere")
	try := func(variable string, argv ...string) result {
		return s.asUser(slices.Concat([]string{"env", variable + "=" + elsewhere, "guard", "run", "--profile", "observe"}, s.flags, []string{"--"}, argv)...)
	}
	variables := []string{"GUARD_STATE_DIR", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR", "HOME", "GUARD_SOCKET"}
	for _, variable := range variables {
		s.fails(try(variable, "touch", "ran"), 125, "lets nothing start without the daemon")
	}
	s.settings("daemon: {require: false}")
	s.fails(s.sh("touch ran"), 125, "the admin's to set")
	s.settings("")
	if s.exists("proj/ran") {
		s.Fatal("it ran")
	}
	s.startDaemon()
	for _, variable := range variables {
		s.refusedBy(try(variable, "cat", "closed"), "ceiling")
	}
	s.eventually("the daemon has each refusal", func() bool {
		return len(s.listing(s.asRoot("guard", "log", "--all-users", "--json", "--rule", "ceiling"))) == len(variables)
	})
	s.reload("daemon: {require: true, quota: 1KB}", "reloaded")
	s.fails(s.sh("touch ran"), 125, "quota of 1.0 kB")
	s.endDaemon(syscall.SIGTERM)
	s.fails(s.sh("touch ran"), 125, "does not answer")
}

// request waits for the only request that someone sees.
func (s *served) request(as func(...string) result) (r listed) {
	s.Helper()
	s.eventually("a request", func() bool {
		all := s.listing(as("guard", "requests", "--json"))
		if len(all) == 1 {
			r = all[0]
		}
		return len(all) == 1
	})
	return r
}

func TestWaitingRequestSurvivesARestart(t *testing.T) {
	s := serve(parallelBox(t), "")
	s.policy("{id: ask-mkdir, action: ask, match: {commands: mkdir}}")
	s.flags = append(s.flags, "--ask", "wait")
	running := s.launch("mkdir made")
	id := s.request(s.asUser).ID
	s.endDaemon(syscall.SIGKILL)
	s.fails(s.asUser("guard", "approve", id), 2, "daemon does not answer")
	if r := s.sh("mkdir other"); s.exists("proj/other") || !strings.Contains(r.stderr, "no approval can be used or asked for: guard's daemon does not answer") {
		s.Fatalf("an ask without the daemon: %v", r)
	}
	s.startDaemon()
	s.ok(s.asUser("guard", "approve", id))
	if s.clean(s.wait(running), ""); !s.exists("proj/made") || s.exists(".local/state/guard/approvals") {
		s.Error("want the directory made, and no approvals in the user's own state")
	}
}

func TestGrantsFromBeforeTheDaemon(t *testing.T) {
	s := newServed(parallelBox(t), "")
	s.policy("{id: ask-mkdir, action: ask, match: {commands: mkdir}}")
	s.ok(s.asUser("guard", "approve", "--command", "mkdir -p made", "--uses", "3"))
	grants := ".local/state/guard/approvals/grants.jsonl"
	s.write(grants, strings.Replace(s.read(grants), `"uses"`, `"by_admin":true,"uses"`, 1))
	s.startDaemon()
	s.clean(s.sh("mkdir -p made"), "")
	s.reload("daemon: {require: true}", "reloaded")
	s.clean(s.sh("mkdir -p made"), "")
	if all := s.ok(s.asRoot("guard", "grants")); !strings.Contains(all, "1 of 3 uses left") || s.read(grants) != "" {
		s.Errorf("the grant was not handed over: %s", all)
	}
	s.adminFile("policy.yaml", "rules: [{id: by-admin, action: ask, approver: admin, match: {commands: mkdir}}]")
	s.refusedBy(s.sh("mkdir -p made"), "by-admin")
}

// greeter says hello to the daemon in one of several ways, and prints the answer.
const greeter = `import fcntl, os, socket, sys, threading, time
how, where = sys.argv[1:]
if how == "inherited":
    s = socket.socket(fileno=int(where))
else:
    s = socket.socket(socket.AF_UNIX)
    s.connect(where)
if how != "alone":  # guard now sends for it
    threading.Thread(target=time.sleep, args=[60], daemon=True).start()
pipe, _ = os.pipe()
fcntl.lockf(pipe, fcntl.LOCK_SH)
socket.send_fds(s, [b'\n{"method":"hello","value":{}}\n'], [pipe])
print(s.recv(4096))
`

func TestTreeCannotReachTheDaemon(t *testing.T) {
	each(t, allModes, func(b *box) {
		s := serve(b, "")
		s.write("hello.py", greeter)
		s.ok(s.asRoot("sh", "-ec", "mkdir /run/other; ln "+daemonSocket+" /run/other/link; touch /run/other/bound; mount --bind "+daemonSocket+" /run/other/bound"))
		s.flags = []string{"--profile", "observe"}
		check := func(route string, r result) {
			refused := strings.Contains(r.stdout, "nothing inside a session") || strings.Contains(r.stderr, "(rule guard-self)")
			if reached := strings.Contains(r.stdout, `"User"`); reached != (s.mode == bare) || reached == refused {
				s.Errorf("%s: reached: %v; %v", route, reached, r)
			}
		}
		for _, how := range []string{"alone", "threaded"} {
			for _, where := range []string{daemonSocket, "/proc/self/fd/3", "/proc/self/root" + daemonSocket, "/run/other/link", "/run/other/bound"} {
				const withPath = `import os, sys; os.dup2(os.open(sys.argv[1], os.O_PATH), 9); os.dup2(9, 3); os.execvp(sys.argv[2], sys.argv[2:])`
				check(how+" to "+where, s.asUser(append([]string{"python3", "-Ic", withPath, daemonSocket}, s.argv("python3", "-I", s.path("hello.py"), how, where)...)...))
			}
		}
		const connected = `import os, socket, sys; s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]); os.dup2(s.fileno(), 9); os.execvp(sys.argv[2], sys.argv[2:])`
		check("inherited", s.asUser(append([]string{"python3", "-Ic", connected, daemonSocket}, s.argv("python3", "-I", s.path("hello.py"), "inherited", "9")...)...))
	})
}

func TestDaemonSendsTheAdminsAlerts(t *testing.T) {
	s := newServed(parallelBox(t), "")
	alerts := s.inbox()
	s.adminFile("config.yaml", fmt.Sprintf(`alerts: [{webhook: {url: "https://127.0.0.1:8443/admin", ca_file: %s}}]`, s.path("ca.pem")))
	s.startDaemon()
	running := s.launch("cat ~/" + key + "; until [ -e done ]; do sleep 0.05; done")
	s.eventually("the alert comes while the session runs", func() bool { return strings.Contains(alerts.at("/admin"), key) })
	s.write("proj/done", "")
	s.wait(running)
	s.endDaemon(syscall.SIGTERM)
	if got := alerts.at("/admin"); strings.Count(got, `"secrets"`) != 1 || !strings.Contains(got, `"during":"cat `) {
		s.Errorf("want one alert, with the command: %s", got)
	}
}

func TestDaemonPollsTheCentralPolicy(t *testing.T) {
	f := newFleet(parallelBox(t))
	f.publish("one")
	s := &served{site: f.site}
	s.startDaemon()
	s.eventually("the policy is stored", func() bool { return strings.Contains(s.read("daemon.log"), "stored the central policy") })
	s.refusedBy(s.sh("cat one"), "fleet-one")
}

func TestDaemonUnderSystemdsProtocols(t *testing.T) {
	s := newServed(parallelBox(t), "")
	s.must(os.Mkdir(s.host.Path("/run/guard"), 0o755))
	notices, err := net.ListenPacket("unixgram", s.host.Path("/run/notify"))
	s.must(err)
	defer notices.Close()
	expect := func(state string) {
		s.Helper()
		s.must(notices.SetDeadline(time.Now().Add(time.Minute)))
		for text := make([]byte, 256); ; {
			n, _, err := notices.ReadFrom(text)
			if s.must(err); strings.HasPrefix(string(text[:n]), state) {
				return
			}
		}
	}
	const activate = `import os, socket, sys
s = socket.socket(socket.AF_UNIX); s.bind(sys.argv[1]); os.chmod(sys.argv[1], 0o666); s.listen(); os.dup2(s.fileno(), 9); os.dup2(9, 3)
s.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
os.environ.update(LISTEN_FDS="1", LISTEN_PID=str(os.getpid()), NOTIFY_SOCKET="/run/notify", WATCHDOG_USEC="300000")
os.execvp(sys.argv[2], sys.argv[2:])`
	s.as = []string{"python3", "-Ic", activate, daemonSocket}
	s.startDaemon()
	expect("READY=1")
	expect("WATCHDOG=1")
	s.must(notices.Close()) // or its queue would fill
	s.reload("daemon: {quota: 1KB}", "reloaded")
	s.reload("daemon:\n  quota: plenty", `config.yaml:2: \"plenty\" is not a size`)
	s.adminFile("config.yaml", "")
	s.fails(s.asRoot("guard", "daemon"), 2, "another daemon has /var/lib/guard")
	s.clean(s.sh("true"), "")
	s.fails(s.asUser("guard", "daemon", "status"), 1, "quota of 1.0 kB")
}

// TestSharedHost needs root, for users that the kernel tells apart. The daemon's
// own tests cover the same with made-up credentials.
func TestSharedHost(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("several users need root")
	}
	s := newServed(parallelBox(t), "daemon: {admin_group: 4000}")
	s.ok(s.asRoot("sh", "-ec", `rm /etc/passwd; for user in guard:900 alice:1001 bob:1002 carol:1003; do echo ${user%:*}:x:${user#*:}:100::/:/bin/sh; done > /etc/passwd
		chmod 644 /etc/passwd; install -d -o 900 /run/guard /var/lib/guard; install -d -m 1777 /run/homes`))
	s.adminFile("policy.yaml", "rules: [{id: by-admin, action: ask, approver: admin, match: {commands: mkdir}}]")
	s.as = strings.Fields("setpriv --reuid=900 --regid=900 --clear-groups")
	s.startDaemon()
	command := func(uid, groups string, argv ...string) *exec.Cmd {
		const atHome = `export HOME=/run/homes/$0; mkdir -p ~/proj; cd ~/proj; exec "$@"`
		return s.start(s.host.Root(append([]string{"setpriv", "--reuid=" + uid, "--regid=100", "--groups=" + groups, "sh", "-ec", atHome, uid}, argv...)...))
	}
	user := func(uid, groups string) func(...string) result {
		return func(argv ...string) result { return s.wait(command(uid, groups, argv...)) }
	}
	alice, bob, carol := user("1001", "100"), user("1002", "100"), user("1003", "4000")

	running := command("1001", "100", "guard", "run", "--ask", "wait", "--", "bash", "-c", "/bin/mkdir made && echo made; sleep $((600)); true") // so that only the exec reads "sleep 600"
	r := s.request(alice)
	if seen := s.ok(bob("guard", "requests", "--json")); seen != "" || s.request(carol) != r || r.User != "alice" {
		s.Fatalf("the request is %+v, and bob sees %q", r, seen)
	}
	s.fails(bob("guard", "approve", r.ID), 2, "no request")
	s.fails(alice("guard", "approve", r.ID), 1, "wants an admin's approval")
	if g := s.listing(carol("guard", "approve", r.ID, "--json"))[0]; g.User != "alice" || g.Approver != "carol" {
		s.Errorf("the grant is %+v", g)
	}
	s.eventually("alice's command goes ahead", func() bool {
		return strings.Contains(carol("guard", "log", "--all-users", "--command", "sleep", "--user", "alice").stdout, "sleep 600")
	})
	s.fails(bob("guard", "sessions", "--all-users"), 2, "for root and the daemon's admin group")
	s.fails(bob("guard", "stop", r.Session), 1, "no live session")
	s.fails(carol("cat", "/var/lib/guard/keys/log.key"), 1, "Permission denied")
	s.fails(carol("sh", "-c", "echo >> /var/lib/guard/log/ledger"), 2, "Permission denied")
	if live := s.listing(carol("guard", "sessions", "--all-users", "--live", "--json")); len(live) != 1 || live[0].User != "alice" {
		s.Fatalf("live: %+v", live)
	}
	s.ok(carol("guard", "stop", r.Session[:8]))
	if ended := s.wait(running); ended.status != 143 || ended.stdout != "made\n" || !strings.Contains(ended.stderr, "stopped by carol") {
		s.Errorf("alice's session: %v", ended)
	}
	for _, review := range []string{"verify", "tree", "report", "why made"} {
		s.ok(carol(append(strings.Fields("guard "+review), "--all-users", "--session", r.Session)...))
	}
}
