package snapshot

import (
	"errors"
	"os"
	"path"

	"golang.org/x/sys/unix"
)

// disk is the file system itself.
type disk struct {
	cursor cursor
	// widened holds the directories that their owner has closed, and their modes.
	widened []record
}

// enter retries a look into a directory after opening the way to it.
func (d *disk) enter(dir string, rights uint32, look func() error) error {
	err := look()
	if !errors.Is(err, unix.EACCES) {
		return err
	}
	if s, _ := statAt(dir); s.closedTo(rights) && at(dir, func(f File) error { return f.chmod(s.mode | 0o500) }) == nil {
		d.widened = append(d.widened, record{path: dir, state: s})
		d.cursor.close()
		return look()
	}
	return err
}

func (d *disk) stat(name string) (s state, err error) {
	err = d.enter(path.Dir(name), unix.S_IXUSR, func() error {
		f, err := d.cursor.at(name)
		if err == nil {
			s, err = f.stat()
		}
		return err
	})
	for i := range d.widened {
		if d.widened[i].path == name {
			s.mode = d.widened[i].mode
		}
	}
	return s, unlessAbsent(err)
}

func (d *disk) list(dir string) (names []string, err error) {
	err = d.enter(dir, 0o500, func() error {
		return at(dir, func(f File) error {
			return inside(f, func(_ File, found []string) error {
				names = found
				return nil
			})
		})
	})
	return names, err
}

// read calls use with a file that can be read.
func (d *disk) read(name string, s *state, use func(File)) {
	f, err := d.cursor.at(name)
	if err != nil {
		return
	}
	if now, _ := f.stat(); now.closedTo(unix.S_IRUSR) && now.id == s.id && f.chmod(now.mode|unix.S_IRUSR) == nil {
		defer f.chmod(now.mode) //nolint:errcheck // it has just worked
	}
	use(f)
}

// holds reports whether a regular file has the content of a record.
func (d *disk) holds(name string, s *state, r *record) (same bool) {
	if s.size != r.size {
		return false
	}
	d.read(name, s, func(f File) {
		fd, err := f.open(unix.O_RDONLY)
		if err != nil {
			return
		}
		file := os.NewFile(uintptr(fd), name)
		defer file.Close()
		if blob, err := r.openBlob(); err == nil {
			defer blob.Close()
			same = equal(file, blob, r.size)
		}
	})
	return same
}

func (d *disk) close() {
	d.cursor.close()
	for i := len(d.widened) - 1; i >= 0; i-- {
		_ = at(d.widened[i].path, func(f File) error { return f.chmod(d.widened[i].mode) })
	}
	d.widened = nil
}

// cursor looks up paths, and pins a directory once for those that follow each other.
type cursor struct {
	dir File
	err error
}

func (c *cursor) at(name string) (File, error) {
	if dir := path.Dir(name); dir != c.dir.Path {
		c.close()
		c.dir, c.err = pinDir(dir)
	}
	return File{c.dir.FD, path.Base(name), name}, c.err
}

func (c *cursor) close() {
	if c.dir.Path != "" && c.err == nil {
		c.dir.close()
	}
	*c = cursor{}
}
