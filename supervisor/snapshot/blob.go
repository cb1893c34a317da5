package snapshot

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// largeFile is the size from which a copy is made outside the store's lock, it pays to
// look for an earlier one to share, and a rollback moves a blob back. Tests lower it.
var largeFile int64 = 1 << 20

// shelf is how many blobs a directory holds. In a large one on ext4, adding a name
// costs more than all the rest of keeping a deleted file.
const shelf = 64

func blobName(n int64) string {
	if n < shelf {
		return strconv.FormatInt(n, 10)
	}
	return "s" + strconv.FormatInt(n/shelf, 10) + "/" + strconv.FormatInt(n%shelf, 10)
}

func blobPath(dir string, n int64) string { return dir + "/" + blobName(n) }

// keepContent gives a record its blob and attributes. A movable file is about to lose
// its only name, so a link to it is a move, and the caller's own call still decides.
func (c *change) keepContent(f File, r *record, movable bool) (err error) {
	c.blobs++
	if r.blob = c.blobs; r.blob%shelf == 0 {
		if err := makeDir(filepath.Dir(blobPath(c.dir.Path, r.blob))); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	movable = movable && r.id.dev == c.device
	fd := -1
	if !movable || !c.store.leased[r.id.inode()] {
		if fd, err = f.open(unix.O_RDONLY); err == unix.EWOULDBLOCK && !movable {
			return awaitLease()
		} else if err != nil && err != unix.EWOULDBLOCK {
			return err
		}
	}
	if fd < 0 { // it has a write lease
		r.attributes, err = f.attributes()
		return errors.Join(err, c.move(f, r))
	}
	source := os.NewFile(uintptr(fd), f.Path)
	defer source.Close()
	if r.attributes, err = attributesOf(fd); err != nil {
		return err
	}
	// Whoever has it open must see that it has no name left, as a lock file's holder does.
	if movable && inUse(fd, unix.F_WRLCK) == no {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK)
		if err := c.move(f, r); !errors.Is(err, errUnmovable) {
			return err
		}
	}
	return c.copy(f, source, r)
}

var errUnmovable = errors.New("it cannot be moved into the store")

func (c *change) move(f File, r *record) error {
	need := demand{cost: r.room, size: r.room}
	if s := c.takeStaged(r, false); s != nil && (s.err != nil || s.givenUp) {
		return c.adopt(s, r)
	} else if s == nil && !c.fits(need) {
		return c.delay(f, r.kind, false)
	}
	if unix.Linkat(f.FD, f.Name, c.dir.FD, blobName(r.blob), 0) != nil {
		return errUnmovable
	}
	r.flags |= moved
	c.store.moved.add(r.id.inode())
	c.charge(r, need.cost)
	return nil
}

// copy takes the copy that a Delay has made or, if it is soon done, makes one.
func (c *change) copy(f File, source *os.File, r *record) error {
	if s := c.takeStaged(r, true); s != nil {
		return c.adopt(s, r)
	}
	c.copied += r.room
	need := demand{r.room, r.room, r.room}
	fits := c.fits(need)
	if slow := c.copied >= largeFile || !fits; slow && !c.hurried(r) {
		return c.delay(f, r.kind, true)
	} else if err := c.store.refusal(need); err != nil && !fits {
		return err
	}
	s := staged{path: blobPath(c.dir.Path, r.blob), state: r.state}
	if s.err = s.copy(source, "", func(demand) error { return nil }); s.err == nil {
		r.flags, r.sum = r.flags|s.flags, s.sum
		c.charge(r, s.cost)
	}
	return s.err
}

// charge counts a blob against the quota.
func (s *Snapshot) charge(r *record, bytes int64) {
	r.cost = bytes
	s.info.Bytes += bytes
	s.store.space.add(bytes)
}

// stored is told of each blob whose call has been made.
func (st *Store) stored(s *Snapshot, r *record) {
	if r.size >= largeFile && !r.has(moved) {
		st.large[r.id] = blobPath(s.dir.Path, r.blob)
	}
	if !r.has(hasSum) && !st.leased[r.id.inode()] {
		st.sumLater(s, r)
	}
}

// errGone is the error for a blob that is not there.
var errGone = errors.New("its kept content is no longer in the store")

// openBlob opens a record's content, which is the first r.size bytes.
func (r *record) openBlob() (*os.File, error) {
	if r.data != nil {
		return memoryFile(r.data)
	}
	path := blobPath(r.dir, r.blob)
	f, err := openKept(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errGone
	} else if err != nil {
		return nil, fmt.Errorf("read its kept content: %w", err)
	}
	if s, err := (File{FD: int(f.Fd())}).stat(); err != nil || s.size < r.size || r.has(moved) && s.id == r.id && s.mtime != r.mtime ||
		r.has(hasSum) && !r.intact && checksum(f, r.size) != r.sum {
		f.Close()
		return nil, fmt.Errorf("its kept content, %s, has been altered", path)
	}
	r.intact = true
	return f, nil
}

// openKept opens a blob, which if it was moved has the file's own mode.
func openKept(path string) (*os.File, error) {
	blob := File{FD: unix.AT_FDCWD, Name: path}
	fd, err := blob.open(unix.O_RDONLY)
	if err == unix.EACCES && os.Chmod(path, 0o600) == nil {
		fd, err = blob.open(unix.O_RDONLY)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

func memoryFile(data []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate("merged", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(fd), "merged")
	if _, err := f.Write(data); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// check returns an error unless a record's content is still as it was kept.
func (r *record) check() error {
	f, err := r.openBlob()
	if err != nil {
		return err
	}
	return f.Close()
}

// blobID names a record's blob among those of all snapshots.
func (r *record) blobID() string {
	if r.blob == 0 {
		return ""
	}
	return filepath.Base(r.dir) + "/" + blobName(r.blob)
}
