package snapshot

import (
	"fmt"
	"path"

	"golang.org/x/sys/unix"
)

// preflight chooses the blobs that are moved back, and returns an error unless there is room for all
// the copies: a rollback must not stop halfway. Precondition: the store's lock file is held.
func (st *Store) preflight(changes []Change) error {
	store, _ := File{FD: unix.AT_FDCWD, Name: st.dir}.stat()
	used := map[string]bool{}
	for _, c := range changes {
		if c.bringsContent() {
			used[c.before.blob.blobID()] = true
			c.before.returns = c.before.blob.has(moved) && c.before.mayReturn()
		}
	}
	if _, short := st.shortOf(changes, store.id.dev); short <= 0 {
		return nil
	}
	for _, c := range changes {
		if c.bringsContent() && c.before.mayReturn() {
			c.before.returns = true
		}
	}
	dir, short := st.shortOf(changes, store.id.dev)
	if short > 0 && dir == st.dir {
		v := st.survey()
		st.giveUp(v, v.choose(short, func(it *item) bool {
			return it.worth <= draft && st.mayGo(it) && !used[it.info.ID+"/"+blobName(it.blob)]
		}))
		dir, short = st.shortOf(changes, store.id.dev)
	}
	if short > 0 {
		return fmt.Errorf("nothing was rolled back: that takes %s more room on the disk of %s; free some, or name fewer files after --", size(short), dir)
	}
	return nil
}

// mayReturn reports whether an object's blob is large, and can take its place as it is.
func (o *object) mayReturn() bool {
	r := o.blob
	if r.data != nil || r.size < largeFile || o.real() && o.now.links > 1 {
		return false
	}
	blob, _ := File{FD: unix.AT_FDCWD, Name: blobPath(r.dir, r.blob)}.stat()
	return blob.links == 1 && blob.size == r.size && blob.id.dev == r.id.dev
}

// shortOf returns a directory on the disk that is shortest of room for changes, and by how much.
func (st *Store) shortOf(changes []Change, storeDevice uint64) (dir string, short int64) {
	needs, dirs := map[uint64]int64{storeDevice: 16 * page}, map[uint64]string{storeDevice: st.dir}
	clones := st.clones()
	need := func(device uint64, name string, bytes int64) {
		if needs[device] += bytes; dirs[device] == "" {
			dirs[device] = path.Dir(name)
		}
	}
	for _, c := range changes {
		needs[storeDevice] += 512 + 3*int64(len(c.Path)) // in the journal
		if o := c.after; o.real() && o.now.is(unix.S_IFREG) && (o.rewrite || !o.wanted) {
			local := o.now.id.dev == storeDevice
			moves := local && o.now.size >= largeFile && o.now.links == 1 && (!o.wanted || o.returns)
			if free := moves || local && clones; !free {
				needs[storeDevice] += o.now.room
			}
		}
		if o := c.before; c.bringsContent() && !o.returns && (o.then.id.dev != storeDevice || !clones) {
			blob, _ := File{FD: unix.AT_FDCWD, Name: blobPath(o.blob.dir, o.blob.blob)}.stat()
			need(o.then.id.dev, string(c.Path), max(min(blob.room, o.blob.size+page)-o.now.room, 0))
		}
	}
	for device, bytes := range needs {
		var fs unix.Statfs_t
		name := dirs[device]
		for unix.Statfs(name, &fs) != nil && name != "/" {
			name = path.Dir(name)
		}
		if lack := bytes - int64(fs.Bavail)*fs.Frsize; lack > short && fs.Blocks > 0 {
			dir, short = name, lack
		}
	}
	return dir, short
}

// clones reports whether the store's file system can share blocks between files.
func (st *Store) clones() bool {
	var fds [2]int
	for i := range fds {
		fds[i], _ = unix.Open(st.dir, unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
		defer unix.Close(fds[i])
	}
	return unix.IoctlFileClone(fds[0], fds[1]) == nil
}
