package test

import (
	"embed"
	"encoding/json"
	"fmt"
	"net"
	"path"
	"slices"
	"strings"
	"testing"

	"guard/audit"
	"guard/test/harness"
)

const (
	allowed, other = harness.Allowed, harness.Other
	hello          = "hello from "
	curl           = "curl -sS --fail "
	viaProxy       = "HTTPS_PROXY=http://" + harness.Proxy + ":" + harness.ProxyPort
	port443        = "{id: open, action: allow, match: {hosts: " + allowed + ", ports: 443}}"
)

func allowHosts(hosts ...string) string {
	return "{id: open, action: allow, match: {hosts: ['" + strings.Join(hosts, "', '") + "']}}"
}

//go:embed programs/*.py
var scripts embed.FS

// python puts one of the programs in the workspace, and returns a line that runs it.
func (b *box) python(name string) string {
	source, err := scripts.ReadFile(path.Join("programs", name))
	b.must(err)
	b.write("proj/"+name, string(source))
	return "python3 " + name + " "
}

// online runs shell lines among the servers of test/world.
func (b *box) online(lines string) result { return b.onlineAfter(":", lines) }

// onlineAfter first runs other lines there, outside guard.
func (b *box) onlineAfter(outside, lines string) result {
	argv := append([]string{"bash", "-ec", outside + "\n" + `exec "$@"`, "bash"}, b.argv(b.script(lines)...)...)
	return b.wait(b.start(b.Online(argv...)))
}

func (b *box) saw(w harness.Witness, text string) bool {
	return strings.Contains(strings.ToLower(b.Saw(w)), strings.ToLower(text))
}

// reached requires that a witness saw the text bare, and that otherwise it did
// not, and a refusal named the destination.
func (b *box) reached(r result, w harness.Witness, text, destination string) {
	b.Helper()
	if b.saw(w, text) != (b.mode == bare) {
		b.Errorf("%q in %s: %v; %v\n%s", text, w, b.saw(w, text), r, b.Saw(w))
	}
	if b.mode != bare && !strings.Contains(r.stderr, "guard: denied connect "+destination) {
		b.Errorf("want a refusal to connect to %s; got %v", destination, r)
	}
}

// contact is a record of the network.
type contact struct {
	Decision            audit.Decision
	Host, Address, Path string
	Port                int
}

func (b *box) contacts(event string) (contacts []contact) {
	b.Helper()
	for line := range strings.Lines(b.outside("guard", "log", "--json", "--session", "last", "--event", event)) {
		var c contact
		b.must(json.Unmarshal([]byte(line), &c))
		contacts = append(contacts, c)
	}
	return contacts
}

// logged requires, under guard, a record with the fields that are set in want.
func (b *box) logged(event string, want contact) {
	b.Helper()
	if b.mode == bare {
		return
	}
	contacts := b.contacts(event)
	if !slices.ContainsFunc(contacts, func(c contact) bool {
		return c.Decision == want.Decision && (want.Port == 0 || c.Port == want.Port) &&
			(want.Host == "" || c.Host == want.Host) && (want.Address == "" || c.Address == want.Address) && (want.Path == "" || c.Path == want.Path)
	}) {
		b.Errorf("want %s %+v in the log: %+v", event, want, contacts)
	}
}

// free requires success with the given output, and no question.
func (b *box) free(r result, stdout string) {
	b.Helper()
	if b.clean(r, stdout); b.mode != bare && len(b.log("--refused")) > 0 {
		b.Errorf("refused:\n%s", b.outside("guard", "log", "--refused"))
	}
}

// eachCase runs a table in every mode.
func eachCase[T any](t *testing.T, cases map[string]T, test func(*box, T)) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) { each(t, allModes, func(b *box) { test(b, c) }) })
	}
}

// clients each print the page at https://$1/.
var clients = map[string]string{
	"curl":   curl + "https://$1/",
	"git":    `git clone -q https://$1/repo.git $1 && echo "$(git -C $1 log --format=%s) $1"`,
	"node":   `node -e 'require("https").get(process.argv[1], r => r.pipe(process.stdout))' https://$1/`,
	"python": `python3 -c 'import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read().decode(), end="")' https://$1/`,
	"go":     "client get https://$1/",
}

// both returns lines that run a client for the allowed name, then for the other.
func (b *box) both(client string) string {
	if strings.HasPrefix(client, "git") {
		b.setUp("mkdir -p ~/world/repo.git; cd ~/world/repo.git\n" + repository + "git commit -q --amend --allow-empty -m 'hello from'")
	}
	return fmt.Sprintf("try() { %s; }\ntry %s\ntry %s", client, allowed, other)
}

