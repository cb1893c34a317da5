// Package tracer follows a process tree with ptrace: every fork, exec, signal
// and exit, and on the ptrace backend every trapped call. It decides nothing,
// and imports nothing else of guard.
//
// The kernel takes ptrace requests only from the thread that attached, called
// the tracer's thread here. [Observer] is called on it. Other threads reach it
// through [Tracer.Do] and [Tracer.Hold].
package tracer

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"
)

// Observer hears what the tree does. Whoever is named is stopped meanwhile.
type Observer interface {
	// Spawned tells of a new thread or process, with the flags of its clone.
	Spawned(parent, child int, flags uint64)
	// Execed tells that thread former has become s.TID, with a new program of
	// which nothing has run. The observer may call [Stop.Abort]. If it returns
	// true, the thread stays stopped until [Stop.Continue].
	Execed(s *Stop, former int) (held bool)
	// Trapped hands over a call, which stays stopped until the observer ends it.
	Trapped(s *Stop)
	// Interrupted asks whether a call that a signal cut short must be made
	// again whatever the handler's flags, because only guard made it wait.
	Interrupted(tid int, call Syscall) bool
	// Waiter returns the main thread of tid's process if that is held in a
	// blocking call which sig would end, or else 0.
	Waiter(tid int, sig unix.Signal) int
	// Signalled tells of a signal about to be delivered.
	Signalled(tid int, sig unix.Signal, sender func() int)
	// Suspended tells that job control has stopped a thread.
	Suspended(tid int, sig unix.Signal)
	// Exited tells that a thread is gone.
	Exited(tid int, status unix.WaitStatus)
}

// Mode says which calls stop for the tracer.
type Mode int

const (
	// NoCalls is for the notify backend.
	NoCalls Mode = iota
	// FilteredCalls stops where the filter returns SECCOMP_RET_TRACE.
	FilteredCalls
	// AllCalls stops at every call, before any filter sees it.
	AllCalls
)

// Tracer follows one tree.
type Tracer struct {
	observer Observer
	mode     Mode
	mailbox  mailbox
	heed     func(bool)

	tasks map[int]*task
	early nursery
	// deferred holds events that arrived while waiting for one task.
	deferred []event
}

type task struct {
	// threads holds the ids of its process's threads but the first. They share it.
	threads map[int]bool
	owed    map[unix.Signal]unix.Siginfo // what redirected signals first said
	restart restarter
	files   *table
	hold    chan<- *Stop // wants the next stop
	held    bool         // has been handed over, and not yet released
}

type event struct {
	tid    int
	status unix.WaitStatus
}

// Config is what a tracer is given.
type Config struct {
	Mode     Mode
	Observer Observer
	// Channel is the one that the tree inherits, unless the mode is NoCalls.
	Channel Channel
	// Nudge interrupts the blocking calls of a thread until done is closed.
	Nudge func(tid int, done <-chan struct{})
	// Heed says whether nudges reach the calling thread. They must not reach the
	// observer, whose calls can be interrupted on FUSE or under an outer listener.
	Heed func(nudges bool)
}

// Seize attaches to pid, and makes this thread the tracer's. The tree dies when
// the thread does.
// Precondition: the goroutine is locked to its thread.
func Seize(pid int, config Config) (*Tracer, error) {
	mode := config.Mode
	options := unix.PTRACE_O_EXITKILL | unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_TRACEEXEC |
		unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACECLONE
	if mode == FilteredCalls {
		options |= unix.PTRACE_O_TRACESECCOMP
	}
	err := ptrace(unix.PTRACE_SEIZE, pid, uintptr(options))
	if err == nil && mode == AllCalls {
		err = ptrace(unix.PTRACE_INTERRUPT, pid, 0) // stepping by calls starts at a stop
	}
	if err != nil {
		return nil, fmt.Errorf("attach with ptrace: %w", err)
	}
	first := &task{}
	if mode != NoCalls {
		first.files = &table{channel: &channel{config.Channel, 1}, tasks: 1}
	}
	return &Tracer{
		observer: config.Observer, mode: mode, mailbox: newMailbox(config.Nudge), heed: config.Heed,
		tasks: map[int]*task{pid: first}, early: nursery{waiting: map[int]*newborn{}},
	}, nil
}

// Run serves the tree until none of it is traced.
// Precondition: on the tracer's thread.
func (t *Tracer) Run() error {
	defer t.mailbox.close()
	for len(t.tasks) > 0 {
		if len(t.deferred) > 0 {
			e := t.deferred[0]
			t.deferred = t.deferred[1:]
			t.handle(e)
			continue
		}
		if t.mailbox.serve() {
			continue
		}
		t.heed(true)
		e, err := wait()
		t.heed(false)
		if err == nil {
			t.handle(e)
		} else if !errors.Is(err, unix.EINTR) {
			return fmt.Errorf("wait for the tree: %w", err)
		}
	}
	return nil
}

// wait returns the next event. It always sees tracees. It leaves alone guard's own
// helpers, which have no exit signal, and the children of its other threads.
func wait() (e event, err error) {
	e.tid, err = unix.Wait4(-1, &e.status, unix.WNOTHREAD, nil)
	return e, err
}

const syscallStop = unix.SIGTRAP | 0x80

