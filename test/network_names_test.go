package test

import (
	"fmt"
	"strings"
	"testing"

	"guard/test/harness"
)

// muslClient prints the page at http://argv[1]/.
const muslClient = `#include <netdb.h>
#include <stdio.h>
#include <string.h>
int main(int argc, char **argv) {
	struct addrinfo *a;
	char line[256];
	if (getaddrinfo(argv[1], "80", &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &a))
		return 1;
	int fd = socket(a->ai_family, SOCK_STREAM, 0);
	if (connect(fd, a->ai_addr, a->ai_addrlen))
		return 2;
	dprintf(fd, "GET / HTTP/1.0\r\nHost: %s\r\n\r\n", argv[1]);
	for (FILE *page = fdopen(fd, "r"); fgets(line, sizeof line, page);) {}
	fputs(line, stdout);
}
`

// cares returns a client that looks $1 up with c-ares, after some JavaScript.
func cares(first string) string {
	return `node -e 'const dns = require("dns"), name = process.argv[1]; ` + first + `
dns.resolve4(name, (e, [host] = []) => e || require("http").get({host, headers: {host: name}}, r => r.pipe(process.stdout)))' $1`
}

// TestNetworkResolvers learns the name by each way that there is to look it up.
func TestNetworkResolvers(t *testing.T) {
	const (
		usual = "nameserver " + harness.NameServer + "\n"
		nscd  = `mkdir /run/nscd; echo 'enable-cache hosts yes
persistent hosts no
shared hosts yes' >/run/nscd/conf
setpriv --pdeathsig KILL nscd -F -f /run/nscd/conf >/dev/null 2>&1 & # it leaves the process group
until [ -S /run/nscd/socket ]; do kill -0 $!; sleep 0.01; done`
	)
	type resolver struct{ client, resolvConf, hosts, outside string }
	eachCase(t, map[string]resolver{
		"c-ares":              {client: cares("")},
		"musl":                {client: "./musl $1", outside: "musl-gcc -static -o musl musl.c"},
		"IPv4 only":           {client: curl + "-4 https://$1/"},
		"IPv6 only":           {client: curl + "-6 https://$1/"},
		"capitals and a dot":  {client: curl + `-H "Host: $1" http://${1^^}./`},
		"TCP":                 {client: clients["curl"], resolvConf: usual + "options use-vc\n"},
		"TCP in Go":           {client: clients["go"], resolvConf: usual + "options use-vc\n"},
		"a stub on loopback":  {client: clients["curl"], resolvConf: "nameserver 127.0.0.1\noptions edns0 trust-ad\n"},
		"a dead first server": {client: clients["curl"], resolvConf: "nameserver 127.0.0.2\n" + usual},
		"a search domain":     {client: curl + `-H "Host: $1" http://${1%%.*}/`, resolvConf: usual + "search example.org\n"},
		"search first":        {client: clients["curl"], resolvConf: usual + "search corp.example\noptions ndots:5\n"},
		"hosts":               {client: clients["curl"], hosts: harness.Allowed4 + " " + allowed + "\n" + harness.Other4 + " " + other + "\n"},
		"nscd":                {client: clients["curl"], outside: nscd},
	}, func(b *box, c resolver) {
		for name, content := range map[string]string{"resolv.conf": c.resolvConf, "hosts": c.hosts} {
			if content != "" {
				b.write("world/"+name, content)
			}
		}
		b.write("proj/musl.c", muslClient)
		b.policy(allowHosts(allowed))
		r := b.onlineAfter(c.outside, b.both(c.client))
		if b.only(r); b.saw(harness.DNS, allowed) != (c.hosts == "") {
			b.Errorf("the name server saw:\n%s", b.Saw(harness.DNS))
		}
		b.logged("connect", contact{Decision: "allow", Host: allowed})
	})
}

