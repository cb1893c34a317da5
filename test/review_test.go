package test

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"guard/audit"
	"guard/test/harness"
)

func TestBuildFoldsAndOpens(t *testing.T) {
	t.Parallel()
	units := 2500 // of two processes each
	if testing.Short() {
		units = 250
	}
	b := newBox(t, harness.Seccomp)
	b.write("proj/Makefile", fmt.Sprintf("all: $(shell seq %d)\n%%:\n\t@/bin/true $@; [ $@ != 77 ] || cat ~/%s\n", units, key))
	b.refusedBy(b.sh("make -k -j2"), "secrets")

	folded := b.outside("guard", "tree")
	fold := regexp.MustCompile(fmt.Sprintf(`\+ (\d+) programs: (?:\w+ ×%d, ){2}seq  \[--open (\d+)\]`, units-1)).FindStringSubmatch(folded)
	if fold == nil || strings.Count(folded, "\n") > 10 || !strings.Contains(folded, "✗ denied read "+b.path(key)) || !strings.Contains(folded, "make -k -j2  [exit 2, ") {
		b.Fatal(folded)
	}
	if opened := b.outside("guard", "tree", "--open", fold[2]); !strings.HasPrefix(opened, "make") || strings.Count(opened, "-c '/bin/true") != units {
		b.Errorf("%.2000s", opened)
	}
	programs := len(b.log("--event", "exec"))
	if all := b.outside("guard", "tree", "--all"); strings.Count(all, "\n") != programs+1 || strings.Count(b.outside("guard", "tree", "--json"), "\n") != programs {
		b.Errorf("want %d programs in %.2000s", programs, all)
	}
	if r := b.wait(b.start(b.Command("guard", "tree", "--open", "999999"))); r.status != 2 || !strings.Contains(r.stderr, "no program 999999") {
		b.Error(r)
	}
}

func TestWhy(t *testing.T) {
	t.Parallel()
	b := newBox(t, harness.Seccomp)
	b.policy(port443)
	b.setUp("mkdir real; ln -s real link")
	b.write("proj/Makefile", "all:\n\ttouch link/out\n\tcurl -sS https://"+allowed+"\n\tfor i in `seq 30`; do cat link/out; done\n\trm link/out\n\tcurl -sS https://"+other+"\n")
	b.online("make")
	touch := b.log("--command", "touch", "--event", "write")[0]
	for thing, wants := range map[string][]string{
		// The file is gone, was named through a link, and its reads do not crowd out its writes.
		"link/out":            {`earlier operations`, `allowed write .*/real/out\n  session .*\n  chain +\d+ +bash .*\n +\d+ +make\n +\d+ +touch link/out\n  rule +workspace\n`, `allowed delete`},
		"real":                {`allowed write .*/real/out`},
		allowed:               {`allowed connect ` + allowed + `:443(.*\n)+  rule +open\n`, `\d+ +curl -sS https://` + allowed},
		other:                 {`refused connect ` + other + `(.*\n)+  rule +network: `},
		fmt.Sprint(touch.PID): {`allowed exec touch link/out  \[exit 0`, `allowed write .*/real/out`},
	} {
		told := b.outside("guard", "why", thing)
		for _, want := range wants {
			if !regexp.MustCompile(want).MatchString(told) {
				b.Errorf("guard why %s: want %s in\n%s", thing, want, told)
			}
		}
	}
	if reads := strings.Count(b.outside("guard", "why", "--all", "link/out"), "allowed read"); reads != 30 {
		b.Errorf("%d reads", reads)
	}
}

func TestFollowALiveSession(t *testing.T) {
	t.Parallel()
	b := newBox(t, harness.Seccomp)
	session := b.start(b.Command(b.argv(b.script("echo $$ >pid; until [ -e go ]; do sleep 0.02; done; echo >late")...)...))
	b.pidIn("pid")
	follow := b.Command("guard", "log", "--follow", "--session", "last", "--format", "csv", "--path", "pid", "--path", "late")
	pipe, err := follow.StdoutPipe()
	b.must(err)
	lines := bufio.NewScanner(pipe)
	b.start(follow)
	for _, want := range []string{"timestamp,", "/proj/pid,", "/proj/late,"} {
		if !lines.Scan() || !strings.Contains(lines.Text(), want) {
			b.Fatalf("want %s in %q", want, lines.Text())
		}
		if want == "/proj/pid," {
			b.write("proj/go", "")
		}
	}
	if b.clean(b.wait(session), ""); lines.Scan() || follow.Wait() != nil {
		b.Errorf("it should end with the session: %q %v", lines.Text(), follow.Stderr)
	}
}

