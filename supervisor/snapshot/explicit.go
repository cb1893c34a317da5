package snapshot

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strconv"

	"golang.org/x/sys/unix"

	"guard/audit"
)

var noEffect = Effect{Do: func() error { return nil }}

// KeepTree keeps the file or the whole directory at a real path, following no
// link. A rollback restores it exactly, whoever changes it. may, if set, is asked
// for each entry, and its error ends the work.
func (s *Snapshot) KeepTree(realPath string, may func(path string, dir bool) error) error {
	if !path.IsAbs(realPath) {
		return fmt.Errorf("keep %s: the path is not absolute", realPath)
	}
	realPath = path.Clean(realPath)
	own, _ := File{FD: unix.AT_FDCWD, Name: s.store.dir}.stat()
	found := false
	err := at(realPath, func(f File) error {
		return walk(f, func(f File, listed *state, names []string) error {
			if found = true; listed.id == own.id {
				return errors.New("the snapshots themselves lie in it; name what is beside them")
			}
			if may != nil {
				if err := may(f.Path, listed.is(unix.S_IFDIR)); err != nil {
					return refused{err}
				}
			}
			return s.perform(f.Path, noEffect, func(c *change) error { return c.hold(f, listed, names) })
		})
	})
	if err == nil && !found {
		err = unix.ENOENT
	}
	if r, ok := errors.AsType[refused](err); ok {
		return r.error
	} else if _, ok := errors.AsType[*KeepError](err); err != nil && !ok {
		return &KeepError{realPath, err}
	}
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	s.trees = append(s.trees, realPath)
	return err
}

func (c *change) hold(f File, listed *state, names []string) error {
	f, err := f.pin()
	if err != nil {
		return err
	}
	defer f.close()
	s, err := f.stat()
	if err == nil && s.id != listed.id {
		err = errors.New("it was replaced meanwhile")
	}
	if err != nil {
		return err
	}
	return c.keep(f, &record{kind: held, path: f.Path, state: s, names: names}, content, false)
}

func (st *Store) outputPath(id string, n int) string { return st.path(id, "output-"+strconv.Itoa(n)) }

// KeepOutput keeps all that r gives as the output of a state command.
func (s *Snapshot) KeepOutput(name, line string, r io.Reader) error {
	if err := s.keepOutput(Output{Name: audit.Text(name), Line: audit.Text(line)}, r); err != nil {
		return fmt.Errorf("keep the output of %s: %w", name, err)
	}
	return nil
}

func (s *Snapshot) keepOutput(output Output, r io.Reader) error {
	f, err := os.CreateTemp(s.dir.Path, "output")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	output.Size, err = io.Copy(charged{s, f}, r)
	if err = errors.Join(err, f.Chmod(fs.FileMode(0o600)), f.Close()); err != nil {
		return err
	}
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	if err := os.Rename(f.Name(), s.store.outputPath(s.info.ID, len(s.info.Outputs))); err != nil {
		return err
	}
	s.info.Outputs = append(s.info.Outputs, output)
	return s.store.writeInfo(&s.info)
}

// charged counts what is written against the quota.
type charged struct {
	*Snapshot
	to io.Writer
}

func (c charged) Write(data []byte) (int, error) {
	c.store.mu.Lock()
	err := c.charge(&record{}, int64(len(data)))
	c.store.mu.Unlock()
	if err != nil {
		return 0, err
	}
	return c.to.Write(data)
}
