package main

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// suite is another project's tests, in parts that each run as one session.
type suite struct {
	name string
	// parts lists them, given the directory that the suite was installed in.
	parts func(cache string, all bool) []string
	// command is a shell line that runs the part named by $0.
	command string
	flags   []string
	// line matches the report of one test, with the groups "test" and "result".
	line string
	// words are the results that are no failure.
	words map[string]result
	// mustPass says that a failure without guard is a fault too.
	mustPass bool
}

var observe = []string{"--profile", "observe"}

// The temporary files go in the workspace, so that snapshots are taken of them.
const inWorkspace = "export TMPDIR=$PWD/tmp; "

var suites = []suite{{
	name: "cpython", flags: observe,
	parts:   named("os posix shutil subprocess signal socket pathlib tempfile fcntl mmap pty threading asyncio"),
	command: inWorkspace + `python3 ~/cpython.py -v --timeout 900 test_$0`,
	line:    `(?m)^result (?P<result>\w+) (?P<test>.+)`,
	words:   map[string]result{"pass": pass, "skip": skip},
}, {
	name: "go", flags: observe,
	parts: named("os os/exec os/signal syscall net"),
	// Without -short, net's tests look for hosts on the Internet.
	command: inWorkspace + `cd $0 && ~/bin/${0/\//_}.test -test.v -test.timeout 15m $([ $0 != net ] || echo -test.short)`,
	line:    `(?m)--- (?P<result>PASS|FAIL|SKIP): (?P<test>\S+) \(`,
	words:   map[string]result{"PASS": pass, "SKIP": skip},
}, {
	name: "git", flags: observe,
	parts:   gitScripts,
	command: inWorkspace + `export TEST_OUTPUT_DIRECTORY=$PWD; cd ~/git/t && sh ./$0.sh --no-bin-wrappers`,
	line:    `(?m)^(?P<result>ok|not ok) (?P<test>\d+)(?P<result> # skip)?`,
	words:   map[string]result{"ok": pass, "ok # skip": skip},
}, {
	name: "stress-ng", flags: observe,
	parts:   named(stressors),
	command: `stress-ng --$0 2 --timeout 2 --verify --metrics-brief --temp-path tmp`,
	line:    `(?m)(?P<result>\w*successful) (?P<test>run) completed`,
	words:   map[string]result{"successful": pass},
}, {
	name: "work", flags: []string{"--profile", "default", "--fail-on-refusal"}, mustPass: true,
	parts:   named("cargo npm maven go chromium"),
	command: `mkdir -p $0 && cd $0 && bash -eu ~/work/$0.sh`,
	line:    `(?m)^step (?P<test>.+)`,
	words:   map[string]result{"": pass},
}}

func named(parts string) func(string, bool) []string {
	return func(string, bool) []string { return strings.Fields(parts) }
}

// stressors repeat gated calls in tight loops, and so meet races that tests do not.
// They keep to their own files, processes and sockets.
const stressors = `access chattr chdir chmod dentry dir dirdeep dirmany dnotify dup fcntl filename flock fstat inode-flags inotify
	lease link locka lockf lockofd mknod open rename symlink touch utime xattr fifo pipe pty
	clone daemon exec fork pidfd pthread session spawn vfork wait zombie
	sigchld sigfd sigio signal sigpending sigpipe sigq sigrt sigsuspend
	epoll poll sock sockabuse sockfd sockmany sockpair udp`

// gitChoice are the scripts that lean most on files, processes and sockets.
const gitChoice = `t0001 t0003 t0005 t0008 t0021 t0035 t0050 t0052 t0055 t0060 t0061 t0070 t0301 t1004 t1050 t1060 t1300 t1301 t1304
	t1400 t1410 t1501 t2000 t2003 t2007 t2021 t2102 t2400 t3600 t3700 t3903 t4115 t4122 t4129 t5000 t5300 t5304 t5400 t5516 t5570
	t5601 t5604 t5605 t5700 t5802 t6415 t6500 t7001 t7006 t7063 t7300 t7400 t7503 t7700 t7810`

func gitScripts(cache string, all bool) (parts []string) {
	scripts, _ := filepath.Glob(filepath.Join(cache, "git/t/t[0-9][0-9][0-9][0-9]-*.sh"))
	for _, script := range scripts {
		if name := strings.TrimSuffix(filepath.Base(script), ".sh"); all || slices.Contains(strings.Fields(gitChoice), name[:5]) {
			parts = append(parts, name)
		}
	}
	return parts
}

// parse reads a part's output. A test that is reported twice fails if either did.
func (s *suite) parse(output string) results {
	found, line := results{}, regexp.MustCompile(s.line)
	for _, match := range line.FindAllStringSubmatch(output, -1) {
		groups := map[string]string{}
		for i, name := range line.SubexpNames() {
			groups[name] += match[i]
		}
		if test := groups["test"]; found[test] != fail {
			found[test] = cmp.Or(s.words[groups["result"]], fail)
		}
	}
	return found
}
