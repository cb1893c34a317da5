package audit

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"
)

func filesIn(t tester, dir, glob string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, logDir, glob))
	must(t, err)
	return paths
}

// dateFiles gives the logs the time of a synctest bubble, which the kernel knows nothing of.
func dateFiles(t tester, dir, glob string, when time.Time) {
	t.Helper()
	for _, path := range filesIn(t, dir, glob) {
		must(t, os.Chtimes(path, when, when))
	}
}

func TestRotatesDaily(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, l := start(t)
		for _, path := range strings.Fields("a b c d e") {
			must(t, w.Append(opened(path, Allow), Written))
			time.Sleep(day / 2)
		}
		if files := filesIn(t, stateOf(l), "*.jsonl"); len(files) != 3 || !strings.HasSuffix(files[2], ".part0003.jsonl") {
			t.Error(files)
		}
		wantStory(t, l, "a b c d e")
		wantVerdicts(t, stateOf(l), Intact)
	})
}

func TestCompressionKeepsEveryByte(t *testing.T) {
	dir := t.TempDir()
	l := record(t, small(), dir, "a", 40)
	var text []string
	for _, path := range filesIn(t, dir, "*.jsonl") {
		if text = append(text, linesOf(t, path)...); len(strings.Join(linesOf(t, path), "")) > 3000 {
			t.Error(path, "is too large")
		}
	}
	info, err := l.Info()
	must(t, err)
	for range 1000 { // the writer closes its older files in the background
		if tidy(t, small(), dir); filesIn(t, dir, "*.jsonl") == nil {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	if after, err := l.Info(); err != nil || after.Status != Ended || after.Duration != info.Duration || after.User != "alice" || len(entries(t, l)) != 42 {
		t.Errorf("%+v, %v", after, err)
	}
	wantVerdicts(t, dir, Intact)
	out, err := exec.Command("zstd", append([]string{"-dcf"}, filesIn(t, dir, "*.jsonl.zst")...)...).Output()
	if err != nil || string(out) != strings.Join(text, "") {
		t.Errorf("zstd gives %s, %v", out, err)
	}
}

func TestRetention(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, st := t.TempDir(), small()
		record(t, st, dir, "old", 40)
		time.Sleep(time.Second)
		live, err := st.Create(dir, Session{ID: "live"})
		must(t, err)
		fill(t, live, 3)
		time.Sleep(time.Second)
		shared, err := st.Join(dir, Session{ID: "shared"})
		must(t, err)
		must(t, shared.Close(0, Summary{}))
		released := filepath.Join(dir, logDir, "19990101T000000.000000Z_released.jsonl")
		setLines(t, released, []string{`{"timestamp":"1999-01-01T00:00:00.000Z","event":"session-start","format":1}` + "\n"})
		then := time.Now()
		dateFiles(t, dir, "*.jsonl", then)

		time.Sleep(29 * day)
		if done := tidy(t, st, dir); done.Pruned != 0 || done.Compressed < 4 {
			t.Fatalf("%+v", done)
		}
		record(t, st, dir, "backdated", 1)
		dateFiles(t, dir, "*backdated*", then)
		time.Sleep(2 * day)
		if done := tidy(t, st, dir); done.Pruned != 2 || filesIn(t, dir, "*old*") != nil || filesIn(t, dir, "shared/*") != nil {
			t.Fatalf("%+v", done)
		}
		wantVerdicts(t, dir, Unsealed, Pruned, Intact, Pruned, Intact)
		if plain := filesIn(t, dir, "*.jsonl"); !slices.Equal(plain, []string{released, live.Path()}) {
			t.Error(plain)
		}

		// The ledger does not grow for good.
		must(t, live.Close(0, Summary{}))
		time.Sleep(31 * day)
		dateFiles(t, dir, "*.jsonl*", then)
		key, err := readKey(dir)
		must(t, err)
		must(t, addNotes(filepath.Join(dir, logDir), key, slices.Repeat([]note{{Time: then, Kind: "padding"}}, 1100)...))
		tidy(t, st, dir)
		wantVerdicts(t, dir, Unsealed, Pruned, Pruned)
		if lines := linesOf(t, filepath.Join(dir, logDir, ledgerFile)); len(lines) != 3 {
			t.Error(lines)
		}
	})
}

