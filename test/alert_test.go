package test

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"guard/test/harness"
)

// site is a box on a host of its own.
type site struct {
	*box
	host *harness.Host
}

func newSite(b *box) *site {
	host, err := b.NewHost()
	b.must(err)
	b.Cleanup(host.Close)
	return &site{b, host}
}

func (s *site) launch(lines string) *exec.Cmd {
	return s.start(s.host.User(s.Home, s.argv(s.script(lines)...)...))
}

func (s *site) sh(lines string) result { return s.wait(s.launch(lines)) }

func (s *site) asRoot(argv ...string) result { return s.wait(s.start(s.host.Root(argv...))) }

func (s *site) settings(text string) { s.write(".config/guard/config.yaml", text) }

func (s *site) adminFile(name, text string) {
	s.must(os.WriteFile(s.host.Path("/etc/guard/"+name), []byte(text), 0o644))
}

// https serves on the host, and leaves its certificate and key in the home.
func (s *site) https(port int, handler http.Handler) *httptest.Server {
	listener, err := s.host.Listen(port)
	s.must(err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}}
	server.StartTLS()
	s.Cleanup(server.Close)
	private, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	s.must(err)
	s.write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	s.write("server.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
	return server
}

// inbox is a web server's record of what was posted to it.
type inbox struct {
	mu     sync.Mutex
	bodies map[string]string
}

func (i *inbox) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	i.mu.Lock()
	defer i.mu.Unlock()
	i.bodies[r.URL.Path] += string(body)
}

func (i *inbox) at(path string) string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.bodies[path]
}

func (s *site) inbox() *inbox {
	i := &inbox{bodies: map[string]string{}}
	s.https(8443, i)
	return i
}

type sentAlert struct {
	Alert, Event, Subject, Reason, Message, Folded, During, Approve string
	Rule                                                            string `json:"matched_rule"`
	Count                                                           int
}

func (b *box) alerts(lines string) (alerts []sentAlert) {
	b.Helper()
	for line := range strings.Lines(lines) {
		var a sentAlert
		if err := json.Unmarshal([]byte(line), &a); err != nil {
			b.Fatalf("%v in %s", err, line)
		}
		alerts = append(alerts, a)
	}
	return alerts
}

func TestAlertsGoOutAtOnceAndFold(t *testing.T) {
	each(t, backends, func(b *box) {
		s := newSite(b)
		web := s.inbox()
		s.write(".config/guard/hook", "https://127.0.0.1:8443/plain\r\n")
		s.write(".config/guard/keep", "#!/bin/sh\ncat >>~/kept\n")
		s.settings(`
alerts:
  - {webhook: {url_file: ~/.config/guard/hook, ca_file: ~/ca.pem}, fold: 1h}
  - {slack: {url: "https://127.0.0.1:8443/slack", ca_file: ~/ca.pem}, fold: 1h}
  - {command: ~/.config/guard/keep, fold: 1h}`)
		s.policy(`{id: slow-down, action: deny, match: {commands: uname, rate: 2/h}}`)
		running := s.launch(`cat ~/` + key + `; until [ -e go ]; do sleep 0.02; done
			for i in 1 2 3; do cat ~/` + key + `; uname; done`)
		s.eventually("an alert while the session runs", func() bool { return web.at("/plain") != "" && web.at("/slack") != "" && s.read("kept") != "" })
		s.write("proj/go", "")
		r := s.wait(running)
		for _, lines := range []string{web.at("/plain"), s.read("kept")} {
			var got []string
			for _, a := range s.alerts(lines) {
				got = append(got, fmt.Sprint(a.Alert, " ", a.Rule, " ", a.Subject, " ", a.Folded, a.Count))
			}
			if want := []string{"refusal secrets " + s.path(key) + " 1", "refusal slow-down uname 1", "refusal secrets " + s.path(key) + " repeats3"}; !slices.Equal(got, want) {
				s.Errorf("got %q, want %q; %v", got, want, r)
			}
		}
		if got := web.at("/slack"); strings.Count(got, "\n") != 3 || !strings.Contains(got, "3 more: denied read") {
			s.Errorf("Slack got %s", got)
		}
		if info, err := os.Stat(s.path("kept")); err != nil || info.Mode() != 0o600 {
			s.Errorf("the command's file: %v, %v", info, err)
		}
	})
}

