package gate

import "golang.org/x/sys/unix"

// These calls change what later ones mean. The gate notes that and lets them run.

func setUmask(c *call) (reply, error) {
	c.thread.view.Load().umask.Store(int32(c.args[0] & 0o777))
	return continued, nil
}

func changeDirectory(c *call) (reply, error) {
	c.thread.moving = &c.thread.view.Load().workdir
	c.thread.moving.Leave()
	return continued, nil
}

// tryLock is for a call that fails if another open file has a lock.
func tryLock(c *call) (reply, error) {
	c.backend.Outlast(AllCopies)
	return continued, nil
}

func chroot(c *call) (reply, error) {
	c.thread.view.Load().rooted.Store(true)
	return continued, nil
}

func setCredentials(c *call) (reply, error) {
	c.thread.doubt()
	return continued, nil
}

func unshare(c *call) (reply, error) {
	if c.args[0]&(unix.CLONE_FS|unix.CLONE_NEWNS|unix.CLONE_NEWUSER) != 0 {
		shared := c.thread.view.Load()
		own := shared.copy()
		// If the call fails the two are still one, so neither directory can be followed.
		shared.workdir.Leave()
		own.workdir.Leave()
		c.thread.view.Store(own)
	}
	c.tree.enter(c.thread, c.args[0])
	return continued, nil
}

// setDumpable only pretends. Guard could not read a process that is not
// dumpable, and it gives the protection itself by refusing to let it be debugged.
func setDumpable(c *call) (reply, error) {
	if c.args[1] > 1 {
		return reply{}, unix.EINVAL
	}
	c.thread.process.private.Store(c.args[1] == 0)
	if c.args[1] == 1 {
		return continued, nil
	}
	return reply{}, nil
}

func getDumpable(c *call) (reply, error) {
	if c.thread.process.private.Load() {
		return reply{}, nil
	}
	return continued, nil
}

// setLimit takes (process, resource, new limit, old limit). A limit can end
// another process as a signal would.
func setLimit(c *call) (reply, error) {
	if c.args[2] == 0 {
		return continued, nil
	}
	if pid := c.int(0); pid > 0 && !c.nested() {
		if err := c.permitSignal(pid); err != nil {
			return reply{}, err
		}
	}
	if uint32(c.args[1]) != unix.RLIMIT_CORE {
		return continued, nil
	}
	// The kernel writes a core file unseen, so that limit stays at zero. Scripts
	// that raise it should not stop over that.
	if c.args[3] != 0 {
		return reply{}, c.write(c.args[3], make([]byte, 16))
	}
	return reply{}, nil
}
