package snapshot

import (
	"cmp"
	"os"
	"slices"
	"strconv"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"guard/audit"
)

// InUse is a file that a rollback leaves alone, since a live process would be harmed.
type InUse struct {
	Path audit.Text `json:"path"`
	// PID and Program name the process, if guard can see it.
	PID     int        `json:"pid,omitempty"`
	Program audit.Text `json:"program,omitempty"`
}

// inUse returns the files among changes that are open for writing, or are mapped and would be
// written in place. A lease tells which files to look for among the processes.
func (p *plan) inUse(changes []Change) (list []InUse, files map[*object]bool) {
	suspects, found := map[uint64][]*object{}, map[*object]InUse{}
	for _, c := range changes {
		o := c.after
		if !o.real() || !o.now.is(unix.S_IFREG) {
			continue
		}
		f, err := p.disk.cursor.at(o.path())
		if err != nil {
			continue
		}
		writer := f.inUse(unix.F_RDLCK)
		if writer == yes {
			found[o] = InUse{}
		}
		if writer != no || o.rewrite && f.inUse(unix.F_WRLCK) != no {
			suspects[o.now.id.ino] = append(suspects[o.now.id.ino], o)
		}
	}
	if len(suspects) > 0 {
		processes, _ := procfs.AllProcs()
		for _, process := range processes {
			for _, o := range usedBy(process, suspects) {
				name, _ := process.Comm()
				found[o] = cmp.Or(found[o], InUse{PID: process.PID, Program: audit.Text(name)})
			}
		}
	}
	files = map[*object]bool{}
	for o, user := range found {
		user.Path, files[o] = audit.Text(o.path()), true
		list = append(list, user)
	}
	slices.SortFunc(list, func(a, b InUse) int { return cmp.Compare(a.Path, b.Path) })
	return list, files
}

func usedBy(process procfs.Proc, suspects map[uint64][]*object) (used []*object) {
	dir := "/proc/" + strconv.Itoa(process.PID)
	is := func(link string, o *object) bool {
		var s unix.Stat_t
		return unix.Stat(link, &s) == nil && inode{s.Dev, s.Ino} == o.now.id.inode()
	}
	descriptors, _ := os.ReadDir(dir + "/fd")
	for _, entry := range descriptors {
		// The link's own mode is the descriptor's access.
		if info, err := entry.Info(); err != nil || info.Mode()&unix.S_IWUSR == 0 {
			continue
		}
		var s unix.Statx_t
		link := dir + "/fd/" + entry.Name()
		_ = unix.Statx(unix.AT_FDCWD, link, unix.AT_STATX_DONT_SYNC, unix.STATX_INO, &s)
		for _, o := range suspects[s.Ino] {
			if is(link, o) {
				used = append(used, o)
			}
		}
	}
	maps, _ := process.ProcMaps()
	for _, m := range maps {
		for _, o := range suspects[m.Inode] {
			// Btrfs and overlays show another device here. A running program is made anew, which it does not feel.
			same := m.Dev == o.now.id.dev || m.Pathname == o.path()
			if same && (m.Perms.Shared && m.Perms.Write || o.rewrite && !is(dir+"/exe", o)) {
				used = append(used, o)
			}
		}
	}
	return used
}
