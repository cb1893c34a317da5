package snapshot

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"guard/audit"
)

// contents returns each regular file's text, by its name in the workspace.
func (s *site) contents() map[string]string {
	texts := map[string]string{}
	var d disk
	defer d.close()
	var look func(name string)
	look = func(name string) {
		switch now, _ := d.stat(s.path(name)); {
		case now.is(unix.S_IFREG):
			d.read(s.path(name), &now, func(f File) {
				data, _ := os.ReadFile(f.handle())
				texts[name] = string(data)
			})
		case now.is(unix.S_IFDIR):
			names, _ := d.list(s.path(name))
			for _, entry := range names {
				look(filepath.Join(name, entry))
			}
		}
	}
	look(".")
	return texts
}

// marks returns the user's marks that are somewhere in the workspace.
func (s *site) marks() (marks []string) {
	for _, text := range s.contents() {
		for _, part := range strings.Split(text, "<")[1:] {
			if mark, _, whole := strings.Cut(part, ">"); whole {
				marks = append(marks, mark)
			}
		}
	}
	return marks
}

// crowd is a site in which commands, their background writers and the user take turns.
type crowd struct {
	*site
	open [2]*Snapshot
	ids  []string
	// held are the descriptors that commands have open for writing, and outside the user's.
	held    [2][]*os.File
	outside []*os.File
	edits   int
}

func (c *crowd) mark() string {
	c.edits++
	return fmt.Sprintf("<user %d>", c.edits)
}

func (c *crowd) regularFile(t *rapid.T) (name string, ok bool) {
	all, _ := c.names()
	all = slices.DeleteFunc(all, func(name string) bool {
		info, err := os.Lstat(c.path(name))
		return err != nil || !info.Mode().IsRegular() || strings.HasPrefix(name, "..")
	})
	if len(all) == 0 {
		return "", false
	}
	return c.path(rapid.SampledFrom(all).Draw(t, "file")), true
}

func (c *crowd) end(i int) {
	for _, f := range c.held[i] {
		f.Close()
	}
	if c.held[i] = nil; c.open[i] != nil {
		c.must(c.open[i].Close())
		c.open[i] = nil
	}
}

func (c *crowd) step(t *rapid.T) {
	i := rapid.IntRange(0, 1).Draw(t, "command")
	what := rapid.SampledFrom([]string{"call", "call", "call", "call", "replace", "hold", "write", "end", "edit", "save", "user holds", "user writes", "tick"}).Draw(t, "step")
	if c.open[i] == nil && (what == "call" || what == "hold" || what == "replace") {
		c.open[i] = c.begin("one")
		c.ids = append(c.ids, c.open[i].ID())
	}
	name, ok := c.regularFile(t)
	t.Log(i, what, name)
	switch {
	case what == "call":
		c.play(t, c.open[i])
	case what == "end":
		c.end(i)
	case what == "tick":
		c.store.mu.Lock()
		c.store.sweepWatched()
		c.store.mu.Unlock()
	case what == "write":
		for _, f := range c.held[i] {
			_, _ = f.WriteString("w")
		}
	case what == "user writes":
		for _, f := range c.outside {
			_, _ = f.WriteString(c.mark())
		}
	case !ok:
	case what == "replace":
		name, _ = filepath.Rel(c.workspace, name)
		if c.make(c.open[i], call{"create", name + ".new", "n"}) == nil {
			c.must(c.make(c.open[i], call{"rename", name + ".new", name}))
		}
	case what == "hold":
		_ = at(name, func(entry File) error {
			file, err := entry.pin()
			c.must(err)
			defer file.close()
			return c.open[i].Write(file, Effect{Opens: true, Do: func() error {
				f, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND, 0)
				if err == nil {
					c.held[i] = append(c.held[i], f)
				}
				return err
			}})
		})
	case what == "save":
		if os.WriteFile(name+"~", []byte(c.mark()), 0o644) == nil {
			c.must(os.Rename(name+"~", name))
		}
	default:
		if f, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND, 0); err == nil && what == "edit" {
			_, _ = f.WriteString(c.mark())
			f.Close()
		} else if err == nil {
			c.outside = append(c.outside, f)
		}
	}
}

