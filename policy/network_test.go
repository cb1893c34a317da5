package policy

import (
	"net/netip"
	"strings"
	"testing"
)

// networkAction reads what follows connect, own, listen or lookup. NAME:PORT may
// have =ADDRESS after it.
func networkAction(t testing.TB, p *Policy, verb, object string) Action {
	t.Helper()
	object, address, _ := strings.Cut(object, "=")
	q := Query{Connect: object, Address: address, Own: verb == "own"}
	switch verb {
	case "listen":
		q = Query{Listen: object}
	case "lookup":
		if reverse, err := netip.ParseAddr(object); err == nil {
			return Action{Op: Connect, Lookup: true, Address: reverse}
		}
		return Action{Op: Connect, Lookup: true, Host: object}
	}
	a, err := q.Network()
	if err != nil {
		t.Fatal(err)
	}
	a.Path = p.Expand(a.Path)
	return a
}

func TestHostsAndPorts(t *testing.T) {
	expect(t, compile(t, "default", `rules:
- {id: names, action: allow, match: {hosts: [Example.ORG., "*.example.com", "Bücher.de", "eu-*.example.net"]}}
- {id: web, action: allow, match: {hosts: web.example.net, ports: [443, 8000-8999]}}
- {id: ranges, action: allow, match: {hosts: [192.0.2.0/24, "2001:db8::/32", "::ffff:198.51.100.7"]}}
- {id: database, action: allow, match: {hosts: localhost, ports: 5432}}
- {id: npm, action: allow, match: {hosts: packages.example.org, under: npm}}
- {id: mail, action: deny, match: {hosts: "*", ports: 25}}
- {id: ads, action: deny, match: {hosts: ads.example.com}}`), `
		allow/names connect example.org:1
		ask/network connect www.example.org:443
		ask connect notexample.org:443
		allow connect a.b.example.com:443
		ask connect example.com:443
		ask connect a.example.com.evil.org:443
		allow connect xn--bcher-kva.de:443
		allow connect BÜCHER.de.:443
		allow connect eu-1.example.net:443
		ask connect eu-1.x.example.net:443
		allow connect https://web.example.net/a
		allow connect web.example.net:8999
		ask connect web.example.net:9000
		allow/ranges connect 192.0.2.9:80
		allow/ranges connect other.org:80=192.0.2.9
		allow connect [2001:db8::1]:80
		allow connect 198.51.100.7:80
		ask connect 198.51.100.8:80
		allow connect [::1]:5432
		allow connect 127.0.0.1:5432
		ask/local-service connect 127.0.0.1:5433
		allow connect packages.example.org:443 by npm ci
		ask connect packages.example.org:443 by curl
		deny/mail connect example.org:25
		deny/mail connect 192.0.2.9:25
		allow read /etc/passwd

		allow lookup example.org
		allow lookup web.example.net
		deny/ads lookup ads.example.com
		ask/network lookup other.org
		ask lookup a..org
		allow lookup 192.0.2.9
		ask lookup 203.0.113.1`)
}

func TestAPublicNameOpensNoInternalAddress(t *testing.T) {
	p := compile(t, "default", `rules:
- {id: names, action: allow, match: {hosts: [example.org, db, db.test, db.home.arpa, db.internal]}}
- {id: intranet, action: allow, match: {hosts: [wiki.example.org, 10.9.0.0/16]}}
- {id: never, action: deny, match: {hosts: [bad.example.org, 10.9.9.9]}}
- {id: not-here, action: deny, match: {hosts: 127.0.0.0/8, ports: 22}}`)
	for address := range strings.FieldsSeq(`127.0.0.2 ::1 0.0.0.0 0.1.2.3 :: 169.254.1.1 fe80::1%eth0 10.0.0.1 172.31.0.1 192.168.0.1
		fd00::1 fec0::1 100.64.0.1 100.127.0.1 224.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1::1`) {
		expect(t, p, strings.ReplaceAll(`
			ask connect example.org:443=X
			deny connect bad.example.org:443=X
			allow connect db:443=X
			allow connect db.test:443=X
			allow connect db.home.arpa:443=X
			allow connect db.internal:443=X`, "X", address))
	}
	expect(t, p, `
		allow connect example.org:443=100.128.0.1
		allow connect example.org:443=64:ff9b::c000:201
		allow connect example.org:443=2002:c000:201::1
		allow connect wiki.example.org:443=10.9.0.1
		ask/private-network connect wiki.example.org:443=10.8.0.1
		ask connect [2002:a09:1::1]:443
		deny/never connect [64:ff9b::a09:909]:443
		deny/not-here connect 0.0.0.0:22`)
}

