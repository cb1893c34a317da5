package logbook

import (
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"guard/audit"
	"guard/supervisor/config"
	"guard/supervisor/daemon/link"
)

// stopSignal is a real-time one, as guard passes all the usual ones on to the program.
const stopSignal = unix.Signal(40)

// Each guard that has a tree locks a byte of one file, chosen by its session. The
// kernel tells whoever asks the pid of a lock's holder, and forgets it when that dies.
func liveFile(stateDir string) string { return filepath.Join(stateDir, "live") }

func liveLock(id string, kind int16) *unix.Flock_t {
	host, _ := os.Hostname() // hosts may share a home
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(host + " " + id))
	return &unix.Flock_t{Type: kind, Start: int64(hash.Sum64() >> 2), Len: 1}
}

// Offer lets guard stop end the session, for as long as this process lives. Who
// asked is known only through the daemon.
func (l *Log) Offer(stateDir string, tree link.Tree) {
	if l.daemon != nil {
		l.daemon.Offer(tree)
	}
	go func() {
		asked := make(chan os.Signal, 1)
		signal.Notify(asked, stopSignal)
		if fd, err := unix.Open(liveFile(stateDir), unix.O_RDONLY|unix.O_CREAT|unix.O_CLOEXEC, 0o600); err == nil {
			_ = unix.Fchmod(fd, 0o600)
			_ = unix.FcntlFlock(uintptr(fd), unix.F_SETLK, liveLock(l.Session.ID, unix.F_RDLCK)) // Stop says if it finds none
		}
		<-asked
		tree.Stop("")
	}()
}

// ErrNotLive is in the error for a session that has nothing to stop.
var ErrNotLive = errors.New("has no tree running")

// Stop ends a session, named as for audit.Find, and returns its id once it has.
// The user's own is signalled, which reaches one that is suspended or has lost its
// daemon. Any other is the daemon's business.
func Stop(name string) (id string, err error) {
	stateDir, err := config.StateDir()
	if err != nil {
		return "", err
	}
	l, err := audit.Find(stateDir, name)
	own := err == nil
	if own {
		id, name, err = l.ID, l.ID, signalGuards(stateDir, l)
	}
	if (!own && name != audit.Last || errors.Is(err, errElsewhere)) && link.Host.InUse(config.Daemon{}) {
		id, err = link.Host.Stop(name)
	}
	if err != nil {
		return "", err
	}
	return id, Desk(StopRecord(id, config.User()))
}

// StopRecord is what the log says of a stop.
func StopRecord(id, by string) audit.Record {
	return audit.Record{Event: audit.Signal, Subject: "guard stop " + id, Approver: by}
}

var errElsewhere = errors.New("its guard is not a process that can be seen from here")

func signalGuards(stateDir string, l audit.Log) error {
	// A guard takes its lock a moment after it has begun its log.
	const launchTime = 2 * time.Second
	signalled := false
	for began := time.Now(); time.Since(began) < link.StopPatience; time.Sleep(20 * time.Millisecond) {
		pid, held := guardOf(stateDir, l.ID)
		if held && pid > 0 {
			// The handle is to one process, and the second look shows it is that one.
			guard, _ := os.FindProcess(pid)
			var err error
			if again, _ := guardOf(stateDir, l.ID); again == pid {
				err, signalled = errors.Join(guard.Signal(stopSignal), guard.Signal(unix.SIGCONT)), true
			}
			if _ = guard.Release(); err != nil && !errors.Is(err, os.ErrProcessDone) {
				return fmt.Errorf("signal the guard of session %s: %w", l.ID, err)
			}
			continue
		}
		if signalled {
			return nil
		}
		if info, _ := l.Info(); info.Status != audit.Running || info.Kind == audit.Hook || info.Kind == audit.MCP || info.Kind == audit.Desk {
			return fmt.Errorf("session %s %w", l.ID, ErrNotLive)
		}
		if held || time.Since(began) > launchTime {
			return fmt.Errorf("stop session %s: %w", l.ID, errElsewhere)
		}
	}
	pid, _ := guardOf(stateDir, l.ID)
	return fmt.Errorf("session %s was told to stop and has not; kill its guard, pid %d, and the tree dies with it", l.ID, pid)
}

// guardOf returns the pid of one guard of a session, or 0 for one in another pid namespace.
func guardOf(stateDir, id string) (pid int, held bool) {
	file, err := os.Open(liveFile(stateDir))
	if err != nil {
		return 0, false
	}
	defer file.Close()
	lock := liveLock(id, unix.F_WRLCK)
	if unix.FcntlFlock(file.Fd(), unix.F_GETLK, lock) != nil || lock.Type == unix.F_UNLCK {
		return 0, false
	}
	return int(lock.Pid), true
}
