package test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"guard/audit"
	"guard/test/harness"
)

// window is a shell in tmux, a real terminal whose screen can be read.
type window struct{ *box }

// window starts tmux by way of command.
func (b *box) window(command func(argv ...string) *exec.Cmd) window {
	w := window{b}
	b.write("proj/.env", "TOKEN=1\n")
	b.Env = append(b.Env, "PS1="+prompt)
	b.write("tmux.conf", "set -g status off\nset -g default-terminal screen-256color\n")
	server := b.start(command("tmux", "-D", "-f", b.path("tmux.conf"), "-S", b.path("tmux.sock")))
	b.eventually("tmux listens", func() bool { return b.wait(b.start(w.client("run", "true"))).status == 0 })
	b.Cleanup(func() {
		if b.Failed() {
			b.Log(w.screen())
		}
		if w.client("kill-server").Run() == nil {
			b.wait(server)
		}
	})
	w.tmux("new-session", "-d", "-x", "100", "-y", "30", "env", "PS1="+prompt, "bash", "--norc")
	w.await(strings.TrimSpace(prompt))
	return w
}

func (w window) client(args ...string) *exec.Cmd {
	return w.Command(append([]string{"tmux", "-N", "-S", w.path("tmux.sock")}, args...)...)
}

func (w window) tmux(args ...string) string { return w.outside(w.client(args...).Args[1:]...) }

func (w window) screen() string { return w.tmux("capture-pane", "-p") }

// state is the screen with its colours and history, the cursor and the modes.
func (w window) state() string {
	return w.tmux("capture-pane", "-p", "-e", "-S", "-", ";", "display", "-p", "#{cursor_x},#{cursor_y} "+modeFlags)
}

const modeFlags = "alternate=#{alternate_on} cursor=#{cursor_flag} region=#{scroll_region_upper}-#{scroll_region_lower} " +
	"wrap=#{wrap_flag} insert=#{insert_flag} origin=#{origin_flag} keys=#{keypad_cursor_flag}#{keypad_flag} mouse=#{mouse_any_flag}"

func (w window) await(texts ...string) (screen string) {
	w.Helper()
	w.eventually("the window shows "+strings.Join(texts, " and "), func() bool {
		screen = w.screen()
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(screen, text) })
	})
	return screen
}

func (w window) keys(keys ...string) { w.tmux(append([]string{"send-keys"}, keys...)...) }

func (w window) launch(argv ...string) {
	w.write("launch", "exec "+audit.Quote(w.argv(argv...)))
	w.keys("sh ~/launch", "Enter")
}

// restored waits for the window to be exactly as it was.
func (w window) restored(before string) {
	w.Helper()
	defer func() {
		if w.Failed() {
			w.Logf("before:\n%s\nafter:\n%s", before, w.state())
		}
	}()
	w.eventually("the display is restored", func() bool { return w.state() == before })
}

// onCue is a script's background job that asks for .env once the test says so.
const onCue = "(until [ -e ~/cue ]; do sleep 0.05; done; cat .env >got) </dev/null &>/dev/null &\n"

const choices = "[n] no"

func TestDisplayIsRestored(t *testing.T) {
	const odd = `\e[5;20r\e[10;10H\e[8;31;44m\e(0\e[?7l\e[4h\e[?25l\e[?1000h\e[?1h\e=`
	programs := map[string]struct{ script, shows, exit string }{
		"inline":              {`seq 50; printf 'ready\n` + odd + `'; read -s`, "ready", "Enter"},
		"alternate":           {`printf '\e[?1049h\e[32mready` + odd + `lqk'; stty -echo; read -s`, "ready", "Enter"},
		"unfinished sequence": {`printf 'ready\e]0;half a title'; read -s`, "ready", "Enter"},
		"too much to replay": {`stty -echo; printf '\e[?1049h\e[H'; yes $'\e[5;5Hbusy' | head -n 150000; python3 -c 'import os, select, signal
draw = lambda *_: os.write(1, b"\33[H\33[2Jready %d %d" % tuple(os.get_terminal_size()))
signal.signal(signal.SIGWINCH, draw); draw()
while not select.select([0], [], [], .05)[0]: pass'`, "ready", "Enter"},
		"less": {`seq 500 | sed 's/$/ ready/' | less`, "29 ready", "q"},
		"vi":   {`echo ready >notes; vi -u NONE -i NONE -n -c 'set number' notes`, "1 ready", ":q\r"},
	}
	for name, program := range programs {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newBox(t, harness.Seccomp).windowed()
			modes := w.tmux("display", "-p", modeFlags)
			w.launch(w.script(onCue + program.script)...)
			w.await(program.shows)
			before := w.steady()
			w.write("cue", "")
			if screen := w.await("Allow this?", ".env", choices); strings.Contains(screen, "ready") || strings.Contains(w.state(), "[8m") {
				w.Error("the program shows through")
			}
			w.keys("y")
			w.restored(before)
			w.eventually("the read is allowed", func() bool { return w.read("proj/got") == "TOKEN=1\n" })
			w.keys(program.exit)
			w.await("0 refusals")
			if after := w.tmux("display", "-p", modeFlags); after != modes {
				w.Errorf("found %sleft %s", modes, after)
			}
		})
	}
}

