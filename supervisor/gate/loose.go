package gate

import (
	"maps"
	"os"

	"github.com/prometheus/procfs"

	"guard/policy"
	"guard/supervisor/resolve"
)

// looseProcess is a process that a debugger traces in guard's place, or one
// that it started. No events come for it, so /proc has to tell the rest.
type looseProcess struct {
	*process
	born uint64 // tells it from a later process with its pid
}

// orphan stands for the program of an untraced process whose parent is gone.
var orphan = &image{Program: &policy.Program{Argv: []string{""}}}

// maxAncestors bounds a climb through parents that may be changing.
const maxAncestors = 1000

func readStat(pid int) (procfs.ProcStat, error) {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return p.Stat()
}

// loosen notes that a thread, or the child it is making, will not be traced.
func (t *tree) loosen(p *process) {
	t.loosened.Store(true)
	stat, _ := readStat(p.pid)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.keep(p, stat)
}

// Precondition: t.mu is held.
func (t *tree) keep(p *process, stat procfs.ProcStat) {
	if t.loose == nil {
		t.loose = map[int]*looseProcess{}
	}
	if t.loose[p.pid] = (&looseProcess{p, stat.Starttime}); len(t.loose)%1024 == 0 {
		maps.DeleteFunc(t.loose, func(pid int, _ *looseProcess) bool {
			_, err := readStat(pid)
			return err != nil
		})
	}
}

// caller returns the thread that made a call, or nil if that cannot be known.
func (t *tree) caller(tid int) *thread {
	if found := t.find(tid); found != nil {
		return found
	}
	status, err := resolve.ReadStatus(tid)
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil || t.loose == nil {
		return nil
	}
	p := t.adopt(int(status.Number("Tgid", 10)), maxAncestors)
	p.crowded.Store(true)
	untraced := &thread{tid: tid, process: p, untraced: true}
	untraced.view.Store(&view{})
	untraced.view.Load().umask.Store(int32(status.Number("Umask", 8)))
	untraced.view.Load().rooted.Store(true)
	untraced.doubt()
	return untraced
}

// adopt returns process pid, taking a new one for a fork of its parent.
// Precondition: t.mu is held.
func (t *tree) adopt(pid, ancestors int) *process {
	if traced := t.threads[pid]; traced != nil {
		return traced.process
	}
	stat, err := readStat(pid)
	if known := t.loose[pid]; known != nil && known.born == stat.Starttime {
		return known.process
	}
	parent := &process{pid: stat.PPID}
	parent.program.Store(orphan)
	if err == nil && ancestors > 0 && stat.PPID > 1 && stat.PPID != os.Getpid() {
		parent = t.adopt(stat.PPID, ancestors-1)
	}
	p := parent.fork(pid)
	if c := parent.command.Load(); c != nil {
		c.processes.Add(1) // no exit will be heard of, so it lasts as long as the session
		p.command.Store(c)
	}
	t.keep(p, stat)
	return p
}

// holds reports whether thread tid is in the tree. Those that are not traced,
// being dead or debugged, still descend from guard, which is their subreaper.
func (t *tree) holds(tid int) bool {
	if t.find(tid) != nil {
		return true
	}
	for range maxAncestors {
		status, err := resolve.ReadStatus(tid)
		if err != nil {
			return false
		}
		parent := int(status.Number("PPid", 10))
		if parent == os.Getpid() {
			return status.Filtered() || status.Dead() // else it is a helper, or older than guard
		}
		if tid = parent; t.find(tid) != nil {
			return true
		}
	}
	return false
}

// Processes lists the tree's living processes.
func (g *Gate) Processes() (pids []int) {
	t := &g.tree
	t.mu.RLock()
	debugged := t.loose != nil
	for tid, thread := range t.threads {
		if tid == thread.process.pid {
			pids = append(pids, tid)
		}
	}
	t.mu.RUnlock()
	if debugged {
		all, _ := procfs.AllProcs()
		for _, p := range all {
			if status, err := resolve.ReadStatus(p.PID); err == nil && !status.Dead() && t.find(p.PID) == nil && t.holds(p.PID) {
				pids = append(pids, p.PID)
			}
		}
	}
	return pids
}
