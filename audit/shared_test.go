package audit

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// visit joins a session for one refused read.
func visit(t tester, st Storage, dir, path string) Log {
	t.Helper()
	w, err := st.Join(dir, Session{ID: "shared", Kind: Hook})
	must(t, err)
	must(t, errors.Join(w.Append(opened(path, Deny), Written), w.Close(0, Summary{Refusals: 1})))
	l, err := Find(dir, "shared")
	must(t, err)
	return l
}

func TestManyWriteOneSession(t *testing.T) {
	for name, st := range map[string]Storage{"sealed": small(), "unsealed": {RotateSize: 3000}} {
		t.Run(name, func(t *testing.T) {
			const joiners, programs = 12, 5
			dir := t.TempDir()
			var all sync.WaitGroup
			for pid := range joiners {
				all.Go(func() {
					w, err := st.Join(dir, Session{ID: testID, Kind: Shell, PolicySHA256: fmt.Sprint(pid)})
					if err != nil {
						t.Error(err)
						return
					}
					for range programs {
						id := w.NextProgram()
						exec := &Record{Event: Exec, PID: pid, Program: &Program{ID: id}, Decision: Allow}
						err = errors.Join(err, w.Append(exec, Written), w.Exit(id, pid, pid, 0, ""))
					}
					if err = errors.Join(err, w.Close(0, Summary{Commands: 1, Programs: programs})); err != nil {
						t.Error(err)
					}
				})
			}
			all.Wait()

			logs, err := Logs(dir)
			if err != nil || len(logs) != 1 || logs[0].Kind() != Shell {
				t.Fatal(logs, err)
			}
			ids, got := map[ProgramID]bool{}, entries(t, logs[0])
			for _, e := range got[1:] {
				if ids[e.Program.ID] = true; e.Result.ExitCode != e.PID || e.PolicySHA256 != fmt.Sprint(e.PID) {
					t.Errorf("%+v", e)
				}
			}
			info, err := logs[0].Info()
			if err != nil || len(ids) != joiners*programs || info.Status != Ended || info.Summary != (Summary{Commands: joiners, Programs: len(ids)}) {
				t.Errorf("%d programs; %+v, %v", len(ids), info, err)
			}
			if st.Seal {
				wantVerdicts(t, dir, Intact)
			}
		})
	}
}

func TestJoinAfterACrash(t *testing.T) {
	dir, st := t.TempDir(), DefaultStorage()
	l := visit(t, st, dir, "a")
	w, err := st.Join(dir, Session{ID: "shared"})
	must(t, err)
	if info, _ := l.Info(); info.Status != Running {
		t.Error(info)
	}
	headPath := w.store.headPath()
	head := linesOf(t, headPath)
	must(t, w.Append(opened("b", Deny), Written))
	fill(t, w, 3)
	crash(t, w)
	// It died before the head knew of b, and within the write after it.
	setLines(t, headPath, head)
	lines := linesOf(t, l.Path)
	lines[len(lines)-1] = lines[len(lines)-1][:30]
	setLines(t, l.Path, lines)

	if info, err := l.Info(); err != nil || info.Status != Ended || info.Refusals != 2 {
		t.Errorf("%+v, %v", info, err)
	}
	wantStory(t, l, "a b")
	wantVerdicts(t, dir, Torn)
	wantStory(t, visit(t, st, dir, "c"), "a b c")
	wantVerdicts(t, dir, Intact)
}

func TestJoiningSignsNoForgery(t *testing.T) {
	for name, forge := range map[string]func(lines []string) []string{
		"cut":    func(lines []string) []string { return lines[:3] },
		"longer": func(lines []string) []string { return append([]string{" "}, lines...) },
		"edited": func(lines []string) []string {
			lines[3] = strings.Replace(lines[3], `"b"`, `"x"`, 1)
			return rechain(lines)
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir, st := t.TempDir(), DefaultStorage()
			visit(t, st, dir, "a")
			l := visit(t, st, dir, "b")
			setLines(t, l.Path, forge(linesOf(t, l.Path)))
			if got := story(t, visit(t, st, dir, "c")); !strings.HasSuffix(got, " c") {
				t.Error(got)
			}
			wantVerdicts(t, dir, Altered)
		})
	}
	dir, st := t.TempDir(), DefaultStorage()
	l := visit(t, st, dir, "a")
	lines := linesOf(t, l.Path)
	setLines(t, l.Path, rechain(append(slices.Clone(lines), strings.Replace(lines[1], `"seq":2`, `"seq":4`, 1))))
	wantStory(t, visit(t, st, dir, "b"), "a b")
}

func TestJoinAfterCompression(t *testing.T) {
	dir, st := t.TempDir(), DefaultStorage()
	l := visit(t, st, dir, "a")
	if tidy(t, st, dir).Compressed != 0 {
		t.Error("a session in use was closed")
	}
	dateFiles(t, dir, "*.jsonl", time.Now().Add(-2*time.Hour))
	search := &Search{StateDir: dir, Filter: Filter{Paths: []string{"b"}}}
	if tidy(t, st, dir).Compressed != 1 || collect(t, search.Tail(1)) != nil {
		t.Error("an idle session was not compressed")
	}
	visit(t, st, dir, "b")
	wantStory(t, l, "a b")
	if info, err := l.Info(); err != nil || info.Refusals != 2 || len(collect(t, search.Entries())) != 1 {
		t.Errorf("%+v, %v", info, err)
	}
	wantVerdicts(t, dir, Intact)
}

func TestLastRanSomething(t *testing.T) {
	w, l := start(t)
	must(t, w.Close(0, Summary{}))
	desk, err := DefaultStorage().Join(stateOf(l), Session{ID: "desk", Kind: Desk})
	must(t, err)
	must(t, desk.Close(0, Summary{}))
	if last, err := Find(stateOf(l), Last); err != nil || last.ID != testID {
		t.Error(last, err)
	}
}

func TestAnIDIsNoPath(t *testing.T) {
	dir := t.TempDir()
	for _, id := range []string{"", "..", "../x", "a/b", "a.part0002", "a\n", strings.Repeat("a", 300)} {
		if _, err := DefaultStorage().Join(dir, Session{ID: id}); err == nil {
			t.Errorf("%q was taken", id)
		}
	}
	if made, _ := os.ReadDir(dir); len(made) > 0 {
		t.Error(made)
	}
}

func BenchmarkJoin(b *testing.B) {
	dir := b.TempDir()
	for b.Loop() {
		w, err := DefaultStorage().Join(dir, Session{ID: testID})
		must(b, err)
		must(b, errors.Join(w.Append(opened("a", Allow), Written), w.Close(0, Summary{})))
	}
}
