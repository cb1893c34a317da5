package gate

import (
	"golang.org/x/sys/unix"

	"guard/policy"
	"guard/supervisor/raw"
	"guard/supervisor/resolve"
)

// byDescriptor is a flag of guard's own, beyond those that a caller can pass:
// the call names an open file, not a path.
const byDescriptor = 1 << 32

// alter judges and makes a change to the file that the call names by (dir,
// path, flags). do is given a path that leads to the pinned file.
func (c *call) alter(a policy.Action, do func(handle raw.Arg, f *resolve.File) (int, error)) (reply, error) {
	flags := c.int(2)
	if flags&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return reply{}, unix.EINVAL
	}
	defer c.names.share(c.umask())()
	var file resolve.File
	var err error
	if c.args[2]&byDescriptor != 0 {
		file, err = c.openDescriptor(c.int(0))
	} else {
		file, err = c.fileAt(0, flags&unix.AT_SYMLINK_NOFOLLOW == 0, flags&unix.AT_EMPTY_PATH != 0)
	}
	if err != nil {
		return reply{}, err
	}
	defer file.Close()
	a.Op = policy.Write
	write := c.decide(a, &file)
	if c.ownsTerminal(&file) && file.Device != controllingTerminal {
		write.verdict = ownTerminal
	} else if file.Unnamed && c.holds(&opening{}, &file) {
		write.verdict = heldOpen
	}
	k := c.altering(&file)
	if !a.Metadata {
		k = c.overwriting(&file)
	}
	var n int
	err = c.carryOut(k, func() (err error) {
		n, err = do(raw.String(file.Handle()), &file)
		return err
	}, write)
	if err == nil && !file.Unnamed {
		c.changed(file.Path)
	}
	return reply{value: int64(n)}, err
}

var metadata = policy.Action{Metadata: true}

// openDescriptor returns the file of a descriptor that gives access to it.
func (c *call) openDescriptor(fd int) (resolve.File, error) {
	if fd < 0 {
		return resolve.File{}, unix.EBADF
	}
	file, err := c.caller.Descriptor(fd)
	if err != nil {
		return file, err
	}
	if c.caller.OnlyPins(&file) {
		file.Close()
		return file, unix.EBADF
	}
	return file, nil
}

var here = raw.Int(unix.AT_FDCWD)

// chmod takes (dir, path, flags, mode).
func chmod(c *call) (reply, error) {
	return c.alter(metadata, func(handle raw.Arg, f *resolve.File) (int, error) {
		if f.Is(unix.S_IFLNK) {
			return -1, unix.EOPNOTSUPP
		}
		return c.caller.Do(raw.New(unix.SYS_FCHMODAT, here, handle, raw.Int(c.args[3])))
	})
}

// chown takes (dir, path, flags, owner, group).
func chown(c *call) (reply, error) {
	return c.alter(metadata, func(handle raw.Arg, _ *resolve.File) (int, error) {
		return c.caller.DoInside(raw.New(unix.SYS_FCHOWNAT, here, handle, raw.Int(c.args[3]), raw.Int(c.args[4]), raw.Int(0)))
	})
}

// truncate takes (dir, path, flags, length).
func truncate(c *call) (reply, error) {
	if int64(c.args[3]) < 0 {
		return reply{}, unix.EINVAL
	}
	return c.alter(policy.Action{}, func(handle raw.Arg, f *resolve.File) (int, error) {
		if err := c.breakLease(f); err != nil {
			return -1, err
		}
		return c.caller.Do(raw.New(unix.SYS_TRUNCATE, handle, raw.Int(c.args[3])))
	})
}

// setTimes returns the handler for a call that takes (dir, path, flags, times),
// with times of type T.
func setTimes[T any](convert func(T) ([]unix.Timespec, error)) handler {
	return func(c *call) (reply, error) {
		var times []unix.Timespec
		if c.args[3] != 0 {
			given, err := decode[T](c, c.args[3])
			if err == nil {
				times, err = convert(given)
			}
			if err != nil || times[0].Nsec == unix.UTIME_OMIT && times[1].Nsec == unix.UTIME_OMIT {
				return reply{}, err
			}
		}
		if c.args[1] == 0 && c.int(0) != unix.AT_FDCWD {
			if c.int(2) != 0 {
				return reply{}, unix.EINVAL
			}
			c.args[2] = byDescriptor
		}
		return c.alter(metadata, func(handle raw.Arg, _ *resolve.File) (int, error) {
			return c.caller.Do(raw.New(unix.SYS_UTIMENSAT, here, handle, raw.Slice(times), raw.Int(0)))
		})
	}
}

func nanoseconds(times [2]unix.Timespec) ([]unix.Timespec, error) { return times[:], nil }

func (c *call) attributeName() (string, error) {
	const maxName = 255
	name, err := c.string(c.args[3])
	if err == unix.ENAMETOOLONG || err == nil && (name == "" || len(name) > maxName) {
		err = unix.ERANGE
	}
	c.firstAddress = 0 // the call is known by its path
	return name, err
}

// setxattr takes (dir, path, flags, name, value, size), and its own flags last.
func setxattr(c *call) (reply, error) {
	const maxValue = 1 << 16
	flags := int32(c.Args[4])
	if flags&^(unix.XATTR_CREATE|unix.XATTR_REPLACE) != 0 {
		return reply{}, unix.EINVAL
	}
	name, err := c.attributeName()
	if err != nil {
		return reply{}, err
	}
	if c.args[5] > maxValue {
		return reply{}, unix.E2BIG
	}
	value := make([]byte, c.args[5])
	if err := c.read(c.args[4], value); err != nil {
		return reply{}, err
	}
	r, err := c.alter(metadata, func(handle raw.Arg, _ *resolve.File) (int, error) {
		return c.caller.DoInside(raw.New(unix.SYS_SETXATTR, handle, raw.String(name), raw.Slice(value), raw.Int(len(value)), raw.Int(flags)))
	})
	r.effect = true
	return r, err
}

// removexattr takes (dir, path, flags, name).
func removexattr(c *call) (reply, error) {
	name, err := c.attributeName()
	if err != nil {
		return reply{}, err
	}
	r, err := c.alter(metadata, func(handle raw.Arg, _ *resolve.File) (int, error) {
		return c.caller.Do(raw.New(unix.SYS_REMOVEXATTR, handle, raw.String(name)))
	})
	r.effect = true
	return r, err
}

// setByIoctl returns the handler for an ioctl that changes a file through any
// descriptor, as chattr does. It takes (descriptor, -, flags, request, data).
func setByIoctl(size int) handler {
	return func(c *call) (reply, error) {
		data := make([]byte, size)
		if err := c.read(c.args[4], data); err != nil {
			return reply{}, err
		}
		return c.alter(metadata, func(_ raw.Arg, f *resolve.File) (int, error) {
			if !f.Is(unix.S_IFREG) && !f.Is(unix.S_IFDIR) {
				return -1, unix.ENOTTY
			}
			file, err := c.caller.Read(f)
			if err != nil {
				return -1, err
			}
			defer file.Close()
			return c.caller.Do(raw.New(unix.SYS_IOCTL, raw.Int(file.Fd()), raw.Int(c.args[3]), raw.Slice(data)))
		})
	}
}
