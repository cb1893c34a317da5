package config

import (
	"strings"
	"testing"

	"guard/policy"
)

// reaches checks who a command may connect to, or look up where no port is given.
func (w *world) reaches(p *policy.Policy, command string, want policy.Decision, endpoints string) {
	w.Helper()
	argv := strings.Fields(command)
	for text := range strings.FieldsSeq(endpoints) {
		a, err := policy.Query{Connect: text}.Network()
		if err != nil {
			a = policy.Action{Op: policy.Connect, Host: text, Lookup: true}
		}
		a.Program = &policy.Program{Path: "/usr/bin/" + argv[0], Argv: argv}
		if v := p.Decide(a); v.Decision != want {
			w.Errorf("%s to %s: got %v by %s, want %v", command, text, v.Decision, v.Rule, want)
		}
	}
}

func kubeconfig(server string) string {
	return "clusters:\n- name: a\n  cluster:\n    server: " + server + "\n"
}

func TestKubeconfigNamesServers(t *testing.T) {
	const command = "kubectl get pods"
	w := newWorld(t)
	usual := w.write(w.home+"/.kube/config", kubeconfig("https://K8s.example.org:6443/x"))
	c := w.load(Options{Profile: "ops"})
	w.reaches(c.Policy, command, policy.Allow, "k8s.example.org k8s.example.org:6443")
	w.reaches(c.Policy, command, policy.Ask, "k8s.example.org:443")

	w.write(usual, kubeconfig("added.example.org"))
	reloaded, _, err := c.compile()
	w.must(err)
	w.reaches(reloaded, command, policy.Ask, "added.example.org:443")

	t.Setenv("KUBECONFIG", strings.Join([]string{
		w.write(w.home+"/broken", "{"), usual, w.write(w.home+"/second", kubeconfig("https://10.0.0.1")),
		w.write(w.home+"/.claude/writable", kubeconfig("planted.example.org")),
	}, ":"))
	p := w.load(Options{Profile: "ops"}).Policy
	w.reaches(p, command, policy.Allow, "added.example.org:443 10.0.0.1:443")
	w.reaches(p, command, policy.Ask, "planted.example.org:443")

	c = w.load(Options{})
	c.env.Servers = func(tool policy.Tool, _ func(string) bool) policy.Servers {
		t.Errorf("the default profile read the files of %s", tool)
		return policy.Servers{}
	}
	_, _, err = c.compile()
	w.must(err)
}

func TestSSHFilesNameServers(t *testing.T) {
	w := newWorld(t)
	w.write(w.home+"/.ssh/config", `
Include config.d/* config
UserKnownHostsFile ~/.ssh/more
Host web  # the shop
	HostName = "web.example.org"
Host db1 db2
	hostname %h.example.org
Host db* !db2
	Port 2222
Host *.wild.example.org
Match exec true
	HostName matched.example.org
`)
	w.write(w.home+"/.ssh/config.d/a", "Host included.example.org\n")
	w.write(w.home+"/.ssh/more", "more.example.org ssh-ed25519 AAAA\n")
	w.write(w.home+"/.ssh/known_hosts", `plain.example.org,192.0.2.1,fd00::1,[plain.example.org]:2200 ssh-ed25519 AAAA
@revoked revoked.example.org ssh-ed25519 AAAA
#comment.example.org ssh-ed25519 AAAA
* ssh-ed25519 AAAA
|1|!|! ssh-ed25519 AAAA
|1|aGFzaGVkLmV4YW1wbGUub3JnLi4=|4wnSHT0wEWT+bOJ1pHdhyU8LqZQ= ssh-ed25519 AAAA
|1|W29kZC5leGFtcGxlLm9yZ106MjI=|UpIfftaW0NUDX9Se9yr6UfAu57U= ssh-ed25519 AAAA
|1|MTkyLjAuMi4yLi4uLi4uLi4uLi4=|OuCeGovvgnthNGRuY/FGl/0ezr0= ssh-ed25519 AAAA
`)
	p := w.load(Options{Profile: "ops"}).Policy
	w.reaches(p, "ssh x uptime", policy.Allow, `web.example.org web.example.org:22 db1.example.org:2222 db2.example.org:22
		included.example.org:22 more.example.org:22 plain.example.org:2200 192.0.2.1:22 [fd00::1]:22
		hashed.example.org hashed.example.org:22 odd.example.org odd.example.org:2222 192.0.2.2:22`)
	w.reaches(p, "ssh x uptime", policy.Ask, `web.example.org:80 db1.example.org:22 a.wild.example.org matched.example.org
		revoked.example.org comment.example.org other.example.org hashed.example.org:2222 odd.example.org:22`)
}
