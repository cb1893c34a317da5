package snapshot

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func (s *site) info(id string) Info {
	s.t.Helper()
	info, err := s.store.Find(id)
	s.must(err)
	return info
}

func (s *site) conflicts(want string, ids ...string) {
	s.t.Helper()
	before := s.tree()
	_, err := s.store.Rollback(ids, RollbackOptions{})
	if conflict, ok := errors.AsType[*ConflictError](err); !ok || fmt.Sprint(conflict.Conflicts) != "["+s.path(want)+"]" {
		s.t.Fatalf("want a conflict on %s, got %v", want, err)
	}
	s.is(before, "after a refused rollback")
}

func TestLaterChangesAreConflicts(t *testing.T) {
	for later, path := range map[string]string{
		"echo mine >> edited": "edited", "rm edited": "edited", "chmod +x edited": "edited", "echo mine > removed": "removed",
		"echo mine > new/file": "new/file", "echo mine > moved": "moved",
	} {
		t.Run(later, func(t *testing.T) {
			s := newSite(t, Limits{})
			s.sh("echo old | tee edited removed moved")
			before := s.tree()
			id := s.command(call{"write", "edited", "new"}, call{"unlink", "removed", ""}, call{"mkdir", "new", ""}, call{"rename", "moved", "there"})
			s.sh(later)
			after := s.tree()
			s.conflicts(path, id)
			forced, err := s.store.Rollback([]string{id}, RollbackOptions{Overwrite: true})
			s.must(err)
			s.is(before, "after a forced rollback")
			s.rollback(forced.ID)
			s.is(after, "after undoing it")
		})
	}
}

func TestChangeBetweenTwoCommandsIsAConflict(t *testing.T) {
	s := newSite(t, Limits{})
	s.sh("echo old > f")
	first := s.command(call{"write", "f", "one"})
	s.sh("echo mine >> f")
	s.conflicts("f", first, s.command(call{"append", "f", "two"}))
}

func TestOtherFilesAreLeftAlone(t *testing.T) {
	s := newSite(t, Limits{})
	s.sh("mkdir d; echo old > d/f")
	id := s.command(call{"rename", "d", "e"}, call{"write", "e/f", "new"})
	s.sh("echo mine | tee e/mine mine")
	preview, err := s.store.Preview([]string{id}, RollbackOptions{})
	paths := preview.Paths()
	if s.must(err); !slices.Equal(paths, []string{s.path("d"), s.path("d/f"), s.path("e"), s.path("e/f")}) {
		t.Errorf("paths: %q", paths)
	}
	if _, err := s.store.Rollback([]string{id}, RollbackOptions{May: func(*Preview) error { return unix.EPERM }}); !errors.Is(err, unix.EPERM) || s.read("e/f") != "new" {
		t.Errorf("a rollback that may not: %v", err)
	}
	if s.rollback(id); s.read("d/f")+s.read("d/mine")+s.read("mine") != "old\nmine\nmine\n" || s.info(id).Status != RolledBack {
		t.Errorf("%+v\n%s", s.info(id), s.tree())
	}
}

func TestContentThatIsGoneIsReported(t *testing.T) {
	s := newSite(t, Limits{})
	s.sh("echo old > f")
	id := s.command(call{"rename", "f", "g"})
	s.sh("rm g")
	result, err := s.store.Rollback([]string{id}, RollbackOptions{Overwrite: true})
	if s.must(err); fmt.Sprint(result.Lost) != "["+s.path("f")+"]" {
		t.Errorf("lost: %q", result.Lost)
	}
}

func TestAlteredBlobIsNotRestored(t *testing.T) {
	s := newSite(t, Limits{})
	s.sh("echo old | tee f g; touch -d 2001-01-01 f")
	id := s.command(call{"unlink", "f", ""}, call{"unlink", "g", ""})
	s.must(os.WriteFile(blobPath(s.store.path(id), 1), []byte("bad\n"), 0))
	result, err := s.store.Rollback([]string{id}, RollbackOptions{})
	if s.must(err); fmt.Sprint(result.Lost) != "["+s.path("f")+"]" || s.read("f")+s.read("g") != "old\n" {
		t.Errorf("lost %q\n%s", result.Lost, s.tree())
	}
}

