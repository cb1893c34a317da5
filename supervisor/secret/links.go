package secret

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// otherNames knows which of the tools' own files are links to files elsewhere.
type otherNames struct {
	// links gives the symbolic links to each real path.
	links map[string][]string
	// inodes gives the names of each file that has several.
	inodes func() map[inode][]string
}

type inode struct{ dev, ino uint64 }

// The search goes breadth first, so it is the deep directories that these leave out.
const (
	maxDepth       = 2
	maxDirectories = 500
	maxEntries     = 256
)

// findNames lists the tools' directories. It runs when the first file is
// examined, which a session that keeps to its workspace never comes to.
func (f *Finder) findNames() *otherNames {
	n := &otherNames{links: map[string][]string{}}
	type directory struct {
		path  string
		depth int
	}
	var queue []directory
	var files []string
	for _, root := range slices.Concat(f.homes, f.toolRoots) {
		queue = append(queue, directory{root, 0})
	}
	for i := 0; i < min(len(queue), maxDirectories); i++ {
		dir := queue[i]
		for _, entry := range list(dir.path, dir.depth == 0) {
			name := path.Join(dir.path, entry.Name())
			switch {
			case i < len(f.homes) && (entry.Name()[0] != '.' || entry.Name() == ".cache"):
			case entry.Type() == fs.ModeSymlink:
				if target, err := filepath.EvalSymlinks(name); err == nil && !slices.ContainsFunc(f.homes, func(home string) bool { return strings.HasPrefix(home+"/", target+"/") }) {
					n.links[target] = append(n.links[target], name)
				}
			case !entry.IsDir():
				files = append(files, name)
			case dir.depth < maxDepth && !sampleDirs[entry.Name()] && !slices.Contains(f.toolRoots, name):
				queue = append(queue, directory{name, dir.depth + 1})
			}
		}
	}
	n.inodes = sync.OnceValue(func() map[inode][]string { return byInode(files) })
	return n
}

func list(dir string, whole bool) []fs.DirEntry {
	file, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	limit := maxEntries
	if whole {
		limit = -1
	}
	entries, _ := file.ReadDir(limit) // a part is better than none
	return entries
}

func byInode(files []string) map[inode][]string {
	names := map[inode][]string{}
	for _, file := range files {
		var stat unix.Stat_t
		if unix.Lstat(file, &stat) == nil && stat.Nlink > 1 {
			id := inode{stat.Dev, stat.Ino}
			names[id] = append(names[id], file)
		}
	}
	return names
}

// of returns the other names of a file.
func (n *otherNames) of(file string, stat *unix.Stat_t) (names []string) {
	for dir := file; len(n.links) > 0 && dir != ""; dir = dir[:max(strings.LastIndexByte(dir, '/'), 0)] {
		for _, link := range n.links[dir] {
			names = append(names, link+file[len(dir):])
		}
	}
	if stat.Nlink > 1 {
		names = append(names, n.inodes()[inode{stat.Dev, stat.Ino}]...)
	}
	return names
}
