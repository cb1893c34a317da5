package terminal

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"guard/audit"
)

var sample = Question{
	Title:   "Allow this?",
	Rows:    []Row{{Label: "Command", Text: "cat .env"}, {Label: "Rollback", Text: "does not cover it", Warning: true}},
	Choices: []Choice{{'y', "once"}, {'s', "for this session"}, {'a', "always in this workspace"}, {'e', "always everywhere"}, {'n', "no"}},
	No:      'n',
}

// wait stands for a second in which nothing comes.
const wait = ""

// converse plays reads from a terminal, a twentieth of a second apart.
func converse(confirmed bool, reads ...string) (d *dialog, passed string) {
	d, now := newDialog(sample, style{}), time.Unix(1e9, 0)
	d.reset(now)
	d.draw(unix.Winsize{}, now)
	for _, read := range append(reads, wait) {
		ticks := 1
		if read == wait {
			ticks = 20
		} else {
			passed += string(d.input([]byte(read), now))
		}
		for range ticks {
			now = now.Add(50 * time.Millisecond)
			if d.advance(now, confirmed); d.answer != 0 {
				return d, passed
			}
		}
	}
	return d, passed
}

func TestAnswers(t *testing.T) {
	for name, c := range map[string]struct {
		reads        []string
		answer       rune
		kept, passed string
	}{
		"a key":               {[]string{wait, "y"}, 'y', "", ""},
		"a capital":           {[]string{wait, "S"}, 's', "", ""},
		"and Enter":           {[]string{wait, "y", "\r"}, 'y', "", ""},
		"kitty":               {[]string{wait, "\x1b[121;1:1u", "\x1b[121;1:3u"}, 'y', "", "\x1b[121;1:3u"},
		"kitty with Num Lock": {[]string{wait, "\x1b[97;129u"}, 'a', "", ""},
		"modifyOtherKeys":     {[]string{wait, "\x1b[27;1;121~"}, 'y', "", ""},
		"Escape":              {[]string{wait, "\x1b"}, 'n', "", ""},
		"kitty's Escape":      {[]string{wait, "\x1b[27u"}, 'n', "", ""},
		"Ctrl-C at once":      {[]string{"\x03"}, 'n', "", "\x03"},
		"kitty's Ctrl-C":      {[]string{"\x1b[99;5u"}, 'n', "", "\x1b[99;5u"},
		"after typing":        {[]string{"hey", wait, "e"}, 'e', "hey", ""},
		"Ctrl-Z":              {[]string{wait, "\x1a"}, 0, "", "\x1a"},
		"too early":           {[]string{"y"}, 0, "y", ""},
		"a word":              {[]string{wait, "y", "e", "s"}, 0, "yes", ""},
		"a bare paste":        {[]string{wait, "y\n"}, 0, "y\n", ""},
		"a slow paste":        {[]string{wait, "\x1b[200~", wait, "y", wait, "\x1b[201~"}, 0, "y", ""},
		"Ctrl-Y":              {[]string{wait, "\x1b[121;5u"}, 0, "\x1b[121;5u", ""},
		"Alt-Y":               {[]string{wait, "\x1by"}, 0, "\x1by", ""},
		"the keypad's 9":      {[]string{wait, "\x1bO", "y"}, 0, "\x1bOy", ""},
		"a mode report":       {[]string{wait, "\x1b[?2026;2$", "y"}, 0, "", "\x1b[?2026;2$y"},
		"a title report":      {[]string{wait, "\x1b]l", "y", "\x1b\\"}, 0, "", "\x1b]ly\x1b\\"},
		"a setting's report":  {[]string{wait, "\x1bP0$r", "y", "\x1b\\"}, 0, "", "\x1bP0$ry\x1b\\"},
		"kitty's flags":       {[]string{wait, "\x1b[?121u"}, 0, "", "\x1b[?121u"},
		"a click":             {[]string{wait, "\x1b[M !", "y"}, 0, "", ""},
		"focus, then a key":   {[]string{wait, "\x1b[I", "y"}, 'y', "", "\x1b[I"},
	} {
		if d, passed := converse(true, c.reads...); d.answer != c.answer || string(d.kept) != c.kept || passed != c.passed {
			t.Errorf("%s: answer %q, kept %q, passed %q", name, d.answer, d.kept, passed)
		}
	}
	if d, _ := converse(false, wait, "y"); d.answer != 0 {
		t.Error("answered before the terminal showed the question")
	}
}

func FuzzInput(f *testing.F) {
	f.Add("\x1b[121u\x1b]0;y\a")
	f.Add("\x1b[200~y\x1b[201~")
	f.Add("\x1b[M yy\x1bOy\x1b[99999999999999999999~")
	f.Fuzz(func(t *testing.T, input string) {
		if d, _ := converse(true, "x"+input); d.answer != 0 && d.answer != sample.No {
			t.Errorf("type-ahead answered %q", d.answer)
		}
		if d, _ := converse(true, wait, "\x1b[200~"+strings.ReplaceAll(input, "201", "")+"\x1b[201~"); d.answer != 0 && d.answer != sample.No {
			t.Errorf("a paste answered %q", d.answer)
		}
	})
}

