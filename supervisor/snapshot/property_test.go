package snapshot

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var operations = []string{
	"create", "create", "mkdir", "mkdir", "symlink", "fifo", "unlink", "unlink", "rmdir", "rename", "rename", "rename", "exchange",
	"link", "link", "write", "append", "patch", "chmod", "touch", "label",
}

// names lists what there is, so that most calls succeed.
func (s *site) names() (all, dirs []string) {
	for _, top := range []string{s.workspace, s.temp} {
		_ = filepath.WalkDir(top, func(path string, entry os.DirEntry, err error) error {
			name, _ := filepath.Rel(s.workspace, path)
			if err == nil && entry.IsDir() {
				dirs = append(dirs, name)
			}
			if err == nil && path != top {
				all = append(all, name)
			}
			return nil
		})
	}
	return all, dirs
}

func (s *site) draw(t *rapid.T) call {
	all, dirs := s.names()
	place := func() string {
		return filepath.Join(rapid.SampledFrom(dirs).Draw(t, "dir"), rapid.SampledFrom([]string{"a", "b", "c", "\xff "}).Draw(t, "name"))
	}
	c := call{op: rapid.SampledFrom(operations).Draw(t, "op"), text: rapid.StringMatching("[x-z]{1,5}").Draw(t, "text")}
	if slices.Contains(operations[:6], c.op) || all == nil {
		c.name = place()
	} else {
		c.name = rapid.SampledFrom(all).Draw(t, "file")
	}
	switch c.op {
	case "rename", "exchange", "link":
		c.text = place()
	case "chmod":
		c.text = rapid.SampledFrom([]string{"0", "200", "444", "555", "600", "755", "2775"}).Draw(t, "mode")
	}
	return c
}

// play makes a random call. Temp gets no hard links: what is done through one
// there is not seen.
func (s *site) play(t *rapid.T, in *Snapshot) {
	c := s.draw(t)
	if strings.HasPrefix(c.name, "..") || strings.HasPrefix(c.text, "..") {
		linked := s.noTemp
		for _, name := range []string{c.name, c.text} {
			linked = linked || at(s.path(name), func(f File) error {
				return walk(f, func(_ File, s *state, names []string) error {
					if s.links > 1 && names == nil {
						return os.ErrExist
					}
					return nil
				})
			}) != nil
		}
		if linked || c.op == "link" {
			return
		}
	}
	err := s.make(in, c)
	if err == nil {
		t.Logf("%q", c)
	} else if errors.As(err, new(*KeepError)) {
		t.Fatalf("not kept: %v", err)
	}
}

func randomSite(t *rapid.T) *site {
	s := newSite(t, Limits{})
	usual := largeFile
	if rapid.Bool().Draw(t, "all files are large") {
		largeFile = 1
	}
	t.Cleanup(func() {
		abandon(s.store)
		largeFile = usual
	})
	if rapid.Bool().Draw(t, "store elsewhere") {
		s.state = tempDir(t, "/dev/shm")
		s.restart(Limits{})
	}
	for _, c := range []call{{"mkdir", "a", ""}, {"create", "a/a", "1"}, {"create", "b", "2"}, {"link", "b", "a/b"}, {"mkdir", "a/c", ""}, {"create", "c", "3"}} {
		s.must(s.make(nil, c))
	}
	for range rapid.IntRange(0, 10).Draw(t, "set-up") {
		s.play(t, nil)
	}
	t.Log("set up")
	return s
}

func TestCommandsRollBackOneByOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := randomSite(t)
		var ids, trees []string
		for range rapid.IntRange(1, 3).Draw(t, "commands") {
			trees = append(trees, s.tree())
			in := s.begin("one")
			for range rapid.IntRange(1, 15).Draw(t, "calls") {
				s.play(t, in)
			}
			s.must(in.Close())
			t.Log("closed")
			ids = append(ids, in.ID())
		}
		for i, id := range slices.Backward(ids) {
			_, err := s.store.Diff([]string{id}, DiffOptions{})
			s.must(err)
			s.rollback(id)
			s.is(trees[i], "after a rollback")
		}
	})
}

