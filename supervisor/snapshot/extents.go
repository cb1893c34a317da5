package snapshot

import (
	"cmp"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"guard/supervisor/raw"
)

// clone makes blob share all of source's blocks, if the file system can. Its cost is those that
// nothing shared before: the others have been counted with an earlier clone.
func clone(blob, source *os.File, s *state) (cost int64, ok bool) {
	if cost = s.room; s.size >= largeFile {
		for _, e := range raw.Extents(int(source.Fd())) {
			if e.Shared {
				cost -= e.Length
			}
		}
	}
	return max(cost, 0), unix.IoctlFileClone(int(blob.Fd()), int(source.Fd())) == nil
}

// blocks is a set of places on a disk, in order and apart.
type blocks []raw.Extent

// add puts in a file's blocks, and returns how many bytes of them are new.
func (b *blocks) add(f File) (fresh int64, ok bool) {
	fd, err := f.open(unix.O_RDONLY)
	if err != nil {
		return 0, false
	}
	defer unix.Close(fd)
	extents := raw.Extents(fd)
	all := slices.Concat(*b, extents)
	slices.SortFunc(all, func(a, b raw.Extent) int { return cmp.Compare(a.Start, b.Start) })
	before := b.bytes()
	*b = nil
	for _, e := range all {
		if n := len(*b) - 1; n >= 0 && e.Start <= (*b)[n].Start+(*b)[n].Length {
			last := &(*b)[n]
			last.Length = max(last.Length, e.Start+e.Length-last.Start)
		} else {
			*b = append(*b, e)
		}
	}
	return b.bytes() - before, extents != nil
}

func (b blocks) bytes() (sum int64) {
	for _, e := range b {
		sum += e.Length
	}
	return sum
}
