package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

func collect(t tester, entries iter.Seq2[*Entry, error]) (all []*Entry) {
	t.Helper()
	for e, err := range entries {
		must(t, err)
		all = append(all, e)
	}
	return all
}

// modelled is a program as the slow, obvious model of a session knows it.
type modelled struct {
	Program
	pid   int
	chain []ProgramID
	exit  *int
}

func TestWhatIsWrittenIsRead(t *testing.T) {
	root := t.TempDir()
	text := rapid.OneOf(hostile, rapid.StringMatching(`[a-z/]{0,8}`))
	label := text.Filter(func(name string) bool { return !isSecretName(name) }) // whose value would be masked
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(root, "")
		must(t, err)
		session := Session{
			ID: testID, User: text.Draw(t, "user"), Workspace: text.Draw(t, "workspace"), PolicyVersion: text.Draw(t, "version"),
			Labels: rapid.MapOf(label, text).Draw(t, "labels"), Argv: []string{text.Draw(t, "agent")},
		}
		w, err := Create(dir, session)
		must(t, err)

		var records []Record
		var actors []*modelled
		running := map[int][]*modelled{} // by pid, the programs that it has run
		programs := []*modelled{{}}
		add := func(r Record, actor *modelled) {
			must(t, w.Append(&r, rapid.SampledFrom([]Urgency{Batched, Written}).Draw(t, "urgency")))
			if r.PolicyVersion == "" {
				r.PolicyVersion = session.PolicyVersion
			}
			records, actors = append(records, r), append(actors, actor)
		}
		pids := rapid.IntRange(1, 5) // few, so that they are used again
		t.Repeat(map[string]func(*rapid.T){
			"exec": func(t *rapid.T) {
				pid, parent := pids.Draw(t, "pid"), rapid.SampledFrom(programs).Draw(t, "parent")
				if ran := running[pid]; ran != nil {
					parent = ran[len(ran)-1]
				}
				id := ProgramID(len(programs))
				p := &modelled{pid: pid, chain: append(slices.Clone(parent.chain), id), Program: Program{
					ID: id, Parent: parent.ID, Exe: text.Draw(t, "exe"), Argv: rapid.SliceOfN(text, 0, 3).Draw(t, "argv"),
					Line: text.Draw(t, "line"), Cwd: text.Draw(t, "cwd"), Unverified: rapid.Bool().Draw(t, "unverified"),
				}}
				p.Argv = append([]string{}, p.Argv...)
				programs, running[pid] = append(programs, p), append(running[pid], p)
				add(Record{Event: Exec, PID: pid, Program: &p.Program, Decision: Allow}, p)
			},
			"open": func(t *rapid.T) {
				actor := rapid.SampledFrom(programs).Draw(t, "actor")
				add(Record{
					Event: Write, PID: pids.Draw(t, "pid"), PPID: 9, Actor: actor.ID, Path: text.Draw(t, "path"), Target: text.Draw(t, "target"),
					Host: text.Draw(t, "host"), Address: text.Draw(t, "address"), Port: rapid.IntRange(0, 65535).Draw(t, "port"),
					Decision: rapid.SampledFrom(Decisions()).Draw(t, "decision"), Outcome: rapid.SampledFrom([]Outcome{"", Expired}).Draw(t, "outcome"),
					Rule: text.Draw(t, "rule"), Reason: text.Draw(t, "reason"), PolicyVersion: text.Draw(t, "version"), Quiet: rapid.Bool().Draw(t, "quiet"),
				}, actor)
			},
			"exit": func(t *rapid.T) {
				pid, code := pids.Draw(t, "pid"), rapid.IntRange(0, 255).Draw(t, "code")
				for i, p := range slices.Backward(running[pid]) {
					if p.exit = &code; i == len(running[pid])-1 {
						must(t, w.Exit(p.ID, pid, code, time.Second, ""))
					}
				}
				delete(running, pid)
			},
		})
		must(t, w.Close(3, Summary{1, 2, 3, 4}))

		l, err := Find(dir, testID[:4])
		must(t, err)
		got := entries(t, l)
		if len(got) != len(records)+2 {
			t.Fatalf("%d entries for %d records", len(got), len(records))
		}
		if s := got[0].Session; s.User != session.User || s.Workspace != session.Workspace || !maps.Equal(s.Labels, session.Labels) || !slices.Equal(s.Argv, session.Argv) {
			t.Fatalf("session %#v, want %#v", s, session)
		}
		if end := got[len(got)-1]; end.Result.ExitCode != 3 || end.Summary != (Summary{1, 2, 3, 4}) {
			t.Fatalf("end %+v", end)
		}
		for i, e := range got[1 : len(got)-1] {
			var chain []ProgramID
			for _, p := range e.Process.Chain() {
				chain = append(chain, p.ID)
			}
			if !reflect.DeepEqual(e.Record, records[i]) || !slices.Equal(chain, actors[i].chain) {
				t.Fatalf("got %#v by %v, want %#v by %v", e.Record, chain, records[i], actors[i].chain)
			}
			if exit := actors[i].exit; e.Event == Exec && ((exit == nil) != (e.Result == nil) || exit != nil && *exit != e.Result.ExitCode) {
				t.Fatalf("program %d has result %v", e.Program.ID, e.Result)
			}
			checkView(t, e)
		}
	})
}

