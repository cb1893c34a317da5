package snapshot

import (
	"bytes"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

const page = 4096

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

// checksum tells whether a blob, which is not synced, has outlasted a power cut and the
// disk's faults. It leaves out pages of zeros, so that it need not read holes.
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
