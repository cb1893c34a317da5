package snapshot

import (
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/aymanbagabas/go-udiff"
	"golang.org/x/sys/unix"
)

type tester interface {
	Helper()
	Log(...any)
	Fatalf(string, ...any)
	Cleanup(func())
}

// site is a workspace, a temp directory beside it, and a store. It makes calls as
// the gate does.
type site struct {
	t                      tester
	workspace, temp, state string
	store                  *Store
	pruned                 Pruned
	// noTemp keeps random calls out of temp.
	noTemp bool
	// around, if set, is given each call to make.
	around func(do func() error) error
}

func tempDir(t tester, in string) string {
	dir, err := os.MkdirTemp(in, "snapshot-")
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(func() {
		if os.RemoveAll(dir) != nil {
			_ = exec.Command("chmod", "-R", "u+rwx", dir).Run()
			_ = os.RemoveAll(dir)
		}
	})
	return dir
}

func newSite(t tester, limits Limits) *site {
	dir := tempDir(t, "")
	s := &site{t: t, workspace: dir + "/work", temp: dir + "/temp", state: dir + "/state"}
	s.must(os.Mkdir(s.workspace, 0o755))
	s.must(os.Mkdir(s.temp, 0o755))
	s.restart(limits)
	return s
}

// restart leaves the store as a kill would, and opens it anew.
func (s *site) restart(limits Limits) {
	if s.store != nil {
		abandon(s.store)
	}
	store := Open(s.state, limits)
	s.store, store.OnPrune = store, s.pruned.Add
	s.t.Cleanup(func() { abandon(store) })
}

func abandon(st *Store) {
	st.awaitSums()
	st.background.Wait()
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.watcher.close(); st.timer != nil {
		st.timer.Stop()
	}
	st.timer = nil
	defer clear(st.sessions)
	for s := range st.open {
		s.release()
	}
	for _, lock := range st.sessions {
		lock.Close()
	}
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("%v", err)
	}
}

func (s *site) path(name string) string { return filepath.Join(s.workspace, name) }

func (s *site) sh(lines string) {
	s.t.Helper()
	cmd := exec.Command("sh", "-ec", lines)
	cmd.Dir = s.workspace
	if out, err := cmd.CombinedOutput(); err != nil {
		s.t.Fatalf("%s: %v: %s", lines, err, out)
	}
}

func (s *site) read(name string) string {
	data, _ := os.ReadFile(s.path(name))
	return string(data)
}

func (s *site) begin(session string) *Snapshot {
	s.t.Helper()
	snapshot, err := s.store.Begin(Meta{Session: session, Workspace: sorted([]string{s.workspace})[0]})
	s.must(err)
	return snapshot
}

// command makes calls in a snapshot of their own, and returns its id.
func (s *site) command(calls ...call) string {
	s.t.Helper()
	snapshot := s.begin("one")
	for _, c := range calls {
		s.must(s.make(snapshot, c))
	}
	s.must(snapshot.Close())
	return snapshot.ID()
}

func (s *site) rollback(ids ...string) Result {
	s.t.Helper()
	s.t.Log("rollback", ids)
	result, err := s.store.Rollback(ids, RollbackOptions{})
	if err != nil || result.Lost != nil {
		_, unread := s.store.List(Filter{})
		s.t.Fatalf("%v; %v; lost %q\n%s", err, unread, result.Lost, s.journals())
	}
	return result
}

// call is a file operation. Its text is another name, or content.
type call struct{ op, name, text string }

