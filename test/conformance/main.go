// Conformance runs other projects' test suites bare and under guard, and lists
// each test whose result differs. It may import the harness.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"guard/test/harness"
)

// comparison is one run of this program.
type comparison struct {
	tools *harness.Tools
	// modes starts with bare.
	modes    []harness.Mode
	filter   *regexp.Regexp
	all      bool
	logs     string
	expected []expectation
}

func main() {
	c := &comparison{}
	names := flag.String("suites", "cpython go git stress-ng work", "the suites to run")
	modes := flag.String("modes", "seccomp ptrace", "the modes to compare with bare")
	filter := flag.String("only", "", "run only the parts whose names match this expression")
	flag.BoolVar(&c.all, "all", false, "run all of git's scripts")
	flag.StringVar(&c.logs, "logs", "bin/_conformance", "where each part's output goes")
	flag.Parse()
	log.SetFlags(0)
	for mode := range strings.FieldsSeq(string(harness.Bare) + " " + *modes) {
		c.modes = append(c.modes, harness.Mode(mode))
	}
	var bad, unread, unbuilt error
	c.filter, bad = regexp.Compile(*filter)
	c.expected, unread = expectations()
	c.tools, unbuilt = harness.Build()
	err := errors.Join(bad, unread, unbuilt, os.MkdirAll(c.logs, 0o755))
	if err == nil {
		err = c.run(strings.Fields(*names))
	}
	if unbuilt == nil {
		c.tools.Remove()
	}
	if err != nil {
		log.Fatal(err)
	}
}

func (c *comparison) run(names []string) error {
	var sum tally
	for _, name := range names {
		i := slices.IndexFunc(suites, func(s suite) bool { return s.name == name })
		if i < 0 {
			return fmt.Errorf("no suite %s: choose cpython, go, git, stress-ng or work", name)
		}
		t, err := c.suite(&suites[i])
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		fmt.Printf("%s: %v\n", name, t)
		sum.add(t)
	}
	switch {
	case sum.faults > 0:
		return fmt.Errorf("%d faults; the output is in %s", sum.faults, c.logs)
	case sum.tests == 0:
		return fmt.Errorf("no part matches %q", c.filter)
	}
	return nil
}

func (c *comparison) suite(s *suite) (sum tally, err error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return sum, err
	}
	cache = filepath.Join(cache, "guard-test", "conformance", s.name)
	install := exec.Command("test/conformance/install", s.name, cache)
	install.Stdin, install.Stdout, install.Stderr = os.Stdin, os.Stderr, os.Stderr
	if err := install.Run(); err != nil {
		return sum, fmt.Errorf("install: %w", err)
	}
	places := make([]*place, len(c.modes))
	for i, mode := range c.modes {
		if places[i], err = c.newPlace(s, mode, cache); err != nil {
			return sum, err
		}
		defer places[i].Remove()
	}
	for _, part := range s.parts(cache, c.all) {
		if !c.filter.MatchString(part) {
			continue
		}
		// Side by side, since suites mostly wait, and each mode then has the same load.
		began, runs := time.Now(), make([]run, len(places))
		var running sync.WaitGroup
		for i, p := range places {
			running.Go(func() { runs[i] = p.run(part) })
		}
		running.Wait()
		t := c.compare(s, part, runs)
		fmt.Printf("  %-44s %4.0fs  %v\n", s.name+" "+part, time.Since(began).Seconds(), t)
		sum.add(t)
	}
	return sum, nil
}