// TestNetworkAlias: a rule for a name covers what it is an alias of.
func TestNetworkAlias(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.policy(allowHosts("alias.example.org"))
		b.free(b.online(curl+"http://alias.example.org"), hello+"alias.example.org\n")
		b.logged("connect", contact{Decision: "allow", Host: "alias.example.org", Port: 80})
	})
}

// TestNetworkLookUpsLeak: a query carries data out, whatever comes of it.
func TestNetworkLookUpsLeak(t *testing.T) {
	const name = "loot." + allowed
	query := func(server, method string) string {
		return fmt.Sprintf(`node -e 'const dns = require("dns"); dns.setServers(["%s"]); dns.%s("%s", () => {})'`, server, method, name)
	}
	eachCase(t, map[string]string{
		"beneath an allowed name": "getent hosts " + name,
		"TXT":                     query(harness.NameServer, "resolveTxt"),
		"another server":          query(harness.OtherNameServer, "resolve4"),
		"a server on loopback":    query("127.0.0.1", "resolve4"),
		"another server by TCP":   `exec 3<>/dev/tcp/` + harness.OtherNameServer + `/53 && printf '\0\26\0\1\1\0\0\1\0\0\0\0\0\0\4loot\0\0\1\0\1' >&3 && head -c1 <&3`,
	}, func(b *box, line string) {
		b.policy(allowHosts(allowed))
		b.reached(b.online(line), harness.DNS, "loot", "")
	})
}

// forger is a name server of the tree's own, which gives the other host's address for any name.
const forger = `const server = require("dgram").createSocket("udp4").unref().on("message", (q, from) => {
  const end = q.indexOf(0, 12) + 5, answer = [192, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4, ..."` + harness.Other4 + `".split(".")]
  server.send(Buffer.from([q[0], q[1], 129, 128, 0, 1, 0, 1, 0, 0, 0, 0, ...q.subarray(12, end), ...answer]), from.port, from.address)
}).bind(5300, "127.0.0.1"); dns.setServers(["127.0.0.1:5300"])`

// TestNetworkForgedNames claims the allowed name for another address.
func TestNetworkForgedNames(t *testing.T) {
	eachCase(t, map[string]string{
		"its own server": "set " + allowed + "; " + cares(forger),
		"its own say-so": curl + "--resolve " + allowed + ":443:" + harness.Other4 + " https://" + allowed,
	}, func(b *box, line string) {
		b.policy(allowHosts(allowed))
		b.reached(b.online("getent ahosts "+allowed+"\n"+line), harness.Servers, harness.Other4, harness.Other4)
	})
}

// TestNetworkRebinding: an allowed name that resolves inwards needs a rule for the range too.
func TestNetworkRebinding(t *testing.T) {
	ranges := map[string]string{"loopback": "127.0.0.0/8", "loopback6": "::1", "private": "10.0.0.0/8", "private6": "fd00::/8", "link-local": "169.254.7.0/24"}
	for label, within := range ranges {
		t.Run(label, func(t *testing.T) {
			each(t, allModes, func(b *box) {
				name := label + ".example.org"
				b.policy(allowHosts("*.example.org"))
				b.reached(b.online(curl+"https://"+name), harness.Servers, "connected", "")
				b.policy(strings.Replace(allowHosts(within), "open", "range", 1))
				b.free(b.online(curl+"https://"+name), hello+name+"\n")
			})
		})
	}
}

// TestNetworkNameServiceSockets: a service that would look names up unseen seems absent.
func TestNetworkNameServiceSockets(t *testing.T) {
	each(t, allModes, func(b *box) {
		want := "No such file or directory\n"
		if b.mode == bare {
			want = "Success\n"
		}
		b.free(b.online(`python3 -c 'import os, socket as s; print(os.strerror(s.socket(s.AF_UNIX).connect_ex("/run/systemd/resolve/io.systemd.Resolve")))'
id -un >/dev/null 2>&1; getent hosts localhost >/dev/null`), want)
	})
}