func TestAnAlertSaysHowToApprove(t *testing.T) {
	each(t, backends, func(b *box) {
		s := newSite(b)
		web := s.inbox()
		s.settings(`alerts: [{webhook: {url: "https://127.0.0.1:8443/plain", ca_file: ~/ca.pem}}]`)
		s.flags = append(s.flags, "--ask", "wait")
		running := s.launch("env API_TOKEN=hush touch ~/outside")
		s.eventually("the question is sent", func() bool { return web.at("/plain") != "" })
		asked := s.alerts(web.at("/plain"))[0]
		if asked.Alert != "ask" || !strings.Contains(asked.Subject, "outside") || !strings.Contains(asked.During, "touch") || s.exists("outside") {
			s.Errorf("got %+v", asked)
		}
		s.outside(strings.Fields(asked.Approve)...)
		s.clean(s.wait(running), "")
		if sent := web.at("/plain"); !s.exists("outside") || len(s.alerts(sent)) != 1 || strings.Contains(sent, "hush") {
			s.Errorf("got %s", sent)
		}
	})
}

func TestAlertsReachRsyslog(t *testing.T) {
	t.Parallel()
	s := newSite(newBox(t, harness.Seccomp))
	s.inbox() // for its certificate
	s.write("rsyslog.conf", strings.ReplaceAll(`
global(DefaultNetstreamDriverCAFile="~/ca.pem" DefaultNetstreamDriverCertFile="~/ca.pem" DefaultNetstreamDriverKeyFile="~/server.key")
module(load="imuxsock" SysSock.Use="off")
module(load="imudp")
module(load="imptcp")
module(load="imtcp" StreamDriver.Name="ossl" StreamDriver.Mode="1" StreamDriver.AuthMode="anon")
input(type="imuxsock" Socket="/run/log.sock" UseSpecialParser="off" ParseHostname="on")
input(type="imudp" address="127.0.0.1" port="514")
input(type="imptcp" address="127.0.0.1" port="514")
input(type="imtcp" address="127.0.0.1" port="6514")
template(name="parsed" type="string" string="%inputname% %protocol-version% %pri-text% %app-name% %msgid%|%msg%\n")
if $app-name == "guard" then action(type="omfile" file="/run/messages" template="parsed")
`, "~", s.Dir))
	s.start(s.host.Root("rsyslogd", "-n", "-iNONE", "-f", s.path("rsyslog.conf")))
	s.eventually("rsyslog listens; TLS needs the package rsyslog-openssl", func() bool {
		return strings.Count(s.asRoot("ss", "-Hltux").stdout, "\n") == 5
	})
	s.settings(`
alerts:
  - syslog: /run/log.sock
  - syslog: udp://127.0.0.1
  - syslog: {address: "tcp://127.0.0.1:514", facility: LOCAL3}
  - syslog: {address: "tls://127.0.0.1", facility: authpriv, ca_file: ~/ca.pem}`)
	s.policy(denyForbidden)
	r := s.sh(`forbidden $'\n<13>1 - - guard - forged - \e[2J\xff' "$(head -c 100000 /dev/zero | tr '\0' '"')"`)
	var lines []string
	s.eventually("four messages: "+r.String(), func() bool {
		data, _ := os.ReadFile(s.host.Path("/run/messages"))
		lines = slices.Sorted(strings.Lines(string(data)))
		return strings.Count(string(data), "\n") >= 4
	})
	for i, want := range []string{"imptcp 1 local3.warning", "imtcp 1 authpriv.warning", "imudp 1 user.warning", "imuxsock 1 user.warning"} {
		header, text, _ := strings.Cut(lines[i], "|")
		if a := s.alerts(text)[0]; header != want+" guard refusal" || a.Rule != "no-forbidden" || !strings.HasPrefix(a.Subject, `forbidden $'\n<13>1 - - guard - forged - \x1b[2J\xff' '"""`) || len(lines) != 4 {
			s.Errorf("want %s; got %s", want, lines[i])
		}
	}
}