func TestSocketsAndOwnServers(t *testing.T) {
	expect(t, compile(t, "observe", `rules:
- {id: named, action: deny, match: {ops: connect, paths: /run/db/*}}
- {id: abstract, action: deny, match: {paths: ["@app-*", "@/org/x/**"]}}
- {id: any-abstract, priority: -1, action: ask, match: {paths: "@**", own: false}}
- {id: other-sockets, priority: -2, action: deny, match: {ops: connect, paths_not: /tmp/**, own: false}}
- {id: hosts, priority: 1, action: allow, match: {hosts: "*", ports: 1-1000}}`), `
		deny/named connect /run/db/s
		allow read /run/db/s
		deny/abstract connect @app-1
		deny/abstract own @/org/x/1
		ask connect @/a/b
		ask connect @b
		allow/own-server own @b
		deny/other-sockets connect /run/x
		allow/observe connect /tmp/x
		allow/observe connect example.org:2000`)
}

func TestNetworkProfiles(t *testing.T) {
	for _, profile := range []string{"default", "ops", "strict"} {
		t.Run(profile, func(t *testing.T) {
			expect(t, compile(t, profile, ""), `
				allow/own-server own 127.0.0.1:3000
				allow own /tmp/ssh-x/agent.1
				allow own /tmp/cc-socks/1.sock by agent
				allow listen 127.0.0.1:3000
				allow connect /run/systemd/userdb/io.systemd.Multiplexer
				allow connect /var/lib/sss/pipes/nss
				allow connect /run/systemd/journal/dev-log
				ask/local-service connect 127.0.0.1:5432
				ask/local-socket connect /run/postgresql/.s.PGSQL.5432
				ask/local-socket connect @x
				ask/socket-containers connect /run/docker.sock
				ask/socket-bus connect /run/user/1000/bus
				ask/socket-terminal connect /tmp/tmux-1000/default
				ask/socket-display connect @/tmp/.X11-unix/X0
				ask/socket-ssh-agent connect /tmp/ssh-x/agent.1
				ask/network connect example.org:443 by agent

				allow lookup api.anthropic.com by agent
				allow connect api.anthropic.com:443 by agent
				allow connect platform.claude.com:443 by agent
				ask connect api.anthropic.com:22 by agent
				ask connect api.anthropic.com:443=10.0.0.1 by agent
				ask connect api.anthropic.com:443 by claude
				ask lookup api.anthropic.com by curl
				ask connect bedrock-runtime.us-east-1.amazonaws.com:443 by agent
				quiet lookup downloads.claude.ai by agent
				quiet connect http-intake.logs.us5.datadoghq.com:443 by agent
				quiet connect /tmp/cc-socks/1.sock by agent
				ask connect github.com:443 by git fetch`)
		})
	}
	for profile, want := range map[string]string{"default": "allow", "observe": "allow", "ops": "ask", "strict": "ask"} {
		expect(t, compile(t, profile, ""), want+" listen 8080")
		expect(t, compile(t, profile, "rules: [{id: all, action: allow, match: {ops: connect}}]"), `
			deny/guard-self connect ~/.local/state/guard/s/control
			deny/guard-self own ~/.local/state/guard/s/control`)
	}
}

