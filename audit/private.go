package audit

import (
	"errors"
	"os"
	"path/filepath"
)

// Lock takes a file's lock if it is free. It makes the file and its directory
// for their owner alone.
func Lock(path string) (unlock func(), err error) {
	if err := makeDir(filepath.Dir(path)); err != nil {
		return nil, err
	}
	f, err := openLocked(path, 0)
	return f.release, err
}

// Replace gives a file of its owner's alone all of data, or leaves it as it was.
//
// Preconditions: a lock keeps others from replacing the same file.
func Replace(path string, data []byte) error {
	return replaceFile(path, func(f *os.File) error {
		_, err := f.Write(data)
		return errors.Join(err, f.Sync())
	})
}
