package daemon

// Admins read the copies as files. The log directory decides who may: every file
// in it is readable, and only the admin group can enter it.

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"guard/audit"
)

// PublicKeyFile holds, in the daemon's state directory, the key that verifies its copies.
const PublicKeyFile = "log.pub"

// admitReaders opens the log directory to a group, or for nil to none. An ACL
// needs no capability and, unlike chown, no membership of the group.
func (d *Daemon) admitReaders(group *uint32) error {
	key, err := audit.OwnKey(d.stateDir)
	if err == nil {
		err = renameio.WriteFile(d.path(PublicKeyFile), []byte(key+"\n"), 0o644, renameio.WithTempDir(d.stateDir), renameio.WithStaticPermissions(0o644))
	} else if errors.Is(err, fs.ErrNotExist) {
		err = nil // sealing is off
	}
	dir := audit.LogDir(d.stateDir)
	if group == nil {
		return errors.Join(err, os.Chmod(dir, 0o700)) // which masks an earlier group's entry
	}
	const version, noID = 2, math.MaxUint32
	const owner, ownGroup, namedGroup, mask, others = 0x01, 0x04, 0x08, 0x10, 0x20
	type entry struct {
		Tag, Rights uint16
		ID          uint32
	}
	acl, _ := binary.Append(binary.LittleEndian.AppendUint32(nil, version), binary.LittleEndian,
		[]entry{{owner, 7, noID}, {ownGroup, 0, noID}, {namedGroup, 5, *group}, {mask, 5, noID}, {others, 0, noID}})
	if failed := unix.Setxattr(dir, "system.posix_acl_access", acl, 0); failed != nil {
		err = errors.Join(err, fmt.Errorf("set an ACL on %s: %w", dir, failed))
	}
	return err
}

// watchLogs makes each file of the log directory readable as it appears, since
// audit makes all for their owner alone.
func (d *Daemon) watchLogs(ctx context.Context) error {
	dir := audit.LogDir(d.stateDir)
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700)); err != nil {
		return err
	}
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return fmt.Errorf("watch %s: %w", dir, err)
	}
	events := os.NewFile(uintptr(fd), dir)
	context.AfterFunc(ctx, func() { _ = events.Close() })
	if _, err := unix.InotifyAddWatch(fd, dir, unix.IN_CREATE|unix.IN_MOVED_TO); err != nil {
		return fmt.Errorf("watch %s: %w", dir, err)
	}
	share := func(name string) { _ = os.Chmod(filepath.Join(dir, name), 0o644) } // it may be gone
	shareAll := func() {
		files, _ := os.ReadDir(dir)
		for _, file := range files {
			if info, err := file.Info(); err == nil && info.Mode() == 0o600 {
				share(file.Name())
			}
		}
	}
	d.workers.Go(func() {
		shareAll()
		buffer := make([]byte, 16<<10)
		for n, err := events.Read(buffer); err == nil; n, err = events.Read(buffer) {
			for rest := buffer[:n]; len(rest) > 0; {
				var event unix.InotifyEvent
				size, _ := binary.Decode(rest, binary.NativeEndian, &event)
				name := bytes.TrimRight(rest[size:size+int(event.Len)], "\x00")
				if rest = rest[size+int(event.Len):]; event.Mask&unix.IN_Q_OVERFLOW != 0 {
					shareAll()
				} else if len(name) > 0 && event.Mask&unix.IN_ISDIR == 0 {
					share(string(name))
				}
			}
		}
	})
	return nil
}