func TestOverlappingCommandsRollBackTogether(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := randomSite(t)
		before := s.tree()
		var open [3]*Snapshot
		var ids []string
		for range rapid.IntRange(1, 40).Draw(t, "calls") {
			i := rapid.IntRange(0, len(open)-1).Draw(t, "command")
			if open[i] == nil {
				open[i] = s.begin("one")
				ids = append(ids, open[i].ID())
			}
			t.Log("command", i)
			if s.play(t, open[i]); rapid.IntRange(0, 5).Draw(t, "end") == 5 {
				t.Log("closed")
				s.must(open[i].Close())
				open[i] = nil
			}
		}
		s.must(s.store.Close())
		after := s.tree()
		undo := s.rollback(ids...)
		s.is(before, "after the rollback")
		if again := s.rollback(ids...); again.ID != "" {
			t.Fatalf("a second rollback did %+v", again.Changes)
		}
		if undo.ID != "" {
			s.rollback(undo.ID)
			s.is(after, "after undoing the rollback")
			s.rollback(ids...)
			s.is(before, "after rolling back once more")
		}
	})
}

var errKilled = errors.New("killed")

// untilKilled runs work that may panic with errKilled.
func untilKilled(work func()) {
	defer func() {
		if r := recover(); r != nil && r != errKilled { //nolint:errorlint // it is the value itself
			panic(r)
		}
	}()
	work()
}

func TestKilledAtAnyCall(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := randomSite(t)
		before := s.tree()
		in := s.begin("one")
		calls, late := rapid.IntRange(0, 15).Draw(t, "calls"), rapid.Bool().Draw(t, "after the call")
		s.around = func(do func() error) error {
			if calls--; calls >= 0 {
				return do()
			} else if t.Log("killed, late:", late); late {
				_ = do()
			}
			panic(errKilled)
		}
		untilKilled(func() {
			for range 40 {
				s.play(t, in)
			}
		})
		for range rapid.IntRange(0, 3).Draw(t, "killed rollbacks") {
			s.restart(Limits{})
			steps := rapid.IntRange(0, 4).Draw(t, "steps")
			t.Log("a rollback is killed after", steps)
			untilKilled(func() {
				_, err := s.store.Rollback([]string{in.ID()}, RollbackOptions{Progress: func(int, int) {
					if steps--; steps < 0 {
						abandon(s.store)
						panic(errKilled)
					}
				}})
				s.must(err)
			})
		}
		s.restart(Limits{})
		s.rollback(in.ID())
		s.is(before, "after the rollback")
	})
}

func TestKilledBetweenLinkAndRecord(t *testing.T) {
	for _, written := range []string{"kept", "other"} {
		s := newSite(t, Limits{})
		s.sh("echo old > kept; echo old > other")
		before := s.tree()
		first := s.command(call{"write", written, "new"})
		in := s.begin("one")
		s.must(s.make(in, call{"create", "made", "new"}))
		s.restart(Limits{})
		s.must(os.Link(s.path("kept"), blobPath(s.store.path(in.ID()), 1)))
		s.rollback(first, in.ID())
		s.is(before, "after the rollback")
		s.sh("test $(stat -c %h kept) = 1")
	}
}

func TestKeptTreeIsRestoredWhoeverChangedIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := randomSite(t)
		before := s.tree()
		checkpoint := rapid.Bool().Draw(t, "checkpoint")
		in, err := s.store.Begin(Meta{Checkpoint: checkpoint})
		s.must(err)
		if err := in.KeepTree(s.workspace, nil); errors.Is(err, os.ErrPermission) {
			return // a directory that its owner has closed
		} else if s.must(err); checkpoint {
			s.must(in.Close())
		}
		for range rapid.IntRange(0, 20).Draw(t, "calls") {
			s.play(t, nil)
		}
		s.must(in.Close())
		s.rollback(in.ID())
		s.is(before, "after the rollback")
	})
}

func FuzzJournal(f *testing.F) {
	r := record{kind: held, time: 1, path: "/a", state: state{mode: 0o100644, attributes: []string{"user.a", "b"}}, names: []string{"x"}}
	f.Add(append([]byte(journalMagic), frame(&r, &record{kind: made, path: "/b"})...))
	released := codec{format1: true}
	released.record(&r)
	f.Add(released.data)
	f.Fuzz(func(t *testing.T, data []byte) {
		records, _, _ := decode(data)
		if read, _, err := decode(append([]byte(journalMagic), frame(records...)...)); err != nil || len(read) != len(records) {
			t.Fatalf("%d records became %d: %v", len(records), len(read), err)
		}
	})
}
