package snapshot

import (
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// nextTick waits until files get another time than they have so far.
func nextTick() { time.Sleep(2 * clockTick) }

func TestEditThatKeepsSizeAndTimeIsAConflict(t *testing.T) {
	const hidden = "touch -r f ../temp/time; echo HID > f; touch -r ../temp/time f"
	for name, c := range map[string]struct {
		later    func(*site)
		conflict bool
	}{
		"by another program":   {func(s *site) { s.sh(hidden) }, true},
		"by a later command":   {func(s *site) { s.command(call{"write", "f", "HID\n"}, call{"touch", "f", "x"}) }, true},
		"that was rolled back": {func(s *site) { s.rollback(s.command(call{"write", "f", "HID\n"})) }, false},
		"none, but a new link": {func(s *site) { s.sh("ln f ../temp/link") }, false},
		"none, but renames":    {func(s *site) { s.command(call{"rename", "f", "g"}, call{"rename", "g", "f"}) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, Limits{})
			s.sh("echo old > f")
			id := s.command(call{"write", "f", "new\n"}, call{"touch", "f", "x"})
			nextTick()
			if c.later(s); c.conflict {
				s.conflicts("f", id)
			} else if s.rollback(id); s.read("f") != "old\n" {
				t.Error(s.tree())
			}
		})
	}
}

func TestTouchOutdatesWhatWasBuiltSince(t *testing.T) {
	s := newSite(t, Limits{})
	s.sh("echo old | tee edited removed; touch -d 2001-01-01 edited removed")
	id := s.command(call{"write", "edited", "new"}, call{"unlink", "removed", ""})
	if preview, _ := s.store.Preview([]string{id}, RollbackOptions{}); preview.Outrun {
		t.Error("no command has come since")
	}
	s.command(call{"create", "built", "new"})
	result, err := s.store.Rollback([]string{id}, RollbackOptions{Touch: true})
	if s.must(err); !result.Outrun || s.read("edited")+s.read("removed") != "old\nold\n" {
		t.Errorf("%+v", result)
	}
	s.sh("[ edited -nt built ]; [ removed -nt built ]")
}

func TestSearchForALinkEndsWhereItIsFound(t *testing.T) {
	s := newSite(t, Limits{})
	s.sh("mkdir -p near/a far; echo x > near/a/f; ln near/a/f near/g; touch far/other")
	before := s.tree()
	id := s.command(call{"unlink", "near/a/f", ""})
	kept, err := os.Stat(s.path("near/g"))
	s.must(err)
	listed := s.opens("far", func() { s.rollback(id) })
	if now, err := os.Stat(s.path("near/a/f")); err != nil || !os.SameFile(now, kept) || listed {
		t.Errorf("the other directory was listed: %v; %v", listed, err)
	}
	s.is(before, "after the rollback")
}

// opens reports whether work opens a directory.
func (s *site) opens(dir string, work func()) bool {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	s.must(err)
	defer unix.Close(fd)
	_, err = unix.InotifyAddWatch(fd, s.path(dir), unix.IN_OPEN)
	s.must(err)
	work()
	n, _ := unix.Read(fd, make([]byte, 4096))
	return n > 0
}