// hostileName has all that a terminal, a page or a spreadsheet would act on.
const hostileName = "=1+1\x1b[2J\nforged\u202e\u009b\xff\\x1b<script>window.ran=1<\\script><img src=x onerror=window.ran=1>\"'{{data}}"

// hostileSession runs, writes and is refused things of that name, once with 2 MB of arguments.
func (b *box) hostileSession() {
	b.write("name", hostileName)
	b.flags = append(b.flags, "--label", "task==</script><script>window.ran=1</script>")
	b.refusedBy(b.sh(`name=$(<~/name); cp /bin/true "$name"; echo >~/"$name"; ulimit -s 32768
		big=$(printf '%0100000d' 0); (exec -a "$name" ./"$name" '</script><script>window.ran=1</script><!--' $(for i in {1..21}; do echo $big; done))`), "outside-workspace")
}

func TestHostileNamesInEveryOutput(t *testing.T) {
	t.Parallel()
	b := newBox(t, harness.Seccomp)
	b.hostileSession()
	file := b.path("proj/" + hostileName)
	for _, command := range [][]string{
		{"sessions"}, {"sessions", "--json"}, {"tree"}, {"tree", "--json"}, {"why", file}, {"why", file, "--json"}, {"report", "--json"},
		{"log"}, {"log", "--json"}, {"log", "--format", "csv"}, {"log", "--format", "ocsf"},
	} {
		out := b.outside(append([]string{"guard"}, command...)...)
		if !utf8.ValidString(out) || strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) ||
			strings.Contains(out, "\nforged") || command[0] != "sessions" && !strings.Contains(out, "forged") {
			b.Errorf("guard %q: %.3000q", command, out)
		}
	}
	var exec struct {
		Exe  audit.Text
		Argv []audit.Text
	}
	b.must(json.Unmarshal([]byte(b.outside("guard", "log", "--json", "--event", "exec", "--tail", "1")), &exec))
	if string(exec.Exe) != file || len(exec.Argv) != 23 || exec.Argv[0] != hostileName || len(exec.Argv[22]) != 100_000 {
		b.Errorf("the log should keep the exact bytes: %.200q", exec)
	}
	rows, err := csv.NewReader(strings.NewReader(b.outside("guard", "log", "--format", "csv"))).ReadAll()
	if b.must(err); len(rows) != len(b.log())+1 {
		b.Errorf("%d rows", len(rows))
	}
	for _, row := range rows {
		for _, cell := range row {
			if strings.HasPrefix(cell, "=") || len(cell) > 32_767 {
				b.Fatalf("a cell of %d bytes: %.100s", len(cell), cell)
			}
		}
	}
}

// What is refused, approved, done and rolled back reads as one story, over three logs.
func TestStoryAcrossSessions(t *testing.T) {
	t.Parallel()
	b := newBox(t, harness.Seccomp)
	const act = "echo x >~/outside; echo y >inside"
	b.refusedBy(b.sh(act), "outside-workspace")
	b.outside("guard", "approve", b.one("--refused").RequestID)
	b.clean(b.sh(act), "")
	kept := b.one("--event", "write", "--path", "inside").SnapshotID
	b.outside("guard", "rollback", kept, "--yes")
	for want, command := range map[string][]string{
		`refused +write .*/outside .*request (?s:.*) approve .*/outside.*\[by \w+, (?s:.*)approved write .*/outside (?s:.*) rollback .*snapshot ` + kept: {"log"},
		`refused write (?s:.*)approve write (?s:.*)approved write .*\n(  .*\n)+  approver  \w+\n  grant`:                                                 {"why", b.path("outside")},
		`undo      guard rollback ` + kept + `\n\n.* rollback (?s:.*)snapshot  ` + kept:                                                                  {"why", "inside"},
		`snapshot ` + kept + `(?s:.*)✓ approved write .*/outside .*\[by `:                                                                                {"tree"},
		`"kind":"approval".*"approver":"\w+"`:                                                                                                            {"report", "--json"},
		`"aftermath":\[\{[^]]*"e":"rollback"`:                                                                                                            {"report", "-o", "-"},
	} {
		told := b.outside(append([]string{"guard"}, command...)...)
		if !regexp.MustCompile(want).MatchString(told) {
			b.Errorf("guard %q: want %s in\n%.8000s", command, want, told)
		}
	}
}