// TestTidyAfterACrash starts from each state that a killed Tidy can leave.
func TestTidyAfterACrash(t *testing.T) {
	dir := t.TempDir()
	l := record(t, DefaultStorage(), dir, "a", 5)
	plain := linesOf(t, l.Path)
	setLines(t, draftOf(l.Path+packedSuffix), []string{"half"})
	tidy(t, DefaultStorage(), dir)
	setLines(t, l.Path, plain) // compressed, and not yet removed
	if logs, _ := Logs(dir); len(logs) != 1 || len(entries(t, logs[0])) != 7 {
		t.Fatal(logs)
	}
	wantVerdicts(t, dir, Intact)
	if tidy(t, DefaultStorage(), dir); len(filesIn(t, dir, "*jsonl*")) != 1 {
		t.Error(filesIn(t, dir, "*"))
	}

	l = record(t, small(), dir, "b", 40)
	key, err := readKey(dir)
	must(t, err)
	must(t, addNotes(filepath.Join(dir, logDir), key, note{Time: time.Now(), Kind: pruned, Log: l.Name()}))
	must(t, os.Remove(partPath(l.base, l.parts)))
	wantVerdicts(t, dir, Intact, Intact)
	for range 1000 {
		if tidy(t, DefaultStorage(), dir).Pruned == 1 {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	wantVerdicts(t, dir, Intact, Pruned)
}

func TestTidyAndVerifyBesideWriters(t *testing.T) {
	const writers, records = 6, 150
	dir, st := t.TempDir(), small()
	record(t, st, dir, "first", 0)
	var writing, keeping sync.WaitGroup
	for i := range writers {
		writing.Go(func() {
			open, id := st.Create, fmt.Sprint(i)
			if i%2 == 0 {
				open, id = st.Join, "shared"
			}
			w, err := open(dir, Session{ID: id})
			for n := 0; n < records && err == nil; n++ {
				err = w.Append(opened("/f", Allow), Urgency(n%2))
			}
			if err = errors.Join(err, w.Close(0, Summary{})); err != nil {
				t.Error(err)
			}
		})
	}
	done := make(chan struct{})
	search, found := &Search{StateDir: dir, Filter: Filter{Events: []Event{Read}}}, 0
	follow := func() (errs error) {
		for _, err := range search.Entries() {
			found, errs = found+1, errors.Join(errs, err)
		}
		return errs
	}
	keep := func() error { _, err := st.Tidy(dir); return err }
	for _, job := range []func() error{keep, keep, follow, func() error {
		v, err := Verify(dir, "", "")
		if err == nil && !v.OK() {
			err = fmt.Errorf("%v %+v", v.Ledger, v.Sessions)
		}
		return err
	}} {
		keeping.Go(func() {
			for {
				if err := job(); err != nil {
					t.Error(err)
					return
				}
				select {
				case <-done:
					return
				case <-time.After(time.Millisecond):
				}
			}
		})
	}
	writing.Wait()
	close(done)
	keeping.Wait()
	if must(t, follow()); found != writers*records {
		t.Errorf("followed %d records", found)
	}
	wantVerdicts(t, dir, slices.Repeat([]Verdict{Intact}, 5)...)
}

func TestTidyIsDueOnceInAWhile(t *testing.T) {
	dir, st := t.TempDir(), DefaultStorage()
	if first, second := st.TidyDue(dir), st.TidyDue(dir); first || second {
		t.Error("due at once")
	}
	then := time.Now().Add(-2 * time.Hour)
	must(t, os.Chtimes(filepath.Join(dir, tidiedFile), then, then))
	if first, second := st.TidyDue(dir), st.TidyDue(dir); !first || second {
		t.Error(first, second)
	}
}

func TestModesIgnoreTheUmask(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a", "state")
	defer unix.Umask(unix.Umask(0o777))
	record(t, small(), dir, "a", 20)
	w, err := small().Join(dir, Session{ID: "b"})
	must(t, err)
	must(t, w.Close(0, Summary{}))
	tidy(t, small(), dir)
	must(t, filepath.Walk(dir, func(path string, info os.FileInfo, err error) error {
		if err == nil && info.Mode().Perm() != map[bool]os.FileMode{true: 0o700, false: 0o600}[info.IsDir()] {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
}
