package gate

import "golang.org/x/sys/unix"

// legacyEntries are the calls that newer architectures have only as *at calls.
func legacyEntries() []entry {
	return []entry{
		row(opOpen, "open", unix.SYS_OPEN, openat, cwd, a0, a1, a2).opening(1),
		row(opWrite, "creat", unix.SYS_CREAT, openat, cwd, a0, constant(unix.O_CREAT|unix.O_WRONLY|unix.O_TRUNC), a1),
		row(opOpen, "link", unix.SYS_LINK, linkat, cwd, a0, cwd, a1, zero),
		row(opRename, "rename", unix.SYS_RENAME, renameat2, cwd, a0, cwd, a1, zero),
		row(opDelete, "unlink", unix.SYS_UNLINK, unlinkat, cwd, a0, zero),
		row(opDelete, "rmdir", unix.SYS_RMDIR, unlinkat, cwd, a0, constant(unix.AT_REMOVEDIR)),
		row(opWrite, "mkdir", unix.SYS_MKDIR, mkdirat, cwd, a0, a1),
		row(opWrite, "mknod", unix.SYS_MKNOD, mknodat, cwd, a0, a1, a2),
		row(opWrite, "symlink", unix.SYS_SYMLINK, symlinkat, cwd, a1, a0),
		row(opWrite, "chmod", unix.SYS_CHMOD, chmod, cwd, a0, zero, a1),
		row(opWrite, "chown", unix.SYS_CHOWN, chown, cwd, a0, zero, a1, a2),
		row(opWrite, "lchown", unix.SYS_LCHOWN, chown, cwd, a0, noFollow, a1, a2),
		row(opWrite, "utime", unix.SYS_UTIME, setTimes(seconds), cwd, a0, zero, a1),
		row(opWrite, "utimes", unix.SYS_UTIMES, setTimes(microseconds), cwd, a0, zero, a1),
		row(opWrite, "futimesat", unix.SYS_FUTIMESAT, setTimes(microseconds), a0, a1, zero, a2),
		door("iopl", unix.SYS_IOPL, hardware),
		door("ioperm", unix.SYS_IOPERM, hardware),
		absent("uselib", unix.SYS_USELIB, unix.ENOSYS),
	}
}

func seconds(times [2]int64) ([]unix.Timespec, error) {
	return []unix.Timespec{{Sec: times[0]}, {Sec: times[1]}}, nil
}

func microseconds(times [2]unix.Timeval) (converted []unix.Timespec, err error) {
	for _, t := range times {
		if t.Usec < 0 || t.Usec >= 1e6 {
			return nil, unix.EINVAL
		}
		converted = append(converted, unix.Timespec{Sec: t.Sec, Nsec: t.Usec * 1e3})
	}
	return converted, nil
}
