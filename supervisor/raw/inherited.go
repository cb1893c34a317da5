package raw

/*
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static unsigned long ignored, blocked, closed;
static struct rlimit files;

// The Go runtime overwrites all of this before any Go code runs.
__attribute__((constructor)) static void remember(void) {
	for (int sig = 1; sig <= 64; sig++) {
		unsigned long action[4];
		if (syscall(SYS_rt_sigaction, sig, NULL, action, 8) == 0 && action[0] == (unsigned long)SIG_IGN)
			ignored |= 1UL << (sig - 1);
	}
	syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &blocked, 8);
	getrlimit(RLIMIT_NOFILE, &files);
	for (int fd = 0; fd < 3; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			closed |= 1UL << fd;
	// Once there are threads, each growth of the table stalls for an RCU period.
	close(fcntl(2, F_DUPFD_CLOEXEC, 1000));
}

typedef struct { unsigned long ignored, blocked, closed, soft, hard; } state;
static state inherited(void) { return (state){ignored, blocked, closed, files.rlim_cur, files.rlim_max}; }
*/
import "C"

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// State is what a program inherits and the Go runtime changes.
type State struct {
	Ignored, Blocked Signals
	Files            unix.Rlimit
	Closed           [3]bool // standard streams, which Go fills with /dev/null
}

// Inherited returns the state in which guard was started.
func Inherited() State {
	s := C.inherited()
	return State{
		Ignored: Signals(s.ignored),
		Blocked: Signals(s.blocked),
		Files:   unix.Rlimit{Cur: uint64(s.soft), Max: uint64(s.hard)},
		Closed:  [3]bool{s.closed&1 != 0, s.closed&2 != 0, s.closed&4 != 0},
	}
}

// Heritable returns guard's descriptors that outlast an exec.
func Heritable() (fds []int) {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			fds = append(fds, fd)
		}
	}
	return fds
}

// CloseInherited closes those but the standard streams, so that guard holds no
// pipe or lock on which its caller waits.
func CloseInherited() {
	for _, fd := range Heritable() {
		if fd > unix.Stderr {
			unix.Close(fd)
		}
	}
}