func TestDeadReceiversHoldNothingUp(t *testing.T) {
	t.Parallel()
	s := newSite(newBox(t, harness.Seccomp))
	silent, err := s.host.Listen(8080)
	s.must(err)
	defer silent.Close()
	web := s.inbox()
	s.settings(`
alerts:
  - webhook: http://127.0.0.1:8080/s3cret
  - slack: http://127.0.0.1:8081/s3cret?s3cret
  - webhook: https://127.0.0.1:8443/s3cret
  - syslog: tcp://127.0.0.1:8081
  - command: [/bin/sleep, 1h]
  - webhook: {url_file: ~/missing}
  - webhook: {url: "https://127.0.0.1:8443/live", ca_file: ~/ca.pem}`)
	// Waiting for these receivers, the session would take longer than a hang.
	r := s.sh(`for i in {1..200}; do echo >~/.ssh/k$i; done 2>/dev/null; echo done`)
	for line, why := range map[int]string{
		3: "had not answered", 4: "connection refused", 5: "unknown authority", 6: "connection refused", 7: "had not answered", 8: "no such file",
	} {
		_, said, _ := strings.Cut(r.stderr, fmt.Sprintf("config.yaml:%d: this receiver missed 11 alerts: ", line))
		if said, _, _ = strings.Cut(said, "\n"); !strings.Contains(said, why) && !strings.Contains(said, "had not answered") {
			s.Errorf("line %d: want %q; got %v", line, why, r)
		}
	}
	total := 0
	for _, a := range s.alerts(web.at("/live")) {
		total += a.Count
	}
	if total != 200 || r.status != 0 || r.stdout != "done\n" || strings.Contains(r.stderr, "s3cret") || web.at("/s3cret") != "" {
		s.Errorf("the live receiver counted %d; %v", total, r)
	}
}

func TestTheTreeCannotReachTheAlerts(t *testing.T) {
	each(t, []harness.Mode{bare, harness.Seccomp, harness.Ptrace}, func(b *box) {
		s := newSite(b)
		const script = "#!/usr/bin/env sh\ncat >>~/kept\n"
		s.write("bin/keep", script)
		s.write("hook", "http://127.0.0.1:1/s3cret-file")
		s.settings("alerts: [{command: ~/bin/keep}, {webhook: {url_file: ~/hook}, on: [policy]}, {slack: 'http://127.0.0.1:1/s3cret-inline', on: [policy]}]")
		s.policy(`{id: bin, action: allow, match: {paths: ~/bin/**}}`)
		s.Env = append(s.Env, "PATH="+s.Workspace+":"+s.Tools.Dir+":/usr/bin:/bin")
		r := s.sh(`printf '#!/bin/sh\ntouch ~/shadowed' >cat; cp cat sh; chmod +x cat sh
			/bin/cat ~/hook ~/.config/guard/config.yaml; echo >>~/bin/keep; cp cat ~/bin/new; mv ~/bin/new ~/bin/keep; mv ~/bin ~/proj`)
		s.gated(r, strings.Contains(r.stdout, "s3cret-file"), "guard-self")
		s.gated(r, strings.Contains(r.stdout, "s3cret-inline"), "guard-self")
		s.gated(r, s.read("bin/keep") != script, "guard-self")
		if s.mode == bare {
			return
		}
		if s.exists("shadowed") || s.read("kept") == "" {
			s.Errorf("the command found the tree's programs: %v", r)
		}
		s.settings("alerts:\n  - command: [/bin/sh, ~/proj/keep]")
		if r := s.sh("echo ran"); r.status != 125 || !strings.Contains(r.stderr, "config.yaml:2: the alert command runs outside guard") {
			s.Errorf("a script in the workspace: %v", r)
		}
	})
}

func TestSecretsReachNeitherLogNorAlert(t *testing.T) {
	each(t, backends, func(b *box) {
		s := newSite(b)
		web := s.inbox()
		s.settings(`
alerts:
  - webhook: {url: "https://127.0.0.1:8443/plain", ca_file: ~/ca.pem}
  - slack: {url: "https://127.0.0.1:8443/slack", ca_file: ~/ca.pem}`)
		s.flags = append(s.flags, "--label", "repo=https://u:hush@example.org")
		s.policy(`{id: no-heads, action: deny, match: {commands: curl, args: --head}}`)
		const curl = `curl -sS -H 'Authorization: Bearer abc123hush' https://u:hush@example.org`
		// Refused at its connection, at its exec, and as part of a line.
		r := s.sh(curl + "\n" + curl + " --head\n" + `sh -c "true; ` + curl + ` --head"; touch 'a.zip?token=hush'`)
		logged := s.outside("guard", "log", "--json") + s.outside("sh", "-c", "find ~/.local/state/guard -name '*.jsonl' -exec cat {} +")
		for where, text := range map[string]string{"log": logged, "webhook": web.at("/plain"), "slack": web.at("/slack"), "refusal": r.stderr} {
			if strings.Contains(text, "hush") || !strings.Contains(text, "Bearer ***' 'https://u:***@example.org") {
				s.Errorf("%s: %s", where, text)
			}
		}
	})
}
