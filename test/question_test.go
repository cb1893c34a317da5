package test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"guard/audit"
	"guard/test/harness"
)

// asking is a shell on a terminal, in a workspace whose .env needs a yes.
func (b *box) asking() *terminal {
	b.write("proj/.env", "TOKEN=1\n")
	return b.terminal()
}

// line returns the shell's words that run a script in the box's mode.
func (b *box) line(script string) string { return audit.Quote(b.argv(b.script(script)...)) }

func (t *terminal) answer(key string) {
	t.Helper()
	t.expect(choices)
	t.press(key)
}

func (t *terminal) exits(status int) {
	t.Helper()
	t.expect(prompt)
	t.press("echo status $?\n")
	t.expect(fmt.Sprint("status ", status, "\r"))
}

func TestQuestionsComeOneAtATime(t *testing.T) {
	each(t, backends[:2], func(b *box) {
		b.write("proj/b/.env", "TOKEN=2\n")
		term := b.asking()
		term.launch(b.script("cat .env & cat b/.env & (until [ -e cue ]; do sleep 0.05; done; echo meanwhile; touch ran) & wait")...)
		term.expect(choices)
		b.write("proj/cue", "")
		b.eventually("the rest of the tree runs", func() bool { return b.exists("proj/ran") })
		if strings.Contains(term.text(), "meanwhile") || strings.Count(term.text(), "Allow this?") != 1 {
			b.Error("something was shown over the question")
		}
		term.press("y")
		term.expect("meanwhile")
		term.answer("n")
		term.expect("1 refusal")
		if n := strings.Count(term.text(), "TOKEN="); n != 1 {
			b.Errorf("%d files were read", n)
		}
	})
}

func TestTypingIsNoAnswer(t *testing.T) {
	t.Parallel()
	each(t, backends[:1], func(b *box) {
		term := b.asking()
		term.press(b.line("cat .env; read a; read b; echo \"got $a, $b\"") + "\ny\n")
		term.answer("yes and ")
		term.answer("\x1b[200~y\x1b[201~")
		term.answer("ay\r")
		term.answer("n")
		term.expect("got y, yes and yay")
		if strings.Contains(term.text(), "TOKEN") {
			b.Error("typing answered")
		}
	})
}

func TestKeysOverAQuestion(t *testing.T) {
	each(t, backends[:2], func(b *box) {
		term := b.asking()
		term.launch("cat", ".env")
		term.answer("\x1a")
		term.expect("Stopped")
		term.expect(prompt)
		term.press("bg\n")
		term.expect("a question is waiting")
		term.press("echo the shell $((6 * 7))\n")
		term.expect("the shell 42")
		term.press("fg\n")
		term.answer("y")
		term.expect("TOKEN=1")
		term.exits(0)
		for key, status := range map[string]int{"\x03": 130, "\x1c": 131} {
			term.launch("python3", "-c", "import time, signal; signal.signal(2, signal.SIG_DFL)\ntry: open('.env')\nfinally: time.sleep(600)")
			term.answer(key)
			term.exits(status)
		}
	})
}

func TestAnswerFromAnotherShell(t *testing.T) {
	each(t, backends[:2], func(b *box) {
		term := b.asking()
		term.launch("cat", ".env")
		term.expect(choices)
		b.outside("guard", "approve", b.request().ID)
		term.expect("TOKEN=1")
		term.exits(0)
	})
}

func TestQuestionsAndRedirection(t *testing.T) {
	for around, asks := range map[string]bool{
		"%s | tee log": true, "echo hi | %s": true, "%s >log; cat log": true, "%s 2>log": true, "sh -c 'exec \"$@\"' sh %s": true,
		"%s >log 2>&1 </dev/null; cat log": false, "%s & wait": false,
		"%s | (stty -icanon <&2; touch paging; cat; stty icanon <&2)": false,
	} {
		t.Run(around, func(t *testing.T) {
			t.Parallel()
			b := newBox(t, harness.Seccomp)
			term := b.asking()
			script := "(until [ -e cue ]; do sleep 0.05; done; echo meanwhile; touch ran) & cat .env; wait"
			if strings.Contains(around, "paging") {
				script = "until [ -e paging ]; do sleep 0.05; done; " + script
			}
			term.press(fmt.Sprintf(around, b.line(script)) + "\n")
			if !asks {
				b.write("proj/cue", "")
				term.expect("1 refusal")
				return
			}
			term.expect(choices)
			b.write("proj/cue", "")
			b.eventually("the tree writes", func() bool { return b.exists("proj/ran") })
			if strings.Contains(term.text()+b.read("proj/log"), "meanwhile") && !strings.Contains(around, ">log;") {
				b.Error("output passed during the question")
			}
			term.press("y")
			term.expect("meanwhile")
			term.expect("TOKEN=1")
		})
	}
}

func TestPromptNeedsATerminal(t *testing.T) {
	b := newBox(t, harness.Seccomp)
	b.flags = []string{"--ask", "prompt"}
	if r := b.run("touch", "ran"); r.status != 125 || !strings.Contains(r.stderr, "needs a terminal") || b.exists("proj/ran") {
		b.Error(r)
	}
}

func TestKeysThatTheProgramDoesNotRead(t *testing.T) {
	each(t, allModes, func(b *box) {
		term := b.terminal()
		term.press(b.line("echo out; until [ -e read ]; do sleep 0.05; done") + " | (read out; echo \"$out:\"; read key <&2; echo \"pager $key\"; touch read)\n")
		term.expect("out:")
		term.press("q\n")
		term.expect("pager q")
		term.expect(prompt)
		// A program that only polls gets its line too.
		term.launch(b.script(`read -t 600 line; echo "polled $line"`)...)
		term.press("one\n")
		term.expect("polled one")
		term.expect(prompt)
		term.press(audit.Quote(b.argv("wc", "-c")) + "\nahead\n\x04")
		term.expect("6\r\n")
		if n := strings.Count(term.text(), "ahead"); n != 1 {
			b.Errorf("echoed %d times", n)
		}
	})
}