func (e event) kind() int { return int(e.status >> 16) }

// postpone keeps an event for later. It voids any stop of that id that is still
// kept: the thread has died, and one that has made an exec may have its id now.
func (t *Tracer) postpone(e event) {
	if !e.status.Stopped() || e.kind() == unix.PTRACE_EVENT_EXEC {
		t.deferred = slices.DeleteFunc(t.deferred, func(kept event) bool {
			return kept.tid == e.tid && kept.status.Stopped()
		})
	}
	t.deferred = append(t.deferred, e)
}

func (t *Tracer) handle(e event) {
	task, known := t.tasks[e.tid]
	switch {
	case !e.status.Stopped():
		t.exited(e)
	case e.kind() == unix.PTRACE_EVENT_EXEC:
		t.execed(e.tid)
	case !known:
		t.early.add(t, e)
	case e.kind() == unix.PTRACE_EVENT_SECCOMP, e.status.StopSignal() == syscallStop:
		t.trapped(e, task)
	case e.kind() == unix.PTRACE_EVENT_STOP:
		t.paused(e, task)
	case e.kind() != 0:
		t.spawned(e.tid, task)
	default:
		t.signalled(e.tid, task, e.status.StopSignal())
	}
}

// resume lets tid run on. Like every request, it fails only for a task that
// has been killed, whose exit is the next event.
func (t *Tracer) resume(tid int, sig unix.Signal) {
	task, request := t.tasks[tid], unix.PTRACE_CONT
	if t.mode == AllCalls || task != nil && task.restart.following() {
		request = unix.PTRACE_SYSCALL
	}
	_ = ptrace(request, tid, uintptr(sig))
	if task != nil && task.hold != nil {
		_ = ptrace(unix.PTRACE_INTERRUPT, tid, 0) // any stop cancels the earlier request
	}
}

func (t *Tracer) spawned(parent int, from *task) {
	message, err := unix.PtraceGetEventMsg(parent)
	var regs registers
	if err != nil || regs.get(parent) != nil {
		return
	}
	child := int(message)
	first, arrived := t.early.take(child)
	if !arrived && !t.traces(child) {
		t.resume(parent, 0) // killed and reaped before it ever ran
		return
	}
	born := &task{files: from.files.inherit(regs.cloneFlags()&unix.CLONE_FILES != 0)}
	if regs.cloneFlags()&unix.CLONE_THREAD != 0 {
		if from.threads == nil {
			from.threads = map[int]bool{}
		}
		born.threads, from.threads[child] = from.threads, true
	}
	t.tasks[child] = born
	t.observer.Spawned(parent, child, regs.cloneFlags())
	if arrived {
		t.handle(first)
	}
	t.resume(parent, 0)
}

// traces reports whether tid is a tracee that has not been reaped.
func (t *Tracer) traces(tid int) bool {
	var info unix.Siginfo
	return unix.Waitid(unix.P_PID, tid, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) == nil
}

func (t *Tracer) execed(tid int) {
	message, err := unix.PtraceGetEventMsg(tid)
	if err != nil {
		return
	}
	former := int(message)
	task := t.tasks[former]
	if former != tid {
		t.forget(tid)
		delete(t.tasks, former)
		t.tasks[tid] = task
	}
	task.files, task.restart, task.threads = task.files.exec(), restarter{}, nil
	if !t.observer.Execed(&Stop{TID: tid, tracer: t, task: task}, former) {
		t.resume(tid, 0)
	}
}

func (t *Tracer) trapped(e event, task *task) {
	call, entering := syscallAt(e.tid)
	if entering {
		task.restart.entered(&call)
	}
	if !entering || t.mode != AllCalls && e.kind() != unix.PTRACE_EVENT_SECCOMP {
		t.resume(e.tid, 0)
		return
	}
	t.observer.Trapped(&Stop{TID: e.tid, Syscall: call, tracer: t, task: task, entering: true})
}

// paused handles a task's first stop, a requested one, and job control.
func (t *Tracer) paused(e event, task *task) {
	task.restart.paused(e.tid)
	switch sig := e.status.StopSignal(); {
	case task.hold != nil:
		task.restart = restarter{} // the holder may make calls unseen
		task.hold <- &Stop{TID: e.tid, tracer: t, task: task, suspended: sig != unix.SIGTRAP}
		task.hold, task.held = nil, true
	case sig != unix.SIGTRAP:
		_ = ptrace(unix.PTRACE_LISTEN, e.tid, 0)
		t.observer.Suspended(e.tid, sig)
	default:
		t.resume(e.tid, 0)
	}
}

func (t *Tracer) exited(e event) {
	t.early.take(e.tid)
	if task := t.tasks[e.tid]; task != nil && !task.threads[e.tid] {
		// The first thread ends last. One that is left took its id in an exec, and
		// was killed before it could say so.
		for tid := range task.threads {
			t.exited(event{tid, e.status})
		}
	}
	t.forget(e.tid)
	t.observer.Exited(e.tid, e.status)
}

func (t *Tracer) forget(tid int) {
	if task := t.tasks[tid]; task != nil {
		if task.hold != nil {
			task.hold <- nil
		}
		task.files.drop()
		delete(task.threads, tid)
		delete(t.tasks, tid)
	}
}
