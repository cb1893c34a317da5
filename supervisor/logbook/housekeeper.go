package logbook

import (
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"guard/audit"
)

// TidyArgs are the arguments that make this program tidy the log. Left empty,
// as in a test's binary, nothing is tidied.
var TidyArgs []string

// housekeeper has logs compressed and pruned when that is due. A process of its
// own does the work, so no command waits for it, and the shortest gets it done.
type housekeeper struct {
	stateDir string
	storage  audit.Storage
	stop     chan struct{}
	running  atomic.Bool
}

func newHousekeeper(stateDir string, storage audit.Storage) *housekeeper {
	h := &housekeeper{stateDir: stateDir, storage: storage, stop: make(chan struct{})}
	if storage.Compress {
		h.storage.Rotated = h.start
	}
	go func() {
		for tick := time.Tick(max(time.Second, storage.TidyEvery())); ; {
			select {
			case <-tick:
				h.startIfDue()
			case <-h.stop:
				return
			}
		}
	}()
	return h
}

func (h *housekeeper) finish() {
	select {
	case <-h.stop:
	default:
		close(h.stop)
		h.startIfDue()
	}
}

func (h *housekeeper) startIfDue() {
	if h.storage.TidyDue(h.stateDir) {
		h.start()
	}
}

// start returns once the process has started. If that fails, the next time makes up for it.
func (h *housekeeper) start() {
	if TidyArgs == nil || h.running.Swap(true) {
		return
	}
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: append([]string{os.Args[0]}, TidyArgs...), Dir: "/",
		Env:         append(os.Environ(), "GUARD_STATE_DIR="+h.stateDir),
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	started := make(chan struct{})
	go func() {
		defer h.running.Store(false)
		// The tracer waits for every child of its thread, so this one needs another.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if close(started); err == nil {
			_ = syscall.Setpriority(syscall.PRIO_PGRP, cmd.Process.Pid, 19)
			_ = cmd.Wait()
		}
	}()
	<-started
}
