package snapshot

import (
	"io/fs"
	"slices"

	"golang.org/x/sys/unix"
)

// inside calls use with a directory, pinned, and its names in order.
func inside(f File, use func(dir File, names []string) error) error {
	dir, err := f.pin()
	if err != nil {
		return err
	}
	defer dir.close()
	entries, err := dir.entries()
	if err != nil {
		return &fs.PathError{Op: "list", Path: f.Path, Err: err}
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	slices.Sort(names)
	return use(dir, names)
}

// walk visits a tree through no link, a directory before its entries.
func walk(f File, visit func(f File, s *state, names []string) error) error {
	s, err := f.stat()
	switch {
	case err != nil || !s.exists():
		return err
	case !s.is(unix.S_IFDIR):
		return visit(f, &s, nil)
	}
	return inside(f, func(dir File, names []string) error {
		err := visit(f, &s, names)
		for i := 0; err == nil && i < len(names); i++ {
			err = walk(dir.in(names[i]), visit)
		}
		return err
	})
}