func checkView(t tester, e *Entry) {
	t.Helper()
	var out bytes.Buffer
	must(t, NewJSON(&out).Entry(e))
	var view struct{ Path string }
	must(t, json.Unmarshal(out.Bytes(), &view))
	if line := strings.TrimSuffix(out.String(), "\n"); !isSafeForTerminal(line) || fromUnicode(view.Path) != e.Path {
		t.Fatal("the view is", line)
	}
}

func TestHugeArguments(t *testing.T) {
	w, l := start(t)
	argv := []string{"echo", strings.Repeat("\x01\xff", 1<<20)}
	must(t, w.Append(&Record{Event: Exec, Program: &Program{ID: 1, Argv: argv}}, Written))
	if !slices.Equal(entries(t, l)[1].Program.Argv, argv) {
		t.Error("argv changed")
	}
}

func TestStatus(t *testing.T) {
	w, l := start(t)
	wantInfo := func(status Status, summary Summary) {
		t.Helper()
		if info, err := l.Info(); err != nil || info.Status != status || info.Summary != summary || info.User != "alice" {
			t.Fatalf("%+v, %v", info, err)
		}
	}
	for _, r := range []Record{
		{Event: Exec, PID: 1, Program: &Program{ID: 1}},
		{Event: Exec, PID: 2, Program: &Program{ID: 2, Parent: 1}},
		{Event: Exec, PID: 3, Program: &Program{ID: 3, Parent: 2}},
		{Event: Write, Path: "/w/a"}, {Event: Delete, Path: "/w/a"}, {Event: Write, Path: "/work"},
		{Event: Write, Path: "b", Decision: Ask}, {Event: Read, Decision: Deny, Quiet: true},
	} {
		must(t, w.Append(&r, Written))
	}
	counted := Summary{Commands: 1, Programs: 3, FilesChanged: 1, Refusals: 1}
	wantInfo(Running, counted)
	must(t, w.store.file.Close()) // as the kernel does for a killed process
	wantInfo(Killed, counted)

	w, l = start(t)
	must(t, w.Close(0, Summary{Commands: 7}))
	wantInfo(Ended, Summary{Commands: 7})
}

func paths(entries []*Entry) (paths []string) {
	for _, e := range entries {
		paths = append(paths, e.Path)
	}
	return paths
}

