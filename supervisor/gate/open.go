package gate

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"guard/policy"
	"guard/supervisor/raw"
	"guard/supervisor/resolve"
)

// opening is a decoded open.
type opening struct {
	resolve.Path
	flags int
	mode  uint32
}

func (o *opening) has(flags int) bool { return o.flags&flags == flags }
func (o *opening) reads() bool        { return o.flags&unix.O_ACCMODE != unix.O_WRONLY }
func (o *opening) writes() bool       { return o.flags&(unix.O_ACCMODE|unix.O_TRUNC) != unix.O_RDONLY }

// openat takes (dir, path, flags, mode).
func openat(c *call) (reply, error) {
	o := opening{flags: c.int(2), mode: uint32(c.args[3])}
	if o.flags&(unix.O_TMPFILE&^unix.O_DIRECTORY) != 0 || o.has(unix.O_CREAT|unix.O_DIRECTORY) {
		if err := dryRun(raw.New(unix.SYS_OPENAT, raw.Int(-1), raw.String(""), raw.Int(o.flags))); err != nil {
			return reply{}, err
		}
	}
	return c.open(o)
}

// dryRun makes a call on the empty path, so that the kernel checks the other
// arguments before it fails.
func dryRun(call raw.Call) error {
	if _, err := call.Do(); err != unix.ENOENT {
		return err
	}
	return nil
}

// openat2 takes (dir, path, how, size).
func openat2(c *call) (reply, error) {
	size := c.args[3]
	if size < unix.SizeofOpenHow {
		return reply{}, unix.EINVAL
	} else if size > pageSize {
		return reply{}, unix.E2BIG
	}
	how, err := decode[unix.OpenHow](c, c.args[2])
	rest := make([]byte, size-unix.SizeofOpenHow)
	if err == nil {
		err = c.read(c.args[2]+unix.SizeofOpenHow, rest)
	}
	if err == nil && slices.ContainsFunc(rest, func(b byte) bool { return b != 0 }) {
		err = unix.E2BIG
	}
	if err == nil {
		err = dryRun(raw.New(unix.SYS_OPENAT2, raw.Int(-1), raw.String(""), raw.Pointer(&how), raw.Int(unix.SizeofOpenHow)))
	}
	if err == nil && how.Flags&unix.O_PATH != 0 {
		err = unix.ENOSYS // such a descriptor cannot be given, and flags in memory cannot be continued on
	}
	if err != nil {
		return reply{}, err
	}
	const cached = 0x20
	return c.open(opening{Path: resolve.Path{Resolve: how.Resolve &^ cached}, flags: int(how.Flags), mode: uint32(how.Mode)})
}

func (c *call) open(o opening) (reply, error) {
	path, err := c.path(0)
	if err != nil {
		return reply{}, err
	}
	o.Dir, o.Name = path.Dir, path.Name
	if r, settled, err := c.openDirectly(&o); settled {
		return r, err
	}
	if o.has(unix.O_CREAT) || o.writes() {
		defer c.names.share(c.umask())()
	}
	if o.has(unix.O_CREAT) {
		return c.create(&o)
	}
	file, err := c.caller.Find(o.Path, !o.has(unix.O_NOFOLLOW))
	if err != nil {
		return reply{}, err
	}
	defer file.Close()
	return c.openFile(&o, &file)
}

// outOfDescriptors is asked before an open that would change a file: the kernel
// finds a number first, and guard could only afterwards.
func (c *call) outOfDescriptors() bool {
	var limit unix.Rlimit
	if unix.Prlimit(c.thread.tid, unix.RLIMIT_NOFILE, nil, &limit) != nil {
		return false
	}
	for fd := limit.Cur; fd > 0; fd-- {
		if _, err := resolve.StatAt(unix.AT_FDCWD, "/proc/"+strconv.Itoa(c.thread.tid)+"/fd/"+strconv.FormatUint(fd-1, 10)); err != nil {
			return false
		}
	}
	return true
}

// maxRetries bounds the attempts to create a name that others keep making and removing.
const maxRetries = 1000

func (c *call) create(o *opening) (r reply, err error) {
	for range maxRetries {
		if r, err = c.tryCreate(o); !errors.Is(err, errRaced) {
			break
		}
	}
	return r, err
}

var errRaced = errors.New("the name keeps coming and going")

