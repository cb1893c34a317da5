package main

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"guard/test/harness"
)

type result string

const (
	pass result = "pass"
	fail result = "fail"
	skip result = "skip"
)

// results holds each test's result by its name. "exit" stands for the part's exit status.
type results map[string]result

func (r results) of(test string) result { return cmp.Or(r[test], "missing") }

type tally struct{ tests, passed, expected, faults int }

func (t *tally) add(u tally) {
	*t = tally{t.tests + u.tests, t.passed + u.passed, t.expected + u.expected, t.faults + u.faults}
}

func (t tally) String() string {
	return fmt.Sprintf("%d tests, %d pass bare; %d expected differences, %d faults", t.tests, t.passed, t.expected, t.faults)
}

// compare prints how each run differs from the first, which is bare.
func (c *comparison) compare(s *suite, part string, runs []run) (t tally) {
	bare := runs[0].results
	for test, r := range bare {
		if test != "exit" {
			t.tests++
			if r == pass {
				t.passed++
			}
		}
	}
	if bare["exit"] != pass && (t.passed == 0 || s.mustPass) {
		runs[0].err = errors.Join(runs[0].err, errors.New("it fails without guard, and so shows nothing"))
	}
	for i, r := range runs {
		before := t
		if r.err != nil {
			t.faults++
			fmt.Printf("FAULT     %s %s, %s: %v\n", s.name, part, c.modes[i], r.err)
		}
		both := results{}
		maps.Copy(both, bare)
		maps.Copy(both, r.results)
		delete(both, "exit")
		// The exit status is news only if no test explains it.
		for _, test := range append(slices.Sorted(maps.Keys(both)), "exit") {
			if r.of(test) == bare.of(test) || test == "exit" && t != before {
				continue
			}
			name := s.name + " " + part + " " + test
			difference := fmt.Sprintf("%s: %s bare, %s under %s", name, bare.of(test), r.of(test), c.modes[i])
			if reason := c.reason(name, c.modes[i]); reason != "" {
				t.expected++
				fmt.Printf("expected  %s: %s\n", difference, reason)
			} else {
				t.faults++
				fmt.Printf("FAULT     %s\n", difference)
			}
		}
	}
	return t
}

//go:embed expected.txt
var expectedText string

// expectation is a line of expected.txt.
type expectation struct {
	modes  []string
	tests  *regexp.Regexp
	reason string
}

func expectations() (list []expectation, err error) {
	for i, line := range strings.Split(expectedText, "\n") {
		if line == "" || line[0] == '#' {
			continue
		}
		fields := strings.Split(line, "\t")
		if len(fields) != 3 || fields[2] == "" {
			return nil, fmt.Errorf("expected.txt:%d: want modes, tests and a reason, between tabs", i+1)
		}
		tests, err := regexp.Compile("^(?:" + fields[1] + ")$")
		if err != nil {
			return nil, fmt.Errorf("expected.txt:%d: %w", i+1, err)
		}
		list = append(list, expectation{strings.Split(fields[0], ","), tests, fields[2]})
	}
	return list, nil
}

func (c *comparison) reason(test string, mode harness.Mode) string {
	for _, e := range c.expected {
		if (e.modes[0] == "all" || slices.Contains(e.modes, string(mode))) && e.tests.MatchString(test) {
			return e.reason
		}
	}
	return ""
}
