package snapshot

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"guard/audit"
)

// restorer makes the disk match a picture. It goes from the root down by pinned
// directories, so it follows no link, and each of its calls goes into a snapshot.
type restorer struct {
	snapshot *Snapshot
	pins     map[*object]int
	advance  func(steps int)
	// problems holds the files that could not be restored, while the others are.
	problems []error
	// incomplete holds the files that came back without some of their metadata.
	incomplete []Incomplete
	// returned gives the room that moving blobs back has freed in each snapshot's directory.
	returned map[string]int64
	// unsynced: what was kept ahead is not on disk, so no content may be overwritten.
	unsynced error
}

// maxPins bounds the descriptors that are held.
const maxPins = 128

// stepBytes is how much copying counts as much towards progress as one file.
const stepBytes = 64 << 10

// run is restore for a rollback, whose own snapshot is on disk before any content is lost.
func (r *restorer) run(root *object) error {
	r.keepAhead(root)
	if r.snapshot.durable = true; r.snapshot.blobs > 0 {
		if err := r.snapshot.sync(); err != nil {
			r.unsynced = fmt.Errorf("sync the rollback's own snapshot: %w", err)
		}
	}
	return r.restore(root)
}

func (r *restorer) restore(root *object) error {
	defer r.unpin()
	err := r.unsynced
	if err == nil {
		err = r.place(root)
	}
	if err == nil {
		r.clear(root)
	}
	r.finish(root) // also after an error, to close what has been opened
	const shown = 10
	if n := len(r.problems); n > shown {
		r.problems = append(r.problems[:shown], fmt.Errorf("and %d more", n-shown))
	}
	return errors.Join(append(r.problems, err)...)
}

// keepAhead copies the small files that are to be overwritten or removed, so that
// one sync serves them all. Any other is kept and synced in its turn, when a large
// one can be moved instead of copied, and an error is reported.
func (r *restorer) keepAhead(dir *object) {
	for s := range r.slots(dir) {
		switch o := s.has; {
		case o.isDir():
			r.keepAhead(o)
		case o != nil && (o.rewrite && !o.returns || !o.wanted) && o.now.is(unix.S_IFREG) && o.now.size < largeFile:
			if f, err := r.pinFile(o); err == nil {
				_ = r.snapshot.Write(f, noEffect)
				f.close()
			}
		}
	}
}

func (r *restorer) note(s *slot, err error) {
	if keep, ok := errors.AsType[*KeepError](err); ok {
		r.problems = append(r.problems, keep)
	} else if err != nil {
		r.problems = append(r.problems, fmt.Errorf("restore %s: %w", audit.Printable(s.path()), err))
	}
}

func (r *restorer) unpin() {
	for _, fd := range r.pins {
		unix.Close(fd)
	}
	clear(r.pins)
}

// slots returns a directory's slots in order. Between two, no descriptor is in use.
func (r *restorer) slots(dir *object) func(func(*slot) bool) {
	return func(yield func(*slot) bool) {
		for _, name := range slices.Sorted(maps.Keys(dir.slots)) {
			if len(r.pins) > maxPins {
				r.unpin()
			}
			if !yield(dir.slots[name]) {
				return
			}
		}
	}
}

// entry returns a slot as a file, in a directory in which guard has these rights.
func (r *restorer) entry(s *slot, rights uint32) (File, error) {
	if s.dir == nil {
		return File{unix.AT_FDCWD, "/", "/"}, nil
	}
	dir, err := r.pin(s.dir, rights|unix.S_IXUSR)
	return dir.in(s.name), err
}

