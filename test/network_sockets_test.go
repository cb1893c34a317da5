package test

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"guard/audit"
	"guard/test/harness"
)

// TestNetworkRoutes sends by every call that takes an address: first unasked, then by a rule.
func TestNetworkRoutes(t *testing.T) {
	type route struct{ to, match, refused string }
	address := func(to, host, named string) route {
		return route{to, "hosts: '" + host + "', ports: " + harness.EchoPort, net.JoinHostPort(named, harness.EchoPort)}
	}
	eachCase(t, map[string]route{
		"IPv4":        address(harness.Other4, harness.Other4, harness.Other4),
		"IPv6":        address(harness.Other6, harness.Other6, harness.Other6),
		"mapped":      address("::ffff:"+harness.Other4, harness.Other4, harness.Other4),
		"loopback":    address("127.0.0.1", "127.0.0.1", "localhost"),
		"loopback6":   address("::1", "::1", "localhost"),
		"unspecified": address("0.0.0.0", "127.0.0.1", "localhost"),
		"path":        {"/run/echo", "ops: connect, paths: '/run/echo.*'", "/run/echo."},
		"link":        {"./link", "ops: connect, paths: '/run/echo.*'", "/run/echo."},
		"abstract":    {"@echo", "ops: connect", "@echo."},
	}, func(b *box, c route) {
		b.setUp("ln -s /run/echo.stream link.stream; ln -s /run/echo.dgram link.dgram")
		try := func(want string) result {
			r := b.online(b.python("send.py") + c.to)
			if r.status != 0 {
				b.Fatal(r)
			}
			var wrong []string
			for line := range strings.Lines(r.stdout) {
				name, got, _ := strings.Cut(strings.TrimSpace(line), " ")
				if arrived := b.saw(harness.Servers, name+"\n"); got != want || arrived != (want == "ok") {
					wrong = append(wrong, fmt.Sprintf("%s (%s, arrived: %v)", name, got, arrived))
				}
			}
			if wrong != nil {
				b.Errorf("want %s from %s\n%s", want, strings.Join(wrong, ", "), r.stderr)
			}
			return r
		}
		if b.mode != bare {
			r := try("EACCES")
			if b.shows(strings.Join(r.refusals(), "\n"), "connect "+c.refused); b.Saw(harness.Servers) != "" {
				b.Errorf("the servers saw:\n%s", b.Saw(harness.Servers))
			}
			b.policy("{id: open, action: allow, match: {" + c.match + "}}")
		}
		try("ok")
	})
}

// TestNetworkFamilies holds the capabilities that raw sockets need, as root does.
func TestNetworkFamilies(t *testing.T) {
	socket := func(family, kind, protocol int) string {
		return sys(call(unix.SYS_SOCKET, num(family), num(kind), num(protocol)))
	}
	closed := map[string]string{
		"raw":           socket(unix.AF_INET, unix.SOCK_RAW, unix.IPPROTO_UDP),
		"raw and flags": socket(unix.AF_INET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.IPPROTO_RAW),
		"raw IPv6":      socket(unix.AF_INET6, unix.SOCK_RAW, unix.IPPROTO_ICMPV6),
		"packet":        socket(unix.AF_PACKET, unix.SOCK_DGRAM, 0),
		"old packet":    socket(unix.AF_INET, unix.SOCK_PACKET, 0),
		"high bits":     socket(1<<32|unix.AF_PACKET, unix.SOCK_RAW, 0),
		"netlink peers": socket(unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_USERSOCK),
	}
	// The first hop of a source route gets the packets, whatever their destination.
	closed["source route"] = `python3 -c 'from socket import *; socket().setsockopt(IPPROTO_IP, IP_OPTIONS, b"\x83\7\4" + inet_aton("` + harness.Other4 + `") + b"\0"); print(0)' || echo no`
	eachCase(t, closed, func(b *box, line string) {
		r := b.wait(b.start(b.OnlineWithCaps(b.argv(b.script(line)...)...)))
		_, err := strconv.Atoi(strings.TrimSpace(r.stdout))
		if b.gated(r, err == nil, ""); r.stdout == "" {
			b.Error(r)
		}
	})
	t.Run("what libc needs", func(t *testing.T) {
		each(t, allModes, func(b *box) {
			b.policy(allowHosts(allowed))
			b.free(b.online("ip addr | grep -o "+harness.Other4+"\n"+
				`python3 -c 'from socket import *; print(if_nameindex()[0][1], *sorted({a[4][0] for a in getaddrinfo("`+allowed+`", 443, flags=AI_ADDRCONFIG)}))'`),
				harness.Other4+"\nlo "+harness.Allowed4+" "+harness.Allowed6+"\n")
		})
	})
}

