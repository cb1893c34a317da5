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

// manyHosts is manyRules for the network.
func manyHosts(n int) string {
	shapes := []string{
		`hosts: host%d.example.org`, `hosts: "*.site%d.com"`, `hosts: "eu%d-*.example.org"`, `hosts: "2001:db8:%x::/48"`,
		`hosts: tool%d.example.org, ports: 443, commands: curl`,
	}
	var text strings.Builder
	text.WriteString("rules:\n")
	for i := range n {
		fmt.Fprintf(&text, "  - {id: rule-%d, action: allow, match: {"+shapes[i%len(shapes)]+"}}\n", i, i)
	}
	return text.String()
}

func typicalConnects(t testing.TB, p *Policy) (actions []Action) {
	for _, text := range []string{
		"connect api.anthropic.com:443=192.0.2.1 by agent", "lookup host5.example.org by curl", "own 127.0.0.1:3000 by node",
		"connect www.site6.com:443=2001:db8::1 by curl", "connect example.net:443=192.0.2.1 by curl", "connect /run/docker.sock by curl",
	} {
		actions = append(actions, action(t, p, text))
	}
	return actions
}

func TestConnectDecisionsAllocateNothing(t *testing.T) {
	p := compile(t, "default", manyHosts(100))
	for _, a := range typicalConnects(t, p) {
		if n := testing.AllocsPerRun(10, func() { p.Decide(a) }); n != 0 {
			t.Errorf("%+v: %v allocations", a, n)
		}
	}
}

func BenchmarkDecideConnect(b *testing.B) {
	for _, n := range []int{0, 10_000} {
		b.Run(fmt.Sprint("rules=", n), func(b *testing.B) {
			p := compile(b, "default", manyHosts(n))
			actions := typicalConnects(b, p)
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
