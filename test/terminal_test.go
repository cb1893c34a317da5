package test

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"guard/audit"
)

// terminal is an interactive shell on a pseudo-terminal.
type terminal struct {
	*box
	master, slave *os.File

	mu     sync.Mutex
	screen strings.Builder
	seen   int
}

const prompt = "READY> "

// A suite that is started in the background ignores SIGINT, and so would the shell's jobs.
var interactive = []string{"env", "--default-signal=INT,QUIT", "bash", "--norc", "--noediting", "-i"}

func (b *box) terminal() *terminal {
	b.Env = append(b.Env, "PS1="+prompt, "TERM=dumb")
	return b.onTerminal(b.Command(interactive...))
}

func (b *box) onTerminal(cmd *exec.Cmd) *terminal {
	master, slave, err := pty.Open()
	b.must(err)
	b.Cleanup(func() { master.Close(); slave.Close() })
	b.must(slave.Chown(b.UID, -1))
	b.must(pty.Setsize(master, &pty.Winsize{Cols: 120, Rows: 40}))
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Setctty = slave, slave, slave, true
	b.start(cmd)
	t := &terminal{box: b, master: master, slave: slave}
	go func() { _, _ = io.Copy(t, master) }()
	b.Cleanup(func() {
		if b.Failed() {
			b.Log(t.text())
		}
	})
	t.expect(prompt)
	return t
}

func (t *terminal) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.screen.Write(data)
}

func (t *terminal) text() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.screen.String()
}

// expect waits for text, and returns what came before it.
func (t *terminal) expect(text string) (before string) {
	t.Helper()
	t.eventually("the terminal shows "+text, func() (found bool) {
		before, _, found = strings.Cut(t.text()[t.seen:], text)
		return found
	})
	t.seen += len(before) + len(text)
	return before
}

func (t *terminal) press(keys string) {
	_, err := t.master.WriteString(keys)
	t.must(err)
}

// hangUp closes the terminal, as closing its window does.
func (t *terminal) hangUp() {
	t.master.Close()
	// The close takes effect once the read that is under way has returned.
	_, _ = t.slave.WriteString("\n")
}

// launch types the command that runs argv in the box's mode.
func (t *terminal) launch(argv ...string) { t.press(audit.Quote(t.argv(argv...)) + "\n") }

func TestJobControl(t *testing.T) {
	const program = `import os, signal, sys
def print(*words): os.write(1, ' '.join(map(str, words)).encode() + b'\n')
signal.signal(signal.SIGWINCH, lambda *_: print('size', *os.get_terminal_size()))
signal.signal(signal.SIGINT, lambda *_: print('interrupt'))
# Python defers a handler that lands just before a wait, until another signal comes.
signal.signal(signal.SIGALRM, lambda *_: None); signal.setitimer(signal.ITIMER_REAL, 2, 2)
print('tty', open('/dev/tty').isatty())
for line in sys.stdin:
    print('got', line.strip())
    if 'suspend' in line: os.kill(0, signal.SIGSTOP); print('resumed')
sys.exit(5)`
	each(t, allModes, func(b *box) {
		b.write("proj/program.py", program)
		term := b.terminal()
		before, err := unix.IoctlGetTermios(int(term.master.Fd()), unix.TCGETS)
		b.must(err)
		term.launch("python3", "program.py")
		term.expect("tty True")
		b.must(pty.Setsize(term.master, &pty.Winsize{Cols: 101, Rows: 33}))
		term.expect("size 101 33")
		term.press("\x03")
		term.expect("interrupt")
		for _, keys := range []string{"\x1a", "suspend\n"} {
			term.press(keys)
			term.expect("Stopped")
			term.expect(prompt)
			term.press("fg\nhello\n")
			term.expect("got hello")
		}
		term.press("\x04")
		term.expect(prompt)
		term.press("echo status $?\n")
		term.expect("status 5")
		after, _ := unix.IoctlGetTermios(int(term.master.Fd()), unix.TCGETS)
		if screen := term.text(); strings.Count(screen, "interrupt") != 1 || strings.Count(screen, "size 1") != 1 || *after != *before {
			b.Error("a signal came twice, or the terminal was changed")
		}
	})
}

func TestBackgroundJobStopsForInput(t *testing.T) {
	each(t, allModes, func(b *box) {
		term := b.terminal()
		term.press("set -b; " + audit.Quote(b.argv("sed", "s/in/out/;q")) + " &\n")
		term.expect("Stopped")
		term.press("fg\ninput\n")
		term.expect("output")
	})
}

func TestInterruptingABlockedOpen(t *testing.T) {
	each(t, allModes, func(b *box) {
		b.setUp("mkfifo fifo")
		term := b.terminal()
		term.launch(b.script("(sleep 0.2; cat /dev/null && echo others go on) & cat fifo")...)
		term.expect("others go on")
		term.press("\x03")
		term.expect(prompt)
		term.press("echo status $?\n")
		term.expect("status 130")
	})
}

func TestNoLineOverAFullScreenProgram(t *testing.T) {
	each(t, backends, func(b *box) {
		term := b.terminal()
		term.launch(b.script("stty raw; cat ~/.ssh/id_ed25519; stty sane; echo restored")...)
		if during := term.expect("restored"); strings.Contains(during, "denied read") {
			b.Error("guard wrote over the display")
		}
		term.expect("guard: denied read")
	})
}

func TestTerminalsOfTheTree(t *testing.T) {
	const program = `import os
master, slave = os.openpty(); name = os.ttyname(slave)
if os.fork() == 0:
    os.setsid()
    try: open('/dev/tty')
    except OSError as e: print(os.strerror(e.errno), flush=True)
    os.open(name, os.O_RDWR); os.write(os.open('/dev/tty', os.O_WRONLY), b'controlling'); os._exit(0)
print(os.wait()[1], os.read(master, 99).decode())`
	each(t, allModes, func(b *box) {
		b.clean(b.run("python3", "-c", program), "No such device or address\n0 controlling\n")
	})
}

func TestSomeoneElsesTerminal(t *testing.T) {
	each(t, allModes, func(b *box) {
		term := b.terminal()
		term.press("tty >tty\n")
		term.expect(prompt)
		r := b.sh("true <$(cat tty)")
		b.gated(r, r.status == 0, "")
	})
}
