package raw

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Extent is a run of a file's bytes on its disk.
type Extent struct {
	Start, Length int64
	// Shared: another file has them too.
	Shared bool
}

// fiemap is the kernel's structure, with room for some extents.
type fiemap struct {
	start, length           uint64
	flags, mapped, count, _ uint32
	extents                 [64]struct {
		logical, physical, length uint64
		_                         [2]uint64
		flags                     uint32
		_                         [3]uint32
	}
}

// Extents returns where a file lies, less what has no place yet. It is nil where the file system does not say.
func Extents(fd int) (extents []Extent) {
	const request, last, unplaced, shared = 0xc020660b, 0x1, 0x2, 0x2000
	var m fiemap
	for {
		m.length, m.count = ^uint64(0), uint32(len(m.extents))
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(unsafe.Pointer(&m))); errno != 0 || m.mapped == 0 {
			return extents
		}
		for _, e := range m.extents[:m.mapped] {
			if e.flags&unplaced == 0 {
				extents = append(extents, Extent{int64(e.physical), int64(e.length), e.flags&shared != 0})
			}
			if m.start = e.logical + e.length; e.flags&last != 0 {
				return extents
			}
		}
	}
}
