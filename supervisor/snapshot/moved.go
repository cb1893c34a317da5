package snapshot

import (
	"errors"
	"fmt"
	"hash/maphash"
	"os"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// inodeSet may hold more inodes than were put in. That keeps its size fixed.
type inodeSet struct {
	bits atomic.Pointer[[1 << 15]atomic.Uint64]
}

// add is for one goroutine at a time.
func (s *inodeSet) add(n inode) {
	if s.bits.Load() == nil {
		s.bits.Store(new([1 << 15]atomic.Uint64))
	}
	bits, hash := s.bits.Load(), maphash.Comparable(seed, n)
	bits[hash/64%uint64(len(bits))].Or(1 << (hash % 64))
}

func (s *inodeSet) mayHave(n inode) bool {
	bits, hash := s.bits.Load(), maphash.Comparable(seed, n)
	return bits != nil && bits[hash/64%uint64(len(bits))].Load()&(1<<(hash%64)) != 0
}

// Release must be called before an inode that was reached by a descriptor is changed or
// linked to, where no snapshot sees that. If it is a deleted file that was moved into the
// store, a copy takes its place there, and it is as deleted as its holder believes.
func (st *Store) Release(f File, dev, ino uint64) error {
	if !st.moved.mayHave(inode{dev, ino}) {
		return nil
	}
	s, err := f.stat()
	if err != nil || isAt(f.Path, &s) {
		return err
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.release(&s)
}

func (st *Store) release(s *state) error {
	if s.links == 0 || !st.moved.mayHave(s.id.inode()) {
		return nil
	}
	all, _ := st.infos(st.openInfos())
	for _, info := range slices.Backward(all) {
		if st.sessions[info.Session] == nil {
			continue
		}
		records, _ := st.readJournal(&info)
		for _, r := range records {
			if r.has(moved) && r.id == s.id {
				path := blobPath(r.dir, r.blob)
				if err := unshare(path); unlessAbsent(err) != nil {
					return fmt.Errorf("copy %s, which the caller still holds: %w", path, err)
				}
			}
		}
	}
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

// dropStrayLinks lets go of each file that guard had just linked to, to keep it, when it was killed.
// It is for after a rollback is planned: until then, the link explains the file's time of change.
func (st *Store) dropStrayLinks(infos []Info) {
	for _, info := range infos {
		if info.Status != Interrupted {
			continue
		}
		records, err := st.readJournal(&info)
		blob := File{FD: unix.AT_FDCWD, Name: nextBlob(st.path(info.ID), records)}
		if s, _ := blob.stat(); err == nil && s.links > 1 {
			_ = os.Remove(blob.Name) // else it goes when the snapshot is pruned
		}
	}
}