// make makes a call, without a snapshot if that is nil.
func (s *site) make(in *Snapshot, c call) error {
	return at(s.path(c.name), func(entry File) error {
		kept := func(f File) File {
			if !strings.HasPrefix(f.Path, s.workspace) {
				f.Path = ""
			}
			return f
		}
		perform := func(covered bool, keep func(Effect) error, do func() error) error {
			if in == nil || !covered {
				return do()
			}
			e := Effect{Do: do, Opens: slices.Contains([]string{"create", "write", "append", "patch"}, c.op)}
			if s.around != nil {
				e.Do = func() error { return s.around(do) }
			}
			return keep(e)
		}
		covered := kept(entry).Path != ""
		now, err := entry.stat()
		if err != nil {
			return err
		}
		create := func(do func() error) error {
			if now.exists() {
				return unix.EEXIST
			}
			return perform(covered, func(e Effect) error { return in.Create(entry, nil, e) }, do)
		}
		// The text is written once the call has returned, as a program's is.
		var opened *os.File
		defer func() {
			if opened != nil {
				_, _ = opened.WriteString(c.text)
				opened.Close()
				syscall.ForkLock.RUnlock()
			}
		}()
		write := func(flags int) (err error) {
			syscall.ForkLock.RLock() // a child would have it open too
			if opened, err = openAt(entry.FD, entry.Name, unix.O_WRONLY|flags); err != nil {
				syscall.ForkLock.RUnlock()
			}
			return err
		}
		switch c.op {
		case "mkdir":
			return create(func() error { return unix.Mkdirat(entry.FD, entry.Name, 0o755) })
		case "symlink":
			return create(func() error { return unix.Symlinkat(c.text, entry.FD, entry.Name) })
		case "fifo":
			return create(func() error { return unix.Mkfifoat(entry.FD, entry.Name, 0o644) })
		case "create":
			return create(func() error { return write(unix.O_CREAT | unix.O_EXCL) })
		case "unlink", "rmdir":
			flags := map[string]int{"rmdir": unix.AT_REMOVEDIR}[c.op]
			return perform(covered, func(e Effect) error { return in.Remove(entry, e) }, func() error { return unix.Unlinkat(entry.FD, entry.Name, flags) })
		case "rename", "exchange":
			return at(s.path(c.text), func(to File) error {
				if _, err := to.stat(); err != nil {
					return err
				}
				flags := map[string]uint{"exchange": unix.RENAME_EXCHANGE}[c.op]
				return perform(covered || kept(to).Path != "", func(e Effect) error { return in.Rename(kept(entry), kept(to), flags != 0, e) },
					func() error { return unix.Renameat2(entry.FD, entry.Name, to.FD, to.Name, flags) })
			})
		}
		file, err := entry.pin()
		if err != nil {
			return err
		}
		defer file.close()
		alter := func(do func() error) error {
			return perform(covered, func(e Effect) error { return in.Alter(file, e) }, do)
		}
		switch c.op {
		case "link":
			return at(s.path(c.text), func(to File) error {
				if there, err := to.stat(); err != nil || there.exists() {
					return unix.EEXIST
				}
				source := kept(file)
				return perform(true, func(e Effect) error { return in.Create(to, &source, e) },
					func() error { return unix.Linkat(entry.FD, entry.Name, to.FD, to.Name, 0) })
			})
		case "chmod":
			var mode uint32
			_, _ = fmt.Sscanf(c.text, "%o", &mode)
			if now.is(unix.S_IFLNK) {
				return unix.EOPNOTSUPP
			}
			return alter(func() error { return file.chmod(mode) })
		case "touch":
			return alter(func() error {
				return unix.UtimesNano(file.handle(), []unix.Timespec{{Sec: 1}, {Sec: int64(len(c.text))}})
			})
		case "label":
			return alter(func() error { return unix.Setxattr(file.handle(), "user."+c.text[:1], []byte(c.text), 0) })
		}
		if !now.is(unix.S_IFREG) {
			return unix.EINVAL
		}
		flags := map[string]int{"write": unix.O_TRUNC, "append": unix.O_APPEND, "patch": 0}[c.op]
		return perform(covered, func(e Effect) error { return in.Write(file, e) }, func() error { return write(flags) })
	})
}

// tree describes the workspace in full, with hard links by their first name.
func (s *site) tree() string {
	s.t.Helper()
	var out strings.Builder
	first := map[uint64]string{}
	var describe func(name string)
	describe = func(name string) {
		var st unix.Stat_t
		s.must(unix.Lstat(name, &st))
		kind := st.Mode & unix.S_IFMT
		if first[st.Ino] == "" {
			first[st.Ino] = name
		}
		if rights := map[uint32]uint32{unix.S_IFDIR: 0o500, unix.S_IFREG: 0o400}[kind]; st.Mode&rights != rights && st.Uid != 0 {
			s.must(unix.Chmod(name, st.Mode&0o7777|0o500))
			defer func() { s.must(unix.Chmod(name, st.Mode&0o7777)) }()
		}
		var data []byte
		if kind == unix.S_IFREG {
			var err error
			data, err = os.ReadFile(name)
			s.must(err)
		}
		target, _ := os.Readlink(name)
		attributes, _ := File{FD: unix.AT_FDCWD, Name: name}.attributesAt()
		fmt.Fprintf(&out, "%s %o %d:%d links=%d as=%s time=%d %d/%x %s %q\n", name[len(s.workspace):], st.Mode, st.Uid, st.Gid, st.Nlink,
			first[st.Ino][len(s.workspace):], st.Mtim.Nano(), len(data), crc32.ChecksumIEEE(data), target, attributes)
		if kind == unix.S_IFDIR {
			entries, err := os.ReadDir(name)
			s.must(err)
			for _, entry := range entries {
				describe(name + "/" + entry.Name())
			}
		}
	}
	describe(s.workspace)
	return out.String()
}

func (f File) attributesAt() ([]string, error) {
	f, err := f.pin()
	if err != nil {
		return nil, err
	}
	defer f.close()
	return f.attributes()
}

func (s *site) is(want, when string) {
	s.t.Helper()
	if got := s.tree(); got != want {
		s.t.Fatalf("%s, the tree differs:\n%s%s", when, udiff.Unified("want", "got", want, got), s.journals())
	}
}

func (s *site) journals() string {
	var out strings.Builder
	infos, _ := s.store.List(Filter{})
	for _, info := range infos {
		records, _ := s.store.readJournal(&info)
		for _, r := range records {
			what := []string{"", "made", "changed", "held", "removed", "renamed", "exchanged", "done", "left", "unsettled", "again", "opened", "closed"}[r.kind]
			fmt.Fprintf(&out, "%s %d %s %s %s %o inode %d size %d blob %d %v\n", info.ID, r.time%1e10, what, r.path, r.to, r.mode, r.id.ino, r.size, r.blob, r.names)
		}
	}
	return out.String()
}
