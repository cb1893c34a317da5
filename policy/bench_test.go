package policy

import (
	"fmt"
	"strings"
	"testing"
)

// manyRules returns a policy with rules of each shape that people write.
func manyRules(n int) string {
	shapes := []string{
		`paths: ["/srv/customer%d/**"]`, `paths: ["**/secret%d"]`, `paths: ["${WORKSPACE}/**/*.ext%d"]`,
		`paths: ["/usr/lib/vendor%d*/**"]`, `commands: [tool%d]`, `{ops: [read], commands: [tool%d]}`,
	}
	var text strings.Builder
	text.WriteString("rules:\n")
	for i := range n {
		fmt.Fprintf(&text, "  - id: rule-%d\n    priority: %d\n    action: deny\n    match:\n      ", i, i%100)
		fmt.Fprintf(&text, shapes[i%len(shapes)]+"\n", i)
	}
	return text.String()
}

func typicalActions(t testing.TB, p *Policy) (actions []Action) {
	for _, text := range []string{
		"read /usr/lib/x86_64-linux-gnu/libc.so.6", "read /usr/include/stdio.h", "read src/server/main.go",
		"write build/main.o", "write /tmp/ccAbCdEf.s", "write ~/.cache/go-build/3f/3f0a1b2c-d", "read ~/.ssh/id_ed25519",
	} {
		actions = append(actions, action(t, p, text+" by cc -c main.c"))
	}
	return actions
}

func BenchmarkDecideFile(b *testing.B) {
	for _, n := range []int{0, 10_000} {
		b.Run(fmt.Sprint("rules=", n), func(b *testing.B) {
			p := compile(b, "default", manyRules(n))
			actions := typicalActions(b, p)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				p.Decide(actions[i%len(actions)])
			}
		})
	}
}

func BenchmarkDecideExec(b *testing.B) {
	for _, n := range []int{0, 10_000} {
		b.Run(fmt.Sprint("rules=", n), func(b *testing.B) {
			p := compile(b, "default", manyRules(n))
			for b.Loop() {
				p.Decide(Action{Op: Exec, Program: &Program{Path: "/usr/bin/git", Argv: []string{"git", "status", "-s"}}})
			}
		})
	}
}

func BenchmarkLoad(b *testing.B) {
	for _, n := range []int{0, 10_000} {
		b.Run(fmt.Sprint("rules=", n), func(b *testing.B) {
			text := manyRules(n)
			b.ReportAllocs()
			for b.Loop() {
				compile(b, "default", text)
			}
		})
	}
}
