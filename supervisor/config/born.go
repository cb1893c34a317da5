package config

import (
	"time"

	"golang.org/x/sys/unix"
)

// madeSince returns a policy.Env.IsNew. It goes by the time of birth, which no call can
// set. Where the file system keeps none, nothing that exists is new.
func madeSince(start time.Time) func(dir string) bool {
	return func(dir string) bool {
		var x unix.Statx_t
		if err := unix.Statx(unix.AT_FDCWD, dir, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &x); err != nil {
			return err == unix.ENOENT
		}
		born := time.Unix(x.Btime.Sec, int64(x.Btime.Nsec))
		return x.Mask&unix.STATX_BTIME != 0 && born.After(start) && !born.After(time.Now())
	}
}
