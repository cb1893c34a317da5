package main

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"guard/audit"
	"guard/test/harness"
)

func init() {
	sections["daemon load"] = reportDaemonLoad
	sections["daemon cost"] = reportDaemonCost
}

const (
	users, sessionsEach = 20, 10
	firstUID            = 2000
)

// busyHost has a daemon and many users. Without root they are all one, who gets
// the limits of all.
type busyHost struct {
	*harness.Host
	daemon *exec.Cmd
}

func newBusyHost(h *harness.Home) *busyHost {
	host, err := h.NewHost()
	check(err)
	var passwd strings.Builder
	for user := range users {
		fmt.Fprintf(&passwd, "user%d:x:%d:100::/:/bin/sh\n", user, firstUID+user)
	}
	if os.Getuid() == 0 {
		check(os.Remove(host.Path("/etc/passwd"))) // the host's link to it
		check(os.WriteFile(host.Path("/etc/passwd"), []byte(passwd.String()), 0o644))
	} else {
		check(os.WriteFile(host.Path("/etc/guard/config.yaml"), []byte("daemon: {rate: 1000000, connections: 5000}"), 0o644))
	}
	// The copies go to the disk that the users' own logs are on.
	check(os.Mkdir(h.Dir+"/lib", 0o755))
	check(host.Root("mount", "--bind", h.Dir+"/lib", "/var/lib").Run())
	daemon := host.Root("guard", "daemon")
	says, err := daemon.StderrPipe()
	check(err)
	check(daemon.Start())
	if line, _ := bufio.NewReader(says).ReadString('\n'); !strings.Contains(line, "ready") {
		log.Fatalf("the daemon says: %s", line)
	}
	go func() { _, _ = io.Copy(os.Stderr, says) }()
	return &busyHost{host, daemon}
}

func (b *busyHost) close() {
	check(b.daemon.Process.Signal(syscall.SIGTERM))
	check(b.daemon.Wait())
	b.Close()
}

// usage returns the daemon's CPU time so far, and its peak memory in megabytes.
func (b *busyHost) usage() (time.Duration, uint64) {
	daemon, err := procfs.NewProc(b.daemon.Process.Pid)
	check(err)
	stat, err := daemon.Stat()
	check(err)
	status, err := daemon.NewStatus()
	check(err)
	return time.Duration(stat.CPUTime() * float64(time.Second)), status.VmHWM / 1e6
}

// atOnce runs a command so many times for each home, and waits for all.
func (b *busyHost) atOnce(homes []*harness.Home, each int, argv ...string) time.Duration {
	began := time.Now()
	var all []*exec.Cmd
	for _, home := range slices.Repeat(homes, each) {
		cmd := b.User(home, argv...)
		cmd.Stderr = os.Stderr
		check(cmd.Start())
		all = append(all, cmd)
	}
	for _, cmd := range all {
		check(cmd.Wait())
	}
	return time.Since(began)
}

func stateOf(h *harness.Home) string { return h.Dir + "/.local/state/guard" }

// proven returns how many records each session has, and fails if any is altered.
func proven(dirs ...string) map[string]uint64 {
	records := map[string]uint64{}
	for _, dir := range dirs {
		v, err := audit.Verify(dir, "", "")
		if check(err); !v.OK() {
			log.Fatalf("%s does not verify", dir)
		}
		for _, s := range v.Sessions {
			records[s.ID] = s.Records
		}
	}
	return records
}