func TestFollow(t *testing.T) {
	w, l := start(t)
	dir := filepath.Dir(filepath.Dir(l.Path))
	one := &Search{StateDir: dir, Session: Last, Filter: Filter{Events: []Event{Read}}}
	all := &Search{StateDir: dir, Filter: one.Filter}
	want := func(entries iter.Seq2[*Entry, error], want ...string) {
		t.Helper()
		found := collect(t, entries)
		if got := paths(found); !slices.Equal(got, want) || slices.ContainsFunc(found, func(e *Entry) bool { return e.Process == nil }) {
			t.Fatalf("got %q, want %q, each with its program", got, want)
		}
	}
	agent := &Record{Event: Exec, Program: &Program{ID: 1}}
	must(t, w.Append(agent, Written))
	must(t, w.Append(opened("a", Allow), Written))
	want(one.Entries(), "a")
	want(all.Tail(0))

	later, err := Create(dir, Session{ID: "later"})
	must(t, err)
	must(t, w.Append(opened("b", Allow), Written))
	must(t, later.Append(agent, Written))
	must(t, later.Append(opened("c", Allow), Written))
	want(one.Entries(), "b")
	want(all.Entries(), "b", "c")
	if one.Finished() {
		t.Fatal("finished with a live session")
	}

	must(t, errors.Join(w.Append(opened("d", Allow), Batched), w.Close(0, Summary{}), later.Close(0, Summary{})))
	want(one.Entries(), "d")
	want(all.Entries(), "d")
	if !one.Finished() || all.Finished() {
		t.Fatal("only the search of one session finishes with it")
	}
}

