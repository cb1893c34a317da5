package daemon

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"go.uber.org/zap"

	"guard/audit"
	"guard/supervisor/config"
	"guard/supervisor/daemon/link"
)

const adminGroup = 4000

// people are the callers' made-up credentials. Each has a socket of their own.
var people = map[string]peer{
	"alice": {uid: 1001, name: "alice", named: true},
	"bob":   {uid: 1002, name: "bob", named: true},
	"carol": {uid: 1003, name: "carol", named: true, groups: []uint32{adminGroup}},
	"alias": {uid: 1001, name: "alias", named: true},
	"sub1":  {uid: 100001, name: "100001"},
	"sub2":  {uid: 100002, name: "100002"},
}

// host is a daemon and its users.
type host struct {
	*testing.T
	*Daemon
	dir      string
	settings config.Settings
	stop     func()
}

func newHost(t *testing.T, change func(*config.Daemon)) *host {
	t.Parallel()
	dir, err := os.MkdirTemp("", "guard") // short enough for a socket
	h := &host{T: t, dir: dir}
	h.must(err)
	h.settings.Log.Seal = true
	h.settings.Daemon = config.Daemon{AdminGroup: fmt.Sprint(adminGroup), SelfApproval: true, Quota: 1e9, Rate: 1e6, Connections: 64}
	if change != nil {
		change(&h.settings.Daemon)
	}
	h.start()
	t.Cleanup(func() {
		h.stop()
		_ = os.RemoveAll(dir)
	})
	return h
}

func (h *host) start() {
	d, err := Open(filepath.Join(h.dir, "daemon"), h.settings, zap.NewNop())
	h.must(err)
	d.identify = func(conn *net.UnixConn) (peer, error) {
		return people[strings.TrimSuffix(filepath.Base(conn.LocalAddr().String()), ".sock~")], nil
	}
	// A process cannot see its own locks, so the end-to-end tests cover the proof.
	d.prove = func(_ *peer, conn *net.UnixConn) error {
		_, err := conn.Read([]byte{0})
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	for name := range people {
		listener, err := Listen(string(h.socket(name)))
		h.must(err)
		serving.Go(func() { d.Serve(ctx, listener) })
	}
	h.Daemon, h.stop = d, func() {
		cancel()
		serving.Wait()
		d.Close()
	}
}

func (h *host) restart() {
	h.stop()
	h.start()
}

func (h *host) socket(who string) link.Socket { return link.Socket(filepath.Join(h.dir, who+".sock")) }
func (h *host) home(who string) string        { return filepath.Join(h.dir, who) }

func (h *host) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h *host) refused(err error, says string) {
	h.Helper()
	if err == nil || !strings.Contains(err.Error(), says) {
		h.Fatalf("want an error with %q, got %v", says, err)
	}
}

func (h *host) eventually(what string, done func() bool) {
	h.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			h.Fatal("never happened:", what)
		}
	}
}

// session is one process's part in a log. It always says that it is root's.
type session struct {
	*audit.Writer
	*link.Sender
	h   *host
	who string
}

func (h *host) open(who, id string, open func(string, audit.Session) (*audit.Writer, error)) *session {
	w, err := open(h.home(who), audit.Session{ID: id, User: "root"})
	h.must(err)
	sender, err := h.socket(who).Send(h.home(who), w, func() {})
	h.must(err)
	return &session{w, sender, h, who}
}

func (h *host) create(who, id string) *session { return h.open(who, id, audit.Create) }

func (s *session) read(paths ...string) *session {
	for _, path := range paths {
		s.h.must(s.Append(&audit.Record{Event: audit.Read, Path: path, Decision: audit.Allow}, audit.Batched))
	}
	return s
}

// end returns why the log could not be delivered.
func (s *session) end() error {
	s.h.must(s.Writer.Close(0, audit.Summary{}))
	_ = s.Sender.Close() // on a slow machine it leaves the rest
	return s.h.flush(s.who)
}

func (h *host) flush(who string) error {
	_, err := h.socket(who).Flush(h.Context(), h.home(who))
	return err
}

func numbered(prefix string, n int) (paths []string) {
	for i := range n {
		paths = append(paths, fmt.Sprintf("/%s/%d", prefix, i))
	}
	return paths
}

// reads returns the paths in the copies of a user's sessions, and "gap" for each gap.
func (h *host) reads(user string) (paths []string) {
	h.Helper()
	filter := audit.Filter{Users: []string{user}, Events: []audit.Event{audit.Read, audit.Gap}}
	for e, err := range audit.Dir(h.stateDir).Entries(audit.Query{Filter: filter}) {
		if h.must(err); e.Event == audit.Gap {
			e.Path = "gap"
		}
		paths = append(paths, e.Path)
	}
	return paths
}

