// Package daemon is the host service: it keeps a sealed copy of every user's log,
// their requests and grants, and the fleet's policy. It knows its callers by their
// socket credentials, and believes nothing that they say of who they are.
//
// No operation of a session waits for it but an ask. It may import audit, and
// the packages beneath supervisor that know no tree.
//
// Lock order: allowance.turn, logCopy.mu, then Daemon.mu and the others' own.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"guard/supervisor/approval"
	"guard/supervisor/config"
)

// Daemon serves one state directory.
type Daemon struct {
	stateDir string
	log      *zap.Logger
	lock     *os.File
	// identify tells who is at the other end of a connection.
	identify func(*net.UnixConn) (peer, error)
	// prove shows that it is no tree.
	prove   func(*peer, *net.UnixConn) error
	setup   atomic.Pointer[setup]
	metrics metrics
	// untidy asks for the logs to be tidied.
	untidy  chan struct{}
	workers sync.WaitGroup
	cancel  context.CancelFunc

	mu         sync.Mutex
	allowances map[uint32]*allowance
	callers    map[*caller]struct{}
	copies     map[string]*logCopy
	stores     map[uint32]*approval.Dir
}

// Open takes over a state directory. Call Close when done.
func Open(stateDir string, settings config.Settings, log *zap.Logger) (*Daemon, error) {
	d := &Daemon{
		stateDir: stateDir, log: log, identify: credentials, prove: (*peer).checkProof, untidy: make(chan struct{}, 1),
		allowances: map[uint32]*allowance{}, callers: map[*caller]struct{}{}, copies: map[string]*logCopy{}, stores: map[uint32]*approval.Dir{},
	}
	if err := d.lockState(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	d.cancel = cancel
	err := d.watchLogs(ctx)
	if err == nil {
		err = d.Reload(settings)
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	d.countUsage()
	d.workers.Go(func() { d.keepTidy(ctx) })
	return d, nil
}

func (d *Daemon) path(names ...string) string {
	return filepath.Join(d.stateDir, filepath.Join(names...))
}

func (d *Daemon) lockState() (err error) {
	// Every user reads the central policy, which lies beneath it.
	err = errors.Join(os.MkdirAll(d.path(claimsDir), 0o700), os.Chmod(d.stateDir, 0o711))
	if err == nil {
		d.lock, err = os.OpenFile(d.path("daemon.lock"), os.O_RDWR|os.O_CREATE, 0o600)
	}
	if err != nil {
		return fmt.Errorf("%w; run the daemon as the owner of %s", err, d.stateDir)
	}
	if err := unix.Flock(int(d.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		_ = d.lock.Close()
		return fmt.Errorf("another daemon has %s: %w", d.stateDir, err)
	}
	return nil
}

// Serve answers callers until ctx ends, and returns when their copies are closed.
func (d *Daemon) Serve(ctx context.Context, listener *net.UnixListener) {
	var serving sync.WaitGroup
	defer serving.Wait()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	for {
		conn, err := listener.AcceptUnix()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			d.log.Warn("cannot take a connection", zap.Error(err))
			time.Sleep(100 * time.Millisecond)
		default:
			serving.Go(func() { d.serve(ctx, conn) })
		}
	}
}

// Close ends the daemon's own work. Precondition: Serve has returned.
func (d *Daemon) Close() {
	d.cancel()
	if s := d.setup.Load(); s != nil {
		s.stop(d, nil)
	}
	d.workers.Wait()
	_ = d.lock.Close()
}
