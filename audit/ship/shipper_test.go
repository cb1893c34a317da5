package ship

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"guard/audit"
	"guard/audit/wire"
)

// store is a server that keeps documents by id, and fails as it is told to.
type store struct {
	mu    sync.Mutex
	got   map[string]int
	order []*audit.Document
	// fault may return an error, after so many documents of a request are stored.
	fault   func(count int) (stored int, err error)
	refuses func(*audit.Document) bool
}

func (s *store) send(_ context.Context, documents []*audit.Document, refuse refuser) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	stored := len(documents)
	if s.fault != nil {
		stored, err = s.fault(stored)
	}
	for _, d := range documents[:stored] {
		if s.refuses != nil && s.refuses(d) {
			err = errors.Join(err, refuse(d, errors.New("not this one")))
			continue
		}
		s.got[fmt.Sprint(d.Key, d.Seq, d.StandIn)]++
		s.order = append(s.order, d)
	}
	return err
}

func (*store) close() {}

type fixture struct {
	rapid.TB
	dir     string
	storage audit.Storage
	server  *store
	to      *Destination
}

func newFixture(t rapid.TB, dir string) *fixture {
	storage := audit.DefaultStorage()
	storage.Seal = false
	return &fixture{t, dir, storage, &store{got: map[string]int{}}, &Destination{Name: "test", Syslog: &wire.Syslog{}}}
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) start(id string) *audit.Writer {
	w, err := f.storage.Create(f.dir, audit.Session{ID: id})
	f.must(err)
	return w
}

func (f *fixture) write(w *audit.Writer, records int) {
	for i := range records {
		urgency := audit.Batched
		if i == records-1 {
			urgency = audit.Written
		}
		f.must(w.Append(&audit.Record{Event: audit.Read, Path: fmt.Sprint("/", i), Decision: audit.Allow}, urgency))
	}
}

// session writes a whole one, of two records more.
func (f *fixture) session(id string, records int) (path string) {
	w := f.start(id)
	f.write(w, records)
	f.must(w.Close(0, audit.Summary{}))
	return w.Path()
}

// turn is one of a process that has just started, if s is nil.
func (f *fixture) turn(s *shipper) (Status, bool) {
	if s == nil {
		s = newShipper(f.dir, f.to)
	}
	s.sink = f.server
	return s.turn(context.Background())
}

func down(int) (int, error) { return 0, errors.New("down") }

func TestNothingIsLostWhateverFails(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		f := newFixture(r, t.TempDir())
		f.storage.RotateSize = 2000
		shippers := []*shipper{newShipper(f.dir, f.to), newShipper(f.dir, f.to)}
		var open []*audit.Writer
		written, repeats := 0, 0
		for step := range rapid.IntRange(1, 12).Draw(r, "steps") {
			switch who := rapid.IntRange(0, 1).Draw(r, "who"); rapid.SampledFrom([]string{"start", "write", "write", "close", "tidy", "ship", "ship", "fail", "crash"}).Draw(r, "step") {
			case "start":
				open, written = append(open, f.start(fmt.Sprint("s", step))), written+1
			case "write":
				if n := rapid.IntRange(1, 30).Draw(r, "records"); len(open) > who {
					f.write(open[who], n)
					written += n
				}
			case "close":
				if len(open) > 0 {
					f.must(open[0].Close(0, audit.Summary{}))
					open, written = open[1:], written+1
				}
			case "tidy":
				_, err := f.storage.Tidy(f.dir)
				f.must(err)
			case "fail":
				f.server.fault = func(count int) (int, error) {
					stored := rapid.IntRange(0, count).Draw(r, "stored")
					repeats += stored
					return stored, errors.New("the answer was lost")
				}
				if status, _ := f.turn(shippers[who]); (status.Failure != "") != (status.Pending > 0) {
					r.Fatalf("%+v", status)
				}
				f.server.fault = nil
			case "crash":
				shippers[who] = newShipper(f.dir, f.to)
			case "ship":
				f.turn(shippers[who])
			}
		}
		for _, w := range open {
			f.must(w.Close(0, audit.Summary{}))
		}
		written += len(open)
		status, _ := f.turn(shippers[0])
		if len(f.server.got) != written || len(f.server.order) != written+repeats || status.Shipped != uint64(written) || status.Pending+status.Gaps > 0 || status.Failure != "" {
			r.Fatalf("wrote %d, and %d may come twice; the server got %d, %d of them distinct; %+v", written, repeats, len(f.server.order), len(f.server.got), status)
		}
	})
}

func TestShippersShareACursor(t *testing.T) {
	f := newFixture(t, t.TempDir())
	f.session("a", 2*batchSize)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() { f.turn(nil) })
	}
	if group.Wait(); len(f.server.order) != 2*batchSize+2 {
		t.Errorf("got %d documents", len(f.server.order))
	}
}

func TestAFloodHoldsUpNoOther(t *testing.T) {
	f := newFixture(t, t.TempDir())
	f.session("flood", share+8)
	f.session("other", 1)
	status, more := f.turn(nil)
	if last := f.server.order[len(f.server.order)-1]; !more || status.Pending != 10 || status.Lag <= 0 || last.Session.ID != "other" {
		t.Errorf("%+v, and last %s", status, last.Key)
	}
	if status, more = f.turn(nil); more || status.Pending != 0 || len(f.server.order) != share+13 {
		t.Errorf("%+v", status)
	}
}

