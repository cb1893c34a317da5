package gate

import (
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/approval"
	"guard/supervisor/resolve"
)

// tree is what the gate knows of the processes, from the tracer's events.
type tree struct {
	mu      sync.RWMutex
	threads map[int]*thread
	loose   map[int]*looseProcess // non-nil once a debugger has had a thread

	first int
	// agent is the first process or, while one runs, the known agent beneath it.
	agent      atomic.Int64
	recognised atomic.Bool
	// nestedPIDs: some process may number others differently from guard.
	nestedPIDs atomic.Bool
	// loosened: some thread may share its view with one that is not traced.
	loosened atomic.Bool
}

// image is one exec: a link of the call chain.
type image struct {
	*policy.Program
	id    audit.ProgramID
	depth int
	cover *approval.Cover
}

type process struct {
	pid, ppid int
	program   atomic.Pointer[image] // its parent's until it execs
	// command is nil for the agent and what launched it.
	command atomic.Pointer[command]
	// relay is given to the children that it starts.
	relay atomic.Pointer[relay]
	// crowded: another task has, or once had, its descriptor table.
	crowded atomic.Bool
	// private: it has asked not to be dumped or debugged.
	private atomic.Bool
	// paused: a thread of it is stopped while a look-up asks.
	paused  atomic.Bool
	recent  recent
	telling sync.Mutex // held while a request of its is refused
	// detours maps descriptors that were led to guard's name server to their inodes.
	detours sync.Map

	// These are set at its execs, for the record of its exit.
	started time.Time
	output  *output
	// relayed is set if guard's own program passes its output on, and will say the hash.
	relayed *relay
}

// view is the kernel's fs_struct, which threads share.
type view struct {
	umask  atomic.Int32
	rooted atomic.Bool
	// workdir is not copied: another thread may have changed it since the clone.
	workdir resolve.Workdir
}

func (v *view) copy() *view {
	c := &view{}
	c.umask.Store(v.umask.Load())
	c.rooted.Store(v.rooted.Load())
	return c
}

type thread struct {
	tid      int
	process  *process
	untraced bool

	view  atomic.Pointer[view]
	creds atomic.Pointer[resolve.Credentials]
	// stale: its credentials may have changed. touched: an exec may change them.
	stale, touched atomic.Bool
	exec           atomic.Pointer[pendingExec]
	// waiting: its call is one that blocks without guard too.
	waiting, restarted, gone atomic.Bool
	lost                     atomic.Pointer[memo]
	// blocking is its last call, if the kernel was left to make it and may wait in it.
	blocking atomic.Pointer[Syscall]

	mu    sync.Mutex // held while one of its calls is handled
	last  *memo
	reads reads
	// moving is set if its last call was to change the working directory.
	moving *resolve.Workdir
}

func (t *tree) plant(pid, umask int) {
	first := &thread{tid: pid, process: &process{pid: pid, ppid: os.Getpid()}}
	first.process.program.Store(&image{})
	first.view.Store(&view{})
	first.view.Load().umask.Store(int32(umask))
	// Only root is sure to keep its capabilities over an exec.
	first.touched.Store(os.Geteuid() != 0 && resolve.Privileged())
	t.first, t.threads = pid, map[int]*thread{pid: first}
	t.agent.Store(int64(pid))
}

func (t *tree) find(tid int) *thread {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.threads[tid]
}

func (t *tree) isAgent(pid int) bool { return int(t.agent.Load()) == pid }

func (t *tree) remove(tid int) *thread {
	t.mu.Lock()
	defer t.mu.Unlock()
	gone := t.threads[tid]
	if gone != nil {
		delete(t.threads, tid)
		gone.gone.Store(true)
		gone.lost.Swap(nil).discard()
	}
	return gone
}

// successor returns a thread with the state that t hands on.
func (t *thread) successor(tid int) *thread {
	next := &thread{tid: tid, process: t.process}
	next.view.Store(t.view.Load())
	next.creds.Store(t.creds.Load())
	next.stale.Store(t.stale.Load())
	next.touched.Store(t.touched.Load())
	return next
}

func (t *tree) add(born *thread) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.threads[born.tid] = born
}

// Spawned notes a new thread or process, made by clone with flags.
func (g *Gate) Spawned(parentTID, tid int, flags uint64) {
	parent := g.tree.find(parentTID)
	child, from := parent.successor(tid), parent.process
	if flags&unix.CLONE_THREAD == 0 {
		child.process = from.fork(tid)
		if flags&unix.CLONE_PARENT != 0 {
			child.process.ppid = from.ppid
		}
		g.enrol(child.process, from)
		child.process.relayed = from.relay.Load()
	}
	if flags&unix.CLONE_FILES != 0 {
		from.crowded.Store(true)
		child.process.crowded.Store(true)
	}
	if flags&unix.CLONE_FS == 0 {
		child.view.Store(parent.view.Load().copy())
	}
	g.tree.enter(child, flags)
	g.tree.add(child)
}

func (p *process) fork(pid int) *process {
	child := &process{pid: pid, ppid: p.pid}
	child.program.Store(p.program.Load())
	child.private.Store(p.private.Load())
	return child
}

// enter notes the namespaces that a thread gets by clone or unshare.
func (t *tree) enter(in *thread, flags uint64) {
	if flags&unix.CLONE_NEWUSER != 0 {
		in.doubt()
	}
	if flags&unix.CLONE_NEWNS != 0 {
		in.view.Load().rooted.Store(true)
	}
	if flags&unix.CLONE_NEWPID != 0 {
		t.nestedPIDs.Store(true)
	}
}

// Exited notes that a thread is gone, and records the end of a process.
func (g *Gate) Exited(tid, code int) {
	t := g.tree.remove(tid)
	if t == nil || tid != t.process.pid {
		return
	}
	if g.tree.agent.CompareAndSwap(int64(tid), int64(g.tree.first)) {
		g.tree.recognised.Store(false) // a job script may start another
	}
	if !t.process.started.IsZero() {
		g.recordExit(t.process, code)
	}
	g.leave(t.process)
}

// doubt makes the thread's next call read its credentials anew. They change
// only by its own calls, so that is never too early.
func (t *thread) doubt() {
	t.stale.Store(true)
	t.touched.Store(true)
}

func (t *thread) refresh() error {
	if !t.stale.Load() {
		return nil
	}
	creds, err := resolve.ReadCredentials(t.tid)
	if err == nil {
		t.creds.Store(creds)
		t.stale.Store(false)
	}
	return err
}

func (t *thread) caller(r *resolve.Resolver) resolve.Caller {
	return resolve.Caller{Resolver: r, Credentials: t.creds.Load(), TID: t.tid, PID: t.process.pid, Rooted: t.view.Load().rooted.Load()}
}

// ProcessOf returns the process of a traced thread, or 0.
func (g *Gate) ProcessOf(tid int) int {
	if t := g.tree.find(tid); t != nil {
		return t.process.pid
	}
	return 0
}
