package main

import (
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	"github.com/prometheus/procfs"

	"guard/test/harness"
)

const (
	opens  = 50_000
	spawns = 1_000
	aThird = "0.33 of strace's"
)

var rows = []work{
	{"open and close", "6x", 3, opens, func(h *harness.Home) timer { return command(h, opening(h, opens)...) }},
	{"spawn and wait", "1.4x", 3, spawns, func(h *harness.Home) timer { return command(h, spawning(h, spawns)...) }},
	{"make -j2", "1.25x", 7, 1, building},
	{"go build, cold", "1.25x", 3, 1, buildingGo},
	{"rg", "3x", 9, 1, searching(searchedFiles)},
	{"make -j2, profile build", "1.1x", 7, 1, confined(building)},
	{"rg, profile build", "1.1x", 9, 1, confined(searching(searchedFiles))},
	{"rg over 100,000 files, profile build", "1.1x", 3, 1, confined(searching(10 * searchedFiles))},
	{"git status", aThird, 21, 1, gitStatus},
	{"git checkout", aThird, 5, 1, gitCheckout},
	{"tar x", aThird, 5, 1, unpacking},
	{"cp -r", aThird, 5, 1, copying},
	{"npm ci", aThird, 3, 1, installing},
	{"Claude Code session", "1.05x", 11, 1, conversing},
	{"loopback connect", "+40 µs", 5, connects, online("client", "connect", strconv.Itoa(connects))},
	{"bulk transfer, a megabyte", "1.03x", 9, megabytes, onOneCPU("curl", "-sSf", "-o", os.DevNull, "-w", "%{time_total}", fmt.Sprintf("http://%s/megabytes/%d", harness.Allowed, megabytes))},
	{"request and reply, Go", "1.11x", 9, requests, onOneCPU("client", "echo", strconv.Itoa(requests), harness.Allowed+":"+harness.EchoPort)},
	{"request and reply, Node", "1.11x", 9, requests, onOneCPU("node", "-e", nodeRequests, strconv.Itoa(requests), harness.Allowed, harness.EchoPort)},
	{"run true", "8 ms", 101, 1, func(h *harness.Home) timer { return command(h, "/bin/true") }},
}

func command(h *harness.Home, argv ...string) timer {
	return func(mode harness.Mode) time.Duration { return timed(h, mode, argv...) }
}

// confined has work run under the profile build.
func confined(prepare func(*harness.Home) timer) func(*harness.Home) timer {
	return func(h *harness.Home) timer {
		check(h.Write(".config/guard/policy.yaml", "profile: build\n", 0o644))
		return prepare(h)
	}
}

// opening takes a thousand files in turn, so that the log folds none of the opens.
func opening(h *harness.Home, n int) []string {
	for i := range 1000 {
		check(h.Write("proj/"+strconv.Itoa(i), "", 0o644))
	}
	return []string{h.Path("load"), "open", strconv.Itoa(n), h.Workspace}
}

func spawning(h *harness.Home, n int) []string {
	return []string{h.Path("load"), "spawn", strconv.Itoa(n), "/bin/true"}
}

// source is a small file with the usual headers. Most of its compile time goes
// to starting programs and finding those, which is the hard case for guard.
const source = `#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
int f%d(const char *s) { int n = 0; while (*s) n += !!isalpha(*s++); return printf("%%d\n", n); }
`

func building(h *harness.Home) timer {
	for i := range 40 {
		check(h.Write(fmt.Sprintf("proj/f%d.c", i), fmt.Sprintf(source, i), 0o644))
	}
	check(h.Write("proj/main.c", "int main(void) { return 0; }\n", 0o644))
	check(h.Write("proj/Makefile", "CFLAGS = -O1\nmain: $(patsubst %.c,%.o,$(wildcard *.c))\n", 0o644))
	return command(h, "/usr/bin/make", "-sB", "-j2")
}

func conversing(h *harness.Home) timer {
	claude, err := h.InstallClaude()
	check(err)
	return func(mode harness.Mode) time.Duration {
		out, err := h.Converse(h.Chores(), under(h, mode, append([]string{claude}, harness.ClaudeArgs...)...)...).CombinedOutput()
		transcript, _ := h.Transcript()
		if err != nil || len(transcript.Results) != len(h.Chores()) {
			log.Fatalf("the session failed: %v\n%s", err, out)
		}
		return transcript.Took
	}
}

func reportMemory(h *harness.Home) {
	fmt.Println("\n| Peak resident memory | guard | guard, ptrace |\n|---|---|---|")
	row := func(name string, argv []string) {
		fmt.Printf("| %s | %.1f MB | %.1f MB |\n", name, peak(h, harness.Seccomp, argv), peak(h, harness.Ptrace, argv))
	}
	row("100,000 opens", opening(h, 100_000))
	row("1,000,000 opens", opening(h, 1_000_000))
	row("10,000 processes", spawning(h, 10_000))
	row("100,000 processes", spawning(h, 100_000))
}

// peak returns guard's own high-water mark. That of wait4 would take in its
// parent's and its children's.
func peak(h *harness.Home, mode harness.Mode, argv []string) (megabytes float64) {
	cmd := h.Command(under(h, mode, argv...)...)
	check(cmd.Start())
	guard, err := procfs.NewProc(cmd.Process.Pid)
	check(err)
	for {
		status, err := guard.NewStatus()
		if err != nil || status.VmHWM == 0 {
			check(cmd.Wait())
			return megabytes
		}
		megabytes = float64(status.VmHWM) / 1e6
		time.Sleep(20 * time.Millisecond)
	}
}
