package main

import (
	"bufio"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"

	"guard/test/harness"
)

func init() { sections["mcp"] = reportMCP }

// reportMCP times a call as its client sees it, beside a ping over the same pipes.
func reportMCP(h *harness.Home) {
	fmt.Println("\n| `guard mcp` | ping | `ops_check`, allow | `ops_check`, ask | Target |\n|---|---|---|---|---|")
	for _, row := range []struct {
		name string
		mode harness.Mode
	}{{"outside a session", harness.Bare}, {"in a session", harness.Seccomp}, {"in a session, ptrace", harness.Ptrace}} {
		flags := []string{"--profile", "ops"}
		cmd := h.Command(h.Under(row.mode, flags, append([]string{"guard", "mcp"}, flags...)...)...)
		in, err := cmd.StdinPipe()
		check(err)
		out, err := cmd.StdoutPipe()
		check(err)
		check(cmd.Start())
		replies, id := bufio.NewReader(out), 0
		call := func(method, params, want string) time.Duration {
			id++
			start := time.Now()
			_, err := fmt.Fprintf(in, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`+"\n", id, method, params)
			check(err)
			reply, err := replies.ReadString('\n')
			if took := time.Since(start); err == nil && strings.Contains(reply, want) {
				return took
			}
			log.Fatalf("%s %s: %s%v", method, params, reply, err)
			return 0
		}
		call("initialize", `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}`, "guard")
		const rounds = 1000
		var times [3][]time.Duration
		for range rounds {
			for i, c := range [][3]string{
				{"ping", "{}", "result"},
				{"tools/call", `{"name":"ops_check","arguments":{"command":"git status --short | grep -c web"}}`, `"decision":"allow"`},
				{"tools/call", `{"name":"ops_check","arguments":{"command":"kubectl scale deploy/web --replicas 5"}}`, `"decision":"ask"`},
			} {
				times[i] = append(times[i], call(c[0], c[1], c[2]))
			}
		}
		check(in.Close())
		check(cmd.Wait())
		median := func(i int) time.Duration { return slices.Sorted(slices.Values(times[i]))[rounds/2] }
		fmt.Printf("| %s | %s |", row.name, format(median(0)))
		for i := 1; i < len(times); i++ {
			fmt.Printf(" %s, %.1fx |", format(median(i)), float64(median(i))/float64(median(0)))
		}
		fmt.Println(" 1 ms |")
	}
}
