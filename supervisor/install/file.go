package install

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/aymanbagabas/go-udiff"
	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
)

// maxFile is far beyond any real settings, ~/.claude.json with its history included.
const maxFile = 64 << 20

// file is one that a plan has read, and may change. Nil text means no file.
type file struct {
	// name is how the client knows it, and path where that leads.
	name, path    string
	before, after *string
	mode          fs.FileMode
	owner         *syscall.Stat_t
}

// load reads a file. mode is for a new one.
func load(name string, mode fs.FileMode) (*file, error) {
	f := &file{name: name, path: name, mode: mode}
	if _, err := os.Lstat(name); errors.Is(err, fs.ErrNotExist) {
		return f, nil
	}
	info, err := os.Stat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s is a link that leads nowhere; mend or remove it", name)
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular() || info.Size() > maxFile:
		return nil, fmt.Errorf("%s is not a regular file of at most %d MiB", name, maxFile>>20)
	}
	if f.path, err = filepath.EvalSymlinks(name); err != nil {
		return nil, err
	}
	data, err := os.ReadFile(f.path)
	f.before, f.mode = new(string(data)), info.Mode().Perm()
	f.after = f.before
	f.owner, _ = info.Sys().(*syscall.Stat_t)
	return f, err
}

func content(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}

func same(a, b *string) bool { return (a == nil) == (b == nil) && content(a) == content(b) }

func (f *file) changed() bool { return !same(f.before, f.after) }

func (f *file) isLink() bool {
	_, err := os.Readlink(f.name)
	return err == nil
}

func (f *file) diff() string {
	label := func(text *string) string {
		if text == nil {
			return os.DevNull
		}
		return f.path
	}
	return udiff.Unified(label(f.before), label(f.after), content(f.before), content(f.after))
}

// missingDirs returns the directories above a path that do not exist, outermost first.
func missingDirs(path string) (dirs []string) {
	for dir := filepath.Dir(path); ; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
			slices.Reverse(dirs)
			return dirs
		}
		dirs = append(dirs, dir)
	}
}

// write replaces the file at one stroke, and returns the directories that it made.
func (f *file) write(text *string) (made []string, err error) {
	if text == nil {
		return nil, os.Remove(f.path)
	}
	for _, dir := range missingDirs(f.path) {
		mode := f.mode | f.mode&0o444>>2 // whoever may read the file may enter
		if err := os.Mkdir(dir, mode); err != nil {
			return made, err
		}
		made = append(made, dir)
	}
	pending, err := renameio.NewPendingFile(f.path, renameio.WithTempDir(filepath.Dir(f.path)), renameio.WithStaticPermissions(f.mode))
	if err != nil {
		return made, err
	}
	defer func() { _ = pending.Cleanup() }()
	if _, err = pending.WriteString(*text); err == nil && f.owner != nil {
		err = pending.Chown(int(f.owner.Uid), int(f.owner.Gid))
	}
	if err != nil {
		return made, err
	}
	return made, pending.CloseAtomicallyReplace()
}

// ready returns an error if the file must not be replaced now.
func (f *file) ready() error {
	switch now, err := load(f.name, f.mode); {
	case err != nil:
		return err
	case !same(now.before, f.before):
		return errors.New("another program has just changed it; try again")
	case f.before != nil:
		return unix.Access(f.path, unix.W_OK) // a rename would not ask
	}
	return nil
}

// commit changes all the files, or none.
func commit(files []*file) error {
	var made []string
	for i, f := range files {
		err := f.ready()
		if err == nil {
			var dirs []string
			dirs, err = f.write(f.after)
			made = append(made, dirs...)
		}
		if err == nil {
			continue
		}
		outcome := errors.New("nothing was changed")
		for _, done := range slices.Backward(files[:i]) {
			if _, err := done.write(done.before); err != nil {
				outcome = fmt.Errorf("and %s could not be put back: %w", done.path, err)
			}
		}
		removeEmpty(made)
		return errors.Join(fmt.Errorf("write %s: %w", f.path, err), outcome)
	}
	return nil
}

// removeEmpty removes those of the directories that hold nothing, from the last.
func removeEmpty(dirs []string) {
	for _, dir := range slices.Backward(dirs) {
		_ = unix.Rmdir(dir)
	}
}
