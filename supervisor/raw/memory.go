package raw

import (
	"encoding/binary"
	"math"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Segments is scattered memory of another process.
type Segments []unix.RemoteIovec

// Segment returns one stretch of memory, cut to the most that a call moves.
func Segment(address, size uint64) Segments {
	return Segments{{Base: uintptr(address), Len: int(min(size, math.MaxInt32))}}
}

// ParseSegments reads an array of struct iovec.
func ParseSegments(vector []byte) (s Segments, err error) {
	for ; len(vector) >= 16; vector = vector[16:] {
		size := binary.NativeEndian.Uint64(vector[8:])
		if size > math.MaxInt64 {
			return nil, unix.EINVAL
		}
		s = append(s, Segment(binary.NativeEndian.Uint64(vector), size)...)
	}
	return s, nil
}

// Size returns the length of all the segments.
func (s Segments) Size() (size int) {
	for _, segment := range s {
		size += segment.Len
	}
	return min(size, math.MaxInt32)
}

// Read copies from thread tid into buffer, skipping offset bytes, as far as the
// memory is mapped.
func (s Segments) Read(tid, offset int, buffer []byte) (int, error) {
	if len(buffer) == 0 {
		return 0, nil
	}
	for offset > 0 && offset >= s[0].Len {
		offset, s = offset-s[0].Len, s[1:]
	}
	if offset > 0 {
		s = append(Segments{{Base: s[0].Base + uintptr(offset), Len: s[0].Len - offset}}, s[1:]...)
	}
	return unix.ProcessVMReadv(tid, []unix.Iovec{vector(buffer)}, s, 0)
}

// Write copies data into thread tid.
func (s Segments) Write(tid int, data []byte) (int, error) {
	if len(data) == 0 {
		return 0, nil
	}
	return unix.ProcessVMWritev(tid, []unix.Iovec{vector(data)}, s, 0)
}

func vector(data []byte) unix.Iovec {
	return unix.Iovec{Base: unsafe.SliceData(data), Len: uint64(len(data))}
}

// Message returns a struct msghdr over guard's own memory.
func Message(name, data, control []byte) *unix.Msghdr {
	return &unix.Msghdr{
		Name: unsafe.SliceData(name), Namelen: uint32(len(name)), Iov: new(vector(data)), Iovlen: 1,
		Control: unsafe.SliceData(control), Controllen: uint64(len(control)),
	}
}