func shown(q Question, columns, rows int, keys ...rune) []string {
	d := newDialog(q, style{colour: true})
	d.armed = true
	title, body, footer := d.compose(columns, rows, time.Now())
	for _, key := range keys {
		d.scroll(key)
		title, body, footer = d.compose(columns, rows, time.Now())
	}
	text := strings.Join(slices.Concat([]string{title}, body, footer), "\n")
	return strings.Split(regexp.MustCompile("\x1b\\[[0-9;]*m").ReplaceAllString(text, ""), "\n")
}

func FuzzView(f *testing.F) {
	f.Add("\x1b[2J\x1b[8m\u202e\x9b\xff", "+a\r\n-\tb\n\n", uint8(0), uint8(0))
	f.Add(strings.Repeat("日本語 é\n", 40), strings.Repeat("+😀", 99), uint8(7), uint8(5))
	f.Fuzz(func(t *testing.T, text, diff string, wider, taller uint8) {
		q := sample
		q.Title, q.Diff, q.Deadline = text, diff, time.Now()
		q.Rows = []Row{{Label: text, Text: text}, {Text: text, Warning: true}}
		q.Choices = append([]Choice{{'x', text}}, q.Choices...)
		shown(q, 1+int(wider)%40, 1+int(taller)%10, ' ', end) // it must not crash
		columns, rows := 40+int(wider), 10+int(taller)
		for _, keys := range [][]rune{nil, {' ', down}, {end}} {
			lines := shown(q, columns, rows, keys...)
			if len(lines) > rows || !strings.Contains(lines[len(lines)-1], "[n]") {
				t.Fatalf("the choices are off the screen: %q", lines)
			}
			for _, line := range lines {
				if measure(line) >= columns || audit.Printable(line) != line {
					t.Fatalf("too wide, or not text: %q", line)
				}
			}
		}
	})
}

func TestLongQuestion(t *testing.T) {
	q := sample
	q.Rows = append([]Row{{Label: "Run", Text: "echo" + strings.Repeat(" ", 2<<20) + "; rm -rf ~"}}, q.Rows...)
	q.Diff = strings.Repeat("+fine\n", 10_000) + "+last\n"
	first := strings.Join(shown(q, 80, 24), "\n")
	for _, want := range []string{"echo", "rm -rf ~", "does not cover it", "+last", "more lines]", "lines hidden", "[y] once"} {
		if !strings.Contains(first, want) {
			t.Errorf("%q is not in\n%s", want, first)
		}
	}
	q.Rows, q.Diff = []Row{{Text: strings.Repeat("x", 3000)}}, ""
	var keys []rune
	for seen := 0; seen < 3000; {
		if keys = append(keys, ' '); len(keys) > 30 {
			t.Fatalf("paging showed only %d characters", seen)
		}
		seen += strings.Count(strings.Join(shown(q, 40, 10, keys...), ""), "x")
	}
}

func TestColours(t *testing.T) {
	for env, want := range map[[2]string][2]bool{{"xterm", ""}: {true, true}, {"xterm", "1"}: {true, false}, {"dumb", ""}: {false, false}} {
		d := newDialog(sample, styleOf(func(name string) string { return map[string]string{"TERM": env[0], "NO_COLOR": env[1]}[name] }))
		if text := d.draw(unix.Winsize{}, time.Now()); strings.Contains(text, "\x1b") != want[0] || strings.Contains(text, "31m") != want[1] {
			t.Errorf("%q: %q", env, text)
		}
	}
}

func FuzzScreen(f *testing.F) {
	f.Add([]byte("\x1b[?1049h\x1b[1;31mé\x1b[6n\x1b[c\x05\x1b]11;?\a\x1bP$qm\x1b\\\x1b[2J\xe6\x97"), uint8(3))
	f.Add([]byte("\x1bPtmux;\x1b\x1b[c\x1b\\\x1b]0;a\x1b\x1b[>1u\x1b(0\x0e\x1bc\x1b[3"), uint8(0))
	f.Fuzz(func(t *testing.T, output []byte, size uint8) {
		var whole, pieces screen
		var cutter scanner
		var joined []byte
		whole.follow(output)
		for piece := range slices.Chunk(output, 1+int(size)) {
			pieces.follow(piece)
			cutter.scan(piece, func(token []byte) { joined = append(joined, token...) })
		}
		if len(output) < maxSequence && !bytes.Equal(append(joined, cutter.partial...), output) {
			t.Errorf("cut into %q", joined)
		}
		if whole.undo() != pieces.undo() || !bytes.Equal(whole.journal, pieces.journal) {
			t.Errorf("the state depends on how the output arrives")
		}
		if len(whole.undoCover()) > len(rescue{}.buffer) {
			t.Error("the leader has no room for what undoes it")
		}
		new(scanner).scan(whole.journal, func(token []byte) {
			if c, _ := parseControl(token); c.kind == "n" || c.kind == "c" || c.kind == "t" || token[0] != esc && bytes.IndexByte(token, 5) >= 0 {
				t.Errorf("the query %q would be repeated", token)
			}
		})
	})
}
