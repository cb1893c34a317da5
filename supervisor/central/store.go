package central

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
)

// Dir is where a host keeps the last good policy.
const Dir = "/var/lib/guard/policy"

// Stored returns the path of the last good policy.
func Stored(dir string) string { return filepath.Join(dir, "central.yaml") }

// dirMode lets every user read the policy, but not open its directory, and so
// not hold up a new one by taking the lock.
const dirMode = 0o711

// store keeps a served file if it is good and newer than the last, and then
// returns it.
func store(dir string, data []byte, keys Keys) (*Signed, error) {
	served, err := keys.Open("the central policy", data)
	if err != nil {
		return nil, RefusedError{err}
	}
	locked, err := lock(dir)
	if err != nil {
		return nil, fmt.Errorf("store the central policy: %w; only root and the daemon's user can", err)
	}
	defer locked.Close()
	held, err := os.ReadFile(Stored(dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if bytes.Equal(held, data) {
		return nil, nil
	}
	// A file under a withdrawn key sets no floor: its thief may have used up the serials.
	if floor, err := keys.verify(held); err == nil && served.Serial <= floor {
		return nil, RefusedError{fmt.Errorf("the central policy: its serial %d is not above %d, which is in force; sign it again to go back to it", served.Serial, floor)}
	}
	if err := renameio.WriteFile(Stored(dir), data, 0o644, renameio.WithTempDir(dir), renameio.WithStaticPermissions(0o644)); err != nil {
		return nil, fmt.Errorf("store the central policy: %w", err)
	}
	return served, locked.Sync()
}

// lock keeps two fetches from storing the older of their policies last.
func lock(dir string) (*os.File, error) {
	if err := makeDir(dir); err != nil {
		return nil, err
	}
	if err := os.Chmod(dir, dirMode); err != nil {
		return nil, err
	}
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// makeDir is os.MkdirAll whatever the umask, and survives a power cut.
func makeDir(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeDir(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, dirMode); err != nil {
		return err
	}
	parent, err := os.Open(filepath.Dir(dir))
	if err != nil {
		return err
	}
	return errors.Join(os.Chmod(dir, dirMode), parent.Sync(), parent.Close())
}
