package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"
)

// tester is what testing and rapid have in common.
type tester interface {
	Helper()
	Fatal(args ...any)
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const testID = "3f2a9c1e-7b64-4d0a-9c55-0e8d1b2a6f47"

// start returns the writer and the log of a new session.
func start(t testing.TB) (*Writer, Log) {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "state")
	w, err := Create(dir, Session{ID: testID, User: "alice", Workspace: "/w", PolicySHA256: "ab12"})
	must(t, err)
	t.Cleanup(func() { _ = w.Close(0, Summary{}) })
	l, err := Find(dir, Last)
	must(t, err)
	return w, l
}

func entries(t tester, l Log) []*Entry {
	t.Helper()
	return collect(t, l.Entries())
}

// story is the path of each entry after the first, or else its event.
func story(t *testing.T, l Log) string {
	t.Helper()
	var words []string
	for _, e := range entries(t, l)[1:] {
		if e.Path == "" {
			e.Path = string(e.Event)
		}
		words = append(words, e.Path)
	}
	return strings.Join(words, " ")
}

func wantStory(t *testing.T, l Log, want string) {
	t.Helper()
	if got := story(t, l); got != want {
		t.Fatalf("the log has %q, want %q", got, want)
	}
}

func opened(path string, d Decision) *Record {
	return &Record{Event: Read, PID: 4321, PPID: 4300, Actor: 1, Path: path, Decision: d, Rule: "read-anything"}
}

func TestUrgencies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, l := start(t)
		must(t, w.Append(opened("a", Allow), Batched))
		wantStory(t, l, "")
		must(t, w.Append(opened("b", Allow), Written))
		wantStory(t, l, "a b")
		must(t, w.Append(opened("c", Deny), Synced))
		wantStory(t, l, "a b c")
		for _, want := range []string{"a b c d", "a b c d d"} {
			must(t, w.Append(opened("d", Allow), Batched))
			time.Sleep(batchDelay)
			synctest.Wait()
			wantStory(t, l, want)
		}
		for range batchRecords {
			must(t, w.Append(opened("e", Allow), Batched))
		}
		wantStory(t, l, "a b c d d"+strings.Repeat(" e", batchRecords))
	})
}

func TestOnlyTheOwnerCanRead(t *testing.T) {
	_, l := start(t)
	dir := filepath.Dir(l.Path)
	for path, want := range map[string]fs.FileMode{l.Path: 0o600, dir: 0o700, filepath.Dir(dir): 0o700} {
		info, err := os.Stat(path)
		must(t, err)
		if info.Mode().Perm() != want {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
	}
}

func TestSecretsNeverReachTheDisk(t *testing.T) {
	const line = "curl -u a:hunter2 x"
	w, err := Create(t.TempDir(), Session{ID: testID, Argv: strings.Fields(line)})
	must(t, err)
	p := Program{ID: 1, Argv: []string{"sh", "-c", line}, Line: line}
	must(t, w.Append(&Record{Event: Exec, Program: &p}, Batched))
	must(t, w.Close(0, Summary{}))
	data, err := os.ReadFile(w.Path())
	must(t, err)
	if bytes.Contains(data, []byte("hunter2")) || bytes.Count(data, []byte("a:***")) != 3 {
		t.Errorf("the log is %s", data)
	}
	if p.Line != line || p.Argv[2] != line {
		t.Errorf("the caller's program became %v", p)
	}
}

// limitFiles lets files grow only by room beyond the size of the log.
func limitFiles(t *testing.T, l Log, room int64) (lift func()) {
	t.Helper()
	info, err := os.Stat(l.Path)
	must(t, err)
	var old unix.Rlimit
	must(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &old))
	must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: uint64(info.Size() + room), Max: old.Max}))
	lift = func() { must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &old)) }
	t.Cleanup(lift)
	return lift
}

func TestRecoversWhereverAWriteIsCut(t *testing.T) {
	for room := int64(0); room < 600; room += 7 {
		w, l := start(t)
		lift := limitFiles(t, l, room)
		errs := []error{
			w.Append(opened("a", Allow), Batched),
			w.Append(opened("b", Allow), Batched),
			w.Append(opened(strings.Repeat("never", 100), Allow), Written),
			w.Append(opened("never", Allow), Batched),
			w.Append(opened("denied", Deny), Synced),
		}
		lift()
		must(t, errors.Join(errs[:2]...))
		for _, err := range errs[2:] {
			if !errors.Is(err, unix.EFBIG) || !strings.Contains(err.Error(), l.Path) {
				t.Fatalf("with room for %d bytes: %v", room, errs)
			}
		}
		must(t, w.Append(opened("c", Allow), Written))
		wantStory(t, l, "a b denied gap c")
		if reason := entries(t, l)[4].Reason; !strings.HasPrefix(reason, "2 records") {
			t.Fatal(reason)
		}
	}
}

func TestHoldsABoundedAmount(t *testing.T) {
	w, l := start(t)
	lift := limitFiles(t, l, 0)
	const tries = 200
	for range tries {
		_ = w.Append(opened(strings.Repeat("x", holdLimit/100), Deny), Synced)
	}
	lift()
	must(t, w.Close(0, Summary{}))
	all := entries(t, l)
	kept := len(all) - 3 // the start, the gap and the end
	if gap := all[len(all)-2]; kept != 99 || !strings.HasPrefix(gap.Reason, fmt.Sprint(tries-kept, " records")) {
		t.Errorf("kept %d, and then: %s", kept, gap.Reason)
	}
}