func TestRunningProgramIsReplaced(t *testing.T) {
	s := newSite(t, Limits{})
	s.sh("cp /bin/cat program")
	before := s.tree()
	id := s.command(call{"append", "program", "x"})
	cmd := exec.Command(s.path("program"))
	stdin, _ := cmd.StdinPipe()
	s.must(cmd.Start())
	defer func() { stdin.Close(); _ = cmd.Wait() }()
	s.rollback(id)
	s.is(before, "after the rollback")
}

func TestCosts(t *testing.T) {
	s := newSite(t, Limits{Quota: 5 << 20})
	s.sh("head -c 3000000 /dev/urandom > log; mkdir d; cp log d/big; truncate -s 100G sparse")
	const little = 10_000
	for name, calls := range map[string][]call{
		"a file that comes and goes": {{"create", "t", strings.Repeat("x", 1<<20)}, {"append", "t", "x"}, {"rename", "t", "u"}, {"unlink", "u", ""}},
		"renames":                    {{"rename", "d", "e"}, {"rename", "e/big", "e/large"}, {"rename", "e/large", "e/big"}, {"rename", "e", "d"}},
		"a mode":                     {{"chmod", "log", "600"}},
		"a sparse file":              {{"patch", "sparse", "x"}},
	} {
		if info := s.info(s.command(calls...)); info.Bytes > little {
			t.Errorf("%s took %d bytes", name, info.Bytes)
		}
	}
	old := s.read("log")
	var ids []string
	for range 5 { // five copies would not fit
		ids = append(ids, s.command(call{"append", "log", "line\n"}, call{"append", "log", "line\n"}))
	}
	if s.rollback(ids[3:]...); s.read("log") != old+strings.Repeat("line\n", 6) {
		t.Error("the log is not as after three commands")
	}
	if s.rollback(ids[:3]...); s.read("log") != old {
		t.Error("the log is not as at first")
	}
}

func TestQuotaPrunesEndedSessionsFirst(t *testing.T) {
	limits := Limits{Quota: 150_000}
	s := newSite(t, limits)
	s.sh("for f in a b c; do head -c 100000 /dev/urandom > $f; done")
	old := s.command(call{"unlink", "a", ""})
	s.restart(limits)
	in := s.begin("two")
	s.must(s.make(in, call{"unlink", "b", ""}))
	if _, err := s.store.Find(old); err == nil {
		t.Error("the old snapshot is still there")
	}
	if err := s.make(in, call{"unlink", "c", ""}); !errors.As(err, new(*KeepError)) || s.read("c") == "" {
		t.Errorf("over the quota: %v", err)
	}
	if err := s.store.Close(); err != nil || len(s.pruned.Snapshots) != 1 || s.pruned.Snapshots[0].ID != old || !strings.Contains(s.pruned.Notice(), s.path("a")) {
		t.Errorf("pruned %+v: %v", s.pruned, err)
	}
}

func TestPruningMarksACutSession(t *testing.T) {
	s := newSite(t, Limits{})
	ids := []string{s.command(call{"mkdir", "a", ""}), s.command(call{"mkdir", "b", ""}), s.command(call{"mkdir", "c", ""})}
	s.restart(Limits{Keep: 2})
	if err := s.store.Prune(PruneOptions{}); err != nil || len(s.pruned.Snapshots) != 1 || s.pruned.Snapshots[0].ID != ids[0] || !s.info(ids[1]).Cut {
		t.Errorf("pruned %+v: %v", s.pruned, err)
	}
}

