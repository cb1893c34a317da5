package audit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// drain copies up to limit new lines.
func drain(t tester, f *Feed, m *Mirror, limit int) {
	t.Helper()
	var first uint64
	var lines [][]byte
	for line, err := range f.Lines() {
		if must(t, err); lines == nil {
			first = line.Seq
		}
		if lines = append(lines, bytes.Clone(line.Text)); len(lines) == limit {
			break
		}
	}
	if lines != nil {
		must(t, m.Append(first, lines))
	}
}

// TestNothingIsLostOrDoubled restarts a feed and a mirror at any point, across
// rotation and compression on both sides.
func TestNothingIsLostOrDoubled(t *testing.T) {
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(root, "")
		must(t, err)
		st, central := small(), dir+"/central"
		w, err := st.Create(dir, Session{ID: testID, User: "root"})
		must(t, err)
		l, err := Find(dir, Last)
		must(t, err)
		m, err := st.Mirror(central, testID, "alice")
		must(t, err)
		feed, raw := l.Feed(Cursor{}), l.Feed(m.Cursor())
		var got []*Entry
		read := func(limit int) {
			for e, err := range feed.Entries() {
				must(t, err)
				if got, limit = append(got, e), limit-1; limit == 0 {
					break
				}
			}
		}
		var programs ProgramID
		some := rapid.IntRange(1, 9)
		for range 16 {
			switch rapid.IntRange(0, 7).Draw(t, "step") {
			case 0, 1, 2:
				programs = w.NextProgram()
				must(t, w.Append(&Record{Event: Exec, PID: int(programs), Program: &Program{ID: programs, Parent: programs - 1}}, Written))
				fill(t, w, 4)
				must(t, w.Exit(programs, int(programs), 7, 0, ""))
			case 3:
				read(some.Draw(t, "entries"))
			case 4:
				drain(t, raw, m, some.Draw(t, "lines"))
			case 5:
				saved, err := json.Marshal(feed.Cursor())
				must(t, err)
				var cursor Cursor
				must(t, json.Unmarshal(saved, &cursor))
				feed = l.Feed(cursor)
			case 6:
				m.use(nil) // as a kill does
				m.head.release()
				m, err = st.Mirror(central, testID, "alice")
				must(t, err)
				raw = l.Feed(Cursor{m.Cursor().Seq / uint64(some.Draw(t, "sent again"))})
			case 7:
				tidy(t, st, dir)
				tidy(t, st, central)
			}
		}
		if feed.Finished() {
			t.Fatal("finished while live")
		}
		must(t, w.Close(0, Summary{}))
		read(-1)
		drain(t, raw, m, -1)
		must(t, m.Close())

		for i, e := range got {
			if e.Seq != uint64(i+1) || e.Event == Exit && (e.Result.ExitCode != 7 || len(e.Process.Chain()) != e.PID) {
				t.Fatalf("entry %d is %+v", i, e)
			}
		}
		if again := l.Feed(feed.Cursor()); len(got) != 2+6*int(programs) || !feed.Finished() || !raw.Finished() || collect(t, again.Entries()) != nil || !again.Finished() {
			t.Fatalf("%d entries of %d programs", len(got), programs)
		}
		copied, err := Find(central, testID)
		must(t, err)
		if !slices.EqualFunc(collect(t, copied.Feed(Cursor{}).Entries()), got, func(a, b *Entry) bool {
			return a.Seq == b.Seq && a.Event == b.Event && a.Path == b.Path && a.Time.Equal(b.Time) && a.Session.User == "alice"
		}) {
			t.Fatal("the copy differs")
		}
		wantVerdicts(t, central, Intact)
	})
}

const mirrorStart = `{"timestamp":"2027-01-02T09:00:00.000Z","session_id":"s","event":"session-start","format":1,"user":"root","key":"x"}`

func mirrorLine(fields string) string {
	return `{"timestamp":"2027-01-02T09:00:00.000Z","session_id":"s","event":"read"` + fields + `}`
}

