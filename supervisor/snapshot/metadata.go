package snapshot

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

// setMetadata gives a pinned file, whose state is now, the metadata of want. What
// only another user could set is left as it is.
func (f File) setMetadata(now, want *state) error {
	handle, mode := f.handle(), now.mode
	if now.uid != want.uid || now.gid != want.gid {
		mode = 0 // the kernel drops the set-id bits
		if unix.Chown(handle, int(want.uid), int(want.gid)) != nil {
			_ = unix.Chown(handle, -1, int(want.gid))
			// They would give guard's rights where they gave another's.
			want = new(*want)
			want.mode &^= unix.S_ISUID | unix.S_ISGID
		}
	}
	attributes, err := f.attributes()
	if err != nil || !slices.Equal(attributes, want.attributes) {
		if mode = 0; now.closedTo(0o600) {
			_ = f.chmod(now.mode | 0o600)
			attributes, _ = f.attributes()
		}
		for pair := range slices.Chunk(attributes, 2) {
			_ = unix.Removexattr(handle, pair[0]) // a security label may stay
		}
		for pair := range slices.Chunk(want.attributes, 2) {
			if err := unix.Setxattr(handle, pair[0], []byte(pair[1]), 0); err != nil && !errors.Is(err, unix.EPERM) && !errors.Is(err, unix.EACCES) {
				return err
			}
		}
	}
	if mode != want.mode && !want.is(unix.S_IFLNK) {
		if err := f.chmod(want.mode); err != nil && now.mode != want.mode {
			return err
		}
	}
	if now.foreign() {
		return nil
	}
	return unix.UtimesNano(handle, []unix.Timespec{unix.NsecToTimespec(want.atime), unix.NsecToTimespec(want.mtime)})
}
