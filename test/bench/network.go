package main

import (
	"log"
	"slices"
	"strconv"
	"strings"
	"time"

	"guard/test/harness"
)

const (
	connects  = 5_000
	megabytes = 2_000
	requests  = 5_000
)

const nodeRequests = `let [, left, host, port] = process.argv, start
const socket = require("net").connect({host, port, noDelay: true}, () => { start = performance.now(); socket.write("ping") })
socket.on("data", () => --left ? socket.write("ping") : socket.end(() => console.log((performance.now() - start) / 1000)))`

// onOneCPU is online with client and server on the same CPU. Where the scheduler
// puts them would otherwise change the time more than guard does.
func onOneCPU(argv ...string) func(*harness.Home) func(harness.Mode) time.Duration {
	return timeOnline([]string{"taskset", "-c", "0"}, argv)
}

func online(argv ...string) func(*harness.Home) func(harness.Mode) time.Duration {
	return timeOnline(nil, argv)
}

// timeOnline prepares a client that prints the seconds its work took, which leaves
// out the start of the servers.
func timeOnline(around, argv []string) func(*harness.Home) func(harness.Mode) time.Duration {
	return func(h *harness.Home) func(harness.Mode) time.Duration {
		check(h.Write(".config/guard/policy.yaml", "rules: [{id: server, action: allow, match: {hosts: "+harness.Allowed+"}}]\n", 0o644))
		return func(mode harness.Mode) time.Duration {
			cmd := h.Online(under(h, mode, argv...)...)
			cmd.Path, cmd.Args = "/usr/bin/env", slices.Concat([]string{"env"}, around, cmd.Args)
			out, err := cmd.CombinedOutput()
			seconds, garbled := strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
			if err != nil || garbled != nil {
				log.Fatalf("%q: %v\n%s", argv, err, out)
			}
			return time.Duration(seconds * float64(time.Second))
		}
	}
}
