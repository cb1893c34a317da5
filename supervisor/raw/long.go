package raw

import (
	"strings"

	"golang.org/x/sys/unix"
)

// At calls use with a directory and a name that together mean a real path, also
// one too long for the kernel to take at once.
func At[T any](path string, use func(dir int, name string) (T, error)) (result T, err error) {
	dir := unix.AT_FDCWD
	for len(path) >= unix.PathMax {
		cut := strings.LastIndexByte(path[:unix.PathMax], '/')
		if cut <= 0 {
			return result, unix.ENAMETOOLONG
		}
		how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
		if dir, err = unix.Openat2(dir, path[:cut], &how); err != nil {
			return result, err
		}
		defer unix.Close(dir)
		path = strings.TrimLeft(path[cut:], "/")
	}
	return use(dir, path)
}

// ReadLink returns the text of the link at name in dir.
func ReadLink(dir int, name string) (string, error) {
	var buffer [unix.PathMax]byte
	n, err := unix.Readlinkat(dir, name, buffer[:])
	if err != nil {
		return "", err
	}
	return string(buffer[:n]), nil
}
