package resolve

import (
	"path"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Workdir remembers the path of a working directory, so that a relative path can
// be looked up as an absolute one. Reaching the directory through /proc and
// asking for the name of what is found there costs three times as much.
//
// A stale path cannot lead to a wrong verdict, since whatever is found is judged
// by its own real path. It could lead to the wrong file, so each use is checked.
type Workdir struct {
	left, arrived atomic.Uint64 // changes of directory
	last          atomic.Pointer[sighting]
}

// Leave must be called before a thread changes the directory.
func (w *Workdir) Leave() { w.left.Add(1) }

// Arrive says that one such change is over, made or not.
func (w *Workdir) Arrive() { w.arrived.Add(1) }

// sighting is where the directory was after so many changes.
type sighting struct {
	changes uint64
	path    string // empty if it has none that can serve
	id      ID
	mount   uint64
}

// anchor returns the absolute form of a path from the working directory, or nil.
// What is found there counts only if the sighting is confirmed afterwards.
func (c *Caller) anchor(p Path) (Path, *sighting) {
	if c.Workdir == nil || c.Rooted || p.Dir != unix.AT_FDCWD || p.Resolve != 0 || p.Name == "" || path.IsAbs(p.Name) {
		return p, nil
	}
	at := c.sight()
	if at == nil || at.path == "" || len(at.path)+1+len(p.Name) >= unix.PathMax {
		return p, nil
	}
	// A dot that no name follows stays, for the kernel's check that the directory may be searched.
	if rest, dotted := strings.CutPrefix(p.Name, "./"); dotted && rest != "" && rest[0] != '/' {
		p.Name = rest
	}
	p.Name = at.path + "/" + p.Name
	return p, at
}

func (c *Caller) sight() *sighting {
	w := c.Workdir
	changes := w.arrived.Load()
	if w.left.Load() != changes {
		return nil
	}
	if last := w.last.Load(); last != nil && last.changes == changes {
		return last
	}
	dir, err := c.Descriptor(unix.AT_FDCWD)
	if err != nil {
		return nil
	}
	defer dir.Close()
	at := &sighting{changes: changes, id: dir.ID, mount: dir.Mount}
	if !dir.Unnamed && !strings.HasPrefix(dir.Path, "/proc") && dir.Path != "/" {
		at.path = dir.Path
	}
	w.last.Store(at)
	return at
}

// confirm reports whether the directory is still where it was seen. It may have
// been renamed, removed or mounted over.
func (c *Caller) confirm(at *sighting) bool {
	if there, err := StatAt(unix.AT_FDCWD, at.path); err == nil && there.ID == at.id && there.Mount == at.mount {
		return true
	}
	c.Workdir.last.CompareAndSwap(at, nil)
	return false
}
