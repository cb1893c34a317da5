package main

import (
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	"guard/test/harness"
)

func init() { sections["rollback"] = reportRollback }

const removedFiles = 10_000

func reportRollback(h *harness.Home) {
	const rounds = 5
	times := map[string][]time.Duration{}
	take := func(name string, mode harness.Mode, argv ...string) {
		times[name] = append(times[name], timed(h, mode, argv...))
	}
	row := func(name, measured, yardstick, target string) {
		median := func(name string) time.Duration { return slices.Sorted(slices.Values(times[name]))[len(times[name])/2] }
		a, b := median(measured), median(yardstick)
		fmt.Printf("| %s | %s | %s: %s | %.2fx | %s |\n", name, format(a), yardstick, format(b), float64(a)/float64(b), target)
	}
	fmt.Println("\n| Snapshots | guard | Beside | Ratio | Target |\n|---|---|---|---|---|")

	populate(h, "proj/model", removedFiles)
	for range rounds {
		take("cp -a", harness.Bare, "cp", "-a", "model", "d")
		take("kept", harness.Seccomp, "rm", "-rf", "d")
		take("restored", harness.Bare, "guard", "rollback", "--yes")
		timed(h, harness.Bare, "diff", "-r", "model", "d")
		timed(h, harness.Bare, "rm", "-rf", "d")
		// Files that have not reached the disk yet are the quickest to remove bare.
		timed(h, harness.Bare, "cp", "-a", "model", "d")
		take("bare", harness.Bare, "rm", "-rf", "d")
		timed(h, harness.Bare, "guard", "prune", "--all")
	}
	row("rm -rf of 10,000 files", "kept", "bare", "4x")
	row("their rollback", "restored", "cp -a", "1 s")

	sizes := map[string]int{"1,000 files": 1000, "100,000 files": 100_000}
	for name, n := range sizes {
		populate(h, name, n)
	}
	for range 4*rounds + 1 {
		for name := range sizes {
			h.Workspace = h.Dir + "/" + name
			take(name, harness.Seccomp, "sh", "-c", "echo x >> 0/0; rm 0/1; mv 1 moved; touch new")
			take(name+", rollback", harness.Bare, "guard", "rollback", "--yes", "--session", "last")
			if _, err := os.Stat(h.Workspace + "/0/1"); err != nil {
				log.Fatalf("not rolled back: %v", err)
			}
		}
	}
	row("four changes among 100,000 files", "100,000 files", "1,000 files", "1x")
	row("their rollback", "100,000 files, rollback", "1,000 files, rollback", "1x")

	env := h.Env
	defer func() { h.Env = env }()
	for name, commands := range map[string]int{"500 commands": 500, "5,000 commands": 5000} {
		check(h.Write(name+"/early", "first\n", 0o644))
		h.Workspace, h.Env = h.Dir+"/"+name, append(slices.Clip(env), "GUARD_STATE_DIR="+h.Dir+"/state of "+name)
		timed(h, harness.Seccomp, "bash", "-c", fmt.Sprintf("sed -i s/first/second/ early; for i in $(seq %d); do (echo $i > $((i %% 50))); done", commands))
		for range rounds {
			take(name+", diff", harness.Bare, "guard", "diff", "--session", "last")
			take(name+", one file", harness.Bare, "guard", "rollback", "--yes", "--session", "last", "--", "early")
			timed(h, harness.Bare, "guard", "rollback", "--yes")
		}
		for range 4*rounds + 1 {
			take(name+", next", harness.Seccomp, "sh", "-c", "echo x >> early")
		}
	}
	row("diff of a session of 5,000 commands", "5,000 commands, diff", "500 commands, diff", "10x")
	row("rollback of one file of it", "5,000 commands, one file", "500 commands, one file", "10x")
	row("the next session, of one write", "5,000 commands, next", "500 commands, next", "1x")
}

// populate makes small files, a hundred to a directory.
func populate(h *harness.Home, dir string, n int) {
	for i := range n {
		check(h.Write(fmt.Sprintf("%s/%d/%d", dir, i/100, i%100), fmt.Sprintf(source, i), 0o644))
	}
}
