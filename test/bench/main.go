// Command bench times work bare, under guard and under strace, side by side.
// Arguments choose rows by the start of their names.
package main

import (
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"guard/test/harness"
)

var modes = []harness.Mode{harness.Bare, harness.Seccomp, harness.Ptrace, straced}

// work is one row of the table.
type work struct {
	name, target string
	rounds       int
	// units is how many repetitions one run holds.
	units   int
	prepare func(h *harness.Home) timer
}

// A timer times one run.
type timer = func(harness.Mode) time.Duration

func main() {
	tools, err := harness.Build()
	check(err)
	defer tools.Remove()
	chosen := func(name string) bool {
		return len(os.Args) == 1 || slices.ContainsFunc(os.Args[1:], func(arg string) bool { return strings.HasPrefix(name, arg) })
	}
	fmt.Println("| Work | Bare | guard | guard, ptrace | strace | Added, of strace's | Target |\n|---|---|---|---|---|---|---|")
	for _, w := range rows {
		if chosen(w.name) {
			inHome(tools, w.report)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(sections)) {
		if chosen(name) {
			inHome(tools, sections[name])
		}
	}
}

// sections print tables of their own. Each adds itself in its file's init.
var sections = map[string]func(*harness.Home){"memory": reportMemory}

func inHome(tools *harness.Tools, do func(*harness.Home)) {
	home, err := tools.NewHome()
	check(err)
	defer home.Remove()
	do(home)
}

// report interleaves the modes, so that a change in the machine's load hits all
// alike, and prints their medians.
func (w work) report(h *harness.Home) {
	run := w.prepare(h)
	run(harness.Bare) // fills the caches
	times := map[harness.Mode][]time.Duration{}
	for range w.rounds {
		for _, mode := range modes {
			times[mode] = append(times[mode], run(mode)/time.Duration(w.units))
		}
	}
	median := func(mode harness.Mode) time.Duration { return slices.Sorted(slices.Values(times[mode]))[w.rounds/2] }
	fmt.Printf("| %s | %s |", w.name, format(median(harness.Bare)))
	for _, mode := range modes[1:] {
		fmt.Printf(" %s, %.2fx |", format(median(mode)), float64(median(mode))/float64(median(harness.Bare)))
	}
	added := func(mode harness.Mode) float64 { return float64(median(mode) - median(harness.Bare)) }
	fmt.Printf(" %.2f | %s |\n", added(harness.Seccomp)/added(straced), w.target)
}

func format(d time.Duration) string {
	if d < time.Millisecond {
		return fmt.Sprintf("%.3g µs", float64(d)/float64(time.Microsecond))
	}
	if d >= 10*time.Second {
		return fmt.Sprintf("%.1f s", d.Seconds())
	}
	return fmt.Sprintf("%.4g ms", float64(d.Round(10*time.Microsecond))/float64(time.Millisecond))
}

func under(h *harness.Home, mode harness.Mode, argv ...string) []string {
	if mode == straced {
		return strace(argv)
	}
	return h.Under(mode, []string{"--quiet", "--fail-on-refusal"}, argv...)
}

func timed(h *harness.Home, mode harness.Mode, argv ...string) time.Duration {
	cmd := h.Command(under(h, mode, argv...)...)
	start := time.Now()
	out, err := cmd.CombinedOutput()
	if err != nil {
		log.Fatalf("%q: %v\n%s", cmd.Args, err, out)
	}
	return time.Since(start)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