func reportDaemonLoad(h *harness.Home) {
	check(os.Chmod(h.Dir, 0o755))
	host := newBusyHost(h)
	defer host.close()
	var homes []*harness.Home
	var states []string
	for user := range users {
		home, err := h.NewHome()
		check(err)
		defer home.Remove()
		if os.Getuid() == 0 {
			home.UID = firstUID + user
		}
		homes, states = append(homes, home), append(states, stateOf(home))
	}
	give := func() {
		for _, home := range homes {
			check(exec.Command("chown", "-R", strconv.Itoa(home.UID), home.Dir).Run())
		}
	}
	// count returns how many records the users have, and how many the daemon lacks.
	count := func() (records, lost uint64) {
		copies := proven(h.Dir + "/lib/guard")
		for id, n := range proven(states...) {
			records, lost = records+n, lost+n-copies[id]
		}
		return records, lost
	}
	fmt.Println("\n| The daemon | Records | Lost | Records a second | Its CPU for each | Its peak memory | Target |\n|---|---|---|---|---|---|---|")
	var before uint64
	var spent time.Duration
	row := func(name, target string, took time.Duration) {
		for _, state := range states {
			for left, _ := os.ReadDir(state + "/outbox"); len(left) > 0 && took < 10*time.Minute; left, _ = os.ReadDir(state + "/outbox") {
				time.Sleep(10 * time.Millisecond)
				took += 10 * time.Millisecond
			}
		}
		cpu, peak := host.usage()
		records, lost := count()
		n := records - before
		fmt.Printf("| %s | %d | %d | %.0f | %s | %d MB | %s |\n", name, n, lost, float64(n)/took.Seconds(), format((cpu-spent)/time.Duration(n)), peak, target)
		before, spent = records, cpu
	}

	// Each waits until all have started.
	opening(h, 0)
	started := h.Dir + "/started"
	check(os.Mkdir(started, 0o777))
	check(os.Chmod(started, 0o777))
	give()
	script := fmt.Sprintf(`: > %[1]s/$$; until set -- %[1]s/*; [ $# = %d ]; do sleep 1; done; exec load open 2000 %s`, started, users*sessionsEach, h.Workspace)
	row(fmt.Sprintf("%d sessions of %d users at once", users*sessionsEach, users), "nothing lost",
		host.atOnce(homes, sessionsEach, "guard", "run", "--quiet", "--profile", "observe", "--", "sh", "-c", script))

	for user, state := range states {
		for session := range sessionsEach {
			writeSession(state, user*sessionsEach+session, false)
		}
		logs, err := audit.Logs(state)
		check(err)
		for _, l := range logs[sessionsEach:] {
			check(os.WriteFile(state+"/outbox/"+l.Name(), nil, 0o600))
		}
	}
	give()
	row("as many deliver a backlog", "100,000 a second in 150 MB", host.atOnce(homes, sessionsEach, "guard", "daemon", "flush"))
}

// reportDaemonCost runs work on a host with the daemon and on one without, in turn.
func reportDaemonCost(h *harness.Home) {
	with := newBusyHost(h)
	defer with.close()
	without, err := h.NewHost()
	check(err)
	defer without.Close()
	fmt.Println("\n| Work | Without the daemon | With it | Target |\n|---|---|---|---|")
	row := func(name, target string, rounds, runs int, argv ...string) {
		times := map[*harness.Host][]time.Duration{}
		// The shell keeps the time, which leaves out entering the host.
		const loop = `began=$EPOCHREALTIME; for ((i = 0; i < $0; i++)); do "$@"; done; echo $(( ${EPOCHREALTIME/./} - ${began/./} ))us`
		for _, host := range slices.Repeat([]*harness.Host{without, with.Host}, rounds) {
			out, err := host.User(h, append([]string{"bash", "-ec", loop, strconv.Itoa(runs)}, under(h, harness.Seccomp, argv...)...)...).Output()
			check(err)
			took, err := time.ParseDuration(strings.TrimSpace(string(out)))
			check(err)
			times[host] = append(times[host], took/time.Duration(runs))
		}
		median := func(host *harness.Host) time.Duration { return slices.Sorted(slices.Values(times[host]))[rounds/2] }
		fmt.Printf("| %s | %s | %s, %.3fx | %s |\n", name, format(median(without)), format(median(with.Host)), float64(median(with.Host))/float64(median(without)), target)
	}
	building(h)
	row("make -j2", "1.03x", 21, 1, "/usr/bin/make", "-sB", "-j2")
	row(fmt.Sprint(opens, " opens"), "", 11, 1, opening(h, opens)...)
	row("run true", "", 41, 5, "/bin/true")
}