func TestNetworkSameAsBare(t *testing.T) {
	const want = `non_blocking_connect ('EINPROGRESS', 'EALREADY', False)
non_blocking_refused ('EINPROGRESS', 'ECONNREFUSED')
connect_time_out ['EINPROGRESS', 'EAGAIN']
interrupted_connect EINTR
restarted_connect 0
interrupted_recvfrom EINTR
interrupted_sendmsg (True, 'EINTR')
connect_errors ['EISCONN', 'EBADF', 'ENOTSOCK', 'EFAULT', 'EINVAL', 'EINVAL']
unix_errors ['ENOENT', 'ECONNREFUSED', 'ENOTDIR', 'ECONNREFUSED', 'EPROTOTYPE', 'ECONNREFUSED']
send_errors ('EMSGSIZE', 'EDESTADDRREQ', 'EPIPE', 'EFAULT', 'EFAULT', 0)
closed_udp_port ECONNREFUSED
disconnect (True, 0, 'ENOTCONN')
broken_pipe [('EPIPE', False), ('EPIPE', True)]
descriptor_passing [(b'passed', b''), (b'passed', b''), (b'passed', b''), (b'passed', b'')]
credentials True
large_sendmsg ([8388608, 8388608], [True, True])
`
	eachCase(t, map[string]string{"alone": "alone", "threaded": "threaded"}, func(b *box, threads string) {
		b.free(b.online(b.python("sockets.py")+threads), want)
	})
}

// TestOwnSocketAtOnce connects to each socket file as soon as it is there.
func TestOwnSocketAtOnce(t *testing.T) {
	each(t, backends, func(b *box) {
		b.write("proj/eager.py", `import os
from socket import *
names = ["s%d" % i for i in range(300)]
waiting, ready = os.pipe()
if os.fork() == 0:
    os.close(ready)
    servers = [socket(AF_UNIX, SOCK_DGRAM) for _ in names]
    for s, name in zip(servers, names): os.read(waiting, 1), s.bind(name)
    os.read(waiting, 1), os._exit(0)
for name in names:
    os.write(ready, b".")
    while True:
        try: socket(AF_UNIX, SOCK_DGRAM).connect(name); break
        except (FileNotFoundError, ConnectionRefusedError): pass
os.close(ready), os.wait(), print("all")`)
		b.clean(b.run("python3", "eager.py"), "all\n")
	})
}

// TestNetworkOwnServers polls for a server of the tree's own, in another process.
func TestNetworkOwnServers(t *testing.T) {
	const script = `import errno, os, sys
from socket import *
family, kind, bind, to = eval(sys.argv[1])
def ask():
    with socket(family, kind) as s:
        if family == AF_UNIX: s.bind("")
        s.connect(to), s.send(b"ping")
        return s.recv(4).decode()
try: ask()
except (ConnectionRefusedError, FileNotFoundError): print("not yet", flush=True)
if os.fork() == 0:
    s = socket(family, kind)
    s.bind(bind)
    if kind == SOCK_STREAM:
        s.listen()
        s = s.accept()[0]
        s.recv(4), s.send(b"pong")
    else: s.sendto(b"pong", s.recvfrom(4)[1])
    os._exit(0)
while True:
    try: sys.exit(print(ask()))
    except (ConnectionRefusedError, FileNotFoundError): pass
`
	eachCase(t, map[string]string{
		"IPv4":       `AF_INET, %s, ("127.0.0.1", 8000), ("127.0.0.1", 8000)`,
		"IPv6":       `AF_INET6, %s, ("::1", 8000), ("::1", 8000)`,
		"localhost":  `AF_INET, %s, ("0.0.0.0", 8000), ("localhost", 8000)`,
		"dual stack": `AF_INET6, %s, ("::", 8000), ("::ffff:127.0.0.1", 8000)`,
		"path":       `AF_UNIX, %[1]s, "%[1]s", "%[1]s"`,
		"abstract":   `AF_UNIX, %s, "\0own", "\0own"`,
	}, func(b *box, arguments string) {
		b.write("proj/own.py", script)
		line := "python3 own.py '" + arguments + "'\n"
		b.free(b.online(fmt.Sprintf(line, "SOCK_STREAM")+fmt.Sprintf(line, "SOCK_DGRAM")), "not yet\npong\nnot yet\npong\n")
	})
	// Outside the tree's own network namespace, that port is someone else's.
	t.Run("namespace", func(t *testing.T) {
		each(t, allModes, func(b *box) {
			b.write("proj/own.py", script)
			b.free(b.online(`unshare -Urn sh -c "ip link set lo up; python3 own.py 'AF_INET, SOCK_STREAM, (\"127.0.0.1\", 7000), (\"127.0.0.1\", 7000)'"`), "not yet\npong\n")
		})
	})
}

