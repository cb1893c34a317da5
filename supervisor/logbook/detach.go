package logbook

import (
	"os"
	"os/exec"
	"runtime"
	"syscall"
)

// detach runs this program, at a low priority, in a process that outlives this
// one. It returns once that has started; ended is closed when it has ended. If it
// cannot start, the next time makes up for it.
func detach(stateDir string, args []string) (ended <-chan struct{}) {
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: append([]string{os.Args[0]}, args...), Dir: "/",
		Env: append(os.Environ(), "GUARD_STATE_DIR="+stateDir), SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	started, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		// The tracer waits for every child of its thread, so this one needs another.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		running := args != nil && cmd.Start() == nil
		if running {
			const nice = 10
			_ = syscall.Setpriority(syscall.PRIO_PGRP, cmd.Process.Pid, nice)
		}
		if close(started); running {
			_ = cmd.Wait()
		}
	}()
	<-started
	return done
}
