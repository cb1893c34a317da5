package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"github.com/coreos/go-systemd/v22/activation"
	systemd "github.com/coreos/go-systemd/v22/daemon"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/sys/unix"

	"guard/supervisor/config"
)

// Run is the host's daemon, until it gets SIGTERM or SIGINT.
func Run(version string) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, unix.SIGHUP)
	ctx, stop := signal.NotifyContext(context.Background(), unix.SIGTERM, unix.SIGINT)
	defer stop()
	settings, err := config.LoadAdminSettings()
	if err != nil {
		return err
	}
	log := newLogger()
	d, err := Open(config.DaemonStateDir, settings, log)
	if err != nil {
		return err
	}
	defer d.Close()
	listener, err := hostListener()
	if err != nil {
		return err
	}
	supervising := make(chan struct{})
	go func() {
		defer close(supervising)
		d.obey(ctx, hangups)
	}()
	log.Info("ready", zap.String("version", version), zap.String("socket", config.DaemonSocket))
	d.notify(systemd.SdNotifyReady)
	d.Serve(ctx, listener)
	<-supervising
	log.Info("stopped")
	return nil
}

// newLogger writes JSON lines to standard error, and thins out a flood of one message.
func newLogger() *zap.Logger {
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime = zapcore.RFC3339TimeEncoder
	core := zapcore.NewCore(zapcore.NewJSONEncoder(encoding), zapcore.Lock(os.Stderr), zap.InfoLevel)
	return zap.New(zapcore.NewSamplerWithOptions(core, 10*time.Second, 100, 1000))
}

// hostListener takes systemd's socket, or makes one.
func hostListener() (*net.UnixListener, error) {
	given, err := activation.Listeners()
	if err != nil {
		return nil, err
	}
	if len(given) == 0 {
		dir := filepath.Dir(config.DaemonSocket)
		if os.Mkdir(dir, 0o755) == nil {
			_ = os.Chmod(dir, 0o755) // whatever the umask
		}
		return Listen(config.DaemonSocket)
	}
	if listener, ok := given[0].(*net.UnixListener); ok && len(given) == 1 {
		return listener, nil
	}
	return nil, errors.New("the socket unit must have just ListenStream=" + config.DaemonSocket)
}

// Listen makes a socket for every user. Its file outlives it, and so tells a
// session that the host has a daemon even while that restarts.
func Listen(path string) (*net.UnixListener, error) {
	if conn, err := net.Dial("unix", path); err == nil {
		return nil, errors.Join(fmt.Errorf("%s is in use; stop the daemon or socket unit that has it", path), conn.Close())
	}
	if info, err := os.Lstat(path); err == nil && info.Mode()&os.ModeSocket == 0 {
		return nil, fmt.Errorf("%s is there already, and is no socket", path)
	}
	draft := path + "~"
	_ = os.Remove(draft)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: draft})
	if err != nil {
		return nil, fmt.Errorf("%w; the daemon's user must be able to write %s", err, filepath.Dir(path))
	}
	if err := errors.Join(os.Chmod(draft, 0o666), os.Rename(draft, path)); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// obey reloads when told to, and feeds systemd's watchdog.
func (d *Daemon) obey(ctx context.Context, hangups <-chan os.Signal) {
	watchdog, _ := systemd.SdWatchdogEnabled(false) // zero, which never ticks, if there is none
	for tick := time.Tick(watchdog / 3); ; {
		select {
		case <-ctx.Done():
			d.notify(systemd.SdNotifyStopping)
			return
		case <-tick:
			d.mu.Lock() // every caller needs it
			status := fmt.Sprintf("\nSTATUS=%d connections", len(d.callers))
			d.mu.Unlock()
			d.notify(systemd.SdNotifyWatchdog + status)
		case <-hangups:
			d.notify(systemd.SdNotifyReloading + "\n" + systemd.SdNotifyMonotonicUsec())
			settings, err := config.LoadAdminSettings()
			if err == nil {
				err = d.Reload(settings)
			}
			if err != nil {
				d.log.Error("the last good settings stay in force", zap.Error(err))
			} else {
				d.log.Info("reloaded")
			}
			d.notify(systemd.SdNotifyReady)
		}
	}
}

func (d *Daemon) notify(state string) {
	if _, err := systemd.SdNotify(false, state); err != nil {
		d.log.Warn("cannot notify systemd", zap.Error(err))
	}
}