func (c *call) tryCreate(o *opening) (reply, error) {
	entry, err := c.caller.Target(o.Path, o.flags&(unix.O_EXCL|unix.O_NOFOLLOW) == 0)
	if err != nil {
		return reply{}, err
	}
	defer entry.Close()
	file := &entry.File
	switch {
	case strings.HasSuffix(entry.Name, "/") && !entry.Dotted():
		return reply{}, unix.EISDIR
	case o.has(unix.O_EXCL) && (entry.Exists() || entry.Dotted()):
		return reply{}, unix.EEXIST
	case file.Is(unix.S_IFDIR), !entry.Exists() && entry.Dotted():
		return reply{}, unix.EISDIR
	case entry.Absent == unix.ENAMETOOLONG:
		return reply{}, entry.Absent
	case entry.Exists() && c.caller.Planted(&entry.Dir.Stat, &file.Stat):
		return reply{}, unix.EACCES
	case entry.Exists():
		o := *o
		o.flags &^= unix.O_CREAT
		return c.openFile(&o, file)
	}
	if c.outOfDescriptors() {
		return reply{}, unix.EMFILE
	}
	// O_EXCL: a file or link that has come since was not judged.
	flags := o.flags | unix.O_EXCL | unix.O_CLOEXEC
	acts, err := c.accessToWrite(o, file, make([]act, 0, 2))
	if err != nil {
		return reply{}, err
	}
	if c.leavesEmpty(o, file, &acts[0]) {
		flags &^= unix.O_ACCMODE
	}
	var fd int
	err = c.carryOut(c.creating(&entry).opening(flags&unix.O_ACCMODE != unix.O_RDONLY), func() (err error) {
		fd, err = c.caller.Do(raw.New(unix.SYS_OPENAT, raw.Int(entry.Dir.FD), raw.String(entry.Name), raw.Int(flags), raw.Int(o.mode)))
		return err
	}, acts...)
	if err == unix.EEXIST && !o.has(unix.O_EXCL) {
		return reply{}, errRaced
	} else if err != nil {
		return reply{}, err
	}
	c.caller.Made(fd, file.Path)
	c.noteMade(&entry, fd, policy.Action{})
	c.changed(file.Path)
	return o.opened(fd, true), nil
}

// openFile opens a file that exists.
func (c *call) openFile(o *opening, file *resolve.File) (reply, error) {
	switch {
	case o.has(unix.O_DIRECTORY) && !file.Is(unix.S_IFDIR):
		return reply{}, unix.ENOTDIR
	case file.Is(unix.S_IFLNK):
		return reply{}, unix.ELOOP
	case file.Is(unix.S_IFDIR) && o.writes() && !o.has(unix.O_TMPFILE):
		return reply{}, unix.EISDIR
	case file.Is(unix.S_IFREG) && o.has(unix.O_TRUNC) && file.Size > 0 && c.outOfDescriptors():
		return reply{}, unix.EMFILE
	case file.Is(unix.S_IFCHR) && file.Device == controllingTerminal:
		return c.openControlling(o, file)
	case file.Is(unix.S_IFREG) && o.writes():
		var fd int
		if err := c.openToWrite(o, file, c.overwriting(file).opening(o.flags&unix.O_ACCMODE != unix.O_RDONLY), func() (err error) {
			fd, err = c.reopenRegular(file, o.flags, o.mode)
			return err
		}); err != nil {
			return reply{}, err
		}
		return c.reopened(o, file, fd), nil
	}
	if err := c.permitOpen(o, file); err != nil {
		return reply{}, err
	}
	if !mayBlock(o, file) {
		return c.reopen(o, file)
	}
	held, copied := *file, *o
	file.FD = 0
	return reply{wait: func() reply {
		defer held.Close()
		return c.outcome(c.reopen(&copied, &held))
	}}, nil
}

// openToWrite is permitOpen for a regular file that is written, and then opens it.
func (c *call) openToWrite(o *opening, file *resolve.File, k keeping, open func() error) error {
	acts, err := c.accessToWrite(o, file, make([]act, 0, 2))
	if err != nil {
		return err
	}
	return c.carryOut(k, open, acts...)
}

// accessToWrite is access with the write first. Making a file writes, whatever the mode.
func (c *call) accessToWrite(o *opening, file *resolve.File, acts []act) ([]act, error) {
	return c.access(&opening{flags: o.flags | unix.O_TRUNC}, file, acts)
}

// memoryMajor is that of /dev/null and its like, which keep no state for an open file.
const memoryMajor = 1

// mayBlock reports whether the open waits for a peer or a carrier.
func mayBlock(o *opening, file *resolve.File) bool {
	if o.has(unix.O_NONBLOCK) {
		return false
	}
	if file.Is(unix.S_IFCHR) {
		return unix.Major(file.Device) != memoryMajor && !isPseudoTerminal(file) && file.Device != terminalMaster
	}
	return file.Is(unix.S_IFIFO) && !file.Unnamed && o.flags&unix.O_ACCMODE != unix.O_RDWR
}

func (c *call) reopen(o *opening, file *resolve.File) (reply, error) {
	open := c.caller.Reopen
	if file.Is(unix.S_IFREG) {
		open = c.reopenRegular
	}
	fd, err := open(file, o.flags, o.mode)
	if err != nil {
		return reply{}, err
	}
	return c.reopened(o, file, fd), nil
}

func (c *call) reopened(o *opening, file *resolve.File, fd int) reply {
	regular := file.Is(unix.S_IFREG) && file.Process == 0
	if regular && o.writes() && !file.Unnamed {
		c.changed(file.Path)
	}
	r := o.opened(fd, regular || o.has(unix.O_TMPFILE))
	if file.Is(unix.S_IFIFO) || file.Is(unix.S_IFCHR) && unix.Major(file.Device) != memoryMajor {
		r.effect, r.gift.Alone = true, true
	}
	if file.Is(unix.S_IFCHR) {
		r.gift.Terminal = c.openedDevice(o, file, fd)
	}
	return r
}

// opened is the reply that gives fd.
func (o *opening) opened(fd int, regular bool) reply {
	gift := Gift{CloseOnExec: o.has(unix.O_CLOEXEC), Writable: regular && o.writes()}
	return reply{kind: descriptor, value: int64(fd), gift: gift, effect: o.has(unix.O_CREAT)}
}