// TestSearchAgainstASort checks what Search skips and merges.
func TestSearchAgainstASort(t *testing.T) {
	dir := t.TempDir()
	var times []time.Time
	synctest.Test(t, func(t *testing.T) {
		writers := map[int]*Writer{}
		for i := range 3000 {
			s := i/300 + i*i%3 // sessions overlap, and some end long before others begin
			if writers[s] == nil {
				w, err := Create(dir, Session{ID: fmt.Sprint(s)})
				must(t, err)
				writers[s] = w
			}
			time.Sleep(time.Millisecond)
			times = append(times, time.Now())
			must(t, writers[s].Append(&Record{Event: Read, Path: fmt.Sprint(i)}, Batched))
			if old := writers[i/300-1]; old != nil {
				must(t, old.Close(0, Summary{}))
				delete(writers, i/300-1)
			}
		}
		for _, w := range writers {
			must(t, w.Close(0, Summary{}))
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		first := rapid.IntRange(0, len(times)-1).Draw(t, "first")
		last, n := rapid.IntRange(first, len(times)-1).Draw(t, "last"), rapid.IntRange(0, len(times)).Draw(t, "n")
		var want []string
		for i := first; i <= last; i++ {
			want = append(want, fmt.Sprint(i))
		}
		search := Search{StateDir: dir, Filter: Filter{Events: []Event{Read}, Since: times[first], Until: times[last]}}
		if got := paths(collect(t, new(search).Entries())); !slices.Equal(got, want) {
			t.Fatalf("got %v", got)
		}
		if got := paths(collect(t, new(search).Tail(n))); !slices.Equal(got, want[max(0, len(want)-n):]) {
			t.Fatalf("the tail is %v", got)
		}
	})
}

// build writes the log of a build with this many programs, of ten records each.
func build(t testing.TB, programs int) Log {
	w, l := start(t)
	for id := ProgramID(1); id <= ProgramID(programs); id++ {
		file, pid := fmt.Sprintf("src/file%d.c", id), 1000+int(id)
		p := Program{ID: id, Parent: id / 16, Exe: "/usr/bin/gcc", Argv: []string{"gcc", "-O2", "-c", file}, Cwd: "/home/alice/proj"}
		must(t, w.Append(&Record{Event: Exec, PID: pid, PPID: 1000, Program: &p, Decision: Allow, Rule: "run-anything"}, Batched))
		for i := range 8 {
			r := opened(fmt.Sprintf("/usr/include/x86_64-linux-gnu/bits/types%d.h", i), Allow)
			if r.PID, r.Actor = pid, id; id%1000 == 1 && i == 0 {
				r.Decision = Deny
			}
			must(t, w.Append(r, Batched))
		}
		must(t, w.Exit(id, pid, 0, time.Millisecond, ""))
	}
	must(t, w.Close(0, Summary{}))
	return l
}

func packedSeed(t testing.TB) []byte {
	l := build(t, 2)
	tidy(t, DefaultStorage(), stateOf(l))
	data, err := os.ReadFile(l.Path + packedSuffix)
	must(t, err)
	return data
}

func FuzzReader(f *testing.F) {
	seed, err := os.ReadFile(build(f, 2).Path)
	must(f, err)
	f.Add(seed)
	f.Add([]byte(`{"timestamp":"2027-01-02T09:00:00Z","event":"session-start"}` + "\n" +
		`{"timestamp":"2027-01-02T09:00:00Z","event":"exec","program":1,"parent":1}` + "\n" +
		`{"timestamp":"2027-01-02T09:00:00Z","event":"exit","program":1}` + "\n"))
	f.Add(packedSeed(f))
	l := Log{Path: filepath.Join(f.TempDir(), "log"), ID: testID}
	f.Fuzz(func(t *testing.T, data []byte) {
		must(t, os.WriteFile(l.Path, data, 0o600))
		lines := bytes.Count(data, []byte("\n"))
		for e, err := range l.Entries() {
			if damage, ok := errors.AsType[*DamageError](err); ok && (damage.Line < 1 || damage.Line > lines && data[0] != 0x28) {
				t.Fatal(err)
			} else if err == nil {
				checkView(t, e)
			}
		}
		for _, filter := range []Filter{{Refused: true}, {Paths: []string{"**/types1.h"}}} {
			r := newReader(l, filter.Match)
			r.sieve = newSieve(&filter)
			for e, err := range r.entries() {
				if err == nil {
					checkView(t, e)
				}
			}
		}
		for line, err := range l.Feed(Cursor{Seq: 2}).Lines() {
			if err == nil && line.Seq <= 2 {
				t.Fatal("the feed went back to", line.Seq)
			}
		}
		_, _ = verifyLog(l, "", nil)
		info, _ := l.Info()
		must(t, NewJSON(io.Discard).Info(&info))
		must(t, NewJSON(io.Discard).Tree(l.Tree(func(error) {})))
	})
}

// FuzzDecodePlain checks the fast decoder against encoding/json.
func FuzzDecodePlain(f *testing.F) {
	seed, err := os.ReadFile(build(f, 1).Path)
	must(f, err)
	for line := range strings.SplitSeq(string(seed), "\n") {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		var fast, slow diskLine
		if !fast.decodePlain(line) {
			return
		}
		must(t, json.Unmarshal([]byte(line), &slow))
		if slow.restoreBytes(); !reflect.DeepEqual(fast, slow) {
			t.Fatalf("got %+v, want %+v", fast, slow)
		}
	})
}

// BenchmarkMillion reads a log of a million records and 100,000 programs.
func BenchmarkMillion(b *testing.B) {
	l := build(b, 100_000)
	dir := filepath.Dir(filepath.Dir(l.Path))
	view := func(entries iter.Seq2[*Entry, error]) {
		out := NewJSON(io.Discard)
		for e, err := range entries {
			if err != nil || out.Entry(e) != nil {
				b.Fatal(err)
			}
		}
	}
	for _, work := range []struct {
		name string
		do   func()
	}{
		{"json", func() { view(l.Entries()) }},
		{"refused", func() { view((&Search{StateDir: dir, Filter: Filter{Refused: true}}).Entries()) }},
		{"tail", func() { view((&Search{StateDir: dir}).Tail(10)) }},
		{"tree", func() { l.Tree(func(err error) { b.Fatal(err) }) }},
	} {
		b.Run(work.name, func(b *testing.B) {
			for b.Loop() {
				work.do()
			}
		})
	}
}
