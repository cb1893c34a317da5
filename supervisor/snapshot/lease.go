package snapshot

import "golang.org/x/sys/unix"

// answer is yes, no, or that the kernel will not say.
type answer uint8

const (
	unsure answer = iota
	no
	yes
)

// inUse asks whether a file is open or mapped elsewhere: for F_RDLCK, only whether
// that is for writing. After a no, that stays so until fd is closed.
func inUse(fd, lease int) answer {
	switch _, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, lease); {
	case err == nil:
		return no
	case err == unix.EAGAIN && !remote(fd):
		return yes
	}
	return unsure // it is another user's
}

// remote reports whether a file's leases are a server's to give, and to withhold at will.
func remote(fd int) bool {
	var fs unix.Statfs_t
	_ = unix.Fstatfs(fd, &fs)
	kind := uint32(fs.Type)
	return kind == unix.NFS_SUPER_MAGIC || kind == unix.CIFS_SUPER_MAGIC || kind == unix.SMB2_SUPER_MAGIC
}

// inUse is for a regular file that guard has not opened.
func (f File) inUse(lease int) answer {
	fd, err := f.open(unix.O_RDONLY)
	if err != nil {
		return unsure
	}
	defer unix.Close(fd)
	return inUse(fd, lease)
}

// maxLeased bounds the leases that are remembered, since guard hears of no lease's end.
const maxLeased = 1024

// Leased says that a program is taking a write lease. Any open of that file would
// signal it, so guard makes none that the program's own calls would not.
func (st *Store) Leased(dev, ino uint64) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.leased == nil || len(st.leased) >= maxLeased {
		st.leased = map[inode]bool{}
	}
	st.leased[inode{dev, ino}] = true
}

type inode struct{ dev, ino uint64 }

func (id identity) inode() inode { return inode{id.dev, id.ino} }