// A rollback without force may be refused, and then changes nothing. It never takes away what the user wrote.
func TestNoByteOfTheUsersIsLost(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := &crowd{site: randomSite(t)}
		c.noTemp = true // what is moved in from there, a rollback removes
		before := c.tree()
		for range rapid.IntRange(1, 30).Draw(t, "steps") {
			c.step(t)
		}
		c.end(0)
		c.end(1)
		for _, f := range c.outside {
			f.Close()
		}
		c.must(c.store.Close())
		if c.ids == nil {
			return
		}
		ids, options := c.ids, RollbackOptions{}
		if rapid.Bool().Draw(t, "one command") {
			ids = []string{rapid.SampledFrom(ids).Draw(t, "id")}
		}
		if name, ok := c.regularFile(t); ok && rapid.Bool().Draw(t, "one file") {
			options.Paths = []audit.Text{audit.Text(name)}
		}
		after, marks := c.tree(), c.marks()
		result, err := c.store.Rollback(ids, options)
		switch {
		case err != nil && (c.edits+len(c.outside) == 0 && len(ids) == len(c.ids) && options.Paths == nil || result.ID != ""):
			t.Fatalf("%v\n%s", err, c.journals())
		case err != nil:
			c.is(after, "after a refused rollback")
		case c.edits == 0 && len(ids) == len(c.ids) && options.Paths == nil:
			c.is(before, "after the rollback")
		}
		now := c.marks()
		for _, mark := range marks {
			if !slices.Contains(now, mark) {
				t.Fatalf("%q is lost by a rollback of %s %s\n%s", mark, ids, options.Paths, c.journals())
			}
		}
	})
}

// Undoing some paths brings those back and no others, and the rest can still be undone.
func TestSomePathsRollBackAlone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := randomSite(t)
		before, was := s.tree(), s.contents()
		var ids []string
		for range rapid.IntRange(1, 2).Draw(t, "commands") {
			in := s.begin("one")
			for range rapid.IntRange(1, 10).Draw(t, "calls") {
				s.play(t, in)
			}
			s.must(in.Close())
			ids = append(ids, in.ID())
		}
		after, is := s.tree(), s.contents()
		whole, err := s.store.Preview(ids, RollbackOptions{})
		if s.must(err); whole.Changes == nil {
			return
		}
		change := whole.Changes[rapid.IntRange(0, len(whole.Changes)-1).Draw(t, "change")]
		t.Log("undo", change.Action, change.Path, change.From)
		result, err := s.store.Rollback(ids, RollbackOptions{Paths: []audit.Text{change.Path}})
		if err != nil && strings.Contains(err.Error(), "alone") {
			s.is(after, "after a refused rollback")
			return
		} else if err != nil || result.Lost != nil {
			t.Fatalf("%v, lost %q\n%s", err, result.Lost, s.journals())
		}
		now, moves := s.contents(), slices.ContainsFunc(whole.Changes, func(c Change) bool { return c.From != "" })
		name, _ := filepath.Rel(s.workspace, string(change.Path))
		for other, text := range is {
			// Another name of the same file, and what lay where a directory was, change with it.
			alone := !regexp.MustCompile(`(?m)^/` + regexp.QuoteMeta(strings.ToValidUTF8(other, "?")) + ` \d+ \S+ links=[2-9]`).MatchString(strings.ToValidUTF8(before+after, "?"))
			if related := strings.HasPrefix(other+"/", name+"/") || strings.HasPrefix(name, other+"/"); !moves && alone && !related && now[other] != text {
				t.Fatalf("%s changed too\n%s", other, s.journals())
			}
		}
		if !moves && now[name] != was[name] {
			t.Fatalf("%s holds %q, not %q\n%s", name, now[name], was[name], s.journals())
		}
		if result.ID != "" && rapid.Bool().Draw(t, "redo") {
			s.rollback(result.ID)
			s.is(after, "after undoing the rollback")
		}
		s.rollback(ids...)
		s.is(before, "after rolling back the rest")
	})
}
