package approval

import (
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"guard/audit"
)

func writing(path string) *Request {
	return &Request{Session: "s", Subject: Subject{Ops: []audit.Event{audit.Write}, Act: Act{Rule: "r", Path: audit.Text(path), Program: "/bin/x"}}}
}

func granted(t *testing.T, store Store, r *Request, terms Terms) Grant {
	t.Helper()
	g, err := r.Grant("ana", terms)
	if err == nil {
		g, err = store.Add(g)
	}
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func TestUsesAreCountedExactly(t *testing.T) {
	dir := t.TempDir()
	granted(t, OpenDir(dir), writing("/a"), Terms{TTL: time.Hour, Uses: 7})
	var taken atomic.Int32
	var all sync.WaitGroup
	for range 40 {
		all.Go(func() {
			if desk := (&Desk{Store: OpenDir(dir)}); desk.Take(&Memory{}, writing("/a")) != nil {
				taken.Add(1)
			}
		})
	}
	if all.Wait(); taken.Load() != 7 {
		t.Errorf("taken %d times", taken.Load())
	}
}

func TestStoreKeepsExactBytes(t *testing.T) {
	dir := t.TempDir()
	granted(t, OpenDir(dir), writing("/a\xff\n"), Terms{Always: true, Everywhere: true})
	desk := &Desk{Store: OpenDir(dir)}
	if desk.Peek(&Memory{}, writing("/a\xff\n")) == nil || desk.Peek(&Memory{}, writing("/a\xfe\n")) != nil {
		t.Error("the grant is not for exactly its path")
	}
}

func TestRequestsFoldAndAreBounded(t *testing.T) {
	store := OpenDir(t.TempDir())
	first, _, _ := store.File(*writing("/a"))
	if again, fresh, err := store.File(*writing("/a")); err != nil || fresh || again.ID != first.ID {
		t.Errorf("%+v, %v, %v", again, fresh, err)
	}
	var err error
	for i := 0; err == nil && i <= maxSessionRequests; i++ {
		_, _, err = store.File(*writing(strings.Repeat("/a", i+2)))
	}
	if all, _ := store.Requests(); err == nil || len(all) != maxSessionRequests {
		t.Errorf("%d requests, %v", len(all), err)
	}
}

// TestUnreadableStoreGrantsNothing also shows that it is not written over.
func TestUnreadableStoreGrantsNothing(t *testing.T) {
	for line, want := range map[string]string{`{"format":2,"ops":["exec"]}`: "grants.jsonl:2: it has format 2", `{"for`: "grants.jsonl:2: the line is damaged"} {
		store := OpenDir(t.TempDir())
		g := granted(t, store, writing("/a"), Terms{Always: true, Everywhere: true})
		data, _ := os.ReadFile(store.grants.path)
		if err := os.WriteFile(store.grants.path, append(data, line...), 0o600); err != nil {
			t.Fatal(err)
		}
		answer, _ := (&Desk{Store: store}).Put(t.Context(), &Memory{}, writing("/a"))
		if answer.Outcome != audit.Refused || !strings.Contains(answer.Advice(), want) || store.Revoke(g.ID) == nil {
			t.Errorf("%+v", answer)
		}
	}
}

// TestRevocationReachesAStoreThatHasReadIt waits until the file counts as settled.
func TestRevocationReachesAStoreThatHasReadIt(t *testing.T) {
	dir := t.TempDir()
	g := granted(t, OpenDir(dir), writing("/a"), Terms{TTL: time.Hour})
	time.Sleep(sameTime + 20*time.Millisecond)
	store := OpenDir(dir)
	desk := &Desk{Store: store}
	if desk.Peek(&Memory{}, writing("/a")) == nil || store.grants.settled == (version{}) {
		t.Fatal("the grant was not found and remembered")
	}
	if err := OpenDir(dir).Revoke(g.ID); err != nil || desk.Peek(&Memory{}, writing("/a")) != nil {
		t.Errorf("it still holds: %v", err)
	}
}
