package snapshot

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestRollbackSyncsBeforeItDestroys(t *testing.T) {
	defer func() { syncfs = unix.Syncfs }()
	s := newSite(t, Limits{})
	s.sh("echo old > a; echo old > gone")
	change := func(lines string, keep func(*Snapshot, File, Effect) error, names ...string) string {
		snapshot := s.begin("one")
		dir, err := pinDir(s.workspace)
		s.must(err)
		defer dir.close()
		for _, name := range names {
			s.must(keep(snapshot, dir.in(name), Effect{Do: func() error { s.sh("f=" + name + "; " + lines); return nil }}))
		}
		s.must(snapshot.Close())
		return snapshot.ID()
	}
	create := func(s *Snapshot, f File, e Effect) error { return s.Create(f, nil, e) }
	write := func(s *Snapshot, f File, e Effect) error {
		f, err := f.pin()
		if err != nil {
			return err
		}
		defer f.close()
		return s.Write(f, e)
	}
	var seen []string
	var failure error
	syncfs = func(int) error {
		seen = append(seen, strings.Join(strings.Fields(s.read("a")+s.read("b")+s.read("c")+s.read("large")[:min(1, len(s.read("large")))]), " "))
		return failure
	}
	want := func(states string) {
		t.Helper()
		if got := strings.Join(seen, "|"); got != states {
			t.Fatalf("synced at %q, want %q", got, states)
		}
		seen = nil
	}
	s.rollback(change("rm $f", (*Snapshot).Remove, "gone"))
	want("")

	ids := []string{change("echo new > $f", write, "a"), change("echo $f > $f", create, "b", "c")}
	failure = unix.EIO
	if _, err := s.store.Rollback(ids, RollbackOptions{}); err == nil {
		t.Fatal("it went on without the sync")
	}
	want("new b c")
	failure = nil
	s.rollback(ids...)
	want("new b c")

	s.rollback(change("yes | head -c 2000000 > $f", create, "large"))
	want("old y")
}
