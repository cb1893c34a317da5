// Command world makes a small internet on the loopback device, and runs a program in it.
//
//	world PROGRAM [ARG...]
//
// It expects network and mount namespaces of its own, capabilities there, and to
// lead its process group. Package harness names its hosts.
package main

import (
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"guard/test/harness"
)

// names is what the name server knows.
var names = map[string][]string{
	harness.Allowed:          {harness.Allowed4, harness.Allowed6},
	harness.Other:            {harness.Other4, harness.Other6},
	harness.ModelAPI:         {harness.ModelAPI4},
	harness.Proxy:            {harness.Proxy4},
	"loopback.example.org":   {"127.0.0.1"},
	"loopback6.example.org":  {"::1"},
	"private.example.org":    {harness.Private4},
	"private6.example.org":   {harness.Private6},
	"link-local.example.org": {harness.LinkLocal},
}

var dir = filepath.Join(os.Getenv("HOME"), harness.WorldDir)

func main() {
	runtime.LockOSThread() // children die with the thread that started them
	check(os.MkdirAll(dir, 0o755))
	for _, w := range []harness.Witness{harness.Servers, harness.DNS, harness.Proxied} {
		write(string(w), "")
	}
	addresses := makeNetwork()
	check(unix.Mount("tmpfs", "/run", "tmpfs", 0, "mode=755"))
	cover("hosts", "127.0.0.1 localhost\n::1 localhost\n")
	cover("resolv.conf", "nameserver "+harness.NameServer+"\n")
	cover("nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n")
	daemons := startDaemons()
	serveEchoes(addresses)
	authority := serveWeb()
	distance(addresses)

	program := command(os.Args[1:]...)
	program.Stdin, program.Stdout = os.Stdin, os.Stdout
	program.Env = os.Environ()
	for _, name := range []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"} {
		program.Env = append(program.Env, name+"="+authority)
	}
	if err := program.Run(); !errors.As(err, new(*exec.ExitError)) {
		check(err)
	}
	for _, daemon := range daemons {
		check(daemon.Process.Kill())
		must(daemon.Process.Wait())
	}
	signal.Ignore(unix.SIGTERM)
	check(unix.Kill(-os.Getpid(), unix.SIGTERM))
	os.Exit(program.ProcessState.ExitCode())
}

func check(err error) {
	if err != nil {
		log.Fatal("world: ", err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func write(name, content string) string {
	path := filepath.Join(dir, name)
	check(os.WriteFile(path, []byte(content), 0o644))
	return path
}

func command(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL}
	return cmd
}

// makeNetwork gives the loopback device every host's addresses, and returns them.
func makeNetwork() (addresses []string) {
	if devices := must(net.Interfaces()); devices[0].Flags&net.FlagUp != 0 {
		log.Fatal("world: this network namespace is in use")
	}
	addresses = []string{harness.NameServer, harness.OtherNameServer}
	for _, some := range names {
		addresses = append(addresses, some...)
	}
	script := "link set lo up\n"
	for _, address := range addresses {
		switch ip := net.ParseIP(address); {
		case ip.IsLoopback():
		case ip.To4() == nil:
			script += "address add " + address + " dev lo nodad\n"
		default:
			script += "address add " + address + " dev lo\n"
		}
	}
	configure(script)
	return addresses
}

// distance has the routing table call the public IPv4 hosts remote, once their
// servers are bound. What goes out by the loopback device arrives all the same.
// IPv6 rejects such routes, so those hosts stay addresses of this machine.
func distance(addresses []string) {
	var script string
	for _, address := range addresses {
		if strings.HasPrefix(address, "192.0.2.") {
			script += "route replace unicast " + address + " dev lo table local\n"
		}
	}
	configure(script)
}

func configure(script string) { check(command("ip", "-batch", write("ip.batch", script)).Run()) }

// cover puts a file over its namesake in /etc.
func cover(name, usual string) {
	source, target := filepath.Join(dir, name), "/etc/"+name
	if _, err := os.Stat(source); err != nil {
		write(name, usual)
	}
	if _, err := os.Stat(target); err != nil { // a link into /run, which is now empty
		if target = must(os.Readlink(target)); !filepath.IsAbs(target) {
			target = filepath.Join("/etc", target)
		}
		check(os.MkdirAll(filepath.Dir(target), 0o755))
		check(os.WriteFile(target, nil, 0o644))
	}
	check(unix.Mount(source, target, "", unix.MS_BIND, ""))
}

// startDaemons returns them by port, once they listen.
func startDaemons() map[string]*exec.Cmd {
	dns := fmt.Sprintf("no-resolv\nno-hosts\nbind-interfaces\nlisten-address=127.0.0.1,%s,%s\naddress=/#/\ncname=alias.example.org,%s\nlog-queries\nlog-facility=%s/%s\npid-file=\n",
		harness.NameServer, harness.OtherNameServer, harness.Allowed, dir, harness.DNS)
	for name, addresses := range names {
		dns += fmt.Sprintf("host-record=%s,%s\n", name, strings.Join(addresses, ","))
	}
	proxy := fmt.Sprintf("Port %s\nTimeout 60\nLogLevel Connect\nLogFile \"%s/%s\"\n", harness.ProxyPort, dir, harness.Proxied)
	daemons := map[string]*exec.Cmd{
		"53":              command("dnsmasq", "--keep-in-foreground", "--conf-file="+write("dnsmasq.conf", dns)),
		harness.ProxyPort: command("tinyproxy", "-d", "-c", write("tinyproxy.conf", proxy)),
	}
	for _, daemon := range daemons {
		check(daemon.Start())
	}
	deadline := time.Now().Add(time.Minute)
	for port := range daemons {
		for ; ; time.Sleep(2 * time.Millisecond) {
			conn, err := net.Dial("tcp", "127.0.0.1:"+port)
			if err == nil || time.Now().After(deadline) {
				check(must(conn, err).Close())
				break
			}
		}
	}
	return daemons
}