func TestTypeAheadFromALineEditor(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.Env = append(b.Env, "PS1="+prompt, "TERM=dumb")
		term := b.onTerminal(b.Command("bash", "--norc", "-i"))
		term.press(b.line(`stty raw; echo go; head -c 6 | od -An -c; stty sane`) + "\rahead")
		term.expect("go\n")
		term.press("!")
		term.expect("a   h   e   a   d   !")
	})
}

func TestFloods(t *testing.T) {
	each(t, allModes, func(b *box) {
		paste := strings.Repeat("0123456789\x00\x03\x11\x13\x1a\r\n\xff", 50_000)
		term := b.terminal()
		term.launch(b.script(fmt.Sprintf(`stty raw -echo; echo go; head -c %d | tee got; stty sane; seq 100000; sha256sum got; exit 7`, len(paste)))...)
		term.expect("go\n")
		term.press(paste)
		term.expect(paste)
		if lines := strings.Count(term.expect(fmt.Sprintf("100000\r\n%x", sha256.Sum256([]byte(paste)))), "\r\n"); lines != 99_999 {
			b.Errorf("%d lines", lines)
		}
		term.exits(7)
		term.press(b.line("seq 300000; yes") + " | head -n 300001 | tail -n 2\n")
		term.expect("300000\r\ny\r\n")
		term.expect(prompt)
	})
}

func TestSignalsOnATerminal(t *testing.T) {
	const program = `import os, signal, time
who = b'parent' if os.fork() else b'child'
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP])
os.write(1, b'ready\n')
while (got := signal.sigwait([signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP])) != signal.SIGHUP:
    open('signals', 'ab').write(who + b' ' + got.name.encode() + b'\n')
open('signals', 'ab').write(who + b' hung up\n')
if who == b'parent': os.wait()`
	each(t, allModes, func(b *box) {
		b.write("proj/program.py", program)
		term := b.terminal()
		term.press(`sh -c 'echo $$ >pid; exec "$@"' sh ` + audit.Quote(b.argv("python3", "program.py")) + "\n")
		term.expect("ready")
		term.expect("ready")
		got := func(lines ...string) {
			for _, line := range lines {
				b.eventually(line, func() bool { return strings.Contains(b.read("proj/signals"), line) })
			}
		}
		if b.mode != harness.Outranked { // there the pid is the outer listener's
			b.setUp("kill -USR1 $(cat pid)")
			got("parent SIGUSR1")
		}
		b.setUp("kill -TERM -- -$(cat pid)")
		if b.mode == harness.Outranked {
			return
		}
		got("parent SIGTERM", "child SIGTERM")
		term.hangUp()
		got("parent hung up", "child hung up")
		if signals := b.read("proj/signals"); strings.Count(signals, "\n") != 5 {
			b.Error(signals)
		}
		b.eventually("the job ends", func() bool { return !alive(b.pidIn("pid")) })
	})
}

func TestInterruptReachesTheScript(t *testing.T) {
	each(t, allModes, func(b *box) {
		for _, modes := range []string{"", "stty -echo; "} {
			term := b.terminal()
			b.write("outer", b.line(modes+"echo started; sleep 600")+"\necho went on")
			term.press("dash ~/outer\n")
			term.expect("started")
			term.press("\x03")
			term.exits(130)
		}
	})
}

func TestShellInTheTree(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.Env = append(b.Env, "PS1="+prompt, "TERM=dumb")
		term := b.onTerminal(b.Command(b.argv(interactive...)...))
		term.press("sed -u s/in/out/\nin\n")
		term.expect("out\r")
		term.press("\x1a")
		term.expect("Stopped")
		term.press("fg\nin again\n")
		term.expect("out again")
		term.press("\x03")
		term.expect(prompt)
		term.press("echo alive $((2))\n")
		term.expect("alive 2")
	})
}

func TestSuspendingWithNoShellAbove(t *testing.T) {
	each(t, allModes, func(b *box) {
		for _, modes := range []string{"", "stty -echo; "} {
			term := b.onTerminal(b.Command(b.argv(b.script(modes + "echo '" + prompt + "'; read line; echo got $line")...)...))
			term.press("\x1a")
			term.press("on\n")
			term.expect("got on")
		}
	})
}

func TestBackgroundJobWithAPrompt(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.flags = []string{"--ask", "prompt"}
		term := b.terminal()
		term.press("export GPG_TTY=$(tty); set -b\n")
		for _, modes := range []string{"", "stty -echo; "} {
			term.press(b.line(modes+`read line; [ $GPG_TTY = $(tty) ] && echo got $line; stty echo`) + " &\n")
			term.expect("Stopped")
			term.press("fg\ninput\n")
			term.expect("got input")
			term.expect(prompt)
		}
	})
}

func TestGuardsTakeTurns(t *testing.T) {
	b := newBox(t, harness.Seccomp)
	term := b.asking()
	line := b.line("cat .env")
	b.write("outer", line+" & "+line+"; wait")
	term.press("sh ~/outer\n")
	term.expect(choices)
	if n := strings.Count(term.text(), "Allow this?"); n != 1 {
		b.Errorf("%d questions at once", n)
	}
	term.press("y")
	term.answer("y")
	term.exits(0)
	if n := strings.Count(term.text(), "TOKEN=1"); n != 2 {
		b.Errorf("%d reads", n)
	}
}