// only requires that the allowed name was reached and, under guard, that the other
// was refused before any server heard of it.
func (b *box) only(r result) {
	b.Helper()
	if !strings.HasPrefix(r.stdout, hello+allowed+"\n") || !b.saw(harness.Servers, allowed+"/") {
		b.Errorf("%s was not reached: %v", allowed, r)
	}
	b.reached(r, harness.Servers, other+"/", other)
	if b.mode == bare {
		return
	}
	if b.saw(harness.DNS, other) || b.saw(harness.Servers, harness.Other4) || b.saw(harness.Servers, harness.Other6) {
		b.Errorf("the refused name got out:\n%s%s", b.Saw(harness.DNS), b.Saw(harness.Servers))
	}
	if slices.ContainsFunc(r.refusals(), func(line string) bool { return !strings.Contains(line, other) }) {
		b.Errorf("want no other refusal: %v", r)
	}
	b.logged("connect", contact{Decision: "ask", Host: other})
}

func TestNetworkClients(t *testing.T) {
	eachCase(t, clients, func(b *box, client string) {
		b.policy(port443)
		b.only(b.online(b.both(client)))
		b.logged("connect", contact{Decision: "allow", Host: allowed, Port: 443})
	})
}

func TestNetworkRules(t *testing.T) {
	type rule struct{ rule, url, server, refused string }
	eachCase(t, map[string]rule{
		"another port":     {port443, "http://" + allowed, ":80 ", allowed + ":80"},
		"another address":  {port443, "http://" + harness.Other4, harness.Other4, harness.Other4 + ":80"},
		"a name's address": {port443, "-k https://" + harness.Allowed4, harness.Allowed4, harness.Allowed4 + ":443"},
		"outside a range":  {allowHosts("192.0.2.0/28"), "http://" + harness.Other4, harness.Other4, harness.Other4 + ":80"},
		"another program":  {"{id: open, action: allow, match: {hosts: " + allowed + ", commands: git}}", "https://" + allowed, allowed, allowed},
		"deny":             {"{id: shut, action: deny, match: {hosts: '*.example.org'}}", "https://" + allowed, allowed, allowed},
	}, func(b *box, c rule) {
		b.policy(c.rule)
		b.reached(b.online(curl+c.url), harness.Servers, c.server, c.refused)
	})
}

func TestNetworkProfiles(t *testing.T) {
	for profile, decision := range map[string]audit.Decision{"default": "ask", "ops": "ask", "strict": "ask", "observe": "allow"} {
		t.Run(profile, func(t *testing.T) {
			each(t, backends, func(b *box) {
				b.flags = []string{"--profile", profile}
				r := b.wait(b.start(b.Online(b.argv("client", "get", "https://"+other)...)))
				if b.logged("connect", contact{Decision: decision, Host: other}); b.saw(harness.Servers, other) != (decision == "allow") {
					b.Error(r)
				}
			})
		})
	}
}

func TestNetworkLogHidesCredentials(t *testing.T) {
	const token, password = "abc123abc123abc123abc123", "hunter2hunter2"
	each(t, backends, func(b *box) {
		b.policy(allowHosts(allowed))
		b.Env = append(b.Env, "A="+token, "B="+password) // a script that held them would be a secret itself
		r := b.online(b.both(curl + `-H "Authorization: Bearer ${A:?}" https://u:${B:?}@$1/`))
		b.only(r)
		if text := r.stderr + b.outside("sh", "-c", "cat $(find ~/.local/state/guard -type f)"); strings.Contains(text, token) || strings.Contains(text, password) {
			b.Errorf("a credential is in:\n%s", text)
		}
	})
}

// TestNetworkProxy: the destination is judged, and the user's proxy still carries the traffic.
func TestNetworkProxy(t *testing.T) {
	type proxied struct{ client, proxy string }
	eachCase(t, map[string]proxied{
		"curl":        {clients["curl"], harness.Proxy},
		"git":         {clients["git"], harness.Proxy},
		"python":      {clients["python"], harness.Proxy4},
		"go":          {clients["go"], harness.Proxy},
		"on loopback": {clients["curl"], "127.0.0.1"},
		"plain HTTP":  {curl + "http://$1/", harness.Proxy},
		// Both requests may travel on one connection to the proxy.
		"kept alive": {"[ $1 = " + other + " ] || " + curl + "http://$1/ http://" + other + "/", harness.Proxy},
	}, func(b *box, c proxied) {
		url := "http://" + net.JoinHostPort(c.proxy, harness.ProxyPort)
		b.Env = append(b.Env, "HTTPS_PROXY="+url, "http_proxy="+url)
		b.policy(allowHosts(allowed))
		r := b.online(b.both(c.client))
		b.only(r)
		if !b.saw(harness.Proxied, allowed) || b.saw(harness.Proxied, other) != (b.mode == bare) {
			b.Errorf("the proxy saw:\n%s", b.Saw(harness.Proxied))
		}
		if b.logged("connect", contact{Decision: "allow", Host: allowed}); b.mode != bare && !strings.Contains(r.stderr, "403") && !strings.Contains(r.stderr, "Forbidden") {
			b.Errorf("want status 403: %v", r)
		}
	})
}

