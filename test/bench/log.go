package main

import (
	"fmt"
	"io/fs"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"guard/audit"
	"guard/test/harness"
)

func init() {
	sections["log"] = reportLog
	sections["sealing"] = reportSealing
}

const (
	operationsPerSession = 10_000
	// The one session in the middle has these, and each has a file of everyone's.
	rarePath, rareHost, commonPath = "/srv/app/deploy.yaml", "paste.example.org", "/srv/app/Makefile"
)

// reportLog times a reviewer's questions. LOG_SESSIONS sets the log's size.
func reportLog(h *harness.Home) {
	sessions := 1000
	if text := os.Getenv("LOG_SESSIONS"); text != "" {
		var err error
		sessions, err = strconv.Atoi(text)
		check(err)
	}
	dir := filepath.Join(h.Dir, ".local/state/guard")
	// As in real use, the last few are not yet compressed.
	for s := range sessions {
		if writeSession(dir, s, s == sessions/2); s == sessions-sessions/100-1 {
			_, err := audit.DefaultStorage().Tidy(dir)
			check(err)
		}
	}
	v, err := audit.Verify(dir, "", "")
	check(err)
	var size, stored int64
	for _, s := range v.Sessions {
		size += s.Bytes
	}
	check(filepath.Walk(filepath.Join(h.Dir, ".local"), func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		stored += info.Size()
		return os.Chown(path, h.UID, h.GID)
	}))

	fmt.Printf("\n| %d operations in %d sessions, %d MB stored as %d MB | Time | Memory | Target |\n|---|---|---|---|\n",
		sessions*operationsPerSession, sessions, size/1e6, stored/1e6)
	row := func(name, target string, more func(time.Duration) string, args ...string) {
		var times []time.Duration
		var memory int64
		for range 3 {
			took, peak, _ := measure(h, append([]string{h.Path("guard")}, args...)...)
			times, memory = append(times, took), max(memory, peak)
		}
		slices.Sort(times)
		fmt.Printf("| %s | %d ms%s | %d MB | %s |\n", name, times[1].Milliseconds(), more(times[1]), memory/1e6, target)
	}
	alone := func(time.Duration) string { return "" }
	row("sessions", "200 ms", alone, "sessions")
	row("tree of one session", "200 ms", alone, "tree", "--session", v.Sessions[sessions/2].ID)
	row("why, a path", "1 s", alone, "why", rarePath)
	row("why, a host", "1 s", alone, "why", rareHost)
	row("why, a pid", "1 s", alone, "why", strconv.Itoa(firstPID(sessions/2)+5))
	row("why, a path that every session reads", "1 s", alone, "why", commonPath)

	jq, _, want := measure(h, "bash", "-o", "pipefail", "-c", `zstdcat -f "$0"/log/*.jsonl* | jq -c 'select(.decision == "deny")'`, dir)
	if _, _, got := measure(h, h.Path("guard"), "log", "--json", "--decision", "deny"); got != want {
		log.Fatalf("guard finds %d refusals and jq %d", got, want)
	}
	row("filtered scan", "5x jq", func(d time.Duration) string { return fmt.Sprintf(", %.0fx jq", float64(jq)/float64(d)) }, "log", "--json", "--decision", "deny")
	row("verify", "200 MB/s", func(d time.Duration) string { return fmt.Sprintf(", %.0f MB/s", float64(size)/1e6/d.Seconds()) }, "verify")
}

// measure can overstate the peak, which the kernel starts at this process's own.
func measure(h *harness.Home, argv ...string) (took time.Duration, peak int64, lines int) {
	cmd := h.Command(argv...)
	cmd.Stderr = os.Stderr
	start := time.Now()
	out, err := cmd.Output()
	if err != nil {
		log.Fatalf("%q: %v", argv, err)
	}
	return time.Since(start), cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss << 10, strings.Count(string(out), "\n")
}

func firstPID(session int) int { return 1000 + session*3001%4_000_000 }

