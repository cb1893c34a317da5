package gate

import (
	"strings"

	"golang.org/x/sys/unix"

	"guard/policy"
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
	trial := policy.Action{Op: policy.Read, Program: c.actor.Program, Path: plain.Name, Trial: true}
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
	opened := c.opened(o, file.FD, false)
	file.FD = 0
	if !file.Is(unix.S_IFIFO) || o.has(unix.O_NONBLOCK) {
		return opened, true, nil
	}
	opened.effect = true
	return reply{wait: func() reply {
		err := awaitWriter(int(opened.value))
		if err != nil {
			unix.Close(int(opened.value))
		}
		return c.outcome(opened, err)
	}}, true, nil
}

// awaitWriter waits as a blocking open of a FIFO would have. Opening it anew
// could miss a writer that the first open has already let come and go.
func awaitWriter(fifo int) error {
	var scratch [2]int
	if err := unix.Pipe2(scratch[:], unix.O_CLOEXEC); err != nil {
		return err
	}
	defer unix.Close(scratch[0])
	defer unix.Close(scratch[1])
	const pause = 5 // milliseconds; a writer that only opens wakes no poll
	for interrupted := false; ; {
		// tee takes nothing out, and finds the end only while there is no writer.
		if n, err := unix.Tee(fifo, scratch[1], 1, unix.SPLICE_F_NONBLOCK); n > 0 || err == unix.EAGAIN {
			return nil
		}
		if interrupted {
			return unix.EINTR
		}
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fifo), Events: unix.POLLIN}}, pause)
		if ready > 0 {
			return nil
		}
		interrupted = err != nil
	}
}
