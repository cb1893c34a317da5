package gate

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"guard/supervisor/raw"
	"guard/supervisor/resolve"
)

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

	if r.kind == result && r.value == -int64(unix.EINTR) {
		c.giveBack()
		c.backend.Interrupt()
		return
	}
	c.thread.mu.Lock()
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

// Waiter returns the main thread of tid's process, if that is another thread,
// which waits in a blocking call and does not block sig. Otherwise it returns 0.
func (g *Gate) Waiter(tid int, sig unix.Signal) int {
	main := g.tree.find(g.ProcessOf(tid))
	if main == nil || main.tid == tid || !main.waiting.Load() {
		return 0
	}
	if status, err := resolve.ReadStatus(main.tid); err != nil || raw.Signals(status.Number("SigBlk", 16)).Has(sig) {
		return 0
	}
	return main.tid
}
