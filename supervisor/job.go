package supervisor

import (
	"os"
	"os/signal"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"guard/supervisor/raw"
	"guard/supervisor/resolve"
	"guard/supervisor/terminal"
)

// job makes guard and the program look like the program alone to the shell.
//
// They share a process group, so the terminal and `kill %1` reach both, and a
// pipeline or script around guard stays one job. What is left is to pass on a
// signal that was sent to guard only, and to stop when the program is suspended.
//
// On a terminal of its own the program has its own group, and guard stands in for
// it in the shell's job: signals and stops are passed on both ways.
type job struct {
	pid      int
	terminal *terminal.Terminal // or nil
	witness  *witness

	mu sync.Mutex
	// seen says when the program last got each signal, other than from guard.
	seen map[unix.Signal]time.Time
	// follow: the stop that is coming was meant for the whole job.
	follow  bool
	ended   bool
	deliver func(unix.Signal)
}

// forwardable are the signals that people and service managers send. SIGSTOP is
// only watched.
var forwardable = []unix.Signal{
	unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGABRT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGTERM,
	unix.SIGCONT, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU, unix.SIGWINCH, unix.SIGPWR, unix.SIGSTOP,
}

var forwarded = func() (set raw.Signals) {
	for _, sig := range forwardable {
		set |= raw.Set(sig)
	}
	return set
}()

// settle is how long a signal to the whole group may take to show at the
// program, and how long the others in it get to restore the terminal.
const settle = 25 * time.Millisecond

// catchSignals takes a millisecond, so it is done while the policy loads.
func catchSignals() <-chan os.Signal {
	signals := make(chan os.Signal, 64)
	for _, sig := range forwardable {
		signal.Notify(signals, sig)
	}
	return signals
}

func newJob(pid int, signals <-chan os.Signal, t *terminal.Terminal, w *witness) *job {
	j := &job{pid: pid, terminal: t, witness: w, seen: map[unix.Signal]time.Time{}}
	j.deliver = func(sig unix.Signal) { _ = unix.Kill(pid, sig) }
	// Every ptrace stop sends one. By default the kernel drops it at no cost.
	raw.SetAction(unix.SIGCHLD, raw.Action{})
	go func() {
		for received := range signals {
			j.receive(received.(unix.Signal))
		}
	}()
	return j
}

// close lets guard write its summary from the background.
func (j *job) close() { raw.SetAction(unix.SIGTTOU, raw.Ignore) }

func stops(sig unix.Signal) bool {
	return sig == unix.SIGTSTP || sig == unix.SIGTTIN || sig == unix.SIGTTOU || sig == unix.SIGSTOP
}

// receive passes a signal on unless the program gets it too. Nothing in a signal
// says whether it was sent to the group, so the tracer has to see.
func (j *job) receive(sig unix.Signal) {
	j.mu.Lock()
	j.follow = stops(sig) || j.follow && sig != unix.SIGCONT
	j.mu.Unlock()
	if j.terminal != nil {
		j.relay(sig)
		return
	}
	came := time.Now()
	time.AfterFunc(settle, func() {
		status, _ := resolve.ReadStatus(j.pid)
		pending := raw.Signals(status.Number("ShdPnd", 16)).Has(sig)
		j.mu.Lock()
		defer j.mu.Unlock()
		if !pending && came.Sub(j.seen[sig]) > 4*settle {
			j.deliver(sig)
		}
	})
}

func (j *job) delivered(sig unix.Signal, sender int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if sender != os.Getpid() {
		j.seen[sig] = time.Now()
	}
	// Someone who stops just the program will continue just the program, which a
	// stopped tracer could not let run.
	j.follow = j.follow || stops(sig) && (sender == 0 || sender == j.pid && hasTerminal() || sender == os.Getpid())
}

func hasTerminal() bool {
	fd, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	return err == nil && unix.Close(fd) == nil
}

// suspended stops guard too, which is what the shell waits to see.
func (j *job) suspended(sig unix.Signal) {
	time.AfterFunc(settle, func() {
		j.mu.Lock()
		follow := j.follow && j.stillStopped()
		j.follow = false
		j.mu.Unlock()
		if !follow {
			return
		}
		if j.terminal != nil {
			j.stopWithTerminal(sig)
		} else {
			stop(sig)
		}
	})
}

// stop returns once guard has been continued.
func stop(sig unix.Signal) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if sig != unix.SIGSTOP {
		actions.Lock()
		defer actions.Unlock()
		defer raw.SetAction(sig, raw.SetAction(sig, raw.Action{}))
	}
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), sig)
}

// actions is held while a signal's action is changed for a moment.
var actions sync.Mutex

func (j *job) stillStopped() bool {
	status, err := resolve.ReadStatus(j.pid)
	return err == nil && status.Stopped()
}

// orphaned sends signals to all that is left, now that the program has ended.
func (j *job) orphaned(signalAll func(unix.Signal)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.deliver, j.ended = signalAll, true
}
