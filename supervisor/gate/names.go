package gate

import (
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"guard/policy"
	"guard/supervisor/raw"
	"guard/supervisor/resolve"
)

// names keeps a path true from its verdict to the change made there. A pinned
// directory could otherwise be renamed in between, to where the same entry means
// more. Changes share the lock, and renames take it alone.
//
// It also guards guard's umask, which is the caller's for as long as the lock is
// held. A umask for each thread would need unshare, which containers refuse.
type names struct {
	mu    sync.RWMutex
	umask int
}

func (n *names) share(umask int) (unlock func()) {
	if n.mu.RLock(); n.umask == umask {
		return n.mu.RUnlock
	}
	n.mu.RUnlock()
	return n.own(umask)
}

func (n *names) own(umask int) (unlock func()) {
	if n.mu.Lock(); n.umask != umask {
		n.umask = umask
		unix.Umask(umask)
	}
	return n.mu.Unlock
}

func (c *call) umask() int { return int(c.thread.view.Load().umask.Load()) }

// entryAt returns the entry named by arguments i and i+1.
func (c *call) entryAt(i int) (resolve.Entry, error) {
	path, err := c.path(i)
	if err != nil {
		return resolve.Entry{}, err
	}
	return c.caller.Entry(path)
}

// vacancyAt is entryAt for a call that makes the entry. A name that is taken is
// no decision: mkdir -p tries every directory from the root down.
func (c *call) vacancyAt(i int, directory bool) (resolve.Entry, error) {
	entry, err := c.entryAt(i)
	switch {
	case err != nil:
		return entry, err
	case entry.Exists() || entry.Dotted():
		err = unix.EEXIST
	case entry.Absent != unix.ENOENT, !directory && strings.HasSuffix(entry.Name, "/"):
		err = entry.Absent
	default:
		return entry, nil
	}
	entry.Close()
	return entry, err
}

// change makes a call if all its acts are allowed, and counts the files changed.
func (c *call) change(call raw.Call, k keeping, acts ...act) (reply, error) {
	var n int
	err := c.carryOut(k, func() (err error) {
		n, err = c.caller.Do(call)
		return err
	}, acts...)
	for _, a := range acts {
		if err == nil && a.op != policy.Read {
			c.changed(a.path)
			c.forgetMade(&a)
		}
	}
	return performed(n, err)
}

// add is change for a call that makes an entry.
func (c *call) add(e *resolve.Entry, call raw.Call, k keeping, write act) (reply, error) {
	r, err := c.change(call, k, write)
	if err == nil {
		c.noteMade(e, 0, write.action)
	}
	return r, err
}

// mkdirat takes (dir, path, mode).
func mkdirat(c *call) (reply, error) {
	defer c.names.share(c.umask())()
	entry, err := c.vacancyAt(0, true)
	if err != nil {
		return reply{}, err
	}
	defer entry.Close()
	k := c.creating(&entry)
	if k.path != "" && c.places().Encloses(k.path) {
		k = keeping{}
	}
	return c.add(&entry, raw.New(unix.SYS_MKDIRAT, raw.Int(entry.Dir.FD), raw.String(entry.Name), raw.Int(c.args[2])), k,
		c.decide(policy.Action{Op: policy.Write, Directory: true}, &entry.File))
}

var deviceNode = denial(closedDoor, "a new device node would give a disk or memory a name that no rule knows")

// mknodat takes (dir, path, mode, device).
func mknodat(c *call) (reply, error) {
	mode, device := uint32(c.args[2]), uint64(uint32(c.args[3]))
	if err := dryRun(raw.New(unix.SYS_MKNODAT, raw.Int(-1), raw.String(""), raw.Int(mode))); err != nil {
		return reply{}, err
	}
	defer c.names.share(c.umask())()
	entry, err := c.vacancyAt(0, false)
	if err != nil {
		return reply{}, err
	}
	defer entry.Close()
	write := c.decide(policy.Action{Op: policy.Write}, &entry.File)
	kind := mode & unix.S_IFMT
	if (kind == unix.S_IFBLK || kind == unix.S_IFCHR && !harmless(device)) && resolve.Privileged() {
		write.verdict = deviceNode
	}
	return c.add(&entry, raw.New(unix.SYS_MKNODAT, raw.Int(entry.Dir.FD), raw.String(entry.Name), raw.Int(mode), raw.Int(device)), c.creating(&entry), write)
}

// harmless reports whether a character device is a whiteout, or one that every
// chroot gets.
func harmless(device uint64) bool {
	switch device {
	case 0, unix.Mkdev(1, 3), unix.Mkdev(1, 5), unix.Mkdev(1, 7), unix.Mkdev(1, 8), unix.Mkdev(1, 9), controllingTerminal, terminalMaster:
		return true
	}
	return false
}

// symlinkat takes (dir, path, text).
func symlinkat(c *call) (reply, error) {
	text, err := c.string(c.args[2])
	if err == nil && text == "" {
		err = unix.ENOENT
	}
	if err != nil {
		return reply{}, err
	}
	c.firstAddress = 0 // the call is known by its path
	defer c.names.share(c.umask())()
	entry, err := c.vacancyAt(0, false)
	if err != nil {
		return reply{}, err
	}
	defer entry.Close()
	write := c.decide(policy.Action{Op: policy.Write, Beneath: true}, &entry.File)
	write.target = text
	return c.add(&entry, raw.New(unix.SYS_SYMLINKAT, raw.String(text), raw.Int(entry.Dir.FD), raw.String(entry.Name)), c.creating(&entry), write)
}

// unlinkat takes (dir, path, flags).
func unlinkat(c *call) (reply, error) {
	flags := c.int(2)
	if flags&^unix.AT_REMOVEDIR != 0 {
		return reply{}, unix.EINVAL
	}
	defer c.names.share(c.umask())()
	entry, err := c.entryAt(0)
	if err != nil {
		return reply{}, err
	}
	defer entry.Close()
	remove := raw.New(unix.SYS_UNLINKAT, raw.Int(entry.Dir.FD), raw.String(entry.Name), raw.Int(flags))
	switch {
	case entry.Fixed():
		return performed(c.caller.Do(remove)) // for the kernel's choice of error
	case !entry.Exists():
		return reply{}, entry.Absent
	}
	// The flag, not the file, says which kind can go: the file may be swapped.
	return c.change(remove, c.removing(&entry), c.decideRemoval(&entry.File, flags != 0))
}

// fileAt returns the file named by arguments i and i+1. With empty, no name
// means the descriptor itself.
func (c *call) fileAt(i int, follow, empty bool) (resolve.File, error) {
	path, err := c.path(i)
	switch {
	case err != nil:
		return resolve.File{}, err
	case empty && path.Name == "":
		return c.caller.Descriptor(path.Dir)
	}
	return c.caller.Find(path, follow)
}
