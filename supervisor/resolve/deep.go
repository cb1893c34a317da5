package resolve

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"guard/supervisor/raw"
)

const (
	// maxPath bounds a real path, which each record of the log repeats.
	maxPath = 1<<16 - 1
	// maxDeep is how many long paths are remembered at least.
	maxDeep = 512
)

var (
	errTooDeep = errors.New("its real path is longer than 65,535 bytes")
	// errUnplaced is for a file that is no directory, and so has no way up.
	errUnplaced = errors.New("its real path is too long for the kernel to tell; name it by its directory, or open it again")
)

// deep remembers the latest paths that the kernel will not tell. Each is only a
// guess, which is checked before it is used.
type deep struct {
	mu           sync.Mutex
	newer, older map[ID]string
}

func isDeep(path string) bool { return len(path)+len(deleted) >= unix.PathMax }

func (d *deep) remember(id ID, path string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.newer == nil || len(d.newer) >= maxDeep {
		d.newer, d.older = map[ID]string{}, d.newer
	}
	d.newer[id] = path
}

func (d *deep) recall(s *Stat) (path string, found bool) {
	d.mu.Lock()
	if path, found = d.newer[s.ID]; !found {
		path, found = d.older[s.ID]
	}
	d.mu.Unlock()
	if !found || s.Links == 0 { // a deleted file keeps its last path
		return path, found
	}
	there, err := raw.At(path, statReal)
	return path, err == nil && there.ID == s.ID && there.Mount == s.Mount
}

// statReal is StatAt through no link.
func statReal(dir int, name string) (Stat, error) {
	n, err := newNode(unix.Openat2(dir, name, &unix.OpenHow{Flags: pinFlags | unix.O_NOFOLLOW, Resolve: unix.RESOLVE_NO_SYMLINKS}))
	n.close()
	return n.Stat, err
}

// Made notes that guard has created a file at path, and holds it as fd.
func (r *Resolver) Made(fd int, path string) {
	if isDeep(path) {
		if stat, err := StatAt(fd, ""); err == nil {
			r.deep.remember(stat.ID, path)
		}
	}
}

// deepName finds a long path as getcwd does: it goes up to a directory whose path
// is known, and looks in each for the one that it came from.
func (r *Resolver) deepName(f *File) (string, error) {
	if path, found := r.deep.recall(&f.Stat); found {
		return path, nil
	} else if !f.Is(unix.S_IFDIR) {
		return "", errUnplaced
	}
	var names []string
	at := node{f.FD, f.Stat}
	for length := 0; length <= maxPath; {
		parent, name, err := at.climb()
		if at.fd != f.FD {
			at.close()
		}
		if err != nil {
			return "", fmt.Errorf("find a directory's long path by listing those above it: %w", err)
		}
		at, names, length = parent, append(names, name), length+len(name)+1
		path, found := r.deep.recall(&at.Stat)
		if !found {
			path, err = raw.ReadLink(r.fds, strconv.Itoa(at.fd))
			found = err == nil
		}
		if found {
			at.close()
			slices.Reverse(names)
			above := path + "/" + strings.Join(names, "/")
			if len(names) > 1 { // so that one who goes up need not start again
				r.rememberAbove(f.FD, above)
			}
			return above, nil
		}
	}
	at.close()
	return "", errTooDeep
}

func (r *Resolver) rememberAbove(fd int, path string) {
	for up := ".."; len(up) < 3*maxDeep/2 && isDeep(path); up += "/.." {
		path = path[:strings.LastIndexByte(path, '/')]
		if stat, err := StatAt(fd, up); err == nil {
			r.deep.remember(stat.ID, path)
		}
	}
}

// climb returns a directory's parent, and its name there.
func (n *node) climb() (parent node, name string, err error) {
	if parent, err = newNode(unix.Openat(n.fd, "..", pinFlags, 0)); err != nil {
		return node{}, "", err
	}
	entries, err := os.ReadDir((&File{FD: parent.fd}).Handle())
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		if there, err := StatAt(parent.fd, entry.Name()); err == nil && there.ID == n.ID && there.Mount == n.Mount {
			return parent, entry.Name(), nil
		}
	}
	parent.close()
	return node{}, "", cmp.Or(err, os.ErrNotExist)
}

// findDeep is Find for a file that only its directory can give a path.
func (c *Caller) findDeep(p Path, follow bool) (File, error) {
	entry, err := c.Target(p, follow)
	entry.Dir.Close()
	if err == nil && !entry.Exists() {
		return File{}, unix.ENOENT
	}
	return entry.File, err
}
