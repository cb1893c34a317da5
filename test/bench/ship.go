package main

import (
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"guard/test/harness"
	"guard/test/ship"
)

func init() { sections["ship"] = reportShipping }

// shipTarget is the operations a second that shipping must keep up with.
const shipTarget = 20_000

// reportShipping runs each server beside guard, so the two share the machine.
func reportShipping(h *harness.Home) {
	fmt.Printf("\n| Shipping to | A backlog, operations a second | Guard's CPU for each | The server's | Guard's memory | Behind, after 10 s at %d a second | Target |\n|---|---|---|---|---|---|---|\n", shipTarget)
	openSearch := func(h *harness.Home, host *harness.Host) (*ship.Server, error) { return ship.OpenSearch(h, host) }
	for _, prepare := range []func(*harness.Home, *harness.Host) (*ship.Server, error){openSearch, ship.ClickHouse, ship.Rsyslog} {
		inHome(h.Tools, func(h *harness.Home) {
			host, err := h.NewHost()
			check(err)
			defer host.Close()
			server, err := prepare(h, host)
			check(err)
			check(server.Start())
			defer server.Kill()
			check(h.Write(".config/guard/config.yaml", "ship:\n  - "+server.Destination, 0o644))
			(&shipBench{home: h, host: host}).report(server)
		})
	}
}

type shipBench struct {
	home     *harness.Home
	host     *harness.Host
	sessions int
}

// write makes sessions aside, and returns a function that moves one into the log.
func (b *shipBench) write(sessions int) (release func()) {
	aside, logs := filepath.Join(b.home.Dir, "aside"), filepath.Join(b.home.Dir, ".local/state/guard/log")
	check(b.home.Write(".local/state/guard/log/.keep", "", 0o600))
	for range sessions {
		writeSession(aside, b.sessions, false)
		b.sessions++
	}
	files, err := fs.Glob(os.DirFS(aside), "log/*.jsonl")
	check(err)
	return func() {
		file := filepath.Join(aside, files[0])
		check(os.Chown(file, b.home.UID, b.home.GID))
		check(os.Rename(file, filepath.Join(logs, filepath.Base(file))))
		files = files[1:]
	}
}

func (b *shipBench) drain(sessions int) (time.Duration, *os.ProcessState) {
	release := b.write(sessions)
	for range sessions {
		release()
	}
	cmd, start := b.host.User(b.home, "guard", "ship"), time.Now()
	if out, err := cmd.CombinedOutput(); err != nil {
		log.Fatalf("guard ship: %v\n%s", err, out)
	}
	return time.Since(start), cmd.ProcessState
}

// behind returns how long shipping goes on after the last of a steady stream.
func (b *shipBench) behind(sessions int) time.Duration {
	release := b.write(sessions)
	follower := b.host.User(b.home, "guard", "ship", "--follow")
	check(follower.Start())
	defer func() { _, _ = follower.Process.Kill(), follower.Wait() }()
	tick := time.Tick(time.Second * operationsPerSession / shipTarget)
	for range sessions {
		<-tick
		release()
	}
	for start := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		status, err := b.host.User(b.home, "guard", "ship", "--status", "--json").Output()
		if check(err); strings.Contains(string(status), `"pending":0,`) {
			return time.Since(start)
		}
	}
}

func (b *shipBench) report(server *ship.Server) {
	const sessions = 10 * shipTarget / operationsPerSession
	const operations = sessions * operationsPerSession
	b.drain(sessions) // a Java server is slow until it has compiled its code
	before, err := server.CPU()
	check(err)
	took, process := b.drain(sessions)
	after, err := server.CPU()
	check(err)
	behind := b.behind(sessions)
	count, err := server.Count()
	if check(err); count < b.sessions*operationsPerSession {
		log.Fatalf("%s has only %d documents", server.Name, count)
	}
	rate := operations / took.Seconds()
	fmt.Printf("| %s | %.0f, %.1fx the target | %s | %s | %d MB | %.1f s | %d a second |\n", server.Name, rate, rate/shipTarget,
		format((process.UserTime()+process.SystemTime())/operations), format((after-before)/operations),
		process.SysUsage().(*syscall.Rusage).Maxrss>>10, behind.Seconds(), shipTarget)
}
