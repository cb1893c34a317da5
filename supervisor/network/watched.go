package network

import (
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// watched is the parsed form of a file, kept up to date. A file that cannot be read is empty, as it is to libc.
type watched[T any] struct {
	path  string
	parse func(text string) T

	mu      sync.Mutex
	checked time.Time
	version fileVersion
	value   T
}

// A fileVersion is zero for a file that has not been read.
type fileVersion struct {
	device, inode uint64
	size          int64
	changed       unix.Timespec
}

func (w *watched[T]) get() T {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.checked) < recheckAfter {
		return w.value
	}
	w.checked = time.Now()

	var st unix.Stat_t
	err := unix.Stat(w.path, &st)
	version := fileVersion{st.Dev, st.Ino, st.Size, st.Ctim}
	if err == nil && version == w.version {
		return w.value
	}
	text, err := os.ReadFile(w.path)
	if err != nil {
		text, version = nil, fileVersion{}
	}
	w.value, w.version = w.parse(string(text)), version
	return w.value
}