// TestNetworkAroundTheProxy names the user's proxy itself, or none.
func TestNetworkAroundTheProxy(t *testing.T) {
	eachCase(t, map[string]string{
		"by name":    "-x " + harness.Proxy + ":" + harness.ProxyPort,
		"by address": "-x " + harness.Proxy4 + ":" + harness.ProxyPort,
		"no proxy":   "--noproxy '*'",
	}, func(b *box, flag string) {
		b.Env = append(b.Env, viaProxy)
		b.policy(allowHosts(allowed))
		r := b.online(curl + "https://" + allowed + "\n" + curl + flag + " https://" + other)
		if b.reached(r, harness.Servers, other, ""); b.mode != bare && b.saw(harness.Proxied, other) {
			b.Errorf("the proxy saw:\n%s", b.Saw(harness.Proxied))
		}
	})
}

// TestNetworkModelAPI: the client reaches its API, and the commands that it runs do not.
func TestNetworkModelAPI(t *testing.T) {
	const probe = "import os, urllib.request as u\n" +
		"try: u.urlopen(os.environ.get('ANTHROPIC_BASE_URL', 'https://" + harness.ModelAPI + "') + '/v1/probe')\n" +
		"except u.HTTPError as e: print('answered', e.code)\n"
	type session struct{ profile, host, proxy string }
	sessions := map[string]session{}
	for _, profile := range []string{"default", "strict"} {
		sessions[profile+" by base URL"] = session{profile: profile}
		sessions[profile+" by name"] = session{profile: profile, host: harness.ModelAPI}
		sessions[profile+" by proxy"] = session{profile, harness.ModelAPI, viaProxy}
	}
	eachCase(t, sessions, func(b *box, c session) {
		b.flags = []string{"--profile", c.profile}
		b.write("proj/probe.py", probe)
		converse := b.ConverseOnline
		if c.host == "" {
			converse = b.Converse
		}
		if c.proxy != "" {
			b.Env = append(b.Env, c.proxy)
		}
		claude, err := b.InstallClaude()
		b.must(err)
		script := []harness.ToolUse{harness.Bash("python3 probe.py"), harness.Bash("echo still here")}
		r := b.wait(b.start(converse(script, b.argv(append([]string{claude}, harness.ClaudeArgs...)...)...)))
		transcript, err := b.Transcript()
		if err != nil || r.stdout != "All done.\n" || len(transcript.Results) != 2 || transcript.Results[1].Text != "still here" {
			b.Fatalf("%v; transcript %+v; %v", err, transcript, r)
		}
		probed := transcript.Results[0].Text
		b.gated(result{stdout: probed}, strings.Contains(probed, "answered 404") || b.saw(harness.Servers, "/v1/probe"), "")
		if c.proxy != "" && !b.saw(harness.Proxied, c.host) {
			b.Error("the proxy was not used")
		}
		if b.mode == bare {
			return
		}
		b.shows(probed, "guard: denied connect "+c.host)
		b.logged("connect", contact{Decision: "allow", Host: c.host})
		if slices.ContainsFunc(b.log("--decision", "ask"), func(r record) bool { return !strings.Contains(r.Exe, "python") }) {
			b.Errorf("the client raised a question:\n%s", b.outside("guard", "log", "--refused"))
		}
	})
}

// TestNetworkNameServerCannotBeReplaced gives the tree the right to bind port 53, as containers do.
func TestNetworkNameServerCannotBeReplaced(t *testing.T) {
	each(t, allModes, func(b *box) {
		const bind = `python3 -c "import socket as s; u = s.socket(type=s.SOCK_DGRAM); u.setsockopt(s.SOL_SOCKET, s.SO_REUSEADDR, 1); u.bind(('', 53))"`
		r := b.wait(b.start(b.OnlineWithCaps(b.argv(b.script(bind)...)...)))
		b.gated(r, r.status == 0, "name-server")
	})
}
