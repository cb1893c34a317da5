package link

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"guard/supervisor/config"
	"guard/supervisor/rpc"
)

// Socket is where a daemon listens.
type Socket string

// Host is the socket of this host's daemon.
const Host Socket = config.DaemonSocket

// patience is how long the daemon has for a call, or to start.
const patience = 10 * time.Second

// InUse reports whether the host has a daemon, be it running or not.
func (s Socket) InUse(settings config.Daemon) bool {
	_, err := os.Lstat(string(s))
	return settings.Require || !errors.Is(err, fs.ErrNotExist)
}

// conn is a connection to the daemon.
type conn struct {
	*rpc.Client
	file   *os.File
	socket Socket
}

// ErrUnreachable is in the error of every call that the daemon did not answer.
var ErrUnreachable = errors.New("guard's daemon does not answer")

func (s Socket) unreachable(err error) error {
	return fmt.Errorf("%w at %s (%w); an admin must start it", ErrUnreachable, s, err)
}

func (s Socket) dial() (*conn, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, s.unreachable(err)
	}
	// Only a connect that blocks waits for its turn in a full backlog.
	err = unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, new(unix.NsecToTimeval(int64(patience))))
	if err == nil {
		for err = unix.EINTR; err == unix.EINTR; {
			err = unix.Connect(fd, &unix.SockaddrUnix{Name: string(s)})
		}
	}
	if err == nil {
		err = s.checkServer(fd)
	}
	if err == nil {
		err = errors.Join(sendProof(fd), unix.SetNonblock(fd, true))
	}
	if err != nil {
		unix.Close(fd)
		return nil, s.unreachable(err)
	}
	file := os.NewFile(uintptr(fd), "the socket")
	client := rpc.NewClient(file)
	client.MaxCall = MaxCall
	return &conn{client, file, s}, nil
}

// checkServer keeps a user who got to make the socket from collecting others' logs.
func (s Socket) checkServer(fd int) error {
	var dir unix.Stat_t
	server, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err = errors.Join(err, unix.Stat(filepath.Dir(string(s)), &dir)); err == nil && server.Uid != 0 && server.Uid != dir.Uid {
		err = fmt.Errorf("uid %d listens there, who is neither root nor the directory's owner", server.Uid)
	}
	return err
}

// lockedPipe is this process's proof that it connects for itself, and not for its
// tree. Closing either end would drop the lock.
var lockedPipe = sync.OnceValues(func() (int, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return 0, err
	}
	return ends[0], unix.FcntlFlock(uintptr(ends[0]), unix.F_SETLK, &unix.Flock_t{Type: unix.F_RDLCK})
})

func sendProof(fd int) error {
	pipe, err := lockedPipe()
	if err == nil {
		err = unix.Sendmsg(fd, []byte{'\n'}, unix.UnixRights(pipe), nil, unix.MSG_NOSIGNAL)
	}
	if err == unix.EPIPE {
		return nil // the first call hears why the daemon hung up
	}
	return err
}

// call makes a call that the daemon must answer within limit.
func call[In, Out any](c *conn, limit time.Duration, method rpc.Method[In, Out], in In, attached []byte) (Out, error) {
	_ = c.file.SetDeadline(time.Now().Add(limit)) // it fails if the call would
	out, err := method.CallWith(c.Client, in, attached)
	if errors.Is(err, rpc.ErrBroken) {
		err = c.socket.unreachable(err)
	}
	return out, err
}

// callOnce makes a call on a connection of its own.
func callOnce[In, Out any](s Socket, limit time.Duration, method rpc.Method[In, Out], in In) (out Out, err error) {
	c, err := s.dial()
	if err != nil {
		return out, err
	}
	defer c.Close()
	return call(c, limit, method, in, nil)
}

// Hello shows that the daemon works. A connection alone does not, since systemd
// holds the socket while the daemon is down.
func (s Socket) Hello() (Welcome, error) { return callOnce(s, patience, HelloCall, rpc.None{}) }

// Stop ends the live session whose id has a prefix, and returns the id.
func (s Socket) Stop(prefix string) (string, error) {
	return callOnce(s, StopPatience+patience, StopCall, prefix)
}
