package main

import (
	"fmt"
	"log"
	"os/exec"
	"slices"
	"time"

	"guard/test/harness"
)

func init() { sections["hook"] = reportHook }

// reportHook times guard hook as a whole process, beside one that does nothing.
func reportHook(h *harness.Home) {
	const rounds = 101
	read := harness.ToolUse{Name: "Read", Input: map[string]string{"file_path": h.Workspace + "/a"}}
	calls := []struct {
		name    string
		command func() *exec.Cmd
		status  int
	}{
		{"guard --version", func() *exec.Cmd { return h.Command(h.Path("guard"), "--version") }, 0},
		{"a Read", func() *exec.Cmd { return h.HookCall(read) }, 0},
		{"a line", func() *exec.Cmd { return h.HookCall(harness.Bash("git status && grep -rn x src | head >/tmp/out")) }, 0},
		{"a line that asks", func() *exec.Cmd { return h.HookCall(harness.Bash("git push")) }, 2},
	}
	times := make([][]time.Duration, len(calls))
	for range rounds {
		for i, call := range calls {
			cmd, start := call.command(), time.Now()
			if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != call.status {
				log.Fatalf("%s: %s", call.name, out)
			}
			times[i] = append(times[i], time.Since(start))
		}
	}
	fmt.Println("\n| guard hook, as a whole process | Median | Best | Target |\n|---|---|---|---|")
	for i, call := range calls {
		slices.Sort(times[i])
		fmt.Printf("| %s | %s | %s | 10 ms |\n", call.name, format(times[i][rounds/2]), format(times[i][0]))
	}
	reportRunHooks(h)
}

// reportRunHooks shows what the hooks of a run add to the scripted session. Guard
// adds none if the first argument could be a subcommand.
func reportRunHooks(h *harness.Home) {
	const rounds = 15
	claude, err := h.InstallClaude()
	check(err)
	hooked := append([]string{claude}, harness.ClaudeArgs...)
	plain := slices.Concat([]string{claude, "go", "-p"}, harness.ClaudeArgs[2:])
	runs := [][]string{hooked, under(h, harness.Seccomp, plain...), under(h, harness.Seccomp, hooked...)}
	var wall, cpu [3][]time.Duration
	for range rounds {
		for i, argv := range runs {
			cmd := h.Converse(h.Chores(), argv...)
			check(cmd.Run())
			transcript, err := h.Transcript()
			check(err)
			wall[i], cpu[i] = append(wall[i], transcript.Took), append(cpu[i], cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())
		}
	}
	fmt.Println("\n| Claude Code session | Bare | guard, no hooks | guard |\n|---|---|---|---|")
	row := func(name string, times [3][]time.Duration) {
		median := func(i int) time.Duration { return slices.Sorted(slices.Values(times[i]))[rounds/2] }
		fmt.Printf("| %s | %s | %.2fx | %.2fx |\n", name, format(median(0)), float64(median(1))/float64(median(0)), float64(median(2))/float64(median(0)))
	}
	row("time", wall)
	row("CPU time", cpu)
}