func TestSharedAndMirroredSessionsGoOn(t *testing.T) {
	f := newFixture(t, t.TempDir())
	copied := newFixture(t, t.TempDir())
	shipper := newShipper(copied.dir, copied.to)
	w := f.start("mirrored")
	defer w.Close(0, audit.Summary{})
	logs, err := audit.Logs(f.dir)
	f.must(err)
	feed := logs[0].Feed(audit.Cursor{})
	for round := 1; round <= 3; round++ {
		f.write(w, 2)
		// Between rounds the copy has no writer, as across a restart of the daemon.
		mirror, err := f.storage.Mirror(copied.dir, "mirrored", "a")
		f.must(err)
		for line, err := range feed.Lines() {
			f.must(errors.Join(err, mirror.Append(line.Seq, [][]byte{line.Text})))
		}
		f.must(mirror.Close())
		hook, err := f.storage.Join(copied.dir, audit.Session{ID: "shared"})
		f.must(err)
		f.write(hook, 1)
		f.must(hook.Close(0, audit.Summary{}))
		if status, _ := copied.turn(shipper); len(copied.server.order) != 2+3*round || status.Pending != 0 {
			t.Fatalf("round %d: %d documents, %+v", round, len(copied.server.order), status)
		}
	}
	if key := copied.server.order[0].Key; key != logs[0].Key() {
		t.Errorf("the copy is %s, and its original %s", key, logs[0].Key())
	}
}

func TestWhatCannotBeShippedIsAGap(t *testing.T) {
	for name, c := range map[string]struct {
		spoil  func(f *fixture, path string)
		gaps   uint64
		reason string
	}{
		"refused": {func(f *fixture, _ string) {
			f.server.refuses = func(d *audit.Document) bool { return d.Path == "/1" }
		}, 1, "record 3: a record of event read is only in the log on its host: not this one"},
		"damaged": {func(f *fixture, path string) {
			data, err := os.ReadFile(path)
			f.must(errors.Join(err, os.WriteFile(path, []byte(strings.Replace(string(data), `"/1"`, `/1`, 1)), 0o600)))
		}, 1, ".jsonl:3: not a record"},
		"pruned": {func(f *fixture, _ string) {
			f.server.fault = down
			f.turn(nil)
			f.server.fault, f.storage.Keep = nil, time.Nanosecond
			_, err := f.storage.Tidy(f.dir)
			f.must(err)
		}, 5, "the log was removed from its host before records 1 to 5 were shipped"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, t.TempDir())
			c.spoil(f, f.session("a", 3))
			f.turn(nil)
			status, _ := f.turn(nil)
			if status.Gaps != c.gaps || !strings.Contains(status.LastGap, c.reason) || status.Pending != 0 || len(f.server.order) != 6-int(c.gaps) {
				t.Errorf("%d documents, %+v", len(f.server.order), status)
			}
		})
	}
}

func TestRetentionWaitsForEveryDestination(t *testing.T) {
	f := newFixture(t, t.TempDir())
	f.storage.Keep = time.Nanosecond
	wantTidied := func(pruned, overdue int, destinations ...Destination) {
		t.Helper()
		f.storage.Awaited = Awaited(f.dir, destinations)
		done, err := f.storage.Tidy(f.dir)
		if f.must(err); done.Pruned != pruned || done.Overdue != overdue {
			t.Fatalf("%+v", done)
		}
	}
	f.session("a", 3)
	wantTidied(0, 1, *f.to) // no shipper has seen it yet
	f.server.fault = down
	f.turn(nil)
	wantTidied(0, 1, *f.to)
	f.server.fault = nil
	f.turn(nil)
	f.session("b", 3)
	wantTidied(0, 2, *f.to, Destination{Name: "other", Syslog: &wire.Syslog{}})
	wantTidied(1, 1, *f.to)
	if status, _ := f.turn(nil); status.Gaps != 0 || len(f.server.order) != 10 {
		t.Errorf("%d documents, %+v", len(f.server.order), status)
	}
	wantTidied(1, 0, *f.to)
}

func TestAServerThatRefusesAllCostsNothing(t *testing.T) {
	f := newFixture(t, t.TempDir())
	f.session("a", 3)
	f.server.refuses = func(*audit.Document) bool { return true }
	if status, _ := f.turn(nil); status.Gaps != 0 || status.Pending != 5 || !strings.Contains(status.Failure, "takes no record") {
		t.Errorf("%+v", status)
	}
}

func TestAnUnreadableLogHoldsUpNoOther(t *testing.T) {
	f := newFixture(t, t.TempDir())
	f.must(os.WriteFile(f.session("newer", 1), []byte(`{"format":99}`+"\n"), 0o600))
	f.session("other", 1)
	if status, _ := f.turn(nil); len(f.server.order) != 3 || !strings.Contains(status.Failure, "upgrade guard") {
		t.Errorf("%+v", status)
	}
}

func TestABadCursorIsLeftAlone(t *testing.T) {
	for text, want := range map[string]string{`{"format":2,"sessions":[]}`: "upgrade guard", `{"for`: "remove it"} {
		f := newFixture(t, t.TempDir())
		f.turn(nil)
		f.session("a", 1)
		path := filepath.Join(f.dir, "ship/test.json")
		f.must(os.WriteFile(path, []byte(text), 0o600))
		status, _ := f.turn(nil)
		if kept, _ := os.ReadFile(path); string(kept) != text || len(f.server.order) > 0 || !strings.Contains(status.Failure, want) {
			t.Errorf("%+v", status)
		}
	}
}
