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

// TestPowerCut damages a snapshot as file systems do that lose what was not synced.
func TestPowerCut(t *testing.T) {
	start := func(t *testing.T) (*site, string) {
		s := newSite(t, Limits{})
		s.state = tempDir(t, "/dev/shm") // so that nothing is cloned or moved
		s.restart(Limits{})
		s.sh("seq 100000 | tee edited > replaced")
		id := s.command(call{"write", "edited", "new"}, call{"create", "t", "new"}, call{"rename", "t", "replaced"})
		return s, id
	}
	for name, damage := range map[string]string{
		"empty": ": > $f", "zeros": "n=$(stat -c %s $f); : > $f; truncate -s $n $f", "a page": "dd if=/dev/zero of=$f bs=4096 seek=70 count=1 conv=notrunc",
	} {
		t.Run(name, func(t *testing.T) {
			s, id := start(t)
			s.sh("for f in " + s.store.path(id) + "/[12]; do " + damage + "; done")
			result, err := s.store.Rollback([]string{id}, RollbackOptions{})
			if s.must(err); len(result.Lost) != 2 || s.read("edited")+s.read("replaced") != "newnew" {
				t.Errorf("lost %q\n%s", result.Lost, s.tree())
			}
		})
	}
	t.Run("journal", func(t *testing.T) {
		s, id := start(t)
		s.sh("truncate -s 300 " + s.store.path(id, journalFile))
		if _, err := s.store.Rollback([]string{id}, RollbackOptions{}); err == nil || !strings.Contains(err.Error(), "power cut") || s.read("edited") != "new" {
			t.Error(err)
		}
	})
	t.Run("while it was open", func(t *testing.T) {
		s, id := start(t)
		info := s.info(id)
		info.Status, info.Journal, info.Start = Running, 0, info.Start.AddDate(-20, 0, 0)
		s.must(s.store.writeInfo(&info))
		if _, err := s.store.Rollback([]string{id}, RollbackOptions{}); err == nil || !strings.Contains(err.Error(), "went down") || s.read("edited") != "new" {
			t.Error(err)
		}
		if _, err := s.store.Rollback([]string{id}, RollbackOptions{Overwrite: true}); err != nil || s.read("edited") == "new" {
			t.Error(err)
		}
	})
}
