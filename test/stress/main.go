// Stress runs the loads of test/programs/strain.c, bare and under guard. It fails
// on a hang, a leak, a wrong verdict or a lost record. It may import the harness.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"guard/test/harness"
)

func main() {
	names := flag.String("trials", "", "the trials to run (default all but soak)")
	modes := flag.String("modes", "bare seccomp ptrace", "the modes to run them in")
	flag.DurationVar(&soakTime, "soak", 30*time.Minute, "how long the soak lasts")
	flag.Parse()
	log.SetFlags(0)
	chosen := slices.DeleteFunc(slices.Clone(trials), func(t trial) bool {
		return !slices.Contains(strings.Fields(*names), t.name) && (*names != "" || t.name == "soak")
	})
	if len(chosen) < len(strings.Fields(*names)) {
		log.Fatalf("not all of %q are trials: docs/conformance.md lists them", *names)
	}
	tools, err := harness.Build()
	if err != nil {
		log.Fatal(err)
	}
	status := 0
	for _, t := range chosen {
		for mode := range strings.FieldsSeq(*modes) {
			began := time.Now()
			summary, err := t.run(tools, harness.Mode(mode))
			if err != nil {
				status, summary = 1, "FAILED: "+err.Error()
			}
			fmt.Printf("%-17s %-9s %5.0fs  %s\n", t.name, mode, time.Since(began).Seconds(), summary)
		}
	}
	tools.Remove()
	os.Exit(status)
}