func (h *host) has(user string, want ...string) {
	h.Helper()
	if got := h.reads(user); !slices.Equal(got, want) {
		h.Fatalf("%s has %d records, want %d: %.200q", user, len(got), len(want), fmt.Sprint(got))
	}
	if v, err := audit.Verify(h.stateDir, "", ""); err != nil || !v.OK() {
		h.Fatalf("the copies do not verify: %+v, %v", v, err)
	}
}

func TestNobodyTakesAnothersSession(t *testing.T) {
	h, id := newHost(t, nil), uuid.NewString()
	h.must(h.create("bob", id).read("/bob/first").end())
	h.must(h.create("alice", id).read("/alice").end())
	spare := ""
	for info, err := range audit.Dir(h.stateDir).Sessions("") {
		if h.must(err); info.User == "alice" {
			spare = info.ID
		}
	}
	for _, taken := range []string{spare, spare[:8], audit.Last, strings.ToUpper(id)} {
		h.must(h.create("bob", taken).read("/bob").end())
	}
	// The very files of her log, with more in them.
	other := h.open("alice", uuid.NewString(), audit.DefaultStorage().Join).read("/shared")
	h.must(other.end())
	h.must(os.RemoveAll(h.home("bob")))
	h.must(os.CopyFS(h.home("bob"), os.DirFS(h.home("alice"))))
	logs, err := audit.Logs(h.home("bob"))
	h.must(err)
	h.must(h.open("bob", logs[1].ID, audit.DefaultStorage().Join).read("/forged").end())

	h.has("alice", "/alice", "/shared")
	h.has("bob", "/bob/first", "/bob", "/bob", "/bob", "/bob", "/shared", "/forged")
	l, err := audit.Find(h.stateDir, spare[:8])
	if h.must(err); l.ID != spare || spare == id {
		t.Errorf("the prefix of %s finds %s", spare, l.ID)
	}
}

func TestProcessesOfASessionDeliverTogether(t *testing.T) {
	h, id := newHost(t, nil), uuid.NewString()
	var want []string
	for round := range 3 {
		var all sync.WaitGroup
		for process := range 8 {
			paths := numbered(fmt.Sprint(round, "-", process), 300)
			want = append(want, paths...)
			all.Go(func() { _ = h.open("alice", id, audit.DefaultStorage().Join).read(paths...).end() })
		}
		all.Wait()
		h.restart()
	}
	h.must(h.flush("alice"))
	if got := h.reads("alice"); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("got %d records, want %d", len(got), len(want))
	}
}

func TestSharedSessionBeginsAgain(t *testing.T) {
	h, id := newHost(t, nil), uuid.NewString()
	h.must(h.open("alice", id, audit.DefaultStorage().Join).read("/1", "/2").end())
	h.must(os.RemoveAll(h.home("alice")))
	h.must(h.open("alice", id, audit.DefaultStorage().Join).read("/3").end())
	h.has("alice", "/1", "/2", "/3")
}

func TestRenamedAccountKeepsItsSession(t *testing.T) {
	h, id := newHost(t, nil), uuid.NewString()
	h.must(h.open("alice", id, audit.DefaultStorage().Join).read("/1").end())
	h.restart()
	h.must(os.Rename(h.home("alice"), h.home("alias")))
	h.must(h.open("alias", id, audit.DefaultStorage().Join).read("/2").end())
	h.has("alice", "/1", "/2")
}

func TestLongAndDamagedLines(t *testing.T) {
	h := newHost(t, nil)
	h.stop()
	long := strings.Repeat("/x", link.BatchSize)
	s := h.create("alice", uuid.NewString()).read("/1", long, strings.Repeat("x", link.LongestLine), "/damaged", "/2")
	h.refused(s.end(), "does not answer")
	text, err := os.ReadFile(s.Path())
	h.must(err)
	h.must(os.WriteFile(s.Path(), []byte(strings.Replace(string(text), `"/damaged"`, `/damaged`, 1)), 0o600))
	h.start()
	h.must(h.flush("alice"))
	h.has("alice", "/1", long, "gap", "gap", "/2")
}

func TestALogIsOwedUntilItsCopyIsSynced(t *testing.T) {
	h := newHost(t, nil)
	s := h.create("alice", uuid.NewString())
	// With a second holder, the copy is not closed, which would sync it too.
	h.eventually("the copy is open", func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		for _, held := range h.copies {
			held.holders++
			h.Cleanup(func() { h.releaseCopy(held) })
		}
		return len(h.copies) > 0
	})
	h.must(s.read("/1", "/2").end())
	ledger, err := os.ReadFile(filepath.Join(audit.LogDir(h.stateDir), "ledger"))
	if h.must(err); !strings.Contains(string(ledger), `"synced":4,`) {
		t.Errorf("the log counts as delivered, and the ledger has %s", ledger)
	}
}

