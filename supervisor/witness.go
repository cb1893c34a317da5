package supervisor

import (
	"encoding/binary"
	"sync"

	"golang.org/x/sys/unix"

	"guard/supervisor/raw"
)

// witness is a process in guard's group that blocks every signal. Nothing in a
// signal says whether it was sent to the group, but then the witness has it too.
type witness struct {
	pid    int
	mu     sync.Mutex
	socket int
}

// testimony goes to the witness with a signal in asked, and comes back with info filled in if it had that.
type testimony struct {
	asked raw.Signals
	info  unix.Siginfo
}

func (t *testimony) transfer(nr uintptr, fd int) raw.Call {
	return raw.New(nr, raw.Int(fd), raw.Pointer(t), raw.Int(binary.Size(t)))
}

func newWitness() (*witness, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(ends[1])
	var t testimony
	child, err := raw.Fork(0,
		raw.New(unix.SYS_PRCTL, raw.Int(unix.PR_SET_DUMPABLE), raw.Int(0)),
		raw.New(unix.SYS_DUP3, raw.Int(ends[1]), raw.Int(0)),
		raw.New(unix.SYS_CLOSE_RANGE, raw.Int(1), raw.Int(^uint32(0))),
		t.transfer(unix.SYS_READ, 0),
		raw.New(unix.SYS_RT_SIGTIMEDWAIT, raw.Pointer(&t.asked), raw.Pointer(&t.info), raw.Pointer(&unix.Timespec{}), raw.Int(binary.Size(t.asked))).Optional(),
		t.transfer(unix.SYS_WRITE, 0), // fails once guard is gone
		raw.Repeat(3))
	if err != nil {
		return nil, err
	}
	// Someone may have stopped the group, and continued only guard.
	return &witness{pid: child.PID, socket: ends[0]}, unix.SetsockoptTimeval(ends[0], unix.SOL_SOCKET, unix.SO_RCVTIMEO, &unix.Timeval{Sec: 1})
}

// saw reports whether the group was sent sig since the last time it was asked.
func (w *witness) saw(sig unix.Signal) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := testimony{asked: raw.Set(sig)}
	_, err := t.transfer(unix.SYS_WRITE, w.socket).Do()
	for t.asked = 0; (err == nil || err == unix.EINTR) && !t.asked.Has(sig); {
		var n int
		if n, err = t.transfer(unix.SYS_READ, w.socket).Do(); n == 0 {
			return false
		}
	}
	return err == nil && t.info.Signo != 0
}

func (w *witness) dismiss() { _ = unix.Kill(w.pid, unix.SIGKILL) }

func (w *witness) reap() { _, _ = unix.Wait4(w.pid, nil, unix.WALL, nil) }