func TestMirrorTrustsNothing(t *testing.T) {
	dir, st := t.TempDir(), DefaultStorage()
	m, err := st.Mirror(dir, "s", "alice")
	must(t, err)
	for _, first := range []string{mirrorLine(""), "{", strings.Replace(mirrorStart, `"s"`, `"t"`, 1), strings.Replace(mirrorStart, ":1,", ":2,", 1)} {
		if m.Append(1, [][]byte{[]byte(first)}) == nil {
			t.Errorf("began with %s", first)
		}
	}
	lines := []string{
		mirrorStart, mirrorStart, "", "{}", "null", mirrorLine("") + "\n" + mirrorLine(""), mirrorLine(`,"user":"root"`), mirrorLine(`,"session_id":"t"`),
		mirrorLine(`,"seq":1,"pid":1`), mirrorLine(`,"sig":"x"`), mirrorLine(",\"path\":\"\xff\""), mirrorLine(`,"path":"/good","new_field":1`),
	}
	for i, line := range lines {
		must(t, m.Append(uint64(i+1), [][]byte{[]byte(line)}))
	}
	if m.Append(uint64(len(lines)+2), [][]byte{[]byte(mirrorLine(""))}) == nil {
		t.Error("a record was skipped")
	}
	must(t, m.Close())
	l, err := Find(dir, "s")
	must(t, err)
	wantStory(t, l, strings.Repeat("gap ", len(lines)-2)+"/good")
	wantVerdicts(t, dir, Intact)
	if _, err := st.Mirror(dir, "s", "mallory"); err == nil {
		t.Error("another user got the session")
	}
}

func TestMirrorBoundsForgedTimes(t *testing.T) {
	for off, believed := range map[time.Duration]bool{-10 * day: true, -400 * day: false, time.Hour: false} {
		dir, before := t.TempDir(), time.Now().Truncate(time.Millisecond)
		claimed := before.Add(off)
		dated := func(line string) []byte {
			return []byte(strings.Replace(line, "2027-01-02T09:00:00.000Z", claimed.UTC().Format(timeLayout), 1))
		}
		m, err := DefaultStorage().Mirror(dir, "s", "alice")
		must(t, err)
		must(t, m.Append(1, [][]byte{dated(strings.Replace(mirrorStart, `"key"`, `"received"`, 1)), dated(mirrorLine(`,"path":"/a"`))}))
		must(t, m.Close())
		l, err := Find(dir, "s")
		must(t, err)
		all := entries(t, l)
		received, err := time.Parse(timeLayout, all[0].Session.Received)
		must(t, err)
		want := map[bool]time.Time{true: claimed, false: received}[believed]
		if received.Before(before) || !all[0].Time.Equal(want) || !l.firstTime().Equal(want) || believed != (all[0].Reason == "") {
			t.Errorf("off by %v: %+v in %s, received %v", off, all[0], l.Path, received)
		}
		if read := all[1]; read.Path != "/a" || read.Time.After(time.Now()) || off < 0 && !read.Time.Equal(claimed) {
			t.Errorf("off by %v: %+v", off, read)
		}
		wantVerdicts(t, dir, Intact)
	}
}

func FuzzMirror(f *testing.F) {
	f.Add([]byte(mirrorLine(`,"path":"/a","seq":2,"hash":"12345678"`)))
	dir := f.TempDir()
	m, err := DefaultStorage().Mirror(dir, "s", "alice")
	must(f, err)
	defer func() { must(f, m.Close()) }()
	must(f, m.Append(1, [][]byte{[]byte(mirrorStart)}))
	f.Fuzz(func(t *testing.T, line []byte) {
		c, key := m.chain, m.key
		m.lines = m.lines[:0]
		m.add(line, time.Now())
		sealed := c.seal(nil, m.lines, key, forSession)
		var d diskLine
		if must(t, d.decode(sealed[:len(sealed)-1])); bytes.Count(sealed, []byte("\n")) != 1 || d.SessionID != "s" || d.User != "" || d.Seq != 2 || !json.Valid(sealed) {
			t.Fatalf("%s", sealed)
		}
	})
}

