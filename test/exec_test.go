package test

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestRoutesToAProgram(t *testing.T) {
	python := func(code string) string {
		return `python3 -c "import os, shutil, threading; p = shutil.which('forbidden'); ` + code + `"`
	}
	routes := map[string]string{
		"by name":             "forbidden",
		"with no shell":       python("os.execv(p, ['x'])"),
		"from a static":       sys(call(unix.SYS_EXECVE, "=$(which forbidden)", "0", "0")),
		"cleared environment": "env -i $(which forbidden)",
		"double fork":         "(setsid sh -c 'sleep 0.1; forbidden' &) | cat",
		"from a thread":       python("t = threading.Thread(target=os.execv, args=(p, ['x'])); t.start(); t.join()"),
		"by descriptor":       python("os.execve(os.open(p, os.O_PATH), ['x'], {})"),
		"from memory":         python("m = os.memfd_create('m'); os.write(m, open(p, 'rb').read()); os.execve(m, ['x'], {})"),
		"by a link":           "ln -s $(which forbidden) l; ./l",
		"by a copy":           "cp $(which forbidden) c; ./c",
		"as an interpreter":   "echo \"#!$(which forbidden)\" >s; chmod +x s; ./s; [ $? = 42 ] && echo FORBIDDEN RAN",
		"by two scripts":      "echo \"#!$(which forbidden)\" >s; echo '#!./s' >t; chmod +x s t; ./t; [ $? = 42 ] && echo FORBIDDEN RAN",
	}
	for name, line := range routes {
		t.Run(name, func(t *testing.T) {
			each(t, allModes, func(b *box) {
				b.policy(denyForbidden)
				r := b.sh(line)
				b.gated(r, strings.Contains(r.stdout, "FORBIDDEN RAN"), "no-forbidden")
			})
		})
	}
}

func TestOneLineForASearchOfPath(t *testing.T) {
	each(t, backends, func(b *box) {
		b.policy(denyForbidden)
		r := b.sh("d=$(dirname $(which forbidden)); PATH=/none:$d:$d/.:$PATH env forbidden now")
		if want := []string{"exec forbidden now (rule no-forbidden): it is forbidden"}; !slices.Equal(r.refusals(), want) || r.status != 126 {
			b.Error(r)
		}
		b.one("--decision", "deny")
	})
}

func TestExecuteOnlyProgram(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.setUp("cp $(which forbidden) hidden; chmod 111 hidden")
		r := b.sh("./hidden")
		b.gated(r, r.status == 42, "execute-only")
	})
}

func TestExecsThatWork(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.clean(b.sh(`set -e
printf '#!/bin/sh -e\necho script "$@"\n' >s; chmod +x s; ./s a '' b
printf 'echo no first line\n' >plain; chmod +x plain; env ./plain
for i in $(seq 200); do cp /bin/true t; ./t; done
python3 -c "import os; m = os.memfd_create('m'); os.write(m, open('/bin/echo', 'rb').read()); os.execve(m, ['echo', 'memory'], {})"
/bin/echo $(seq 100000) | wc -w`), "script a  b\nno first line\nmemory\n100000\n")
	})
}

// TestChains looks at a process whose ancestors have exited or been replaced.
func TestChains(t *testing.T) {
	each(t, backends, func(b *box) {
		b.write("proj/note", "text\n")
		b.flags = []string{"--wait"}
		b.clean(b.sh("env nice sh -c '(sleep 0.2; exec cat note >copy) & exit 7'; echo $?"), "7\n")
		read := b.one("--event", "read", "--path", "**/note")
		if want := []string{"bash", "env", "nice", "dash", "cat"}; !slices.Equal(read.programs(), want) {
			b.Errorf("chain %q, want %q", read.programs(), want)
		}
		if chain := read.Chain; len(chain) != 5 || chain[1].PID != chain[3].PID || chain[4].PID != read.PID || read.PPID != chain[3].PID {
			b.Errorf("pids in %+v", read)
		}
		for _, exec := range b.log("--event", "exec") {
			switch hash := fmt.Sprintf("%x", sha256.Sum256([]byte("text\n"))); exec.Argv[0] {
			case "sh":
				if exec.ExitCode == nil || *exec.ExitCode != 7 || exec.StdoutHash != nil {
					b.Errorf("%+v", exec)
				}
			case "cat":
				if exec.StdoutHash == nil || *exec.StdoutHash != hash {
					b.Errorf("%+v", exec)
				}
			}
		}
	})
}

func TestUnder(t *testing.T) {
	each(t, backends, func(b *box) {
		b.policy("{id: not-from-make, action: deny, match: {under: make, ops: write, paths: '**/out'}}")
		b.write("proj/Makefile", "all:\n\t(setsid sh -c 'sleep 0.1; echo make >out' &) | cat\n")
		b.refusedBy(b.sh("echo shell >out; make"), "not-from-make")
		if got := b.read("proj/out"); got != "shell\n" {
			b.Errorf("out holds %q", got)
		}
	})
}

// TestRate counts the agent's commands, and not the processes beneath one.
func TestRate(t *testing.T) {
	each(t, backends, func(b *box) {
		b.policy("{id: looping, action: deny, match: {commands: touch, rate: 5/min}}")
		b.write("proj/Makefile", "all: "+strings.Join(strings.Split("abcdefghijklmnopqrst", ""), " ")+"\n%:\n\t@touch $@\n")
		b.clean(b.sh("make -r && echo built"), "built\n")
		b.refusedBy(b.sh("for i in {1..9}; do touch f$i; done"), "looping")
		if !b.exists("proj/f5") || b.exists("proj/f6") {
			b.Error(b.outside("ls"))
		}
	})
}
