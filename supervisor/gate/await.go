package gate

import (
	"context"
	"math"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"guard/supervisor/raw"
	"guard/supervisor/resolve"
)

// await runs a blocking act on a thread of its own, so that other calls go on.
// The caller feels no signal while guard holds it, so guard looks for it.
func (c *call) await(act func() reply) {
	runtime.LockOSThread() // for good: the thread ends, and a late nudge with it
	raw.Heed(true)
	done := make(chan struct{})
	var interrupt context.CancelFunc
	c.interrupted, interrupt = context.WithCancel(context.Background())
	defer interrupt()
	heeded, waiter := raw.All, unix.Gettid()
	if c.patient {
		heeded &^= unhurried
	}
	go watch(done, func() bool { return c.thread.gone.Load() || !c.backend.Valid() || signalled(c.thread.tid, heeded) }, func() {
		interrupt()
		raw.Nudge(waiter, done)
	})
	r := act()
	raw.Heed(false)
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

// unhurried are the signals that can wait for a question's end. Their handlers
// would make a call fail with EINTR that never does.
var unhurried = raw.Set(unix.SIGCHLD) | raw.Set(unix.SIGWINCH) | raw.Set(unix.SIGURG) | raw.Set(unix.SIGPROF) | raw.Set(unix.SIGVTALRM) | raw.Set(unix.SIGCONT)

// watched counts the callers that are being watched.
var watched atomic.Int64

// watch calls act once due says so, unless done comes first. Each look reads /proc,
// so a crowd shares one look a millisecond, or guard would do nothing else.
func watch(done <-chan struct{}, due func() bool, act func()) {
	const manyThreads = 5000
	if watched.Add(1) == manyThreads {
		debug.SetMaxThreads(math.MaxInt32) // each may have one, and Go would crash at 10,000
	}
	defer watched.Add(-1)
	for pause := time.Millisecond; ; pause = min(2*pause, 25*time.Millisecond) {
		select {
		case <-done:
			return
		case <-time.After(max(pause, time.Duration(watched.Load())*time.Millisecond)):
		}
		if due() {
			act()
			return
		}
	}
}

// signalled reports whether one of some signals waits for a thread.
func signalled(tid int, heeded raw.Signals) bool {
	status, err := resolve.ReadStatus(tid)
	pending := (status.Number("SigPnd", 16) | status.Number("ShdPnd", 16)) &^ (status.Number("SigBlk", 16) | status.Number("SigIgn", 16))
	return err != nil || raw.Signals(pending)&heeded != 0
}

// untilSignalled returns a context that ends when a thread which guard has
// stopped is gone, or gets a signal that would end it.
func untilSignalled(t *thread) (context.Context, context.CancelFunc) {
	ending := raw.Set(unix.SIGHUP) | raw.Set(unix.SIGINT) | raw.Set(unix.SIGQUIT) | raw.Set(unix.SIGTERM) | raw.Set(unix.SIGALRM) | raw.Set(unix.SIGKILL)
	ctx, cancel := context.WithCancel(context.Background())
	go watch(ctx.Done(), func() bool { return t.gone.Load() || signalled(t.tid, ending) }, cancel)
	return ctx, cancel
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