func (r *restorer) pin(dir *object, rights uint32) (File, error) {
	f := File{Path: dir.path()}
	var pinned bool
	if f.FD, pinned = r.pins[dir]; !pinned {
		var err error
		if f, err = pinDir(f.Path); err == unix.EACCES { // one above it must be opened up first
			if f, err = r.entry(dir.names[0], 0); err == nil {
				f.FD, err = unix.Openat(f.FD, f.Name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
				f.Name = ""
			}
		}
		if err != nil {
			return File{}, err
		}
		r.pins[dir] = f.FD
	}
	return f, r.widen(f, dir, rights)
}

// widen gives guard rights in a file of its own, until that is finished.
func (r *restorer) widen(f File, o *object, rights uint32) error {
	if !o.now.closedTo(rights) {
		if o.meta == nil && rights&unix.S_IWUSR != 0 { // a directory's time must come back
			o.meta = &record{state: o.now}
			o.meta.attributes, _ = f.attributes()
		}
		return nil
	}
	mode := o.now.mode | rights | unix.S_IRUSR
	err := r.snapshot.Alter(f, Effect{Do: func() error { return f.chmod(mode) }})
	if err == nil {
		if o.meta == nil {
			o.meta = &record{state: o.now}
			o.meta.attributes, _ = f.attributes()
		}
		o.now.mode = mode
	}
	return err
}

// place puts all that is wanted beneath a directory where it belongs. It stops if
// something cannot be moved, which clear would otherwise remove.
func (r *restorer) place(dir *object) error {
	for s := range r.slots(dir) {
		o := s.want
		if o == nil {
			continue
		}
		if s.has != o {
			exists := o.real()
			err := r.vacate(s)
			if err == nil {
				err = r.fill(s)
			}
			if err != nil && (exists || o.isDir()) {
				return fmt.Errorf("restore %s: %w", audit.Printable(s.path()), err)
			}
			r.note(s, err)
			r.advance(1)
		}
		if o.isDir() {
			if err := r.place(o); err != nil {
				return err
			}
		}
	}
	return nil
}

// vacate frees a name. What may still be needed steps aside.
func (r *restorer) vacate(s *slot) error {
	switch {
	case s.has == nil:
		return nil
	case !s.has.wanted && !s.has.isDir():
		return r.remove(s)
	}
	aside := &slot{dir: s.dir, name: ".guard-" + rand.Text()}
	s.dir.slots[aside.name] = aside
	return r.move(s, aside)
}

func (r *restorer) fill(s *slot) error {
	o := s.want
	if from := o.spareName(nil); from != nil {
		return r.move(from, s)
	}
	f, err := r.entry(s, unix.S_IWUSR)
	if err != nil {
		return err
	}
	if o.real() {
		err = r.link(o, f)
	} else {
		err = r.create(o, f)
	}
	if err == nil {
		s.has, o.names = o, append(o.names, s)
	}
	return err
}

func (r *restorer) move(from, to *slot) error {
	o := from.has
	source, err := r.entry(from, unix.S_IWUSR)
	target, problem := r.entry(to, unix.S_IWUSR)
	if err = errors.Join(err, problem); err == nil && o.isDir() && from.dir != to.dir {
		_, err = r.pin(o, unix.S_IWUSR) // for its ".."
	}
	if err == nil {
		err = r.snapshot.Rename(source, target, false, Effect{Do: func() error { return unix.Renameat(source.FD, source.Name, target.FD, target.Name) }})
	}
	if err == nil {
		from.has, to.has, o.names[slices.Index(o.names, from)] = nil, o, to
	}
	return err
}

// pinFile pins the file that the picture shows, and no other.
func (r *restorer) pinFile(o *object) (File, error) {
	f, err := r.entry(o.names[0], 0)
	if err == nil {
		f, err = f.pin()
	}
	if err != nil {
		return f, err
	}
	if s, _ := f.stat(); s.id != o.now.id {
		f.close()
		return f, errors.New("it was replaced during the rollback")
	}
	return f, nil
}

func (r *restorer) link(o *object, f File) error {
	source, err := r.pinFile(o)
	if err != nil {
		return err
	}
	defer source.close()
	return r.snapshot.Create(f, &source, Effect{Do: func() error {
		return unix.Linkat(unix.AT_FDCWD, source.handle(), f.FD, f.Name, unix.AT_SYMLINK_FOLLOW)
	}})
}

func (r *restorer) create(o *object, f File) (err error) {
	if o.then.is(unix.S_IFREG) {
		if o.returns && r.moveBack(o, f) == nil {
			o.now, err = f.stat()
			return err
		}
		return r.createFile(o, f)
	}
	err = r.snapshot.Create(f, nil, Effect{stands: o.then, Do: func() error {
		switch o.then.kind() {
		case unix.S_IFDIR:
			return unix.Mkdirat(f.FD, f.Name, 0o700)
		case unix.S_IFLNK:
			return unix.Symlinkat(o.then.target, f.FD, f.Name)
		}
		return unix.Mknodat(f.FD, f.Name, o.then.kind()|0o600, int(o.then.device))
	}})
	if err == nil {
		o.now, err = f.stat()
	}
	if o.meta == nil {
		o.meta = &record{state: o.now}
		o.meta.mode = o.then.mode
	}
	return err
}

// moveBack takes no room. The rollback's journal says where the blob has gone.
func (r *restorer) moveBack(o *object, f File) error {
	blob := o.blob
	err := r.snapshot.Create(f, nil, Effect{stands: o.then, movedFrom: blob.blobID(), Do: func() error {
		return unix.Renameat2(unix.AT_FDCWD, blobPath(blob.dir, blob.blob), f.FD, f.Name, unix.RENAME_NOREPLACE)
	}})
	if err == nil {
		r.returned[blob.dir] += blob.cost
		r.advance(int(blob.size / stepBytes))
	}
	return err
}

func (r *restorer) createFile(o *object, f File) error {
	blob, err := o.blob.openBlob()
	if err != nil {
		return err
	}
	defer blob.Close()
	var file *os.File
	if err := r.snapshot.Create(f, nil, Effect{Opens: true, stands: o.then, Do: func() (err error) {
		file, err = openAt(f.FD, f.Name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
		return err
	}}); err != nil {
		return err
	}
	defer file.Close()
	if err := r.copy(file, blob, o.blob.size); err != nil {
		return err
	}
	made := File{FD: int(file.Fd()), Path: f.Path}
	if o.now, err = made.stat(); err != nil {
		return err
	}
	o.restored = true
	r.setMetadata(made, &o.now, &o.meta.state)
	return nil
}

func (r *restorer) setMetadata(f File, now, want *state) {
	if missing := f.setMetadata(now, want); missing != nil {
		r.incomplete = append(r.incomplete, Incomplete{audit.Text(f.Path), audit.Text(strings.Join(missing, "; "))})
	}
}

func (r *restorer) copy(to, blob *os.File, size int64) error {
	steps := int(size / stepBytes)
	defer func() { r.advance(steps) }()
	return copyContent(to, blob, 0, size, func(bytes int64) {
		steps -= int(bytes / stepBytes)
		r.advance(int(bytes / stepBytes))
	})
}

// clear removes what is left over beneath a directory.
func (r *restorer) clear(dir *object) {
	for s := range r.slots(dir) {
		if s.has.isDir() {
			r.clear(s.has)
		}
		if s.has != nil && (s.want == nil || !dir.wanted) {
			r.note(s, r.remove(s))
			r.advance(1)
		}
	}
}

func (r *restorer) remove(s *slot) error {
	o, flags := s.has, 0
	if o.isDir() {
		flags = unix.AT_REMOVEDIR
	}
	f, err := r.entry(s, unix.S_IWUSR)
	if err == nil {
		err = r.snapshot.Remove(f, Effect{Do: func() error { return unix.Unlinkat(f.FD, f.Name, flags) }})
	}
	if err = unlessAbsent(err); err == nil {
		s.has, o.names = nil, slices.DeleteFunc(o.names, func(name *slot) bool { return name == s })
	}
	return err
}

// finish restores content and metadata in place, a directory after its entries.
func (r *restorer) finish(o *object) {
	for s := range r.slots(o) {
		if s.has != nil && s.has.wanted {
			r.finish(s.has)
		}
	}
	if o.meta != nil && !o.restored {
		o.restored = true
		r.note(o.names[0], r.mend(o))
	}
}

func (r *restorer) mend(o *object) error {
	f, err := r.pinFile(o)
	if err != nil {
		return err
	}
	defer f.close()
	switch {
	case o.rewrite && r.unsynced != nil:
		return nil
	case o.rewrite && o.returns:
		defer r.advance(1)
		if err := r.replace(o); err != nil || o.restored {
			return err
		}
		o.rewrite, o.restored = false, true
		return r.mend(o)
	case o.rewrite:
		defer r.advance(1)
		if err := r.rewrite(f, o); errors.Is(err, unix.ETXTBSY) {
			return r.replace(o)
		} else if err != nil {
			return err
		}
	}
	now, err := f.stat()
	if err != nil {
		return err
	}
	want := &o.meta.state
	attributes, err := f.attributes()
	if err == nil && now.like(want) && slices.Equal(attributes, want.attributes) && (now.mtime == want.mtime || now.foreign() && o.isDir()) {
		return nil
	}
	return r.snapshot.Alter(f, Effect{Do: func() error {
		r.setMetadata(f, &now, want)
		return nil
	}})
}

// rewrite puts content back into the same inode, which all its names then show.
func (r *restorer) rewrite(f File, o *object) error {
	blob, err := o.blob.openBlob()
	if err != nil {
		return err
	}
	defer blob.Close()
	if err := r.widen(f, o, unix.S_IWUSR); err != nil {
		return err
	}
	var fd int
	if err := r.snapshot.Write(f, Effect{Opens: true, Do: func() (err error) {
		if f.inUse(unix.F_RDLCK) == yes {
			return errors.New("a process has opened it for writing during the rollback")
		}
		fd, err = f.open(unix.O_WRONLY | unix.O_TRUNC)
		return err
	}}); err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), f.Path)
	return errors.Join(r.copy(file, blob, o.blob.size), file.Close())
}

// replace makes anew a program that is running and so cannot be written, or a file for whose copy there is no room.
func (r *restorer) replace(o *object) error {
	o.restored = false
	names := slices.Clone(o.names)
	for _, s := range names {
		if err := r.remove(s); err != nil {
			return err
		}
	}
	for _, s := range names {
		if err := r.fill(s); err != nil {
			return err
		}
	}
	return nil
}
