package snapshot

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// When a command has filled the disk, guard must still log and journal the rm that frees it. A
// file holds the room for that, so that no only copy has to go.
const reserveSize = 1 << 20

func (st *Store) reservePath() string { return filepath.Join(filepath.Dir(st.dir), "reserve") }

// reserve makes the file once the disk could soon be full. It needs mu.
func (st *Store) reserve() {
	if free := st.space.free; free > 2*maxFloor || free < 4*reserveSize {
		return
	}
	if f, err := createFile(st.reservePath(), unix.O_EXCL); err == nil {
		_ = unix.Fallocate(int(f.Fd()), 0, 0, reserveSize)
		f.Close()
	}
}

// SpendReserve is for a write that has met a full disk. It reports whether that is worth trying
// again, and takes no lock.
func (st *Store) SpendReserve() bool { return os.Remove(st.reservePath()) == nil }

func (st *Store) withReserve(write func() error) error {
	err := write()
	if errors.Is(err, unix.ENOSPC) && st.SpendReserve() {
		return write()
	}
	return err
}
