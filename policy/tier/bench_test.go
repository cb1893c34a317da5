package tier

import (
	"strings"
	"sync"
	"testing"
)

func BenchmarkLine(b *testing.B) {
	for b.Loop() {
		builtIn.Line("kubectl -n prod logs web-1 --since=1h 2>&1 | grep -i error | tail -n 20", nil)
	}
}

// BenchmarkLineOfCases gives the mean over all lines in testdata.
func BenchmarkLineOfCases(b *testing.B) {
	cases := readCases(b)
	for i := 0; b.Loop(); i++ {
		builtIn.Line(cases[i%len(cases)].line, nil)
	}
}

func BenchmarkArgv(b *testing.B) {
	for _, c := range [][2]string{
		{"compiler", "/usr/bin/gcc -O2 -Wall -c main.c -o main.o" + strings.Repeat(" -Iinclude", 50)},
		{"unknown", "/usr/lib/gcc/cc1 -quiet main.c -o main.s"},
		{"sed", "sed -e s/a/b/ config.in"},
		{"git", "git -C /srv/app status --short"},
		{"git with 40 keys", "git" + strings.Repeat(" -c core.fsmonitor= -c core.quotePath=true", 20) + " status"},
	} {
		argv := strings.Fields(c[1])
		b.Run(c[0], func(b *testing.B) {
			for b.Loop() {
				builtIn.Argv(argv, nil)
			}
		})
	}
}

// BenchmarkFirstUse indexes the table, and parses the entry of one program.
func BenchmarkFirstUse(b *testing.B) {
	for _, program := range []string{"true", "git"} {
		b.Run(program, func(b *testing.B) {
			for b.Loop() {
				indexOnce = sync.Once{}
				builtIn.Argv([]string{program}, nil)
			}
		})
	}
}

// BenchmarkWorstCase classifies lines of the greatest length that are built to be slow.
func BenchmarkWorstCase(b *testing.B) {
	for name, line := range longLines() {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				builtIn.Line(line, nil)
			}
		})
	}
}

func longLines() map[string]string {
	fill := func(head, unit, tail string) string {
		return head + strings.Repeat(unit, (127<<10)/len(unit)) + tail
	}
	return map[string]string{
		"list":          fill("", "ls && ", "ls"),
		"pipeline":      fill("", "cat | ", "ls"),
		"flags":         fill("git log ", "-x ", ""),
		"parentheses":   fill("", "(", ""),
		"substitutions": fill("", "$(", ""),
		"arithmetic":    fill("", "$((", ""),
		"backquotes":    fill("echo ", "`a` ", ""),
		"documents":     fill("cat ", "<<a ", "\n"),
		"elif":          fill("if a; then b; ", "elif a; then b; ", "fi"),
		"test":          fill("[[ ", "a || ", "a ]]"),
		"wrappers":      fill("", "eval ", "ls"),
		"doubling":      strings.Repeat(`eval "$(`, 30) + "ls" + strings.Repeat(`)"`, 30),
		"loop":          fill("for a in"+strings.Repeat(" x", 32)+"; do ", "ls $a; ", "done"),
		"awk":           fill("awk '", "a/(", "'"),
		"sql":           fill("psql -c 'select ", "a(", "'"),
		"python":        fill("python -c '", `run("ls") `, "'"),
		"secrets":       fill("ssh h cat ", "'a*' ", ""),
	}
}