func TestExplicitSnapshot(t *testing.T) {
	s := newSite(t, Limits{})
	s.sh("mkdir d; echo old > d/f; ln -s d link")
	in, err := s.store.Begin(Meta{Undo: &Undo{Line: "undo \xff", Key: "k"}})
	s.must(err)
	for _, name := range []string{"missing", "link/f"} {
		if err := in.KeepTree(s.path(name), nil); err == nil {
			t.Errorf("%s was kept", name)
		}
	}
	if err := in.KeepTree(s.path("d"), func(_ string, dir bool) error { return map[bool]error{false: unix.EPERM}[dir] }); !errors.Is(err, unix.EPERM) {
		t.Errorf("what may not be kept: %v", err)
	}
	s.must(in.KeepOutput("pods", "kubectl get pods", strings.NewReader("web-1\n")))
	s.must(in.Close())
	diffs, err := s.store.Diff([]string{in.ID()[:4]}, DiffOptions{})
	if s.must(err); len(diffs) != 1 || diffs[0].Patch != "web-1\n" || s.info(in.ID()).Undo.Line != "undo \xff" {
		t.Errorf("%+v of %+v", diffs, s.info(in.ID()))
	}
	s.must(in.Discard())
	if infos, _ := s.store.List(Filter{}); infos != nil {
		t.Errorf("left: %+v", infos)
	}
}

func TestDiffShowsWhatTheCommandLeft(t *testing.T) {
	s := newSite(t, Limits{})
	s.sh(`echo one | tee f secret lost; printf '\0a' > binary`)
	id := s.command(call{"write", "f", "two\n"}, call{"write", "secret", "two\n"}, call{"write", "lost", "two\n"}, call{"append", "binary", "b"})
	s.command(call{"write", "f", "three\n"})
	s.sh("echo other > lost")
	diffs, err := s.store.Diff([]string{id}, DiffOptions{Show: func(path string) bool { return path != s.path("secret") }})
	s.must(err)
	var got []string
	for _, d := range diffs {
		got = append(got, fmt.Sprint(d.Notes, d.Patch))
	}
	if want := []string{
		"[binary (2 B -> 3 B)]", "[]@@ -1 +1 @@\n-one\n+two\n", "[changed or moved since, and no snapshot holds what this command left (4 B -> 4 B)]",
		"[content withheld (4 B -> 4 B)]",
	}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestNewerFormatIsRefusedAndNotPruned(t *testing.T) {
	s := newSite(t, Limits{})
	id := s.command(call{"mkdir", "d", ""})
	s.restart(Limits{})
	s.must(os.WriteFile(s.store.path(id, infoFile), []byte(`{"format":3}`), 0))
	_ = s.store.Prune(PruneOptions{All: true})
	if _, err := s.store.Rollback([]string{id}, RollbackOptions{}); s.pruned.Snapshots != nil || err == nil || !strings.Contains(err.Error(), "upgrade guard") {
		t.Errorf("pruned %+v: %v", s.pruned, err)
	}
}

func TestClosedDirectoryStaysClosedWhenItLeaves(t *testing.T) {
	s := newSite(t, Limits{})
	s.sh("mkdir -p d/closed; echo x > d/closed/f; chmod 400 d/closed")
	before := s.tree()
	id := s.command(call{"rename", "d", "../temp/d"})
	s.sh("[ $(stat -c %a ../temp/d/closed) = 400 ]")
	s.rollback(id)
	s.is(before, "after the rollback")
}

func TestConflictIsOneLine(t *testing.T) {
	s := newSite(t, Limits{})
	id := s.command(call{"create", "a\nb", "theirs"})
	s.sh("echo mine | tee a*")
	if _, err := s.store.Rollback([]string{id}, RollbackOptions{}); err == nil || !strings.Contains(err.Error(), `/a\nb has changed`) {
		t.Errorf("got %q", err)
	}
}

func TestCallThatWouldFailKeepsItsOwnError(t *testing.T) {
	s := newSite(t, Limits{})
	entry := File{FD: unix.AT_FDCWD, Name: s.path(strings.Repeat("x", 300)), Path: s.path("x")}
	for impossible, want := range map[error]string{nil: "keep " + entry.Path + ": file name too long", unix.EACCES: "permission denied"} {
		if err := s.begin("one").Remove(entry, Effect{Possible: func() error { return impossible }}); fmt.Sprint(err) != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
