package ship

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"time"

	"golang.org/x/sys/unix"

	"guard/audit"
)

// Without the daemon, one process ships for all the sessions of a state directory.
// It reads a FIFO, so a single open tells a session whether to start it.
const (
	wakeFile       = "wake"
	backgroundLock = ".background"
	// linger is how long it stays after the last call.
	linger = 10 * time.Second
)

// Call is what a session tells the background shipper.
type Call byte

// The calls.
const (
	Stay  Call = iota // a session is writing
	Hurry             // and is waiting for its records to be shipped
)

// Wake reports whether there is a background shipper to hear the call. It never waits.
func Wake(stateDir string, call Call) bool {
	fd, err := unix.Open(filepath.Join(stateDir, shipDir, wakeFile), unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	_, err = unix.Write(fd, []byte{byte(call)})
	return err == nil
}

// Background ships until the calls stop or the destinations change. It returns
// at once if another process is doing that.
func Background(ctx context.Context, stateDir string, destinations func() ([]Destination, error)) error {
	unlock, err := audit.Lock(filepath.Join(stateDir, shipDir, backgroundLock))
	if errors.Is(err, audit.ErrBusy) {
		return nil
	} else if err != nil {
		return err
	}
	err = answerCalls(ctx, stateDir, destinations)
	if unlock(); err != nil {
		return err
	}
	// For a session that called just as this process stopped listening.
	last, err := destinations()
	Drain(ctx, stateDir, last)
	return err
}

func answerCalls(ctx context.Context, stateDir string, destinations func() ([]Destination, error)) error {
	first, err := destinations()
	if err != nil {
		return err
	}
	calls, err := openFIFO(filepath.Join(stateDir, shipDir, wakeFile))
	if err != nil {
		return err
	}
	all := shippers(stateDir, first)
	quiet, stop := context.WithCancel(ctx)
	go func() {
		defer stop()
		defer calls.Close()
		for heard := make([]byte, 4096); calls.SetReadDeadline(time.Now().Add(linger)) == nil; {
			n, err := calls.Read(heard)
			if now, _ := destinations(); err != nil || !reflect.DeepEqual(now, first) {
				return
			}
			for _, call := range heard[:n] {
				if Call(call) == Hurry {
					hurry(all)
				}
			}
		}
	}()
	follow(ctx, quiet, all, func(Status) {})
	return nil
}

func hurry(all []*shipper) {
	for _, s := range all {
		select {
		case s.hurry <- struct{}{}:
		default:
		}
	}
}

func openFIFO(path string) (*os.File, error) {
	_ = os.Remove(path) // if it stays, the next call says so
	if err := errors.Join(unix.Mkfifo(path, 0o600), os.Chmod(path, 0o600)); err != nil {
		return nil, fmt.Errorf("make %s: %w", path, err)
	}
	return os.OpenFile(path, os.O_RDWR, 0) // as a writer too, it never reads an end
}

// Await waits until some process has shipped a log that is closed, or ctx ends.
// It does not wait for a destination that is failing, and returns the failures.
func Await(ctx context.Context, stateDir string, destinations []Destination, l audit.Log) error {
	stamp, _, err := l.Stamp()
	if err != nil {
		return err
	}
	var failures []error
	for _, d := range Targets(destinations) {
		c := cursorsOf(stateDir, &d)
		for err = c.load(); err == nil && c.Sessions[l.Key()].Done != stamp; err = c.load() {
			if c.Failure != "" {
				err = errors.New(c.Failure)
				break
			} else if !sleep(ctx, 5*time.Millisecond) {
				break
			}
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("the log is not yet shipped to %s: %w; see guard ship --status", &d, err))
		}
	}
	return errors.Join(failures...)
}
