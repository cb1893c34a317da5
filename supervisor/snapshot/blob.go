package snapshot

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// largeFile is the size from which it pays to look for an earlier copy to share.
const largeFile = 1 << 20

const page = 4096

// keepContent gives a record its blob and attributes. A movable file is about to lose
// its only name, so a link to it is a move, and the caller's own call still decides.
func (c *change) keepContent(f File, r *record, movable bool) error {
	name := blobName(c.blobs + 1)
	if (c.blobs+1)%shelf == 0 {
		if err := makeDir(filepath.Dir(blobPath(c.dir.Path, c.blobs+1))); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	fd, err := f.open(unix.O_RDONLY)
	if err != nil {
		return err
	}
	if r.attributes, err = attributesOf(fd); err != nil {
		unix.Close(fd)
		return err
	}
	// Whoever has it open must see that it has no name left, as a lock file's holder does.
	if movable && lease(fd, unix.F_WRLCK) == nil {
		unix.Close(fd)
		if err := c.charge(r, r.room); err != nil {
			return err
		}
		if r.moved = unix.Linkat(f.FD, f.Name, c.dir.FD, name, 0) == nil; r.moved {
			c.blobs++
			r.blob = c.blobs
			c.store.moved.add(r.id, c.dir.Path, r.blob)
			return nil
		}
		c.info.Bytes -= r.cost
		c.store.usage.added -= r.cost
		return c.keepContent(f, r, false)
	}
	source := os.NewFile(uintptr(fd), f.Path)
	defer source.Close()
	if c.effect.Possible != nil && r.size >= largeFile {
		if err := c.effect.Possible(); err != nil {
			return refused{err}
		}
	}
	c.blobs++
	r.blob = c.blobs
	err = c.copyBlob(source, r)
	if errors.Is(err, unix.ENOSPC) && c.store.makeRoom(c.store.limits.Quota) == nil {
		_ = os.Remove(blobPath(c.dir.Path, r.blob))
		c.info.Bytes -= r.cost
		err = c.copyBlob(source, r)
	}
	return err
}

// copyBlob clones or copies a file. A large one that has at most grown since its
// last copy, as a log or a database that was only read, shares that blob: each
// record knows how much of it is its own.
func (c *change) copyBlob(source *os.File, r *record) error {
	path, shared := blobPath(c.dir.Path, r.blob), int64(0)
	if earlier := c.store.large[r.id]; earlier != "" {
		if n := prefix(earlier, source, r.size); n > 0 && os.Link(earlier, path) == nil {
			shared = n
		}
	}
	if err := c.charge(r, min(r.room, r.size-shared)); err != nil {
		return err
	}
	blob, err := createFile(path, 0)
	if err != nil {
		return err
	}
	copied := false // a clone has no bytes of its own to lose
	if err = copyContent(blob, source, shared, r.size, func(int64) { copied = true }); copied {
		r.sum = checksum(blob, r.size)
	}
	if err = errors.Join(err, blob.Close()); err == nil && r.size >= largeFile {
		c.store.large[r.id] = path
	}
	return err
}

// prefix returns the size of a blob if a file begins with it, and else 0.
func prefix(blob string, file *os.File, size int64) int64 {
	f, err := os.Open(blob)
	if err != nil {
		return 0
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && info.Size() <= size && equal(f, file, info.Size()) {
		return info.Size()
	}
	return 0
}

// nextData returns where the next bytes that are no hole begin.
func nextData(f *os.File, from, size int64) int64 {
	start, err := unix.Seek(int(f.Fd()), from, unix.SEEK_DATA)
	if err == unix.ENXIO {
		return size
	} else if err != nil {
		return from
	}
	return min(start, size)
}

// equal compares the first bytes of two files.
func equal(a, b *os.File, size int64) bool {
	piece := min(size, 128<<10)
	x, y := make([]byte, piece), make([]byte, piece)
	for at := int64(0); ; at += piece {
		if at = min(nextData(a, at, size), nextData(b, at, size)); at >= size {
			return true
		}
		n := min(piece, size-at)
		_, errA := a.ReadAt(x[:n], at)
		_, errB := b.ReadAt(y[:n], at)
		if errA != nil || errB != nil || !bytes.Equal(x[:n], y[:n]) {
			return false
		}
	}
}

// copyContent makes to, which holds from's first bytes up to start, hold those up
// to size. Holes stay holes. tick is told of the bytes that are copied.
func copyContent(to, from *os.File, start, size int64, tick func(bytes int64)) error {
	const piece = 64 << 20
	if size <= page {
		var buffer [page]byte
		_, err := from.ReadAt(buffer[:size], 0)
		if err == nil || err == io.EOF { // a live writer has cut it
			_, err = to.WriteAt(buffer[:size], 0)
		}
		tick(size)
		return err
	}
	if start == 0 && unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) == nil {
		start = size
	}
	for start = nextData(from, start, size); start < size; start = nextData(from, start, size) {
		end, err := unix.Seek(int(from.Fd()), start, unix.SEEK_HOLE)
		if err != nil || end <= start {
			end = size
		}
		end = min(end, size, start+piece)
		_, errFrom := from.Seek(start, io.SeekStart)
		_, errTo := to.Seek(start, io.SeekStart)
		if _, err = io.CopyN(to, from, end-start); err == io.EOF {
			err = nil
		}
		if err = errors.Join(errFrom, errTo, err); err != nil {
			return err
		}
		tick(end - start)
		start = end
	}
	return to.Truncate(size)
}

// openBlob opens a record's content, which is the first r.size bytes.
func (r *record) openBlob() (*os.File, error) {
	path := blobPath(r.dir, r.blob)
	f, err := openAt(unix.AT_FDCWD, path, unix.O_RDONLY)
	if errors.Is(err, fs.ErrPermission) && os.Chmod(path, 0o600) == nil {
		f, err = openAt(unix.AT_FDCWD, path, unix.O_RDONLY)
	}
	if err != nil {
		return nil, fmt.Errorf("read its kept content: %w", err)
	}
	if s, err := (File{FD: int(f.Fd())}).stat(); err != nil || s.size < r.size || r.moved && s.id == r.id && s.mtime != r.mtime ||
		r.sum != 0 && !r.intact && checksum(f, r.size) != r.sum {
		f.Close()
		return nil, fmt.Errorf("its kept content, %s, has been altered or lost", path)
	}
	r.intact = true
	return f, nil
}

// restorable reports whether a record's content is still as it was kept.
func (r *record) restorable() bool {
	f, err := r.openBlob()
	return err == nil && f.Close() == nil
}

// checksum tells whether a copy, which is not synced, has outlasted a power cut. It
// leaves out pages of zeros, so that it need not read holes.
func checksum(f *os.File, size int64) (sum uint32) {
	var zeros [page]byte
	buffer := make([]byte, min(size, 16*page))
	for at := int64(0); at < size; {
		n, _ := f.ReadAt(buffer[:min(int64(len(buffer)), size-at)], at)
		for data := range slices.Chunk(buffer[:n], page) {
			if !bytes.Equal(data, zeros[:len(data)]) {
				sum = crc32.Update(sum+uint32(at/page), crc32.IEEETable, data)
			}
			at += page
		}
		if n == 0 {
			break
		} else if at < size {
			at = max(at, nextData(f, at, size)&^(page-1))
		}
	}
	return sum
}

// moved knows the blobs that were the tree's files, which it may still hold.
type moved struct {
	mu    sync.Mutex
	blobs map[[2]uint64]movedBlob
}

type movedBlob struct {
	dir string
	n   int64
}

func (m *moved) add(id identity, dir string, n int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.blobs == nil {
		m.blobs = map[[2]uint64]movedBlob{}
	}
	m.blobs[[2]uint64{id.dev, id.ino}] = movedBlob{dir, n}
}

func (m *moved) forget(id identity) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.blobs, [2]uint64{id.dev, id.ino})
}

