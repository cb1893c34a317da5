package seccomp

import (
	"errors"
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"
)

// Features is what seccomp offers here.
type Features struct {
	// Filter and Notify say why each is unavailable, or are nil.
	Filter, Notify error
	// Killable: once received, a call is not interrupted by signals.
	Killable bool
	// SyncWakeUp: see [Listener.SetSyncWakeUp].
	SyncWakeUp bool
	// Outranked: an outer filter may have a listener. It would come before a
	// tracer, and could let a call run unseen.
	Outranked bool
}

// Probe tries each feature, on a thread that ends with the filters it loaded.
func Probe() Features {
	result := make(chan Features)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			result <- probe()
			return
		}
		// Go never ends the main thread. Holding it sends the probe elsewhere.
		defer runtime.UnlockOSThread()
		result <- Probe()
	}()
	return <-result
}

func probe() (f Features) {
	mode, err := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0)
	filtered := mode != 0 || err != nil
	_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) // if this fails, so does load
	allow := []unix.SockFilter{{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW}}

	f.Killable = true
	listener, err := load(allow, f.Flags(Notify))
	if errors.Is(err, unix.EINVAL) {
		f.Killable = false
		listener, err = load(allow, f.Flags(Notify))
	}
	if err != nil {
		f = Features{Outranked: filtered, Notify: fmt.Errorf("seccomp-notify is not available: %w", err)}
		if errors.Is(err, unix.EBUSY) {
			f.Notify = errors.New("seccomp-notify is taken by another listener")
		}
		if _, err := load(allow, f.Flags(Trace)); err != nil {
			f.Filter = fmt.Errorf("seccomp filters are not available: %w", err)
		}
		return f
	}
	defer unix.Close(int(listener))
	f.SyncWakeUp = listener.SetSyncWakeUp(true) == nil
	// A kernel that knows the flag gets as far as not finding the call.
	if _, err := listener.Give(0, int(listener), false, true); !errors.Is(err, unix.ENOENT) {
		f.Notify = fmt.Errorf("seccomp-notify cannot pass descriptors on this kernel: %w", err)
	}
	return f
}

// Flags returns the flags of seccomp(2) with which to load a filter.
func (f Features) Flags(transport Transport) uintptr {
	// Older kernels would otherwise slow the tree with speculation barriers.
	flags := uintptr(unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW)
	if transport == Notify {
		flags |= unix.SECCOMP_FILTER_FLAG_NEW_LISTENER
		if f.Killable {
			flags |= unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
		}
	}
	return flags
}
