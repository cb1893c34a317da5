package landlock

import (
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"

	"guard/policy"
)

// disk remembers its answers, so that two policies can be compared on one state
// of the file system.
type disk struct {
	files map[string]fs.FileInfo
	names map[string][]string
}

// Disk returns the real file system.
func Disk() policy.Disk { return disk{map[string]fs.FileInfo{}, map[string][]string{}} }

func (d disk) Type(path string) (fs.FileMode, bool) {
	info, known := d.files[path]
	if !known {
		info, _ = os.Lstat(path)
		d.files[path] = info
	}
	if info == nil {
		return 0, false
	}
	return info.Mode().Type(), true
}

func (d disk) Names(dir string) []string {
	names, known := d.names[dir]
	if !known {
		entries, _ := os.ReadDir(dir) // what cannot be listed stays closed
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		d.names[dir] = names
	}
	return names
}

var unsearched = []string{".git", "node_modules", "site-packages"}

func (disk) Files(dir string) iter.Seq[string] {
	return func(yield func(string) bool) {
		// What guard cannot list, the tree cannot.
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
			switch {
			case entry == nil:
			case entry.IsDir() && slices.Contains(unsearched, entry.Name()):
				return fs.SkipDir
			case entry.Type().IsRegular() && !yield(path):
				return fs.SkipAll
			}
			return nil
		})
	}
}
