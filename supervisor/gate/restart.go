package gate

import "golang.org/x/sys/unix"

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

func (c *call) memo(r reply) *memo {
	return &memo{Syscall: c.Syscall, address: c.firstAddress, text: c.firstText, reply: r}
}

// keep holds on to a reply that did not arrive.
func (c *call) keep(r reply) {
	c.thread.lost.Swap(c.memo(r)).discard()
	if c.thread.gone.Load() {
		c.thread.lost.Swap(nil).discard()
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
	if running := t.blocking.Load(); running != nil && *running == *s {
		return false
	}
	t.restarted.Store(true)
	return true
}
