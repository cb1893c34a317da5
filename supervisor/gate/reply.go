package gate

import (
	"errors"

	"golang.org/x/sys/unix"
)

// reply is how a call ends. The zero value returns 0.
type reply struct {
	kind  replyKind
	value int64 // the result, or guard's descriptor
	gift  Gift
	// effect: making the call twice would not be like making it once.
	effect bool
	// blocking: the kernel makes the call, and may wait in it.
	blocking bool
	// wait, if set, may block, and gives the reply.
	wait func() reply
}

type replyKind uint8

const (
	result replyKind = iota
	descriptor
	proceed // the kernel makes the call
	ended   // the backend has ended it
	judgedAnew
)

var (
	continued = reply{kind: proceed}
	// continuedBlocking is for a call that may then wait, and be interrupted, as bare.
	continuedBlocking = reply{kind: proceed, blocking: true}
)

func failure(errno unix.Errno) reply { return reply{value: -int64(errno)} }

// performed is the reply to a call that guard made for the caller.
func performed(n int, err error) (reply, error) { return reply{value: int64(n), effect: true}, err }

// answer ends the call, and unlocks thread.mu.
func (c *call) answer(r reply) {
	t := c.thread
	for r.kind == judgedAnew {
		c.giveBack()
		c.patient = false
		r = c.outcome(c.run())
	}
	if r.wait != nil {
		t.waiting.Store(true)
		t.mu.Unlock()
		go c.await(r.wait)
		return
	}
	c.giveBack()
	if r.blocking {
		t.blocking.Store(&c.Syscall)
	}
	if r.effect && r.kind == result && c.firstText != "" && !c.config.Interruptible {
		t.last = c.memo(r)
	}
	// The thread's next call may reach another worker before this one wakes again.
	// It need wait only if it may be this call made anew.
	if r.effect && c.config.Interruptible {
		defer t.mu.Unlock()
	} else {
		t.mu.Unlock()
	}
	var err error
	switch r.kind {
	case proceed:
		c.backend.Continue()
	case result:
		if r.effect && c.config.Interruptible { // the kernel may drop an answer and call it delivered
			c.backend.Pin()
		}
		err = c.backend.Return(r.value)
	case descriptor:
		if err = c.backend.Give(int(r.value), r.gift); err == nil {
			return
		} else if number, untold := errors.AsType[UntoldError](err); untold {
			r = reply{value: int64(number), effect: true}
		} else if err == unix.EMFILE {
			r.effect, err = false, c.backend.Return(-int64(unix.EMFILE))
		}
	case ended, judgedAnew:
	}
	if err != nil && r.effect {
		c.keep(r)
	} else if r.kind == descriptor {
		unix.Close(int(r.value))
	}
}
