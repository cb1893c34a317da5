package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"guard/audit"
	"guard/test/harness"
)

func init() { sections["report"] = reportReport }

// reportReport times the page of a session with 100,000 processes: 100 builds,
// each of 333 compilers with two children, that read a source and write an object.
func reportReport(h *harness.Home) {
	const rounds = 5
	state, page := filepath.Join(h.Dir, "builds"), filepath.Join(h.Dir, "report.html")
	programs := writeBuilds(state, h.Workspace)
	start := time.Now()
	cmd := h.Command(h.Path("guard"), "report", "--output", page)
	cmd.Env, cmd.SysProcAttr = append(cmd.Env, "GUARD_STATE_DIR="+state), nil // the log is this user's
	if out, err := cmd.CombinedOutput(); err != nil {
		log.Fatalf("guard report: %v\n%s", err, out)
	}
	made := time.Since(start)
	info, err := os.Stat(page)
	check(err)

	browser, err := harness.NewBrowser()
	check(err)
	defer browser.Close()
	var opens, searches []time.Duration
	for range rounds {
		start = time.Now()
		check(browser.Open(page))
		opens, start = append(opens, time.Since(start)), time.Now()
		found, err := browser.Eval(`{ const box = document.getElementById("search"); box.value = "unit332.c"; box.dispatchEvent(new Event("input")); document.getElementById("matches").innerText }`)
		if check(err); found != "200 found" {
			check(fmt.Errorf("the search gave %q", found))
		}
		searches = append(searches, time.Since(start))
	}
	slices.Sort(opens)
	slices.Sort(searches)
	fmt.Printf("\n| Report | Made in | Size | Opens in | First search | Target |\n|---|---|---|---|---|---|\n| %d processes | %s | %.1f MB | %s | %s | opens in 2 s |\n",
		programs, format(made), float64(info.Size())/1e6, format(opens[rounds/2]), format(searches[rounds/2]))
}

func writeBuilds(state, workspace string) (programs int) {
	w, err := audit.Create(state, audit.Session{ID: "builds", Workspace: workspace, Argv: []string{"claude"}})
	check(err)
	run := func(parent audit.ProgramID, line string, argv []string, then func(audit.ProgramID, int)) {
		programs++
		p, pid := &audit.Program{ID: w.NextProgram(), Parent: parent, Exe: "/usr/bin/" + argv[0], Argv: argv, Line: line, Cwd: workspace}, programs
		check(w.Append(&audit.Record{Event: audit.Exec, PID: pid, Program: p, Decision: audit.Allow}, audit.Batched))
		then(p.ID, pid)
		check(w.Exit(p.ID, pid, 0, time.Millisecond, ""))
	}
	touch := func(event audit.Event, name string) func(audit.ProgramID, int) {
		return func(id audit.ProgramID, pid int) {
			check(w.Append(&audit.Record{Event: event, PID: pid, Actor: id, Path: workspace + "/" + name, Decision: audit.Allow}, audit.Batched))
		}
	}
	run(0, "", []string{"claude"}, func(agent audit.ProgramID, _ int) {
		for build := range 100 {
			dir := "module" + strconv.Itoa(build)
			run(agent, "make -C "+dir, []string{"make", "-C", dir}, func(maker audit.ProgramID, _ int) {
				for unit := range 333 {
					name := dir + "/src/unit" + strconv.Itoa(unit)
					run(maker, "", []string{"cc", "-O2", "-g", "-Wall", "-Iinclude", "-c", "-o", name + ".o", name + ".c"}, func(cc audit.ProgramID, _ int) {
						run(cc, "", []string{"cc1", "-quiet", "-Iinclude", name + ".c", "-mtune=generic", "-march=x86-64", "-O2", "-o", "/tmp/cc.s"}, touch(audit.Read, name+".c"))
						run(cc, "", []string{"as", "--64", "-o", name + ".o", "/tmp/cc.s"}, touch(audit.Write, name+".o"))
					})
				}
			})
		}
	})
	check(w.Close(0, audit.Summary{Commands: 100, Programs: programs}))
	return programs
}