// writeSession logs a build: a program for each ten operations, which reads
// headers that all read and sources that few do.
func writeSession(dir string, n int, rare bool) {
	random := rand.New(rand.NewPCG(uint64(n), 1))
	id := fmt.Sprintf("%08x-7b64-4d0a-9c55-%012x", random.Uint32(), n)
	w, err := audit.Create(dir, audit.Session{ID: id, User: "ci", Hostname: "box", Workspace: "/srv/app", Argv: []string{"claude"}})
	check(err)
	const programs = operationsPerSession / 10
	for range programs {
		p := audit.Program{ID: w.NextProgram(), Exe: "/usr/bin/gcc", Cwd: "/srv/app"}
		source := fmt.Sprintf("/srv/app/src/module%d/file%d", random.IntN(200), random.IntN(100))
		p.Parent, p.Argv = (p.ID+30)/32, []string{"gcc", "-O2", "-Wall", "-c", source + ".c", "-o", source + ".o"}
		if p.ID == 1 {
			p.Parent, p.Exe, p.Argv = 0, "/usr/bin/claude", []string{"claude"}
		}
		pid := firstPID(n) + int(p.ID)
		add := func(r audit.Record, u audit.Urgency) {
			r.PID, r.PPID = pid, firstPID(n)+int(p.Parent)
			if r.Decision == "" {
				r.Decision, r.Rule = audit.Allow, string(r.Event)
			}
			check(w.Append(&r, u))
		}
		open := func(event audit.Event, path string) audit.Record {
			return audit.Record{Event: event, Actor: p.ID, Path: path, Syscall: "openat"}
		}
		add(audit.Record{Event: audit.Exec, Program: &p, Syscall: "execve", Tier: "R2"}, audit.Written)
		for range 6 {
			add(open(audit.Read, fmt.Sprintf("/usr/include/x86_64-linux-gnu/bits/types%d.h", random.IntN(400))), audit.Batched)
		}
		add(open(audit.Read, source+".c"), audit.Batched)
		add(open(audit.Write, source+".o"), audit.Batched)
		last := open(audit.Read, "/etc/ld.so.cache")
		switch {
		case p.ID == 2:
			last.Path = commonPath
		case p.ID%250 == 0:
			last.Path, last.Decision, last.Rule = "/home/ci/.ssh/id_ed25519", audit.Deny, "secrets"
		case p.ID == 700 && rare:
			last = open(audit.Write, rarePath)
		case p.ID == 701 && rare:
			last = audit.Record{Event: audit.Connect, Actor: p.ID, Host: rareHost, Address: "192.0.2.7", Port: 443}
		}
		add(last, audit.Batched)
		check(w.Exit(p.ID, pid, 0, time.Duration(random.IntN(900))*time.Millisecond, ""))
	}
	check(w.Close(0, audit.Summary{Commands: 32, Programs: programs, FilesChanged: programs, Refusals: 4}))
}

// reportSealing runs work with sealing on and off in turn.
func reportSealing(h *harness.Home) {
	fmt.Println("\n| Work | Unsealed | Sealed | Target |\n|---|---|---|---|")
	row := func(name, target string, rounds int, run func(harness.Mode) time.Duration) {
		times := map[bool][]time.Duration{}
		for i := range 2 * rounds {
			seal := i%2 == 0
			check(h.Write(".config/guard/config.yaml", fmt.Sprintf("log: {seal: %t}\n", seal), 0o644))
			times[seal] = append(times[seal], run(harness.Seccomp))
		}
		median := func(seal bool) time.Duration { return slices.Sorted(slices.Values(times[seal]))[rounds/2] }
		fmt.Printf("| %s | %s | %s, %.3fx | %s |\n", name, format(median(false)), format(median(true)), float64(median(true))/float64(median(false)), target)
	}
	row("make -j2", "1.02x", 21, building(h))
	row("run true", "+0.5 ms", 201, command(h, "/bin/true"))
}
