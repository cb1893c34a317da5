package gate

import (
	"golang.org/x/sys/unix"

	"guard/supervisor/raw"
)

// permitOwner judges making a process, or a group if negative, the one that a
// descriptor signals.
func (c *call) permitOwner(owner int) error {
	if owner > 0 {
		return c.permitSignal(owner)
	}
	if owner == 0 || c.inOwnSession(-owner) && !c.groupHoldsAgent(-owner) {
		return nil
	}
	for _, pid := range c.members(-owner) {
		if err := c.permitSignal(pid); err != nil && err != unix.ESRCH {
			return err
		}
	}
	return nil
}

// setOwner takes (descriptor, F_SETOWN, owner).
func setOwner(c *call) (reply, error) {
	if c.nested() {
		return continued, nil
	}
	return continued, c.permitOwner(c.int(2))
}

// setOwnerFromMemory takes (descriptor, request, address), for F_SETOWN_EX and
// the two ioctls.
func setOwnerFromMemory(c *call) (reply, error) {
	if c.nested() {
		return continued, nil
	}
	var data []int32
	var owner int
	if c.Nr == unix.SYS_FCNTL {
		const ownerIsGroup = 2
		ex, err := decode[[2]int32](c, c.args[2])
		if err != nil {
			return reply{}, err
		}
		if data, owner = ex[:], max(int(ex[1]), 0); ex[0] == ownerIsGroup {
			owner = -owner
		}
	} else {
		pid, err := decode[int32](c, c.args[2])
		if err != nil {
			return reply{}, err
		}
		data, owner = []int32{pid}, int(pid)
	}
	if err := c.permitOwner(owner); err != nil {
		return reply{}, err
	}
	fd, err := c.borrow(c.int(0))
	if err != nil {
		return reply{}, err
	}
	return performed(c.caller.Do(raw.New(uintptr(c.Nr), raw.Int(fd), raw.Int(c.int(1)), raw.Slice(data))))
}
