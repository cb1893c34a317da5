package landlock

import (
	"io/fs"
	"os"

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
