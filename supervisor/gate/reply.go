package gate

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"guard/supervisor/raw"
	"guard/supervisor/resolve"
)

// reply is how a call ends. The zero value returns 0.
type reply struct {
	kind  replyKind
	value int64 // the result, or guard's descriptor
	gift  Gift
	// writable: the descriptor is a file open for writing, and holds Gate.writing.
	writable bool
	// effect: making the call twice would not be like making it once.
	effect bool
	// wait, if set, may block, and gives the reply.
	wait func() reply
}

type replyKind uint8

const (
	result replyKind = iota
	descriptor
	proceed // the kernel makes the call
	ended   // the backend has ended it
)

var continued = reply{kind: proceed}

func failure(errno unix.Errno) reply { return reply{value: -int64(errno)} }

// performed is the reply to a call that guard made for the caller.
func performed(n int, err error) (reply, error) { return reply{value: int64(n), effect: true}, err }

// answer ends the call. Precondition: thread.mu is held.
func (c *call) answer(r reply) {
	var err error
	switch {
	case r.wait != nil:
		c.thread.waiting.Store(true)
		go c.await(r.wait)
		return
	case r.kind == proceed:
		c.backend.Continue()
	case r.kind == result:
		err = c.backend.Return(r.value)
	case r.kind == descriptor:
		if err = c.backend.Give(int(r.value), r.gift); err == unix.EMFILE {
			r.effect, err = false, c.backend.Return(-int64(unix.EMFILE))
		}
	}
	lost := err != nil && r.effect
	if r.kind == descriptor && !lost {
		unix.Close(int(r.value))
	}
	if r.writable {
		r.writable = false
		c.writing.RUnlock()
	}
	if lost || r.effect && r.kind == result {
		c.remember(r, lost)
	}
}

// memo is the reply to a call that guard has made and the caller may not have
// got: before Linux 5.19 a signal can restart a call that has been received,
// and until late 2025 one that has been answered. mkdir would then fail on its
// own directory.
type memo struct {
	Syscall
	address uint64 // of the call's first string
	text    string
	reply   reply
}

func (c *call) remember(r reply, lost bool) {
	m := &memo{Syscall: c.Syscall, address: c.firstAddress, text: c.firstText, reply: r}
	if lost {
		c.thread.lost.Swap(m).discard()
		if c.thread.gone.Load() {
			c.thread.lost.Swap(nil).discard()
		}
	} else if c.firstText != "" {
		c.thread.last = m
	}
}

func (m *memo) discard() {
	if m != nil && m.reply.kind == descriptor {
		unix.Close(int(m.reply.value))
	}
}

// replay returns the kept reply if this call is one made anew.
func (c *call) replay() (reply, bool) {
	t := c.thread
	last, restarted := t.last, t.restarted.Swap(false)
	t.last = nil
	if m := t.lost.Load(); c.repeats(m) && t.lost.CompareAndSwap(m, nil) {
		return m.reply, true
	}
	if restarted && c.repeats(last) {
		return last.reply, true
	}
	return reply{}, false
}

func (c *call) repeats(m *memo) bool {
	if m == nil || m.Syscall != c.Syscall {
		return false
	}
	text, _ := c.string(m.address)
	return text == m.text
}

// Interrupted reports whether a call that a signal cut short must restart
// whatever the handler's flags: it was only on its way to the gate.
func (g *Gate) Interrupted(tid int, s *Syscall) bool {
	t := g.tree.find(tid)
	if t == nil || !g.Traps(s) || t.waiting.Load() {
		return false
	}
	t.restarted.Store(true)
	return true
}

// await runs a blocking act on a thread of its own, so that other calls go on.
// The caller feels no signal while guard holds it, so guard looks for it.
func (c *call) await(act func() reply) {
	runtime.LockOSThread() // for good: the thread ends, and a late nudge with it
	raw.SetMask(raw.AllButNudge)
	done := make(chan struct{})
	go c.watch(unix.Gettid(), done)
	r := act()
	raw.SetMask(raw.All)
	close(done)

	c.thread.mu.Lock()
	defer c.thread.mu.Unlock()
	if r.kind == result && r.value == -int64(unix.EINTR) {
		c.backend.Interrupt()
		return
	}
	c.thread.waiting.Store(false)
	c.answer(r)
}

func (c *call) watch(waiter int, done <-chan struct{}) {
	for pause := time.Millisecond; ; pause = min(2*pause, 25*time.Millisecond) {
		select {
		case <-done:
			return
		case <-time.After(pause):
		}
		if c.thread.gone.Load() || !c.backend.Valid() || signalled(c.thread.tid) {
			raw.Nudge(waiter, done)
			return
		}
	}
}

func signalled(tid int) bool {
	status, err := resolve.ReadStatus(tid)
	return err != nil || (status.Number("SigPnd", 16)|status.Number("ShdPnd", 16))&^status.Number("SigBlk", 16) != 0
}
