package gate

import (
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"guard/policy"
	"guard/supervisor/resolve"
)

func (c *call) quick(o *opening) (reply, bool, error) {
	if o.writes() || o.has(unix.O_CREAT) || o.Name == "" || o.Name[0] != '/' || strings.HasPrefix(o.Name, "/proc") || strings.HasPrefix(o.Name, "/dev") || path.Clean(o.Name) != o.Name {
		return reply{}, false, nil
	}
	fd, err := unix.Openat2(-100, o.Name, &unix.OpenHow{Flags: uint64(o.flags | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC), Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err == unix.ELOOP {
		return reply{}, false, nil
	} else if err != nil {
		return reply{}, true, err
	}
	f := resolve.File{FD: fd, Path: o.Name}
	f.Stat, _ = resolve.StatAt(fd, "")
	unix.FcntlInt(uintptr(fd), unix.F_SETFL, o.flags)
	c.permit(c.decide(policy.Action{Op: policy.Read}, &f))
	return c.opened(o, fd, true), true, nil
}
