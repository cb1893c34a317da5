package audit

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// shelf is an Archive in memory.
type shelf []*Fetched

func (s shelf) those(keep func(*Fetched) bool) ([]*Fetched, error) {
	return slices.DeleteFunc(slices.Clone(s), func(f *Fetched) bool { return !keep(f) }), nil
}

func (s shelf) Starts([]SessionKey) ([]*Fetched, error) {
	return s.those(func(f *Fetched) bool { return f.Event == SessionStart })
}

func (s shelf) Execs(keys []ProgramKey) ([]*Fetched, error) {
	return s.those(func(f *Fetched) bool { return f.Event == Exec && slices.Contains(keys, ProgramKey{f.Key, f.Program}) })
}

func (s shelf) Exits([]ProgramKey) ([]*Fetched, error) {
	return s.those(func(f *Fetched) bool { return f.Event == Exit })
}

func TestDocumentsReadBackAsTheLog(t *testing.T) {
	text := rapid.OneOf(rapid.SampledFrom([]string{"", "a=b", "a.b", "\xff\uFFFD3d", strings.Repeat("long é ", 300)}), rapid.String())
	rapid.Check(t, func(r *rapid.T) {
		check := func(err error) {
			if err != nil {
				r.Fatal(err)
			}
		}
		dir := t.TempDir()
		w, err := Storage{}.Create(dir, Session{ID: "s", User: text.Draw(r, "user"), Labels: rapid.MapOfN(text, text, 0, 3).Draw(r, "labels"), Argv: rapid.SliceOfN(text, 0, 2).Draw(r, "argv")})
		check(err)
		l, err := Find(dir, "s")
		check(err)
		var all shelf
		feed, encoder := l.Feed(Cursor{}), NewDocumentEncoder()
		ship := func() {
			for d, err := range feed.Documents() {
				check(err)
				f, err := ParseDocument(encoder.Append(nil, d, Form{Longest: 1 << 20}))
				check(err)
				all = append(all, f)
			}
		}
		var id ProgramID
		pid := 1
		for range rapid.IntRange(0, 2*lastLinks).Draw(r, "depth") {
			p := &Program{ID: w.NextProgram(), Parent: id, Exe: text.Draw(r, "exe"), Argv: []string{text.Draw(r, "word")}, Line: text.Draw(r, "line")}
			id, pid = p.ID, pid+rapid.IntRange(0, 1).Draw(r, "forks")
			check(w.Append(&Record{Event: Exec, PID: pid, Program: p, Decision: Allow}, Written))
			check(w.Append(&Record{Event: Write, PID: pid, Actor: id, Path: text.Draw(r, "path"), Decision: Deny}, Written))
			if rapid.Bool().Draw(r, "ships") {
				ship()
			}
		}
		check(w.Exit(id, pid, 3, time.Hour, "hash"))
		check(w.Close(1, Summary{Commands: 2}))
		ship()

		from := rapid.IntRange(0, len(all)-1).Draw(r, "from")
		wanted := func(e *Entry) bool { return e.Event != Exit && e.Seq >= all[from].Seq }
		var got, want bytes.Buffer
		for e := range Readable(l.Entries(), check) {
			if wanted(e) {
				check(NewJSON(&want).Entry(e))
			}
		}
		joiner := Joiner{Archive: all}
		for page := range slices.Chunk(all[from:], 7) {
			entries, err := joiner.Join(page, wanted)
			check(err)
			for _, e := range entries {
				check(NewJSON(&got).Entry(e))
			}
		}
		if got.String() != want.String() {
			r.Fatalf("got\n%s\nwant\n%s", &got, &want)
		}
	})
}

func FuzzParseDocument(f *testing.F) {
	f.Add([]byte(`{"timestamp":"2027-01-02T00:00:00.000Z","session_key":"k","event":"exec","program":1,"parent":1,"labels":["a=b"],"chain":[{"program":1},{"program":1}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		document, err := ParseDocument(data)
		if err != nil {
			return
		}
		joiner := Joiner{Archive: shelf{document}}
		entries, err := joiner.Join([]*Fetched{document, document}, func(*Entry) bool { return true })
		if err != nil || len(entries) != 2 || NewJSON(new(bytes.Buffer)).Entry(entries[1]) != nil {
			t.Fatal(entries, err)
		}
	})
}