func (b *box) windowed() window { return b.window(b.Command) }

// steady returns the state once the program has done drawing.
func (w window) steady() (state string) {
	same := 0
	w.eventually("the display is at rest", func() bool {
		last := state
		if state = w.state(); state != last {
			same = 0
		}
		same++
		return same > 20
	})
	return state
}

func TestQuestionFitsTheWindow(t *testing.T) {
	w := newBox(t, harness.Seccomp).windowed()
	w.policy("{id: careful, action: ask, match: {commands: forbidden}}")
	w.launch(w.script(`forbidden start $'\e[2J\e[8m' $(seq 1000 3000) 日本語 the-end`)...)
	w.await("Allow this?", "start", "the-end", "more lines", choices)
	w.tmux("resize-window", "-x", "40", "-y", "10")
	t.Log(w.await("guard: Allow", "left", "hidden", "[y]", "[n]"))
	w.keys("Space")
	w.await("0 above")
	w.keys("End")
	w.await("0 below", "[n]")
	w.keys("Escape")
	w.tmux("resize-window", "-x", "200")
	w.await("1 refusal")
}

func TestTerminalIsLeftAsFound(t *testing.T) {
	const mess = `stty raw -echo; printf '\e[?1049h\e[?25l\e[?1000h\e[3;9rmessy'; `
	ends := map[string]struct{ script, signal string }{
		"the program crashes":     {"kill -SEGV $$", ""},
		"guard gets SIGTERM":      {"sleep 600", "TERM"},
		"guard gets SIGKILL":      {"sleep 600", "KILL"},
		"guard crashes":           {"sleep 600", "SYS"},
		"SIGKILL over a question": {"cat .env", "KILL"},
	}
	for name, end := range ends {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newBox(t, harness.Seccomp).windowed()
			modes := w.tmux("display", "-p", modeFlags)
			// No shell with a line editor is above guard, which would put the modes right itself.
			w.write("outer", "stty -g >found; sh -c 'echo $$ >pid; exec \"$@\"' sh "+audit.Quote(w.argv(w.script(mess+end.script)...))+
				"\nuntil stty -g | cmp -s - found; do sleep 0.05; done; echo as found")
			w.keys("sh ~/outer", "Enter")
			if end.signal != "" {
				w.await(map[bool]string{false: "messy", true: choices}[end.script == "cat .env"])
				w.setUp("kill -" + end.signal + " $(cat pid)")
			}
			w.await("as found")
			if after := w.tmux("display", "-p", modeFlags); after != modes {
				w.Errorf("found %sleft %s", modes, after)
			}
		})
	}
}

func TestQuestionOverClaude(t *testing.T) {
	for renderer, mode := range map[string]harness.Mode{"fullscreen": harness.Seccomp, "default": harness.Ptrace} {
		t.Run(renderer, func(t *testing.T) {
			t.Parallel()
			questionOverClaude(newBox(t, mode), renderer)
		})
	}
}

func questionOverClaude(b *box, renderer string) {
	claude, err := b.InstallClaude()
	b.must(err)
	b.must(b.Onboard(renderer))
	w := b.window(func(argv ...string) *exec.Cmd {
		return b.Converse([]harness.ToolUse{harness.Bash("base64 .env")}, argv...)
	})
	w.launch(append([]string{claude}, harness.ClaudeArgs[2:]...)...)
	w.await("Claude Code", "❯")
	w.keys("show the token")
	w.await("show the token")
	if modes := w.tmux("display", "-p", modeFlags); strings.Contains(modes, "alternate=1") != (renderer == "fullscreen") {
		b.Errorf("the client is not on the screen that this test is for: %s", modes)
	}
	w.keys("Enter")
	b.Log(w.await("Allow this?", "base64 .env", choices))

	w.keys("C-z")
	w.await("Stopped")
	w.keys("fg", "Enter")
	w.await("Allow this?", choices)
	w.tmux("resize-window", "-x", "90", "-y", "28")
	w.keys("say yes")
	w.await("Stop typing")
	w.await(choices)
	w.keys("y")
	after := w.await("Claude Code", "show the token", "All done.", "say yes")
	if b.Log(after); strings.Contains(after, "Allow this?") {
		b.Error("some of the question is left")
	}
	w.keys("C-u")
	w.keys("/exit")
	w.await("/exit")
	w.keys("Enter")
	w.await("0 refusals")
	if read := b.one("--path", b.path("proj/.env"), "--event", "read"); read.Outcome != audit.Approved {
		b.Errorf("%+v", read)
	}
}