// Release must be called before an inode is changed or linked to. If it is a
// deleted file that was moved into the store, a copy takes its place there, and
// it is as deleted as its holder believes.
func (st *Store) Release(dev, ino uint64) error {
	m := &st.moved
	m.mu.Lock()
	defer m.mu.Unlock()
	blob, kept := m.blobs[[2]uint64{dev, ino}]
	if !kept {
		return nil
	}
	path := blobPath(blob.dir, blob.n)
	if err := unshare(path); unlessAbsent(err) != nil {
		return fmt.Errorf("copy %s, which the caller still holds: %w", path, err)
	}
	delete(m.blobs, [2]uint64{dev, ino})
	return nil
}

func unshare(path string) error {
	f := File{FD: unix.AT_FDCWD, Name: path}
	s, err := f.stat()
	if err != nil || !s.exists() {
		return err
	}
	if s.closedTo(unix.S_IRUSR) {
		_ = f.chmod(s.mode | unix.S_IRUSR)
	}
	source, err := os.Open(path)
	if err != nil {
		return err
	}
	defer source.Close()
	if s.closedTo(unix.S_IRUSR) {
		_ = f.chmod(s.mode)
	}
	copied, err := createFile(path+".new", unix.O_TRUNC)
	if err != nil {
		return err
	}
	if err := errors.Join(copyContent(copied, source, 0, s.size, func(int64) {}), copied.Close()); err != nil {
		return errors.Join(err, os.Remove(copied.Name()))
	}
	return os.Rename(copied.Name(), path)
}
