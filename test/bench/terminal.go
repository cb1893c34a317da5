package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/creack/pty"

	"guard/test/harness"
)

func init() { sections["terminal"] = reportTerminal }

// reportTerminal shows what guard's pseudo-terminal costs. With --ask deny there is none.
func reportTerminal(h *harness.Home) {
	const rounds = 15
	ways := [][]string{nil, {"--quiet", "--ask", "deny"}, {"--quiet", "--ask", "prompt"}}
	fmt.Println("\n| On a terminal | Bare | guard, `--ask deny` | guard, `--ask prompt` | Target |\n|---|---|---|---|---|")
	for _, row := range []struct {
		name, target string
		argv         []string
		measure      func(master *os.File) time.Duration // nil times the whole run
	}{
		{"key press to echo", "adds under 1 ms", []string{"sh", "-c", "stty raw -echo; printf .; exec dd bs=1 count=200 status=none"}, keyPress},
		{"start-up", "", []string{"true"}, nil},
		{"300,000 lines of output", "", []string{"seq", "300000"}, nil},
	} {
		times := make([][]time.Duration, len(ways))
		for range rounds {
			for i, flags := range ways {
				argv := row.argv
				if flags != nil {
					argv = h.Under(harness.Seccomp, flags, argv...)
				}
				times[i] = append(times[i], onTerminal(h.Command(argv...), row.measure))
			}
		}
		median := func(i int) time.Duration { return slices.Sorted(slices.Values(times[i]))[rounds/2] }
		fmt.Printf("| %s | %s |", row.name, format(median(0)))
		for i := 1; i < len(ways); i++ {
			fmt.Printf(" %s, %.2fx |", format(median(i)), float64(median(i))/float64(median(0)))
		}
		fmt.Printf(" %s |\n", row.target)
	}
}

func onTerminal(cmd *exec.Cmd, measure func(*os.File) time.Duration) (took time.Duration) {
	cmd.SysProcAttr.Setctty, cmd.Env = true, append(slices.Clip(cmd.Env), "TERM=xterm")
	start := time.Now()
	master, err := pty.StartWithAttrs(cmd, nil, cmd.SysProcAttr)
	check(err)
	defer master.Close()
	if measure != nil {
		took = measure(master)
	}
	_, _ = io.Copy(io.Discard, master) // ends with EIO
	check(cmd.Wait())
	if measure == nil {
		took = time.Since(start)
	}
	return took
}

func keyPress(master *os.File) time.Duration {
	key := []byte{0}
	_, err := master.Read(key)
	check(err)
	var times []time.Duration
	for range 200 {
		time.Sleep(200 * time.Microsecond) // a key finds everyone asleep
		start := time.Now()
		_, err = master.Write(key)
		check(err)
		_, err = master.Read(key)
		check(err)
		times = append(times, time.Since(start))
	}
	return slices.Sorted(slices.Values(times))[len(times)/2]
}
