package gate

import (
	"strings"

	"golang.org/x/sys/unix"

	"guard/policy"
	"guard/supervisor/raw"
	"guard/supervisor/resolve"
)

// openDirectly is the short way for the commonest call, a read by a plain
// path. The kernel refuses any link in it, so the string is the real
// path, and the file is opened once instead of being pinned and reopened. All
// that is unusual is left unsettled.
func (c *call) openDirectly(o *opening) (r reply, settled bool, err error) {
	if o.writes() || o.flags&(unix.O_CREAT|unix.O_ASYNC) != 0 {
		return r, false, nil
	}
	plain, ok := c.caller.Plain(o.Path)
	if !ok || strings.HasPrefix(plain.Name, "/proc/") || strings.HasPrefix(plain.Name, "/dev/") {
		return r, false, nil
	}
	// What is refused must not even be opened: a device or a FIFO would notice.
	trial := policy.Action{Op: policy.Read, Program: c.actor.Program, Path: plain.Name, Trial: true, Unopened: true}
	if c.policy.Load().Decide(trial).Decision != policy.Allow {
		return r, false, nil
	}
	file, err := c.caller.OpenPlain(plain, o.flags|unix.O_NONBLOCK)
	if err != nil {
		o.Linked = err == unix.ELOOP
		return r, err == unix.ENOENT, err
	}
	defer file.Close()
	if file.Process != 0 || file.Is(unix.S_IFCHR) || file.Is(unix.S_IFBLK) {
		return r, false, nil
	}
	if err = c.permitOpen(o, &file); err == nil {
		_, err = unix.FcntlInt(uintptr(file.FD), unix.F_SETFL, o.flags)
	}
	if err != nil {
		return r, true, err
	}
	opened := o.opened(file.FD, false)
	fifo := file.Is(unix.S_IFIFO)
	file.FD, opened.effect, opened.gift.Alone = 0, fifo, fifo
	if !fifo || o.has(unix.O_NONBLOCK) {
		return opened, true, nil
	}
	return reply{wait: func() reply {
		err := c.awaitWriter(int(opened.value))
		if err != nil {
			unix.Close(int(opened.value))
		}
		return c.outcome(opened, err)
	}}, true, nil
}

// awaitWriter waits as a blocking open of a FIFO would have, by opening it anew.
// That misses a writer which the first open has already let come and go, so it is
// ended once the first shows a hang-up.
func (c *call) awaitWriter(fifo int) error {
	hungUp := func() bool {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fifo)}}, 0)
		return ready > 0
	}
	if hungUp() {
		return nil
	}
	done, waiter := make(chan struct{}), unix.Gettid()
	defer close(done)
	go watch(done, hungUp, func() { raw.Nudge(waiter, done) })
	again, err := c.caller.Reopen(&resolve.File{FD: fifo}, unix.O_RDONLY, 0)
	if err == nil {
		unix.Close(again)
	} else if hungUp() {
		return nil
	}
	return err
}