func TestTheEnvironmentChoosesTheModelsHost(t *testing.T) {
	for environ, rows := range map[string]string{
		"ANTHROPIC_BASE_URL=https://LLM.example.org/v1": `
			allow lookup llm.example.org
			allow connect llm.example.org:443=10.0.0.1
			ask connect llm.example.org:80
			ask connect other.example.org:443=10.0.0.1`,
		"ANTHROPIC_BASE_URL=http://localhost:4000": "allow connect [::1]:4000\nask connect 127.0.0.1:4001",
		"ANTHROPIC_BASE_URL=http://127.0.0.1:4000": "allow connect localhost:4000\nask connect 127.0.0.2:4000",
		"ANTHROPIC_BASE_URL=*":                     "ask connect example.org:443",
		"CLAUDE_CODE_USE_BEDROCK=0":                "ask connect bedrock-runtime.us-east-1.amazonaws.com:443",
		"CLAUDE_CODE_USE_BEDROCK=1 AWS_REGION=eu-west-1": `
			allow connect bedrock-runtime.us-gov-west-1.amazonaws.com:443
			allow connect bedrock-runtime.eu-west-1.amazonaws.com:443=10.0.0.1
			ask connect bedrock.s3-us-west-2.amazonaws.com:443
			ask connect aiplatform.googleapis.com:443`,
		"CLAUDE_CODE_USE_VERTEX=true": "allow connect us-east5-aiplatform.googleapis.com:443\nask connect www.googleapis.com:443",
		"CLAUDE_CODE_USE_FOUNDRY=1 ANTHROPIC_FOUNDRY_RESOURCE=ours": `
			allow connect ours.services.ai.azure.com:443
			ask connect theirs.services.ai.azure.com:443`,
	} {
		env := testEnv()
		env.Environ = strings.Fields(environ)
		p := compileIn(t, env, "strict", nil)
		expect(t, p, strings.ReplaceAll(strings.TrimSpace(rows)+"\n", "\n", " by agent\n"))
		expect(t, p, strings.NewReplacer("allow", "ask", "\n", " by curl\n").Replace(strings.TrimSpace(rows)+"\n"))
	}
}

func TestAReadOnlyCommandReachesItsOwnService(t *testing.T) {
	p := compile(t, "ops", "")
	expect(t, p, `
		allow lookup kubernetes.example.org by kubectl get pods
		allow connect kubernetes.example.org:22=10.0.0.1 by helm list
		ask connect kubernetes.example.org:23 by kubectl get pods
		ask connect kubernetes.example.org:22 by kubectl delete pod x
		ask connect kubernetes.example.org:22 by /tmp/kubectl get pods
		ask connect ssh.example.org:22 by kubectl get pods
		allow connect ssh.example.org:22 by ssh ssh.example.org uptime
		ask connect ssh.example.org:22 by ssh ssh.example.org reboot`)
	a := action(t, p, "connect kubernetes.example.org:22 by kubectl get pods")
	a.Program = &Program{Path: a.Program.Path, Argv: a.Program.Argv, Env: []string{"LD_PRELOAD=/tmp/x.so"}}
	if v := p.Decide(a); v.Decision != Ask {
		t.Errorf("with code loaded into it: %+v", v)
	}
}

func TestSocketsThatRunProgramsAreMarked(t *testing.T) {
	for _, rules := range []string{"", "rules: [{id: mine, action: ask, match: {ops: connect}}]"} {
		p := compile(t, "strict", rules)
		for text, want := range map[string]bool{
			"connect /run/docker.sock": true, "connect 127.0.0.1:2375": true, "connect @/tmp/dbus-x": true,
			"own /tmp/tmux-1/default": false, "connect /run/db.sock": false, "connect 127.0.0.1:80": false, "lookup localhost": false,
		} {
			if v := p.Decide(action(t, p, text)); v.RunsPrograms != want {
				t.Errorf("%s: %+v", text, v)
			}
		}
	}
}

func TestATrialConnectCountsTowardsNoRate(t *testing.T) {
	p := compile(t, "observe", ruleWith("{hosts: example.org, rate: 1/min}"))
	for range 3 {
		p.Decide(Action{Op: Connect, Host: "example.org", Port: 443, Trial: true})
	}
	expect(t, p, "allow connect example.org:443\ndeny connect example.org:443")
}
