// Package gate handles one trapped call: decode, resolve, decide, record,
// perform. It reaches the caller only through [Backend], so both backends have
// the same gate.
//
// The arguments are read once. A call whose verdict rests on memory or on a
// path is then made by guard, on pinned descriptors, and never continued; only
// an exec is, and it is checked again at its stop.
//
// Lock order: thread.mu, names, then the locks inside tree, process and
// tally. The tracer's thread takes no thread.mu that a worker can hold.
package gate

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"guard/audit"
	"guard/policy"
	"guard/supervisor/approval"
	"guard/supervisor/network"
	"guard/supervisor/program"
	"guard/supervisor/resolve"
	"guard/supervisor/snapshot"
)

// Backend holds one trapped call. Continue, Return, Give and Interrupt end it;
// an error from them means that the caller did not get the answer.
type Backend interface {
	// Valid reports whether the caller still waits in this call.
	Valid() bool
	Continue()
	// Return takes a result, or a negated errno.
	Return(result int64) error
	// Give returns a copy of guard's descriptor fd, and closes that unless it fails.
	// It fails with EMFILE, and leaves the call open, if the caller has no room.
	Give(fd int, how Gift) error
	// Outlast waits until those copies are closed.
	Outlast(Copies)
	// Interrupt ends the call as a signal would.
	Interrupt()
	// Take copies a descriptor of the caller's where pidfd_getfd cannot. The
	// call cannot be continued afterwards.
	Take(fd int) (int, error)
	// Pin keeps signals from taking the caller out of the call, and reports whether
	// it is still there. Only Return or Interrupt can end the call afterwards.
	Pin() bool
	// Release stops tracing a thread so that a debugger can, and calls done
	// before it runs on. If that is the caller, it makes its call anew.
	Release(tid int, done func()) error
}

// Gift says how a descriptor is given.
type Gift struct {
	CloseOnExec bool
	// Terminal: it becomes the caller's controlling terminal, if it may.
	Terminal bool
	// Alone: guard's copy is closed before the caller runs on. An end of a FIFO or
	// a device that outlived the caller's would meet the next peer in its place.
	Alone bool
	// Writable: it is a regular file that is open for writing.
	Writable bool
}

// UntoldError says that a descriptor was given and closed, but that a signal took the
// caller away before it learnt this number.
type UntoldError int

func (UntoldError) Error() string { return "the caller left before it learnt its descriptor" }

// Copies names descriptors that guard has given and not yet closed. They can outlive
// the caller's own by a moment, and with them what the kernel ties to an open file.
type Copies int

const (
	// AllCopies may hold a lock.
	AllCopies Copies = iota
	// WritableCopies keep a file from being run or leased.
	WritableCopies
)

// Syscall is a call as the kernel reports it.
type Syscall struct {
	Nr   int
	Args [6]uint64
}

// Config is what a gate is given.
type Config struct {
	Policy    *policy.Policy
	Log       *audit.Writer
	Resolver  *resolve.Resolver
	Network   *network.Network
	Workspace string
	Session   string
	// Desk answers the asks.
	Desk   *approval.Desk
	Tracer Tracer
	// Serve answers a program of the tree on its channel, until that is closed.
	Serve func(*Client, *os.File)
	// Snapshots keeps what commands change. It is nil if they are switched off.
	Snapshots *snapshot.Store
	// ForAgent says that the first program runs lines for an agent, whose log-in it has.
	ForAgent bool
	// Handover says whether the backend can give a process to a debugger.
	Handover bool
	// Interruptible says that a signal can restart a call that the gate has.
	Interruptible bool
}

// Gate judges the calls of one tree. It is safe for concurrent use.
type Gate struct {
	config     Config
	policy     atomic.Pointer[policy.Policy]
	table      table
	identifier *program.Identifier

	tree     tree
	commands commands
	keeper   keeper
	labels   labels
	rereads  rereads
	assigned assignments
	channels atomic.Int32
	names    names
	// made holds the terminals and socket files that are the tree's own.
	made pins
	// sockets holds the inodes of the tree's sockets that others can send to. Guard
	// cannot pin them without keeping them open, and hears of no close.
	sockets generations
	fresh   fresh
	// leased holds the numbers of the inodes on which the tree has taken a lease.
	leased generations
	tally  tally
	// background holds what must end before the session does: hashes and snapshots.
	background sync.WaitGroup
}

// New returns the gate for a tree whose first process is pid, a child of guard.
func New(config Config, pid int) *Gate {
	g := &Gate{config: config, table: index(Reads(config.Policy.Confines())), identifier: program.NewIdentifier()}
	g.policy.Store(config.Policy)
	g.names.umask = unix.Umask(0)
	unix.Umask(g.names.umask)
	g.tree.plant(pid, g.names.umask)
	g.addStandardTerminals()
	return g
}

// SetPolicy puts another policy in force.
func (g *Gate) SetPolicy(p *policy.Policy) { g.policy.Store(p) }

// Traps reports whether the filter would send a call to the gate.
func (g *Gate) Traps(s *Syscall) bool { return g.table.find(s) != nil }

// Handle judges a call of thread tid, and ends it now or from another thread.
// native says that it came by this architecture's own entry.
// Precondition: the goroutine is locked to a thread that blocks signals.
func (g *Gate) Handle(tid int, s Syscall, native bool, backend Backend) {
	defer sample()()
	t := g.tree.caller(tid)
	if t == nil {
		_ = backend.Return(-int64(unix.EPERM))
		return
	}
	t.mu.Lock()
	if g.config.Interruptible && !backend.Valid() {
		// The thread may be several calls further, and what is kept for replay is theirs.
		t.mu.Unlock()
		return
	}
	t.waiting.Store(false)
	t.blocking.Store(nil)
	if t.moving != nil {
		t.moving.Arrive()
		t.moving = nil
	}
	c := &call{Gate: g, Syscall: s, backend: backend, thread: t, actor: t.process.program.Load(), entry: &foreignEntry}
	if native {
		c.entry = g.table.find(&s)
	}
	if c.entry == nil {
		c.answer(failure(unix.ENOSYS)) // the tree's own filter asked for a tracer
		return
	}
	if r, again := c.replay(); again {
		c.answer(r)
		return
	}
	c.answer(c.outcome(c.run()))
}

func (c *call) run() (reply, error) {
	err := c.thread.refresh()
	if c.caller = c.thread.caller(c.config.Resolver); err != nil {
		return reply{}, fmt.Errorf("read the caller's credentials (root needs CAP_SYS_PTRACE to follow a change of user): %w", err)
	}
	if !c.tree.loosened.Load() {
		c.caller.Workdir = &c.thread.view.Load().workdir
	}
	c.args = c.entry.layout.apply(&c.Args)
	return c.entry.handle(c)
}

// outcome turns a handler's error into the reply. Any that is not the kernel's
// own answer is a refusal.
func (c *call) outcome(r reply, err error) reply {
	if err == nil {
		return r
	}
	if errno, ok := err.(unix.Errno); ok { //nolint:errorlint // a wrapped one is guard's own trouble
		return failure(errno)
	}
	if delay, ok := errors.AsType[*snapshot.Delay](err); ok {
		return c.wait(delay)
	} else if leased, ok := errors.AsType[*leasedError](err); ok {
		return c.awaitLease(leased)
	}
	var refused *refusal
	if !errors.As(err, &refused) {
		refused = c.trouble(err)
	}
	if refused.question != nil {
		return c.ask(refused)
	}
	return c.refuse(refused)
}
