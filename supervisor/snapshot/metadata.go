package snapshot

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// setMetadata gives a pinned file, whose state is now, the metadata of want. It sets
// all that it can, and returns what did not come back.
func (f File) setMetadata(now, want *state) (missing []string) {
	fail := func(what string, err error) {
		if err != nil {
			missing = append(missing, fmt.Sprintf("%s: %v", what, err))
		}
	}
	handle, mode, wantMode := f.handle(), now.mode, want.mode
	if now.uid != want.uid || now.gid != want.gid {
		mode = 0 // the kernel drops the set-id bits
		if err := unix.Chown(handle, int(want.uid), int(want.gid)); err != nil {
			fail(fmt.Sprintf("owner %d:%d", want.uid, want.gid), err)
			_ = unix.Chown(handle, -1, int(want.gid))
			wantMode &^= unix.S_ISUID | unix.S_ISGID // they would give guard's rights where they gave another's
		}
	}
	if attributes, err := f.attributes(); err != nil || !slices.Equal(attributes, want.attributes) {
		if mode = 0; now.closedTo(0o600) {
			_ = f.chmod(now.mode | 0o600)
			attributes, err = f.attributes()
		}
		fail("extended attributes", err)
		f.setAttributes(attributes, want.attributes, fail)
	}
	if mode != wantMode && !want.is(unix.S_IFLNK) {
		err := f.chmod(wantMode)
		if after, _ := f.stat(); after.mode != wantMode { // a set-group-id bit is dropped without an error
			fail(fmt.Sprintf("mode %04o", want.permissions()), cmp.Or[error](err, unix.EPERM))
		}
	}
	// The entries of another user's directory are all that guard can put back of it.
	if !now.foreign() || !now.is(unix.S_IFDIR) && now.mtime != want.mtime {
		fail("modification time", unix.UtimesNano(handle, []unix.Timespec{unix.NsecToTimespec(want.atime), unix.NsecToTimespec(want.mtime)}))
	}
	return missing
}

// setAttributes turns one list of extended attributes into another.
func (f File) setAttributes(have, want []string, fail func(what string, err error)) {
	values := map[string]string{}
	for pair := range slices.Chunk(have, 2) {
		values[pair[0]] = pair[1]
	}
	// An ACL sets the mode, which may then forbid the others. So it comes last.
	pairs := slices.Collect(slices.Chunk(want, 2))
	for _, last := range []bool{false, true} {
		for _, pair := range pairs {
			if value, had := values[pair[0]]; strings.HasPrefix(pair[0], "system.") == last && (!had || value != pair[1]) {
				fail("attribute "+pair[0], unix.Setxattr(f.handle(), pair[0], []byte(pair[1]), 0))
			}
		}
		for name := range values {
			if !last && !slices.ContainsFunc(pairs, func(pair []string) bool { return pair[0] == name }) {
				fail("removal of attribute "+name, unix.Removexattr(f.handle(), name))
			}
		}
	}
}
