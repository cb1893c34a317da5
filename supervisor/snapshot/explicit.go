package snapshot

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"guard/audit"
)

var noEffect = Effect{Do: func() error { return nil }}

// refused is an error of KeepTree's may.
type refused struct{ error }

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
	s, err := c.stat(f, content)
	if err == nil && s.id != listed.id {
		err = errors.New("it was replaced meanwhile")
	}
	if err != nil {
		return err
	}
	return c.keep(f, &record{kind: held, path: f.Path, state: s, names: names}, content, false)
}

// leaveTrees records what is now at and beneath the paths that were held, whoever changed it.
func (s *Snapshot) leaveTrees(now int64) error {
	var d disk
	defer d.close()
	var records []*record
	var look func(name string)
	look = func(name string) {
		r := &record{kind: left, time: now, path: name}
		var err error
		if r.state, err = d.stat(name); err != nil {
			r.kind = unsettled
		}
		records = append(records, r)
		if !r.is(unix.S_IFDIR) {
			return
		}
		names, _ := d.list(name)
		if node := s.touched.find(name, false); node != nil {
			names = slices.AppendSeq(names, maps.Keys(node.children))
		}
		slices.Sort(names)
		for _, entry := range slices.Compact(names) {
			look(path.Join(name, entry))
		}
	}
	for _, tree := range s.trees {
		look(tree)
	}
	for _, r := range records {
		s.touched.note(r)
	}
	if records == nil {
		return nil
	}
	return s.write(records...)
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
	n := int64(len(data))
	if _, err := c.admit(demand{n, n, n}, &record{}); err != nil {
		return 0, err
	}
	c.store.mu.Lock()
	c.charge(&record{}, n)
	c.store.mu.Unlock()
	return c.to.Write(data)
}