func TestDeletedLogIsPutBack(t *testing.T) {
	w, l := start(t)
	must(t, w.Append(opened("a", Allow), Written))
	must(t, w.Append(opened("b", Allow), Batched))
	must(t, os.RemoveAll(filepath.Dir(l.Path)))
	for _, u := range []Urgency{Written, Batched} {
		if err := w.Append(opened("never", Allow), u); !errors.Is(err, errDeleted) {
			t.Fatal(err)
		}
	}
	must(t, os.Mkdir(filepath.Dir(l.Path), 0o700))
	must(t, w.Append(opened("c", Deny), Synced))
	wantStory(t, l, "a b gap c")
	if info, err := l.Info(); err != nil || info.Status != Running {
		t.Errorf("%v, %v", info.Status, err)
	}
	must(t, os.Remove(l.Path))
	must(t, w.Close(0, Summary{}))
	wantStory(t, l, "a b gap c session-end")
}

func TestClosedWriterRefuses(t *testing.T) {
	w, _ := start(t)
	must(t, w.Close(0, Summary{}))
	if err := w.Append(opened("a", Allow), Batched); !errors.Is(err, fs.ErrClosed) {
		t.Error(err)
	}
}

func TestManySessionsAndThreads(t *testing.T) {
	const sessions, threads, records = 4, 4, 300
	dir := t.TempDir()
	var all sync.WaitGroup
	for s := range sessions {
		all.Go(func() {
			w, err := Create(dir, Session{ID: fmt.Sprint(s)})
			if err != nil {
				t.Error(err)
				return
			}
			var writers sync.WaitGroup
			for thread := range threads {
				writers.Go(func() {
					for i := range records {
						urgency := map[int]Urgency{1: Written, 2: Synced}[i%100]
						if err := w.Append(&Record{Event: Read, PID: thread, PPID: i}, urgency); err != nil {
							t.Error(err)
						}
					}
				})
			}
			writers.Wait()
			if err := w.Close(0, Summary{}); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()

	next := map[string]int{}
	found := collect(t, (&Search{StateDir: dir, Filter: Filter{Events: []Event{Read}}}).Entries())
	for _, e := range found {
		thread := fmt.Sprint(e.Session.ID, " ", e.PID)
		if e.PPID != next[thread] {
			t.Fatalf("thread %s has record %d for %d", thread, e.PPID, next[thread])
		}
		next[thread]++
	}
	if len(found) != sessions*threads*records || !slices.IsSortedFunc(found, byPlace) {
		t.Errorf("%d entries, or out of order", len(found))
	}
}

func TestLinesMakeSenseAlone(t *testing.T) {
	w, l := start(t)
	must(t, w.Append(opened("/a\n\xff", Deny), Written))
	data, err := os.ReadFile(l.Path)
	must(t, err)
	var got map[string]json.RawMessage
	must(t, json.Unmarshal(bytes.Split(data, []byte("\n"))[1], &got))
	for key, want := range map[string]string{
		"session_id": `"` + testID + `"`, "event": `"read"`, "pid": "4321", "path": `"/a\n` + byteMark + `ff"`,
		"decision": `"deny"`, "matched_rule": `"read-anything"`,
	} {
		if string(got[key]) != want {
			t.Errorf("%s is %s, want %s", key, got[key], want)
		}
	}
	if _, err := time.Parse(`"`+timeLayout+`"`, string(got["timestamp"])); err != nil {
		t.Error(err)
	}
}

func TestAppendDoesNotAllocate(t *testing.T) {
	w, _ := start(t)
	// The race detector makes pools drop some of what they are given.
	allocations := testing.AllocsPerRun(1000, func() {
		must(t, w.Append(&Record{Event: Read, PID: 1, Actor: 1, Path: "/usr/include/stdio.h", Decision: Allow}, Batched))
	})
	if allocations > 0 && !raceDetector() {
		t.Errorf("%v allocations for a record", allocations)
	}
}

func raceDetector() bool {
	build, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func BenchmarkAppend(b *testing.B) {
	w, _ := start(b)
	b.ReportAllocs()
	for b.Loop() {
		if err := w.Append(opened("/usr/include/x86_64-linux-gnu/bits/types.h", Allow), Batched); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkAppendExec(b *testing.B) {
	w, _ := start(b)
	p := Program{ID: 2, Parent: 1, Exe: "/usr/bin/gcc", Argv: strings.Fields("gcc -O2 -Wall -c src/parser.c -o build/parser.o"), Cwd: "/home/alice/proj"}
	b.ReportAllocs()
	for b.Loop() {
		must(b, w.Append(&Record{Event: Exec, PID: 4321, PPID: 4300, Program: &p, Decision: Allow}, Written))
	}
}

func BenchmarkCreateAndClose(b *testing.B) {
	dir := b.TempDir()
	for b.Loop() {
		w, err := Create(dir, Session{ID: testID})
		must(b, err)
		must(b, w.Close(0, Summary{}))
	}
}