func TestSieveRulesOutNoMatch(t *testing.T) {
	dir := t.TempDir()
	names := []string{"a", "b.go", "[id]", "é", "q\"", "\xff", "*"}
	var all []*Entry
	for s, name := range names {
		w, err := Create(dir, Session{ID: fmt.Sprint(s)})
		must(t, err)
		for i, other := range names {
			id, decision := w.NextProgram(), Decisions()[(s+i/6)%3]
			for _, r := range []Record{
				{Event: Exec, PID: s*10 + i, Program: &Program{ID: id, Parent: id - 1, Exe: "/" + name}},
				{Event: Write, PID: s * 10, Actor: id, Path: "/" + name + "/" + other, Target: name + "/a/" + other, Decision: decision, Rule: name},
				{Event: []Event{Connect, Listen}[s%2], Actor: id, Host: name + ".org", Address: fmt.Sprint("::", s), Port: i},
			} {
				must(t, w.Append(&r, Batched))
			}
			must(t, w.Exit(id, s*10+i, i, 0, ""))
		}
		must(t, w.Close(0, Summary{}))
		if s == 4 {
			tidy(t, DefaultStorage(), dir)
		}
	}
	all = collect(t, (&Search{StateDir: dir}).Entries())
	glob := func(pieces ...string) *rapid.Generator[string] {
		piece := rapid.SampledFrom(slices.Concat(pieces, names, []string{"?", "{a,b.go}", `\[id\]`, "[a-b]"}))
		return rapid.Map(rapid.SliceOfN(piece, 1, 4), func(p []string) string { return strings.Join(p, "") })
	}
	rapid.Check(t, func(t *rapid.T) {
		for range 5 {
			var f Filter
			for _, field := range rapid.SliceOfN(rapid.IntRange(0, 8), 1, 2).Draw(t, "fields") {
				switch field {
				case 0:
					f.Hosts = append(f.Hosts, glob(".org", "*.org", "a.org", ":1", "::1", "[::1]", "*:").Draw(t, "host"))
				case 1:
					f.PIDs = append(f.PIDs, rapid.IntRange(0, 70).Draw(t, "pid"))
				case 2:
					f.Events = append(f.Events, rapid.SampledFrom([]Event{Exec, Listen, SessionStart, SessionEnd}).Draw(t, "event"))
				case 3:
					f.Decisions = append(f.Decisions, rapid.SampledFrom(append(Decisions(), "")).Draw(t, "decision"))
				case 4:
					f.Rules = append(f.Rules, rapid.SampledFrom(append(names, "")).Draw(t, "rule"))
				case 5:
					f.Refused = true
				default:
					f.Paths = append(f.Paths, glob("/", "/a", "/a/", "**/", "/**", "**/a", "/b.go", "/*").Draw(t, "path"))
				}
			}
			want := slices.DeleteFunc(slices.Clone(all), func(e *Entry) bool { return !f.Match(e) })
			if got := collect(t, (&Search{StateDir: dir, Filter: f}).Entries()); !slices.EqualFunc(got, want, func(a, b *Entry) bool {
				return a.Session.ID == b.Session.ID && a.Seq == b.Seq && len(a.Process.Chain()) == len(b.Process.Chain()) && (a.Result == b.Result || *a.Result == *b.Result)
			}) {
				t.Fatalf("%+v finds %d entries, want %d", f, len(got), len(want))
			}
		}
	})
}

func BenchmarkMirror(b *testing.B) {
	m, err := DefaultStorage().Mirror(b.TempDir(), "s", "alice")
	must(b, err)
	must(b, m.Append(1, [][]byte{[]byte(mirrorStart)}))
	line := mirrorLine(`,"pid":4321,"path":"/usr/include/x86_64-linux-gnu/bits/types.h","decision":"allow","matched_rule":"read","actor":1,"seq":2,"hash":"12345678"`)
	lines := slices.Repeat([][]byte{[]byte(line)}, 100)
	for b.Loop() {
		must(b, m.Append(m.Cursor().Seq+1, lines))
	}
	b.ReportMetric(float64(b.N*len(lines))/b.Elapsed().Seconds(), "records/s")
	must(b, m.Close())
}