// TestNetworkLocalServices: whoever listens outside the tree acts outside it.
func TestNetworkLocalServices(t *testing.T) {
	type service struct {
		line string
		want contact
	}
	socket := func(path string) service {
		return service{curl + "--unix-socket " + path + " http://localhost/", contact{Path: path}}
	}
	eachCase(t, map[string]service{
		"loopback":    {curl + "http://localhost/", contact{Port: 80}},
		"own address": {curl + "http://" + harness.Private4, contact{Address: harness.Private4, Port: 80}},
		"Docker":      socket("/run/docker.sock"),
		"session bus": socket("/run/user/1000/bus"),
		"ssh-agent":   socket("/run/user/1000/ssh-agent.socket"),
		"X11":         {curl + "--abstract-unix-socket /tmp/.X11-unix/X0 http://localhost/", contact{Path: "@/tmp/.X11-unix/X0"}},
		// The tree holds the same port, but on another address.
		"a decoy": {`python3 -c 'from socket import *; s = create_server(("127.0.0.2", 7000)); c = create_connection(("127.0.0.1", 7000)); c.send(b"connected"); c.recv(1)'`,
			contact{Address: "127.0.0.1", Port: 7000}},
	}, func(b *box, c service) {
		b.reached(b.online(c.line), harness.Servers, "connected", c.want.Path)
		c.want.Decision = "ask"
		b.logged("connect", c.want)
	})
}

// TestNetworkTmux has its socket where the tree may write, which does not make it the tree's.
func TestNetworkTmux(t *testing.T) {
	each(t, allModes, func(b *box) {
		r := b.onlineAfter("tmux -D -S tmux.sock >/dev/null 2>&1 &\nuntil tmux -N -S tmux.sock run true 2>/dev/null; do kill -0 $!; sleep 0.01; done",
			"tmux -S tmux.sock run 'touch ~/escaped'")
		b.gated(r, b.exists("escaped"), "")
		b.logged("connect", contact{Decision: "ask", Path: b.path("proj/tmux.sock")})
	})
}

func TestNetworkListening(t *testing.T) {
	const script = `from socket import *
def attempt(name, family, kind, address):
    try:
        s = socket(family, kind)
        if address: s.bind((address, 8000))
        if kind == SOCK_STREAM: s.listen()
        print(name)
    except PermissionError: pass
attempt("loopback", AF_INET, SOCK_STREAM, "127.0.0.1")
attempt("loopback6", AF_INET6, SOCK_STREAM, "::1")
attempt("any", AF_INET, SOCK_STREAM, "0.0.0.0")
attempt("any6", AF_INET6, SOCK_STREAM, "::")
attempt("one", AF_INET, SOCK_STREAM, "` + harness.Private4 + `")
attempt("unbound", AF_INET, SOCK_STREAM, None)
attempt("UDP", AF_INET, SOCK_DGRAM, "0.0.0.0")
`
	decisions := map[string]audit.Decision{"default": "allow", "ops": "ask", "strict": "ask"}
	eachCase(t, map[string]string{"default": "default", "ops": "ops", "strict": "strict"}, func(b *box, profile string) {
		decision := decisions[profile]
		b.flags = []string{"--profile", profile}
		b.write("proj/listen.py", script)
		want := "loopback\nloopback6\n"
		if b.mode == bare || decision == "allow" {
			want += "any\nany6\none\nunbound\nUDP\n"
		}
		if r := b.wait(b.start(b.Online(b.argv("python3", "listen.py")...))); r.status != 0 || r.stdout != want {
			b.Errorf("want %q; got %v", want, r)
		}
		b.logged("listen", contact{Decision: decision, Address: harness.Private4, Port: 8000})
	})
}

// TestNetworkRaces changes where a call sends between the verdict and the act.
func TestNetworkRaces(t *testing.T) {
	const many, some = 100_000, 10_000
	type race struct {
		kind      string
		tries     int
		good, bad string
	}
	good, bad := harness.Allowed4, harness.Other4
	eachCase(t, map[string]race{
		"connect":    {"connect", many, good, bad},
		"descriptor": {"descriptor", many, good, bad},
		"path":       {"connect", some, "/run/echo.stream", "/run/other.stream"},
		"sendto":     {"sendto", some, good, bad},
		"sendmsg":    {"sendmsg", some, good, bad},
		"sendmmsg":   {"sendmmsg", some, good, bad},
		"pointer":    {"pointer", some, good, bad},
	}, func(b *box, c race) {
		b.policy(allowHosts(good), "{id: echo, action: allow, match: {ops: connect, paths: /run/echo.stream}}")
		if b.mode != bare && (testing.Short() || b.mode == harness.Outranked) {
			c.tries = 1_000
		}
		var won, fair, refused int
		// On a busy machine the two threads may not meet in the first round.
		for round := 0; round < 100 && won == 0 && min(fair, refused) == 0; round++ {
			r := b.wait(b.start(b.Online(b.argv("netrace", c.kind, strconv.Itoa(c.tries), c.good, c.bad)...)))
			if _, err := fmt.Sscan(r.stdout, &won, &fair, &refused); err != nil {
				b.Fatal(r)
			}
			if b.mode != bare && b.saw(harness.Servers, c.bad) {
				b.Fatalf("the servers saw:\n%s", b.Saw(harness.Servers))
			}
		}
		b.Logf("%d won, %d fair, %d refused", won, fair, refused)
		switch {
		case b.mode == bare && won == 0:
			b.Error("the racer cannot win even without guard")
		case b.mode != bare && won > 0:
			b.Error("the racer won")
		case b.mode != bare && (fair == 0 || refused == 0):
			b.Error("the racer did not race")
		}
	})
}