func TestDeletedLogIsNotOwedForEver(t *testing.T) {
	h := newHost(t, nil)
	h.stop()
	s := h.create("alice", uuid.NewString())
	h.refused(s.end(), "does not answer")
	h.must(os.Remove(s.Path()))
	h.start()
	h.must(h.flush("alice"))
	if left, _ := os.ReadDir(h.home("alice") + "/outbox"); len(left) > 0 {
		t.Errorf("the outbox has %v", left)
	}
}

func TestQuotaHoldsOneUserAndLosesNothing(t *testing.T) {
	const quota = 200_000
	h := newHost(t, func(d *config.Daemon) { d.Quota = quota })
	flood := numbered("flood", 5000)
	h.refused(h.create("bob", uuid.NewString()).read(flood...).end(), "quota of 200 kB")
	h.restart()
	h.refused(h.create("bob", uuid.NewString()).read("/later").end(), "quota of 200 kB")
	var size int64
	logs, err := audit.Logs(h.stateDir)
	h.must(err)
	for _, l := range logs {
		info, err := os.Stat(l.Path)
		h.must(err)
		size += info.Size()
	}
	if size > quota+2*link.BatchSize {
		t.Errorf("the copies take %d bytes", size)
	}
	h.must(h.create("alice", uuid.NewString()).read("/alice").end())
	v, err := audit.Verify(h.stateDir, "", "")
	h.must(err)
	if short := slices.DeleteFunc(v.Sessions, func(s audit.Verified) bool { return s.Verdict != audit.Lost }); len(short) != 2 {
		t.Errorf("two copies are short, and verify names %+v", short)
	}
	if got := h.reads("alice"); !slices.Equal(got, []string{"/alice"}) {
		t.Errorf("alice has %q", got)
	}

	h.settings.Daemon.Quota = 1e9
	h.must(h.Reload(h.settings))
	h.must(h.flush("bob"))
	h.has("bob", append(flood, "/later")...)
}

func TestUIDsWithNoAccountShareOneQuota(t *testing.T) {
	h := newHost(t, func(d *config.Daemon) { d.Quota = 100_000 })
	h.refused(h.create("sub1", uuid.NewString()).read(numbered("flood", 5000)...).end(), "quota")
	h.refused(h.create("sub2", uuid.NewString()).read("/more").end(), "quota")
}

func TestRateHoldsOnlyTheUserWhoFloods(t *testing.T) {
	h := newHost(t, func(d *config.Daemon) { d.Rate = 100 })
	flood := numbered("flood", 20_000) // more than three minutes' worth
	s := h.create("bob", uuid.NewString()).read(flood...)
	h.eventually("the flood arrives", func() bool { return len(h.reads("bob")) > 0 })
	h.must(h.create("alice", uuid.NewString()).read("/alice").end())
	if h.has("alice", "/alice"); len(h.reads("bob")) == len(flood) {
		t.Error("the flood was taken at once")
	}
	h.settings.Daemon.Rate = 1e6
	h.restart()
	h.must(s.end())
	h.has("bob", flood...)
}

func TestConnectionsAreCountedForEachUser(t *testing.T) {
	h := newHost(t, func(d *config.Daemon) { d.Connections = 2 })
	for range 2 {
		store := h.storeOf("bob", false)
		defer runtime.KeepAlive(store) // and so its connection
		_, err := store.Grants()
		h.must(err)
	}
	_, err := h.socket("bob").Hello()
	h.refused(err, "2 connections of bob's already")
	_, err = h.socket("alice").Hello()
	h.must(err)
}

func TestStopIsForTheOwnerAndAdmins(t *testing.T) {
	h := newHost(t, nil)
	for _, by := range []string{"alice", "carol"} {
		id, told := uuid.NewString(), make(chan string, 100)
		s := h.create("alice", id)
		s.Offer(link.Tree{Stop: func(by string) { told <- by }, Latencies: func() []time.Duration { return nil }})
		h.eventually("the session is live", func() bool { return strings.Contains(string(h.expose()), "guard_sessions 1") })
		_, err := h.socket("bob").Stop(id)
		h.refused(err, "no live session")
		stopped := make(chan error)
		go func() {
			_, err := h.socket(by).Stop(id[:8])
			stopped <- err
		}()
		select {
		case err := <-stopped:
			t.Fatalf("the stop did not reach the session: %v", err)
		case got := <-told:
			if got != by {
				t.Errorf("stopped by %s, want %s", got, by)
			}
		}
		h.must(s.end())
		h.must(<-stopped)
	}
}
