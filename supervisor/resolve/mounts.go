package resolve

import (
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// mounts remembers which mounts give their files true names. A mount of another
// namespace, reached through /proc/PID/root, may show any file under any name.
type mounts struct {
	mu    sync.RWMutex
	known map[mountKey]mount
}

// mountKey has the device as well, because the kernel reuses mount ids.
type mountKey struct{ id, dev uint64 }

type mount struct {
	named bool
	proc  bool
	point string // of a proc file system
}

func (m *mounts) of(f *File) mount {
	key := mountKey{f.Mount, f.Dev}
	m.mu.RLock()
	found, ok := m.known[key]
	m.mu.RUnlock()
	if ok {
		return found
	}
	if found = examine(f); found.named {
		m.mu.Lock()
		if m.known == nil || len(m.known) > 1<<16 {
			m.known = map[mountKey]mount{}
		}
		m.known[key] = found
		m.mu.Unlock()
	}
	return found
}

func examine(f *File) mount {
	if !path.IsAbs(f.Path) || !f.isAt(f.Path) && !mounted(f.Mount) {
		return mount{}
	}
	var fs unix.Statfs_t
	if unix.Fstatfs(f.FD, &fs) != nil {
		return mount{}
	}
	if fs.Type != unix.PROC_SUPER_MAGIC {
		return mount{named: true}
	}
	// Its numbers mean something only if it is of guard's own pid namespace.
	for point := f.Path; point != "/"; point = path.Dir(point) {
		const procRoot = 1
		if top, err := StatAt(unix.AT_FDCWD, point); err == nil && top.ID == (ID{f.Dev, procRoot}) {
			own, _ := os.Readlink(point + "/self")
			return mount{named: own == strconv.Itoa(os.Getpid()), proc: true, point: strings.TrimSuffix(point, "/")}
		}
	}
	return mount{}
}

// mounted reports whether a mount is in guard's own namespace.
func mounted(id uint64) bool {
	list, _ := procfs.GetMounts()
	return slices.ContainsFunc(list, func(m *procfs.MountInfo) bool { return uint64(m.MountID) == id })
}
