package config

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sys/unix"

	"guard/policy"
)

// A launch waits for the search. It goes breadth first, so it is the deep directories that these leave out.
const (
	maxLeadDirectories = 128
	maxLeadEntries     = 4096
)

// listings remembers each directory as it was first seen, so a link that the tree makes
// later moves nothing at a reload.
type listings map[string][]fs.DirEntry

// leads implements policy.Env.Leads. A ** before the end stands for no directory, since
// it would take a walk through the whole project.
func (l listings) leads(dir string, globs []string) (found []policy.Lead) {
	type place struct {
		dir   string
		globs []string
	}
	queue := []place{{dir, globs}}
	for i := 0; i < min(len(queue), maxLeadDirectories); i++ {
		at := queue[i]
		if len(at.globs) > 1 && at.globs[0] == "**" {
			at.globs = at.globs[1:]
		}
		glob, rest := at.globs[0], at.globs[1:]
		if glob == "**" {
			rest = at.globs
		}
		plain := !strings.ContainsAny(glob, `*?[\`)
		for _, entry := range l.list(at.dir) {
			if plain && glob != entry.Name() || !plain && !doublestar.MatchUnvalidated(glob, entry.Name()) {
				continue
			}
			name, directory := filepath.Join(at.dir, entry.Name()), entry.IsDir()
			if !directory {
				// A link may lead to what is yet to be made. One to /dev/null switches a file off.
				info, err := os.Stat(name)
				if directory = err == nil && info.IsDir(); err != nil || directory || info.Mode().IsRegular() {
					found = append(found, policy.Lead{Link: name, Globs: rest})
				}
			}
			if directory && len(rest) > 0 {
				queue = append(queue, place{name, rest})
			}
		}
	}
	return found
}

// list returns the links and directories in dir.
func (l listings) list(dir string) []fs.DirEntry {
	kept, known := l[dir]
	if known {
		return kept
	}
	if file, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0); err == nil {
		entries, _ := file.ReadDir(maxLeadEntries) // a part is better than none
		_ = file.Close()
		for _, entry := range entries {
			if entry.IsDir() || entry.Type() == fs.ModeSymlink {
				kept = append(kept, entry)
			}
		}
	}
	l[dir] = kept
	return kept
}
